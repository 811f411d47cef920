"""Files that earlier releases wrote must keep opening.

Each folder of `released/` is a tiny model that the release of its format version trained on the toy scenes of
`conftest.py`, with the `results.jsonl` that its bundle gave for `photo.jpg`.
"""

import json
from pathlib import Path

import pytest

import mmagri
from mmagri.jobs.cutting import NO_MARKED_CUTS
from mmagri.masks import Mask

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("name", ["best.pth", "bundle"])
@pytest.mark.parametrize("folder", ["1-fieldnet", "2-fieldnet", "2-plant"])
def test_released_files_give_their_stored_instances(folder, name):
    stored = json.loads((RELEASED / folder / "results.jsonl").read_text())
    result = mmagri.load(RELEASED / folder / name)(RELEASED / "photo.jpg")
    assert stored["instances"] and stored["targets"]
    assert [one.label for one in result.instances] == [one["label"] for one in stored["instances"]]
    for one, expected in zip(result.instances, stored["instances"], strict=True):
        assert one.score == pytest.approx(expected["score"], abs=1e-3)
        assert one.mask.iou(Mask.from_rle(expected["mask"])) > 0.99
    if folder == "2-plant":
        assert not result.targets and result.refused == NO_MARKED_CUTS
    else:
        expected_xy = sorted(target["xy"] for target in stored["targets"])
        assert sorted(list(cut.xy) for cut in result.targets) == [
            pytest.approx(xy, abs=2) for xy in expected_xy
        ]


def test_a_released_plant_model_starts_the_training_of_one_that_marks_cuts(command, tmp_path, capsys):
    data, run = tmp_path / "scenes", tmp_path / "run"
    assert command("synth", "pruning", "--out", data, "--train", 2, "--val", 1, "--test", 1) == 0
    options = [
        f"load_from={RELEASED / '2-plant/best.pth'}",
        *("model.backbone.name=test_efficientnet", "model.neck.channels=[8,16,16,16]"),
        *("model.neck.depths=[0,0,0,0]", "preparation.long_side=160", "train_cfg.max_iters=2"),
    ]
    config = "mmagri::pruning/fieldnet-plant_mnv4-s_pruning.py"
    assert command("train", config, "--data", data, "--work-dir", run, "--cfg-options", *options) == 0
    said = " ".join("".join(capsys.readouterr()).split())
    assert "start anew: head.points." in said and "backbone" not in said
    assert mmagri.load(run / "best.pth").card.marks_cuts
