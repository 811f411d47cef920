import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mmagri.geometry.depth_view import NO_DEPTH
from mmagri.jobs.tool_poses import TOOL_HITS
from tests.solids import CAMERA, PIXELS, WALL_M, ball, leaf, locate, plant, truss, tube, view

TOOL = {"tool_size_mm": [10, 30, 100]}
STEM = "main_stem", tube(np.array([-0.05, -0.5, 0.4]), (-0.05, 0.5, 0.4), 0.009)
LATERAL = "lateral", tube(np.array([-0.05, 0, 0.4]), (0.05, 0, 0.4), 0.004)


def axes(target):
    """The tool's x, y and z axes."""
    return Rotation.from_quat(target.orientation).as_matrix().T


def test_a_free_cut_is_entered_along_the_line_of_sight():
    (cut,) = locate("pruning", *view(STEM, LATERAL)).targets
    assert axes(cut)[0] == pytest.approx(cut.direction_xyz)
    assert axes(cut) == pytest.approx(np.eye(3), abs=0.08)
    assert cut.junction_xyz == pytest.approx((-0.041, 0, 0.4), abs=0.0015)


def test_the_pose_and_the_junction_move_into_the_robots_frame():
    pose = np.array([[0, 0, 1, 0.2], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1]])
    result = locate("pruning", *view(STEM, LATERAL), replace(CAMERA, pose=pose))
    (cut,) = result.targets
    assert axes(cut) == pytest.approx(np.array([(0, -1, 0), (0, 0, -1), (1, 0, 0)]), abs=0.08)
    assert cut.junction_xyz == pytest.approx((0.6, 0.041, 1), abs=0.0015)
    assert len(json.loads(json.dumps(result.to_json()))["targets"][0]["orientation"]) == 4


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("settings", [TOOL, {"clearance_mm": 20}])
def test_the_tool_comes_round_a_fruit_from_the_other_side(side, settings):
    fruit = "fruit", ball((-0.02, side * 0.025, 0.33), 0.015)
    (cut,) = locate("pruning", *view(STEM, LATERAL, fruit), **settings).targets
    assert side * axes(cut)[2][1] > 0.25


def test_a_cut_between_two_fruit_is_refused_unless_they_hang_far_behind():
    def with_fruit_at(z):
        pair = [("fruit", ball((-0.02, y * z / 0.4, z), 0.015)) for y in (-0.028, 0.028)]
        return locate("pruning", *view(STEM, LATERAL, *pair), **TOOL)

    (cut,), (refusal,) = with_fruit_at(0.5).targets, with_fruit_at(0.4).skipped
    assert (refusal.instance, refusal.reason) == (1, TOOL_HITS + "fruit")
    assert refusal.xy == pytest.approx(cut.xy, abs=1)


@pytest.mark.parametrize("filling", [np.nan, WALL_M])
def test_a_wire_that_the_sensor_missed_still_stops_the_tool(filling):
    is_wire = abs(PIXELS[..., 1] - 106) < 1.5
    instances, depth_m = view(STEM, LATERAL, ("wire", leaf(is_wire, 0.4)))
    depth_m[is_wire] = filling
    assert locate("pruning", instances, depth_m, **TOOL).skipped[0].reason == TOOL_HITS + "wire"


def test_the_hidden_stretch_of_a_stem_stops_the_tool():
    lateral = "lateral", tube(np.array([-0.05, -0.03, 0.4]), (0, 0.04, 0.4), 0.004)
    cover = None, leaf((PIXELS[..., 0] < 112) & (abs(PIXELS[..., 1] - 140) < 42), 0.35)
    scene = view(STEM, lateral, cover)
    assert locate("pruning", *scene, clearance_mm=15).targets
    (refusal,) = locate("pruning", *scene, clearance_mm=15, tool_size_mm=[4, 50, 100]).skipped
    assert refusal.reason == TOOL_HITS + "main_stem"


def test_the_stub_is_long_enough_for_the_tool_unless_it_is_stated():
    (cut,) = locate("pruning", *plant(), **TOOL).targets
    assert cut.details["clearance_mm"] == pytest.approx(20, abs=2)
    for stub in ({"clearance_mm": 5}, {"clearance_px": 6}):
        assert locate("pruning", *plant(), **TOOL, **stub).skipped[0].reason == TOOL_HITS + "main_stem"


def test_without_depth_the_tool_cannot_be_checked():
    result = locate("pruning", plant()[0], None, **TOOL)
    assert (result.targets, result.skipped[0].reason) == ([], f"tool_size_mm cannot be kept: {NO_DEPTH}")


def test_picking_faces_the_truss_and_keeps_the_tool_off_it():
    approach, cut = locate("picking", *truss(), clearance_mm=25, **TOOL).targets
    assert axes(approach)[2] == pytest.approx(approach.xyz / np.linalg.norm(approach.xyz))
    assert axes(approach)[0] == pytest.approx((1, 0, 0), abs=0.01)
    assert axes(cut)[0] == pytest.approx((0, 1, 0), abs=0.05)
    (refusal,) = locate("picking", *truss(), clearance_mm=10, tool_size_mm=[30, 30, 100]).skipped
    assert (refusal.kind, refusal.instance, refusal.reason) == ("cut", 0, TOOL_HITS + "ripe_truss")


def test_on_synthetic_scenes_the_axis_is_right_and_no_accepted_tool_meets_a_stem(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from tool_poses import measure

    (counts,) = measure(5, "val", cases=[("labels", 15)]).values()
    assert np.median(counts.axis_errors_degrees) < 10
    assert counts.unchecked_hits > 0
    assert len(counts.gaps_mm) > 10 and min(counts.gaps_mm) > 0
