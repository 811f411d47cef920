import numpy as np
import pytest

from mmagri.geometry import Branch, merge_branches, plan_cuts, reasons
from mmagri.masks import Mask

SIZE = (960, 704)


def block(x1, y1, x2, y2):
    return Mask.crop(np.ones((y2 - y1, x2 - x1)), x1, y1)


STEM = block(400, 0, 430, 704)


def cuts(masks, size_wh=SIZE, roles=None):
    targets, _ = plan_cuts(masks, roles or [None] * len(masks), size_wh, "paper")
    return [(target.instance, target.xy) for target in targets]


@pytest.mark.parametrize(("width", "role"), [(59, "main_stem"), (60, "lateral")])
def test_role_follows_the_box(width, role):
    assert merge_branches([block(0, 0, width, 100)], [None], SIZE, "paper") == [Branch(role, (0,))]


@pytest.mark.parametrize(
    ("second", "groups"),
    [
        (block(90, 0, 200, 10), [(0, 1)]),
        (block(20, 0, 60, 10), [(0, 1)]),
        (block(100, 0, 200, 10), [(0,), (1,)]),
        (block(90, 8, 200, 18), [(0,), (1,)]),
        (block(90, 0, 100, 200), [(0,), (1,)]),
    ],
    ids=["end over end", "inside", "no overlap", "no end in the overlap", "another role"],
)
def test_neighbours(second, groups):
    branches = merge_branches([block(0, 0, 100, 10), second], [None, None], SIZE, "paper")
    assert [branch.members for branch in branches] == groups


def test_a_chain_of_stem_pieces_is_one_stem():
    pieces = [block(0, 0, 20, 110), block(0, 200, 20, 300), block(0, 100, 20, 210)]
    assert merge_branches(pieces, [None] * 3, SIZE, "paper") == [Branch("main_stem", (0, 1, 2))]


@pytest.mark.parametrize(
    ("lateral", "expected"),
    [
        (block(430, 100, 600, 111), [(1, (445, 105))]),
        (block(200, 100, 400, 110), [(1, (384, 104.5))]),
        (block(499, 100, 600, 111), [(1, (514, 105))]),
        (block(500, 100, 600, 111), []),
        (block(350, 100, 395, 111), [(1, (379, 105))]),
        (block(430, 100, 442, 111), []),
    ],
    ids=["right", "left", "just in range", "just out of range", "both ends in range", "too short"],
)
def test_cut_point(lateral, expected):
    assert cuts([STEM, lateral]) == expected


def test_constants_scale_with_the_long_side():
    assert cuts([STEM, block(560, 100, 700, 111)], (1080, 1920)) == [(1, (590, 105))]


def test_a_column_that_crosses_twice_takes_the_run_nearest_the_end():
    hook = Mask.union([block(430, 100, 600, 111), block(590, 60, 600, 100), block(440, 60, 600, 70)])
    assert cuts([STEM, hook]) == [(1, (445, 105))]


def test_given_roles_override_the_box():
    steep = block(430, 100, 460, 201)
    assert cuts([STEM, steep]) == []
    assert cuts([STEM, steep], roles=["main_stem", "lateral"]) == [(1, (445, 150))]


def test_a_lateral_without_a_stem_is_refused():
    _, (skipped,) = plan_cuts([block(0, 0, 100, 10)], [None], SIZE, "paper")
    assert skipped.reason == reasons.NO_END_NEAR_STEM
