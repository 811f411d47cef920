import json

import numpy as np
import pytest

from mmagri.data.images import read_image
from mmagri.errors import InputError
from mmagri.synth import scene_seed, write_scenes
from mmagri.synth.pruning import draw_scene


def test_files_hold_the_drawn_scene(tmp_path):
    ticks = []
    write_scenes(
        "pruning", tmp_path / "out", 5, counts={"train": 2, "val": 1}, on_scene=lambda: ticks.append(1)
    )
    coco = json.loads((tmp_path / "out/val/annotations.json").read_text())
    scene = draw_scene(scene_seed(5, "val", 0))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert len(ticks) == 3
    assert coco["images"][0]["condition"] == scene.condition
    assert [(names[a["category_id"]], a["segmentation"], a.get("junction")) for a in coco["annotations"]] == [
        (label.name, label.rle, label.junction_xy and list(label.junction_xy)) for label in scene.labels
    ]
    image = read_image(tmp_path / "out/val" / coco["images"][0]["file_name"])
    assert np.abs(image.astype(int) - scene.image).mean() < 4


def test_splits_and_seeds_share_no_stream():
    seeds = [scene_seed(seed, split, i) for seed in range(4) for split in ("train", "val") for i in range(50)]
    assert len({np.random.default_rng(seed).integers(2**62) for seed in seeds}) == 400


def test_an_interrupted_run_leaves_nothing(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_scenes("pruning", tmp_path / "out", counts={"train": 2}, on_scene=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("job", "seed", "message"), [("mowing", 0, "mowing"), ("pruning", -1, "seed is -1")])
def test_refuses_bad_arguments(tmp_path, job, seed, message):
    with pytest.raises(InputError, match=message):
        write_scenes(job, tmp_path / "out", seed, counts={"train": 1})
