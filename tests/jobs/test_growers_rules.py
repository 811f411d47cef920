from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from mmagri.errors import InputError
from mmagri.geometry.depth_view import UNIT_IN_DOUBT
from mmagri.jobs import cutting, deleafing, workspace
from mmagri.masks import Mask
from mmagri.results import Instance
from tests.solids import CAMERA, NOISE, SIZE, WALL_M, ball, finder, locate, plant, truss, view

LOOKING_ALONG_X = np.array([[0, 0, 1, 0.2], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1]])
POSED = replace(CAMERA, pose=LOOKING_ALONG_X)


def bar(label, x1, y1, x2, y2):
    return Instance(label, 1.0, (x1, y1, x2, y2), Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)))


# The left stem is in two pieces. From the bottom up, its laterals are 4, 2, 5 and 3; the right one's 8 and 7.
ROW = [
    bar("main_stem", 70, 0, 82, 90),
    bar("main_stem", 70, 105, 82, 240),
    bar("lateral", 20, 160, 70, 166),
    bar("lateral", 82, 30, 130, 36),
    bar("lateral", 82, 210, 130, 216),
    bar("lateral", 82, 120, 130, 126),
    bar("main_stem", 240, 0, 252, 240),
    bar("lateral", 252, 60, 300, 66),
    bar("lateral", 190, 180, 240, 186),
]


def turned(instances, quarters):
    """Anticlockwise, in a frame that is large enough either way."""
    masks = [Mask.crop(np.rot90(x.mask.to_full((320, 320)), quarters)) for x in instances]
    return [replace(x, box=mask.box_xyxy, mask=mask) for x, mask in zip(instances, masks, strict=True)]


def cut_instances(result):
    return [cut.instance for cut in result.targets]


def reasons(result):
    return {skipped.instance: skipped.reason for skipped in result.skipped}


def test_cuts_name_their_stem_and_rank_and_come_plant_by_plant_from_the_base():
    cuts = locate("pruning", ROW, None, up="top").targets
    ranked = [(cut.instance, cut.details["main_stem"], cut.details["rank"]) for cut in cuts]
    assert ranked == [(4, 1, 1), (2, 1, 2), (5, 1, 3), (3, 1, 4), (8, 6, 1), (7, 6, 2)]


def test_vines_that_touch_are_two_plants():
    vines = [bar("main_stem", 150, 0, 162, 240), bar("main_stem", 162, 20, 200, 30)]
    vines[1] = replace(vines[1], mask=Mask.union([vines[1].mask, bar("", 190, 20, 200, 240).mask]))
    laterals = [bar("lateral", 100, 200, 150, 206), bar("lateral", 200, 150, 250, 156)]
    cuts = locate("pruning", vines + laterals, None, up="top").targets
    assert [(cut.details["main_stem"], cut.details["rank"]) for cut in cuts] == [(0, 1), (1, 1)]


@pytest.mark.parametrize(("quarters", "up"), list(enumerate(["top", "left", "bottom", "right"])))
def test_the_lowest_laterals_are_the_same_however_the_camera_is_mounted(quarters, up):
    roll = np.linalg.matrix_power(
        np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]), quarters
    )
    posed = replace(CAMERA, pose=LOOKING_ALONG_X @ roll)
    for camera, settings in ((CAMERA, {"up": up}), (posed, {})):
        result = locate("pruning", turned(ROW, quarters), None, camera, lowest_laterals=1, **settings)
        assert sorted(cut_instances(result)) == [4, 8]
        assert reasons(result) == dict.fromkeys([2, 3, 5, 7], deleafing.NOT_LOWEST)


@pytest.mark.parametrize(
    ("camera", "up"),
    [(CAMERA, None), (CAMERA, "left"), (replace(CAMERA, pose=np.diag([1, -1, -1, 1])), None)],
    ids=["nothing says", "a level stem", "seen from above"],
)
def test_no_lateral_is_the_lowest_where_the_base_is_not_known(camera, up):
    result = locate("pruning", ROW, None, camera, lowest_laterals=9, up=up)
    assert not result.targets and all(deleafing.NO_BASE in reason for reason in reasons(result).values())
    cuts = locate("pruning", ROW, None, camera, up=up).targets
    assert cut_instances(replace(result, targets=cuts))[:4] in ([4, 2, 5, 3], [3, 5, 2, 4])
    assert not any(cut.details["rank_from_base"] for cut in cuts)


def test_a_blocked_lateral_keeps_its_rank_but_uses_up_no_cut():
    blocked = [*ROW, bar("wire", 82, 200, 140, 226)]
    assert cut_instances(locate("pruning", blocked, None, up="top", lowest_laterals=2)) == [2, 8, 7]
    result = locate("pruning", blocked, None, up="top", max_cuts_per_plant=2)
    assert (cut_instances(result), reasons(result)[3]) == ([2, 5, 8, 7], deleafing.ENOUGH_CUTS)


def test_only_laterals_below_the_lowest_truss_of_their_own_stem_are_cut():
    trusses = [bar("ripe_truss", 95, 135, 115, 155), bar("ripe_truss", 30, 50, 50, 70)]
    result = locate("pruning", ROW + trusses, None, up="top", below_lowest_truss=True)
    assert cut_instances(result) == [4, 2]
    above, unseen = deleafing.ABOVE_TRUSS, deleafing.NO_TRUSS
    assert reasons(result) == {3: above, 5: above, 7: unseen, 8: unseen}


def test_the_next_row_is_kept_out_by_default():
    instances, depth_m = plant()
    far_m = np.where(depth_m < WALL_M, depth_m * 3.5, 3)
    missed_m = np.where(instances[1].mask.to_full(SIZE), np.nan, far_m)
    for depth in (far_m, missed_m):
        assert reasons(locate("pruning", instances, depth)) == {1: workspace.TOO_FAR}
    assert locate("pruning", instances, far_m, max_depth_m=None).targets[0].xyz[2] > 1.3
    assert not locate("picking", *truss(z=1.1)).targets
    unstated = finder("pruning", instances)(NOISE, np.rint(1000 * far_m).astype(np.uint16), camera=CAMERA)
    assert (unstated.targets, reasons(unstated)) == ([], {1: f"max_depth_m cannot be kept: {UNIT_IN_DOUBT}"})


@pytest.mark.parametrize(
    ("inside", "outside", "reason"),
    [
        ({"max_depth_m": 0.41}, {"max_depth_m": 0.39}, workspace.TOO_FAR),
        ({"min_depth_m": 0.39}, {"min_depth_m": 0.41}, workspace.TOO_NEAR),
        (
            {"workspace_region": [0, 0.5, 0.5, 1]},
            {"workspace_region": [0, 0, 1, 0.5]},
            workspace.OUTSIDE_REGION,
        ),
        (
            {"workspace_box_m": [0.59, 0, 0.96, 0.61, 0.1, 0.98]},
            {"workspace_box_m": [0.59, -0.1, 0.96, 0.61, 0, 0.98]},
            workspace.OUTSIDE_BOX,
        ),
        ({"min_diameter_mm": 6}, {"min_diameter_mm": 10}, cutting.TOO_THIN),
        ({"max_diameter_mm": 10}, {"max_diameter_mm": 6}, cutting.TOO_THICK),
    ],
)
def test_a_target_that_a_rule_removes_is_skipped_with_the_rule(inside, outside, reason):
    (cut,) = locate("pruning", *plant(), POSED, **inside).targets
    result = locate("pruning", *plant(), POSED, **outside)
    assert (result.targets, [(x.reason, x.xy) for x in result.skipped]) == ([], [(reason, cut.xy)])
    assert reason.startswith(*outside)


def test_a_rule_that_cannot_be_checked_refuses():
    (instances, depth_m), box = plant(), {"workspace_box_m": [-9, -9, -9, 9, 9, 9]}
    assert reasons(locate("pruning", instances, depth_m, **box)) == {1: workspace.NO_POSE}
    for rule in (box, {"max_diameter_mm": 20}):
        (reason,) = reasons(locate("pruning", instances, None, POSED, **rule)).values()
        assert reason == "{} cannot be kept: the frame has no depth".format(*rule)


def test_fruit_has_a_workspace_and_a_short_path():
    places = [(0.1, 0, 0.5), (-0.1, 0, 0.5), (0.03, 0, 0.5), (-0.04, 0, 0.5), (0, -0.2, 1.4)]
    scene = view(*(("ripe", ball(xyz, 0.05 * xyz[2])) for xyz in places))
    result = locate("fruit", *scene, max_depth_m=1)
    assert reasons(result) == {4: workspace.TOO_FAR}
    assert len(result.targets) == 4 and all(a.xy[0] < b.xy[0] for a, b in pairwise(result.targets))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_depth_m": 1.2}, "less than max_depth_m, which is 1"),
        ({"workspace_region": [0, 0, 640, 480]}, "workspace_region.2 must be from 0 to 1"),
        ({"workspace_box_m": [0, 1, 0, 1, 0, 1]}, "the least x, y and z"),
        ({"tool_size_mm": [0.01, 0.03, 0.1]}, "from 0.5 to 500"),
        ({"min_diameter_mm": 9, "max_diameter_mm": 3}, "less than max_diameter_mm"),
        ({"below_lowest_truss": True}, "finds trusses"),
        ({"truss_classes": ["trus"]}, "main_stem, lateral"),
    ],
)
def test_rules_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        locate("pruning", ROW, None, **settings)
