"""One model of a whole toy plant, from labels that mix masks and boxes, for both cutting jobs."""

import json
import shutil

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.data.classes import ClassMap
from mmagri.engine.config import config_for_labels
from mmagri.geometry.camera import Camera
from mmagri.jobs.cutting import UNFAMILIAR
from mmagri.jobs.pipeline import LOW_SCORE
from mmagri.jobs.variants import for_job, with_roles, with_settings
from mmagri.runtime.bundle import seal_bundle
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
job = dict(min_precision=0.5, max_harm=0.2)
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
    assert not above.targets and (cut.xy, LOW_SCORE) in [(x.xy, x.reason) for x in above.skipped]


def test_a_scene_unlike_the_training_photos_gets_no_cut_unless_asked(plant_bundle):
    image = strange_plant()
    result = mmagri.load(plant_bundle, score_threshold=0.0)(image)
    assert not result.targets and result.refused == UNFAMILIAR
    assert mmagri.load(plant_bundle, score_threshold=0.0, settings={"refuse_unfamiliar": False})(
        image
    ).targets


def test_predict_and_test_say_how_many_photos_they_refused(plant_bundle, data, tmp_path, capsys):
    shutil.copytree(data / "val", tmp_path / "val")
    cv2.imwrite(str(tmp_path / "val/100.png"), strange_plant())
    assert run_command("predict", plant_bundle, tmp_path / "val", "--out", tmp_path / "p") == 0
    assert f"Refused 1 of them: {UNFAMILIAR}." in capsys.readouterr().out
    assert run_command("test", plant_bundle, "--data", tmp_path / "val", "--out", tmp_path / "t") == 0
    assert "Refused 1 of the 12 photos" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "t/metrics.json").read_text())["metrics"]
    assert (metrics["cut/refused_photos"], metrics["cut/derived"], metrics["cut/on_rachis"]) == (1, 12, None)
    assert "a rule derived them from the masks" in (tmp_path / "t/report.html").read_text()


def test_export_stores_limits_and_roles_for_both_jobs_and_test_refuses_what_it_cannot_apply(
    plant_bundle, data, tmp_path
):
    (tmp_path / "arm.yaml").write_text("max_depth_m: 0.6\ntool_size_mm: [8, 20, 60]\n")
    limits = ("--settings", tmp_path / "arm.yaml")
    exporting = ("export", plant_bundle.parent / "run/best.pth", "--out", tmp_path / "bundle")
    assert run_command(*exporting, *limits, "--role", "ripe_truss=truss") == 0
    picking = mmagri.load(tmp_path / "bundle", job="picking").job
    assert (picking.settings.max_depth_m, picking.settings.tool_size_mm) == (0.6, (8, 20, 60))
    assert picking.roles["ripe_truss"] == "truss"
    assert mmagri.load(plant_bundle, settings=tmp_path / "arm.yaml").job.settings.max_depth_m == 0.6
    assert run_command("test", plant_bundle, "--data", data, *limits, "--out", tmp_path / "t") == 2
    assert run_command("test", plant_bundle, "--data", data, "--data", data, "--out", tmp_path / "t") == 2


def test_no_stored_limit_is_broken_by_either_job_whatever_the_depth(plant_bundle, tmp_path):
    random, camera = np.random.default_rng(0), Camera(500, 500, 160, 120, pose=np.eye(4))
    card, stored = mmagri.load(plant_bundle).card, shutil.copytree(plant_bundle, tmp_path / "bundle")
    image, boxes = plant(7)
    on_plant = np.zeros((240, 320), bool)
    for x1, y1, x2, y2 in boxes.values():
        on_plant[y1:y2, x1:x2] = True
    given = refused = 0
    for _ in range(30):
        limits = {
            "min_depth_m": random.uniform(0.1, 0.4),
            "max_depth_m": random.uniform(0.5, 0.9),
            "workspace_box_m": (random.uniform(-0.2, 0), -1, 0, 1, 1, random.uniform(0.5, 1)),
            "workspace_region": (random.uniform(0, 0.5), 0, 1, 1),
        }
        limits = {key: value for key, value in limits.items() if random.random() < 0.5}
        job = random.choice(["pruning", "picking"])
        kept_out = "peduncle" if job == "pruning" else "main_stem"
        own = with_settings(card, limits)
        if random.random() < 0.5:
            own = with_roles(for_job(own, job), [f"{kept_out}=keep_out"])
        seal_bundle(stored, own)
        model = mmagri.load(stored, job=job, backend="onnxruntime")
        plant_m = random.uniform(0.25, 0.95)
        whole = np.where(on_plant, plant_m, 2).astype(np.float32)
        holed = np.where(random.random(whole.shape) < 0.9, np.nan, whole)
        for depth, its_camera in (
            (whole, camera),
            (holed, camera),
            (0 * whole, camera),
            (whole, None),
            (None, camera),
        ):
            result = model(image, depth, camera=its_camera)
            given, refused = given + len(result.targets), refused + len(result.skipped)
            for target in result.targets:
                assert result.instances[target.instance].label != kept_out
                assert target.xy[0] + 0.5 >= 320 * limits.get("workspace_region", [0])[0]
                if limits.keys() - {"workspace_region"}:
                    x, _, z = target.details.get("truss_xyz", target.xyz)
                    left, *_, far = limits.get("workspace_box_m", (-9, 9))
                    assert limits.get("min_depth_m", 0) <= z <= min(limits.get("max_depth_m", 1), far)
                    assert x >= left and z == pytest.approx(plant_m, abs=0.03)
    assert given >= 20 and refused >= 20
