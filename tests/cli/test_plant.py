"""One model of a whole toy plant, from labels that mix masks and boxes, for both cutting jobs."""

import json

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.data.classes import ClassMap
from mmagri.engine.config import config_for_labels
from mmagri.jobs.cutting import UNFAMILIAR
from mmagri.jobs.pipeline import LOW_SCORE
from tests.conftest import run_command

CONFIG = """
_base_ = ["mmagri::pruning/fieldnet-plant_dinov2-s_pruning.py"]
model = dict(
    backbone=dict(name="mobilenetv4_conv_small_050", pretrained=False),
    guide=dict(channels=32, encoder=dict(name="test_vit", blocks=(0, 1), pretrained=False, tuned_from=1)),
    neck=dict(channels=(16, 24, 32, 32)),
)
preparation = dict(long_side=160, short_side=160)
train_pipeline = [
    dict(type="LoadPlantMap"),
    dict(type="RandomView", size_wh=(128, 128), scale=(0.9, 1.1), max_degrees=5),
    dict(type="PackPlantTargets"),
]
train_cfg = dict(max_iters=250)
optim_wrapper = dict(optimizer=dict(lr=1e-2))
"""


def plant(seed):
    """A stem with a lateral on its right, and on its left a peduncle that carries a truss."""
    random = np.random.default_rng(seed)
    x, upper, lower = random.integers(-12, 12, 3) + np.array([170, 60, 150])
    image, boxes = random.integers(180, 220, (240, 320, 3), np.uint8), {}
    for name, bgr, (x1, y1, x2, y2) in (
        ("main_stem", (30, 60, 120), (x - 14, 0, x + 14, 240)),
        ("lateral", (30, 160, 30), (x + 14, upper - 7, x + 100, upper + 7)),
        ("peduncle", (160, 60, 30), (x - 70, lower - 7, x - 14, lower + 7)),
        ("ripe_truss", (30, 30, 230), (x - 140, lower - 35, x - 70, lower + 35)),
    ):
        image[y1:y2, x1:x2] = bgr
        boxes[name] = [int(side) for side in (x1, y1, x2, y2)]
    return image, boxes


def strange_plant():
    image, _ = plant(9)
    image[175:, 200:] = image[:100, :140] = (250, 0, 250)
    image[90:175, 200:] = 0
    return image


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("plants")
    for split, seeds in (("train", range(6)), ("val", range(100, 112))):
        (root / split).mkdir()
        for seed in seeds:
            image, boxes = plant(seed)
            shapes = []
            for name, (x1, y1, x2, y2) in boxes.items():
                outline = [[x1, y1], [x2 - 1, y1], [x2, y2], [x1, y2]]
                kind, points = (
                    ("rectangle", [[x1, y1], [x2, y2]]) if "truss" in name else ("polygon", outline)
                )
                shapes.append({"label": name, "shape_type": kind, "points": points})
            cv2.imwrite(str(root / split / f"{seed}.png"), image)
            labels = {"shapes": shapes, "imagePath": f"{seed}.png", "imageWidth": 320, "imageHeight": 240}
            (root / split / f"{seed}.json").write_text(json.dumps(labels))
    return root


@pytest.fixture(scope="module")
def plant_bundle(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    (folder / "toy.py").write_text(CONFIG)
    assert run_command("train", folder / "toy.py", "--data", data, "--work-dir", folder / "run") == 0
    exporting = ("export", folder / "run/best.pth", "--compare-on", data / "val", "--out", folder / "bundle")
    assert run_command(*exporting) == 0
    return folder / "bundle"


def cuts_on(part, model, seed=7):
    image, boxes = plant(seed)
    x1, y1, x2, y2 = boxes[part]
    cuts = [target for target in model(image).targets if target.kind == "cut"]
    return [x1 <= cut.xy[0] < x2 and y1 <= cut.xy[1] < y2 for cut in cuts]


@pytest.mark.parametrize("job", ["pruning", "picking"])
def test_a_jobs_name_means_the_plant_model_where_the_labels_describe_plants(data, toy, job):
    assert "plant" in config_for_labels(job, data, None, ClassMap(), ())
    assert "plant" in config_for_labels(job, data, None, ClassMap(drops=("ripe_truss",)), ())
    assert config_for_labels(job, data, None, ClassMap(drops=("ripe_truss", "peduncle")), ()) == job
    assert config_for_labels(job, toy.data, None, ClassMap(), ()) == job


def test_one_bundle_prunes_and_picks_and_takes_other_roles(plant_bundle):
    assert cuts_on("lateral", mmagri.load(plant_bundle, score_threshold=0.3)) == [True]
    assert cuts_on("peduncle", mmagri.load(plant_bundle, score_threshold=0.3, job="picking")) == [True]
    swapped = {"lateral": "keep_out", "peduncle": "lateral"}
    assert cuts_on("peduncle", mmagri.load(plant_bundle, score_threshold=0.3, roles=swapped)) == [True]
    with pytest.raises(ValueError, match="calibrated for pruning and picking"):
        mmagri.load(plant_bundle, job="fruit")


def test_the_commands_take_a_job_and_roles(plant_bundle, data, tmp_path):
    assert run_command("test", plant_bundle, "--data", data, "--job", "picking", "--out", tmp_path / "t") == 0
    assert json.loads((tmp_path / "t/metrics.json").read_text())["job"] == "picking"
    assert (
        run_command("predict", plant_bundle, data / "val", "--role", "wire=keep_out", "--out", tmp_path / "p")
        == 2
    )


def test_a_higher_threshold_only_removes_targets(plant_bundle):
    image, _ = plant(8)
    (cut,) = mmagri.load(plant_bundle, score_threshold=0.01)(image).targets
    just_under = mmagri.load(plant_bundle, score_threshold=cut.score - 1e-6)(image)
    assert [(target.xy, target.score) for target in just_under.targets] == [(cut.xy, cut.score)]
    assert just_under.instances[just_under.targets[0].instance].label == "lateral"
    above = mmagri.load(plant_bundle, score_threshold=cut.score + 1e-6)(image)
    assert not above.targets and {refusal.reason for refusal in above.skipped} <= {LOW_SCORE}


def test_a_scene_unlike_the_training_photos_gets_no_cut_unless_asked(plant_bundle):
    image = strange_plant()
    result = mmagri.load(plant_bundle, score_threshold=0.0)(image)
    assert not result.targets and UNFAMILIAR in [refusal.reason for refusal in result.skipped]
    assert mmagri.load(plant_bundle, score_threshold=0.0, settings={"refuse_unfamiliar": False})(
        image
    ).targets
