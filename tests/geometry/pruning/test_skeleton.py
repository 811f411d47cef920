"""Plants are drawn upright about the origin, then turned; the cuts are turned back to be checked."""

import cmath
import math
from itertools import pairwise

import cv2
import numpy as np
import pytest

from mmagri.geometry import merge_branches, plan_cuts, reasons
from mmagri.masks import Mask

SIZE = (960, 960)
CENTRE = 480 + 480j
STEM, LATERAL, KEEP_OUT = "main_stem", "lateral", "keep_out"


def stroke(*points, width=10, tip=None):
    """The quadrilaterals of a polyline, which tapers from `width` to `tip`."""
    halves = np.linspace(width, tip or width, len(points)) / 2 - 0.5
    quads = []
    for (start, stop), (near, far) in zip(pairwise(points), pairwise(halves), strict=True):
        across = 1j * (stop - start) / abs(stop - start)
        quads.append([start + near * across, stop + far * across, stop - far * across, start - near * across])
    return quads


def upright(x=0, top=-380, bottom=380, width=24):
    return STEM, stroke(x + 1j * top, x + 1j * bottom, width=width)


def lateral(*points, **widths):
    return LATERAL, stroke(*points, **widths)


class Plan:
    def __init__(self, parts, degrees=0, given=(STEM, LATERAL), clearance_px=None):
        turn = cmath.rect(1, math.radians(degrees))
        self.masks = []
        for _, quads in parts:
            pixels = np.zeros(SIZE, np.uint8)
            for quad in np.array(quads, complex) * turn + CENTRE:
                corners = np.rint(np.column_stack([quad.real, quad.imag]) * 16).astype(np.int32)
                cv2.fillConvexPoly(pixels, corners, 1, shift=4)
            self.masks.append(Mask.crop(pixels))
        self.roles = [role if role in (*given, KEEP_OUT) else None for role, _ in parts]
        self.targets, skipped = plan_cuts(self.masks, self.roles, SIZE, clearance_px=clearance_px)
        self.refused = {one.instance: one.reason for one in skipped}
        self.points = [(complex(*cut.xy) - CENTRE) / turn for cut in self.targets]
        self.junctions = [(complex(*cut.junction) - CENTRE) / turn for cut in self.targets]
        self.directions = [complex(*cut.direction) / turn for cut in self.targets]

    def assert_cuts(self, *expected, within=3):
        assert len(self.points) == len(expected), (self.points, self.refused)
        for point in expected:
            assert min(abs(found - point) for found in self.points) < within, self.points

    def groups(self):
        return [branch.members for branch in merge_branches(self.masks, self.roles, SIZE)]


@pytest.fixture(params=[0, 37, 90, 205])
def degrees(request):
    return request.param


@pytest.fixture(params=[(STEM, LATERAL), (STEM,), (LATERAL,), ()], ids=["all", "stems", "laterals", "none"])
def plan(request, degrees):
    """Plans a scene at each rotation, with each choice of roles given."""
    return lambda *parts: Plan(parts, degrees, request.param)


@pytest.mark.parametrize("seed", range(40))
def test_point_junction_and_direction_at_any_angle(seed):
    rng = np.random.default_rng(seed)
    heading = cmath.rect(1, math.radians(rng.uniform(-55, 55))) * rng.choice([-1, 1])
    clearance = rng.uniform(15, 40)
    parts = [upright(), lateral(0, 200 * heading, width=rng.uniform(6, 14))]
    found = Plan(parts, rng.uniform(0, 360), given=(), clearance_px=clearance)
    junction = heading * 12 / abs(heading.real)
    found.assert_cuts(junction + clearance * heading)
    assert abs(found.junctions[0] - junction) < 3
    assert abs(found.directions[0] - heading) < math.radians(8)
    assert abs(found.directions[0]) == pytest.approx(1)


@pytest.mark.parametrize("start", [-16, 0, 12, 17], ids=["pokes through", "overlaps", "abuts", "gap"])
def test_however_the_masks_meet(plan, start):
    plan(upright(), lateral(start, 200)).assert_cuts(27)


def test_opposite_laterals_are_two(plan):
    found = plan(upright(), lateral(12, 200), lateral(-12, -200))
    found.assert_cuts(27, -27)
    assert found.groups() == [(0,), (1,), (2,)]


@pytest.mark.parametrize("degrees", [0, 35, 120])
def test_a_lateral_that_crosses_a_stem_is_cut_on_neither_side_unless_it_is_two_at_an_angle(degrees):
    crossing = Plan([upright(), lateral(-200, 200)], degrees)
    assert (crossing.points, crossing.refused) == ([], {1: reasons.CROSSES_STEM})
    forked = LATERAL, stroke(0, 200 - 100j) + stroke(0, -200 - 100j)
    assert len(Plan([upright(), forked], degrees).points) == 2


def test_pieces_and_duplicates_get_one_cut(plan):
    pieces = [lateral(12, 80), lateral(120, 200), lateral(170, 280), lateral(13 + 1j, 78 + 1j)]
    found = plan(upright(), *pieces, upright(1))
    found.assert_cuts(27)
    assert found.groups() == [(0, 5), (1, 2, 3, 4)]
    assert not found.refused


def test_a_stem_in_pieces_is_one_stem(plan):
    pieces = [upright(0, -380, -150), upright(0, -100, -60), upright(0, 30, 380)]
    found = plan(*pieces, lateral(12 + 200j, 200 + 200j), lateral(-12 - 80j, -150 - 80j))
    found.assert_cuts(27 + 200j, -27 - 80j)
    assert found.groups() == [(0, 1, 2), (3,), (4,)]


def test_a_vine_that_crosses_the_end_of_another_is_a_branch_of_its_own(degrees):
    crossing = STEM, stroke(-150 - 45j, 150 + 15j, width=20)
    scrap = upright(0, 215, 235)
    assert Plan([upright(0, 0, 200, width=40), crossing, scrap], degrees).groups() == [(0, 2), (1,)]


def test_a_sliver_split_off_a_stem_is_not_a_lateral(degrees):
    rest = stroke(-380j, 300j, width=24) + stroke(-7 + 300j, -7 + 380j)
    sliver = stroke(7 + 304j, 7 + 380j)
    Plan([(STEM, rest), (STEM, sliver), lateral(12, 200)], degrees, ()).assert_cuts(27)


def test_no_cut_over_a_hidden_stretch_of_stem(degrees):
    in_front = lateral(20j, -90j, width=8)
    found = Plan([upright(0, -380, -130), upright(0, 20, 380), in_front], degrees)
    assert (found.points, list(found.refused)) == ([], [2])


def test_forked_and_curved(plan):
    fork = LATERAL, stroke(12, 90, 200 - 60j) + stroke(90, 180 + 70j)
    arc = lateral(*(-12 + 100j - 100j * cmath.rect(1, -angle) for angle in np.linspace(0, 2.4, 20)))
    plan(upright(), fork, arc).assert_cuts(27, -27 + 1j)


def test_an_early_fork_is_cut_below_the_fork(degrees):
    fork = LATERAL, stroke(12, 40, 120 - 70j) + stroke(40, 120 + 70j)
    Plan([upright(), fork], degrees, clearance_px=42).assert_cuts(41, within=6)


def test_fused_laterals_get_one_cut_per_contact(plan):
    fused = stroke(12, 100, 200 + 150j) + stroke(12 + 90j, 100 + 90j, 200 - 50j)
    plan(upright(), (LATERAL, fused)).assert_cuts(27, 27 + 90j)


@pytest.mark.parametrize(
    "reaching",
    [
        [lateral(-88, 88, width=14, tip=7)],
        [lateral(-88, 220)],
        [lateral(-88, 88), lateral(112, 220)],
    ],
    ids=["touches", "crosses", "passes behind"],
)
def test_a_lateral_that_reaches_another_plant_is_cut_at_its_own_base(plan, reaching):
    plan(upright(-100), upright(100), lateral(112 + 200j, 250 + 200j), *reaching).assert_cuts(-73, 127 + 200j)


def test_two_laterals_whose_tips_face_each_other_are_both_cut(plan):
    plan(upright(-200), upright(200), lateral(-188, -20), lateral(188, 20)).assert_cuts(-173, 173)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([lateral(0, 200)], reasons.NO_STEM),
        ([lateral(40, 200), upright()], reasons.DETACHED),
        ([lateral(0, 16), upright()], reasons.NO_ROOM),
        ([lateral(0, -200j, width=20), upright(0, 0, 380)], reasons.CONTINUES_STEM),
        ([lateral(0, -200j, width=8), upright(0, 0, 380)], reasons.CONTINUES_STEM),
        ([lateral(-88, 88), upright(-100), upright(100)], reasons.TWO_BASES),
        ([lateral(-140, 220, width=16, tip=7), upright(-200), upright(100)], reasons.BASE_ELSEWHERE),
        ([lateral(12, 200), upright(), (KEEP_OUT, stroke(12 + 7j, 150 + 7j, width=6))], reasons.BLOCKED),
    ],
)
def test_refusals(parts, reason, degrees):
    found = Plan(parts, degrees)
    assert (found.points, found.refused) == ([], {0: reason})


@pytest.mark.parametrize(
    "parts",
    [[lateral(0, 200)], [upright(), lateral(-200, 200)], [upright(), lateral(12, 440 + 100j, width=23)]],
    ids=["lone", "crossing", "a stem leaning on a stem"],
)
def test_unsure_roles_get_a_reason_and_no_point(parts, degrees):
    found = Plan(parts, degrees, given=())
    assert (found.points, found.refused) == ([], dict.fromkeys(range(len(parts)), reasons.UNKNOWN_ROLE))


def test_a_cut_slides_past_a_wire(plan):
    wire = KEEP_OUT, stroke(26 - 300j, 26 + 300j, width=8)
    plan(upright(), lateral(12, 200), wire).assert_cuts(30 + 7)


def test_a_cut_slides_past_a_leaf_on_the_base(degrees):
    hidden = LATERAL, stroke(12, 16) + stroke(45, 200)
    Plan([upright(), hidden], degrees).assert_cuts(50)


@pytest.mark.parametrize("seed", range(10))
def test_one_pixel_hardly_moves_a_cut(seed):
    rng = np.random.default_rng(seed)
    found = Plan([upright(), lateral(0, 150 - 90j)], rng.uniform(0, 360), given=())
    (before,) = found.targets
    for _ in range(20):
        index = rng.integers(2)
        pixels = found.masks[index].to_full(SIZE)
        edge = np.argwhere(cv2.morphologyEx(pixels.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))))
        pixels[tuple(rng.choice(edge[np.hypot(*(edge[:, ::-1] - before.xy).T) < 25]))] ^= True
        masks = [Mask.crop(pixels) if i == index else mask for i, mask in enumerate(found.masks)]
        (after,), _ = plan_cuts(masks, found.roles, SIZE)
        assert math.dist(after.xy, before.xy) <= 2


@pytest.mark.parametrize("seed", range(60))
def test_on_random_scribbles_a_cut_is_on_its_mask_and_clear_of_what_must_stay(seed):
    rng = np.random.default_rng(seed)
    stack = np.zeros((8, 120, 160), np.uint8)
    for pixels in stack:
        cv2.polylines(
            pixels, [rng.integers(-10, 170, (rng.integers(2, 5), 2))], False, 1, int(rng.integers(1, 9))
        )
        pixels &= rng.random(pixels.shape) < rng.choice([0.02, 0.7, 1, 1, 1])
    roles = [STEM, KEEP_OUT, *rng.choice([STEM, LATERAL, LATERAL, None], 6)]
    masks = [Mask.crop(pixels) for pixels in stack]
    targets, skipped = plan_cuts(masks, roles, (160, 120))
    forbidden = np.argwhere(stack[[role in (STEM, KEEP_OUT) for role in roles]].any(axis=0))[:, ::-1]
    for target in targets:
        assert masks[target.instance].contains(target.xy)
        assert np.hypot(*(forbidden - target.xy).T).min(initial=9) > 2
    answered = {one.instance for one in targets + skipped}
    for branch in merge_branches(masks, roles, (160, 120)):
        assert (branch.role == STEM) == answered.isdisjoint(branch.members)


def test_a_lateral_that_points_at_a_stem_from_close_by_is_cut_where_it_shows():
    (cut,) = Plan([upright(), lateral(32, 200)]).targets
    assert 32 <= cut.xy[0] - 480 <= 42 and cut.direction[0] > 0.95
    beside = Plan([upright(), lateral(37, 37 + 200j)])
    assert not beside.targets
    parts = Plan([upright(), lateral(32, 200)]).masks
    assert not plan_cuts(parts, [STEM, LATERAL], SIZE, hidden_widths=0)[0]
