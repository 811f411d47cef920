"""Targets in metres, on depth that is ray-cast here from known solids."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry import depth_view
from mmagri.jobs import JOBS
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.results.drawing import draw_result
from mmagri.synth.sensor import read_depth
from tests.solids import (
    BLACK,
    CAMERA,
    PIXELS,
    RAYS,
    SIZE,
    WALL_M,
    ball,
    finder,
    leaf,
    locate,
    plant,
    truss,
    tube,
    view,
)


@pytest.mark.parametrize("seed", range(8))
def test_a_cut_lies_on_the_axis_and_points_along_it(seed):
    rng = np.random.default_rng(seed)
    heading = np.array([1, *rng.uniform(-0.7, 0.7, 2)])
    heading /= np.linalg.norm(heading)
    z, radius = rng.uniform(0.35, 0.6), rng.uniform(0.003, 0.005)
    (cut,) = locate("pruning", *plant(z, radius, heading, x=-0.08)).targets
    assert np.linalg.norm(np.cross(np.subtract(cut.xyz, (-0.08, 0.03, z)), heading)) < 0.0012
    assert np.degrees(np.arccos(heading @ cut.direction_xyz)) < 10
    assert cut.details["diameter_m"] == pytest.approx(2 * radius, abs=0.002)


@pytest.mark.parametrize("filling", [np.nan, WALL_M])
@pytest.mark.parametrize("hole_px", [3, 8, 16, 25, 300])
def test_a_thin_stem_with_a_hole_at_the_cut_never_gets_the_wall_s_depth(filling, hole_px):
    instances, depth_m = plant(radius=0.0012)
    assert instances[1].mask.pixels.sum(axis=0).max() <= 4
    (whole,) = locate("pruning", instances, depth_m).targets
    depth_m[instances[1].mask.to_full(SIZE) & (abs(PIXELS[..., 0] - whole.xy[0]) < hole_px)] = filling
    (cut,) = locate("pruning", instances, depth_m).targets
    (alone,) = locate("stem", [replace(instances[1], label="stem")], depth_m, max_depth_m=None).targets
    for target in (cut, alone):
        if target.xyz or hole_px == 3:
            assert target.xyz[2] == pytest.approx(0.4, abs=0.001)
        else:
            assert target.no_xyz
    assert hole_px < 300 or cut.xyz is None


def test_a_thin_stem_through_the_sensor_has_its_own_depth_or_none():
    instances, depth_m = plant(radius=0.0012)
    placed = []
    for seed in range(25):
        read_m = read_depth(np.random.default_rng(seed), depth_m, CAMERA) / np.float32(1000)
        read_m[read_m == 0] = np.nan
        placed += locate("pruning", instances, read_m).targets
        placed += locate("stem", [replace(instances[1], label="stem")], read_m).targets
    depths = [cut.xyz[2] for cut in placed if cut.xyz]
    assert 8 < len(depths) < len(placed)
    assert depths == pytest.approx([0.4] * len(depths), abs=0.01)


def test_a_leaf_just_behind_a_missed_lateral_is_not_taken_for_it():
    instances, depth_m = plant()
    depth_m[~instances[0].mask.to_full(SIZE)] = 0.415
    assert locate("pruning", instances, depth_m).targets[0].no_xyz == depth_view.LIKE_BACKGROUND


def test_a_lateral_must_join_its_stem_in_depth_too():
    instances, depth_m = plant(z=0.4, off_stem=0.15, x=0)
    assert locate("pruning", instances, depth_m).targets[0].no_xyz == depth_view.AWAY_FROM_PLANT
    depth_m[instances[0].mask.to_full(SIZE)] = np.nan
    assert (
        locate("pruning", instances, depth_m, max_depth_m=None).targets[0].no_xyz == depth_view.PLANT_UNSEEN
    )


def test_a_pose_moves_points_and_turns_directions():
    pose = [[0, 0, 1, 0.2], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1]]  # looking along the robot's x
    seen, moved = (locate("picking", *truss(), replace(CAMERA, pose=x)) for x in (None, pose))
    assert (seen.xyz_frame, moved.xyz_frame) == ("camera", "robot")
    (approach, cut), (x, y, z) = moved.targets, seen.targets[1].xyz
    assert cut.xyz == pytest.approx((z + 0.2, -x, 1 - y))
    assert cut.direction_xyz == pytest.approx((0, 0, -1), abs=0.03)
    assert approach.details["truss_xyz"][0] == pytest.approx(0.2 + 0.434, abs=0.002)
    assert json.loads(json.dumps(moved.to_json(), allow_nan=False))["xyz_frame"] == "robot"


def test_the_approach_point_is_a_tenth_of_a_metre_before_the_truss():
    approach, cut = locate("picking", *truss()).targets
    assert approach.details["truss_xyz"][2] == pytest.approx(0.45 - 0.016, abs=0.002)
    assert np.linalg.norm(approach.details["truss_xyz"]) - np.linalg.norm(approach.xyz) == pytest.approx(0.1)
    assert CAMERA.points_to_pixels(approach.xyz)[0] == pytest.approx(approach.xy, abs=0.01)
    assert (cut.xyz[0], cut.xyz[2]) == pytest.approx((0, 0.45), abs=0.001)


@pytest.mark.parametrize("filling", [np.nan, WALL_M])
def test_the_gaps_in_a_truss_s_box_do_not_stand_in_for_it(filling):
    instances, depth_m = truss()
    depth_m[(depth_m < 1) & ~instances[1].mask.to_full(SIZE)] = filling
    result = locate("picking", instances, depth_m, max_depth_m=None)
    assert [target.xyz for target in result.targets] == [None, None]


def test_a_leaf_across_a_third_of_the_box_does_not_move_the_approach():
    instances, depth_m = truss()
    depth_m[:, :150] = 0.3
    approach = locate("picking", instances, depth_m).targets[0]
    assert approach.details["truss_xyz"][2] == pytest.approx(0.434, abs=0.002)


@pytest.mark.parametrize("z", [0.3, 0.6])
def test_clearances_in_millimetres_hold_at_any_distance(z):
    for method in ("skeleton", "paper"):
        (cut,) = locate("pruning", *plant(z), clearance_mm=25, method=method).targets
        assert (cut.xyz[0], cut.details["clearance_mm"] / 1000) == pytest.approx((-0.016, 0.025), abs=0.0025)
    assert locate("picking", *truss(z), clearance_mm=25).targets[1].xyz[1] == pytest.approx(-0.041, abs=0.003)


@pytest.mark.parametrize(("job", "scene", "owner"), [("pruning", plant, 1), ("picking", truss, 0)])
def test_without_depth_a_clearance_in_millimetres_refuses_the_cut(job, scene, owner):
    instances, depth_m = scene()
    for depth in (None, np.full_like(depth_m, np.nan)):
        result = locate(job, instances, depth, clearance_mm=10, max_depth_m=None)
        assert "cut" not in [target.kind for target in result.targets]
        assert [
            (x.instance, x.reason.startswith("clearance_mm cannot be kept: ")) for x in result.skipped
        ] == [(owner, True)]
    with pytest.raises(InputError, match="clearance_mm must be"):
        JOBS[job].settings_class.parse({"clearance_mm": 0.01})


def test_a_model_takes_millimetres_and_a_mapping_and_its_picture_shows_the_depth():
    instances, depth_m = plant()
    model = finder("pruning", instances)
    result = model(BLACK, depth=np.rint(1000 * depth_m).astype(np.uint16), camera=CAMERA.to_json())
    assert result.targets[0].xyz[1:] == pytest.approx((0.03, 0.4), abs=0.001)
    assert (draw_result(BLACK, result) != draw_result(BLACK, model(BLACK))).any()


def test_what_is_missing_is_named():
    instances, depth_m = plant()
    for depth, camera, reason in ((None, CAMERA, depth_view.NO_DEPTH), (depth_m, None, depth_view.NO_CAMERA)):
        result = locate("pruning", instances, depth, camera, max_depth_m=None)
        assert (result.xyz_frame, result.targets[0].xyz, result.targets[0].no_xyz) == (None, None, reason)
    with pytest.raises(InputError, match="calibrated at 640x480"):
        locate("pruning", instances, depth_m, replace(CAMERA, size_wh=(640, 480)))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("has_mask", "shown"), [(True, -0.1), (False, 0.4)])
def test_a_partly_hidden_fruit_keeps_its_centre_and_diameter(seed, has_mask, shown):
    """A leaf covers it from `shown` radii past its centre."""
    rng = np.random.default_rng(seed)
    centre, radius = rng.uniform((-0.1, -0.06, 0.45), (0.1, 0.06, 0.55)), rng.uniform(0.02, 0.035)
    side = np.array([np.cos(seed), np.sin(seed)])
    hidden = (RAYS[..., :2] * centre[2] - centre[:2]) @ side > shown * radius
    (fruit,), depth_m = view(("ripe", ball(centre, radius)), (None, leaf(hidden, 0.4)))
    (target,) = locate("fruit", [fruit if has_mask else replace(fruit, mask=None)], depth_m).targets
    assert (*target.xyz, target.details["diameter_m"]) == pytest.approx((*centre, 2 * radius), abs=0.0025)


@pytest.mark.parametrize("has_mask", [True, False])
@pytest.mark.parametrize("filling", [np.nan, WALL_M, 0.6])
def test_a_fruit_that_the_sensor_missed_has_no_centre(has_mask, filling):
    (fruit,), depth_m = view(("ripe", ball((0, 0, 0.5), 0.03)))
    (target,) = locate(
        "fruit", [fruit if has_mask else replace(fruit, mask=None)], 0 * depth_m + filling
    ).targets
    assert (target.xyz, list(target.details), bool(target.no_xyz)) == (None, ["diameter_px"], True)


def test_a_small_box_on_a_large_leaf_has_no_centre():
    for seed in range(10):
        depth_m = 0.5 + cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 0.02, (240, 320)), (0, 0), 3)
        assert locate("fruit", [Instance("ripe", 1, (150, 110, 170, 130))], depth_m).targets[0].xyz is None


def test_a_cucumber_has_a_surface_but_no_centre():
    (target,) = locate(
        "fruit", *view(("ripe", tube(np.array([0, -0.08, 0.5]), (0, 0.08, 0.5), 0.018)))
    ).targets
    assert target.no_xyz == depth_view.NOT_ROUND
    assert target.details["surface_xyz"] == pytest.approx((0, 0, 0.484), abs=0.002)


@pytest.mark.parametrize(("job", "name", "z"), [("spraying", "crown", 1.2), ("impurity", "straw", 1.995)])
def test_the_other_jobs_targets_lie_on_their_surfaces(job, name, z):
    scene = view((name, leaf((abs(PIXELS - (160, 120)) < (40, 70)).all(axis=2), z)))
    assert locate(job, *scene).targets[0].xyz == pytest.approx((0, 0, z), abs=0.01)


@pytest.mark.parametrize("job", ["pruning", "picking", "fruit"])
def test_scraps_and_depth_of_any_kind_give_a_point_or_a_reason(job):
    rng = np.random.default_rng(0)
    scraps = [
        Mask(x, y, np.ones(shape, bool))
        for x, y, shape in ((0, 0, (1, 1)), (318, 0, (240, 2)), (5, 239, (1, 60)))
    ]
    found = {"pruning": plant()[0], "picking": truss()[0]}.get(job) or [
        Instance("ripe", 1, box, mask)
        for box, mask in [*((x.box_xyxy, y) for x in scraps for y in (x, None)), ((9, 9, 9, 9), None)]
    ]
    for depth_m in (
        rng.uniform(0.01, 9, (240, 320)),
        np.full((240, 320), 65.0),
        np.where(PIXELS[..., 0] % 9, np.nan, 0.5),
    ):
        result = locate(job, found, depth_m, max_depth_m=None)
        assert result.targets and all((x.xyz is None) != (x.no_xyz is None) for x in result.targets)
        json.dumps(result.to_json(), allow_nan=False)


@pytest.mark.parametrize(("job", "kind"), [("pruning", "cuts"), ("fruit", "all fruit")])
def test_synthetic_scenes_with_a_sensor_s_faults(job, kind):
    measure = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/targets_3d.py"))["measure"]
    outcomes = measure(job, "val", scenes=6)[0][kind, "labels"]
    errors_mm = np.array([outcome[0] for outcome in outcomes if isinstance(outcome, tuple)])
    assert len(errors_mm) >= 0.9 * len(outcomes) > 20
    assert np.mean(errors_mm <= 5) >= 0.95 and errors_mm.max() < 20


def test_depth_that_may_be_in_tenths_of_a_millimetre_places_nothing_until_its_scale_is_stated():
    instances, depth_m = view(("ripe", ball((0.02, 0.01, 0.5), 0.03)))
    model, tenths = finder("fruit", instances), np.rint(depth_m * 10_000).astype(np.uint16)
    with pytest.warns(UserWarning, match="depth-scale"):
        (target,) = model(BLACK, depth=tenths, camera=CAMERA).targets
    assert (target.xyz, target.no_xyz) == (None, depth_view.UNIT_IN_DOUBT)
    (target,) = model.predict(Capture.from_raw(BLACK, tenths, None, CAMERA, depth_scale=0.0001)).targets
    assert target.xyz == pytest.approx((0.02, 0.01, 0.5), abs=0.002)
