import json

import cv2
import numpy as np
import pytest
from scipy import ndimage

from mmagri.data import load_data
from mmagri.data.cameras import read_camera
from mmagri.synth import JOBS, draw_scene, scene_seed
from mmagri.synth.sensor import read_depth, scene_camera


@pytest.mark.parametrize("job", JOBS)
def test_depth_changes_no_colour_and_no_label(job):
    plain, deep = (draw_scene(job, (3, 1), (243, 321), depth) for depth in (False, True))
    assert plain.sensed is None
    assert (plain.image.tobytes(), plain.labels) == (deep.image.tobytes(), deep.labels)
    for channel in (deep.sensed.depth_mm, deep.sensed.ir):
        assert (channel.dtype, channel.shape) == (np.uint16, (321, 243))
        assert len(np.unique(channel)) > 10


@pytest.mark.parametrize(("job", "tolerance"), [("fruit", 0.1), ("pruning", 0.2), ("picking", 0.25)])
def test_each_label_s_pixels_lie_on_its_solid(job, tolerance):
    scene = draw_scene(job, 4, depth=True)
    sensed = scene.sensed
    assert len(sensed.solids) >= 2
    for index, solid in sensed.solids.items():
        rows, columns = np.nonzero(scene.labels[index].mask().to_full((640, 480)))
        points = sensed.camera.pixels_to_rays(np.c_[columns, rows]) * sensed.true_depth_m[rows, columns, None]
        gaps = np.linalg.norm(points[:, None] - solid.axis_xyz, axis=2) / solid.radii_m
        assert np.median(gaps.min(axis=1)) == pytest.approx(1, abs=tolerance)


def test_the_sensor_has_a_real_one_s_faults():
    true_m = np.full((480, 640), 2, np.float32)
    true_m[:, 100:200], true_m[:, 400:403] = 0.5, 0.4
    read_m = read_depth(np.random.default_rng(0), true_m, scene_camera((640, 480))) / 1000
    near, far, edge, thin = read_m[:, 110:190], read_m[:, 500:], read_m[:, 199], read_m[:, 401]
    assert near[near > 0].mean() == pytest.approx(0.5, abs=0.0005)
    assert 0.001 < near[near > 0].std() < 0.003 < 0.015 < far[far > 0].std()
    # The shadow is 610 px * 0.025 m * (1 / 0.5 m - 1 / 2 m) = 23 px wide.
    assert not read_m[:, 80:100].any() and (read_m[:, 70:76] > 0).mean() > 0.9
    assert (edge > 1.9).any() and ((edge > 0.7) & (edge < 1.7)).any()
    assert min((thin == 0).mean(), (thin > 1.9).mean(), (abs(thin - 0.4) < 0.01).mean()) > 0.1


def test_fruit_touches_in_the_dark_where_infrared_still_sees():
    scenes = {scene.condition: scene for scene in (draw_scene("fruit", x, depth=True) for x in range(12))}
    assert scenes["dark"].image.mean() < 0.3 * scenes["bright"].image.mean()
    assert np.percentile(scenes["dark"].sensed.ir, 95) > 0.5 * np.percentile(scenes["bright"].sensed.ir, 95)
    masks = [[x.mask().to_full((640, 480)) for x in scene.labels] for scene in scenes.values()]
    assert any(ndimage.label(np.any(each, axis=0))[1] < len(each) for each in masks if each)


def test_the_fruit_set_holds_its_channels_camera_and_truth(command, tmp_path):
    assert command("synth", "fruit", "--out", tmp_path, "--train", 2, "--val", 1, "--test", 1) == 0
    data = load_data(tmp_path)
    assert [x.name for x in data.splits["train"]] == ["train/train_0000.jpg", "train/train_0001.jpg"]
    assert (data.classes, data.problems) == (("ripe",), ())
    sensed = draw_scene("fruit", scene_seed(0, "val", 0), depth=True).sensed
    for name, values in (("depth", sensed.depth_mm), ("ir", sensed.ir)):
        assert np.array_equal(
            cv2.imread(tmp_path / "val" / name / "val_0000.png", cv2.IMREAD_UNCHANGED), values
        )
    assert read_camera(tmp_path / "camera.json") == sensed.camera
    first, solid = (
        json.loads((tmp_path / "val/annotations.json").read_text())["annotations"][0],
        sensed.solids[0],
    )
    assert (*first["centre_xyz"], first["diameter_m"] / 2) == pytest.approx(
        (*solid.axis_xyz[0], solid.radii_m[0]), abs=1e-5
    )


@pytest.mark.parametrize("option", [(), ("--depth",)])
def test_other_jobs_get_depth_on_request(command, tmp_path, option):
    assert command("synth", "pruning", "--out", tmp_path, "--train", 1, "--val", 1, "--test", 1, *option) == 0
    assert (
        (tmp_path / "test/depth/test_0000.png").exists()
        == (tmp_path / "camera.json").exists()
        == bool(option)
    )
