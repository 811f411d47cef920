import math

import cv2
import numpy as np
import pytest

from mmagri.geometry.picking.cut_points import (
    NO_LINE,
    NO_ROOM,
    NO_STEM,
    NOT_ITS_STEM,
    TWO_STEMS,
    close_up_cut,
    hough_cut,
    skeleton_cut,
)
from mmagri.geometry.picking.ripeness import red_share
from mmagri.geometry.reasons import NoCut
from mmagri.masks import Mask

TRUSS = (150, 200, 250, 340)
OWN = [(200, 200), (200, 100)]


def stems(*lines, width=7):
    pixels = np.zeros((400, 400), np.uint8)
    for line in lines:
        cv2.polylines(pixels, [np.rint(line).astype(np.int32)], False, 1, width - 1)
    return Mask.crop(pixels)


def test_the_cut_lies_the_clearance_above_the_truss_and_points_at_it():
    cut = skeleton_cut(stems(OWN), TRUSS, [], [], clearance=0.3)
    assert cut.xy == pytest.approx((200, 170), abs=1.5)
    assert cut.direction == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize(
    "distractor",
    [
        [(100, 150), (300, 140)],  # crosses it
        [(260, 60), (255, 330)],  # runs past the truss
        [(90, 90), (152, 196)],  # ends at its corner
    ],
)
def test_other_stems_are_left_alone(distractor):
    cut = skeleton_cut(stems(OWN, distractor), TRUSS, [], [])
    assert cut.xy == pytest.approx((200, 180), abs=3)


@pytest.mark.parametrize(
    ("lines", "others", "reason"),
    [
        ([], [], NO_STEM),
        ([[(100, 185), (300, 185)]], [], NOT_ITS_STEM),
        ([[(200, 115), (200, 60)]], [], NOT_ITS_STEM),
        ([[(235, 200), (235, 100)]], [(200, 198, 290, 300)], NOT_ITS_STEM),
        ([[(185, 200), (170, 100)], [(215, 200), (230, 100)]], [], TWO_STEMS),
        ([[(200, 200), (200, 190)]], [], NO_ROOM),
        ([OWN], [(120, 60, 260, 192)], NO_ROOM),
    ],
)
def test_no_sure_stem_no_cut(lines, others, reason):
    with pytest.raises(NoCut, match=f"^{reason}$"):
        skeleton_cut(stems(*lines), TRUSS, others, [])


def test_the_cut_slides_past_a_fruit_and_across_a_leaf():
    assert skeleton_cut(stems(OWN), TRUSS, [], [(190, 160, 230, 200)]).xy[1] == pytest.approx(150, abs=1)
    parted = stems([(200, 200), (200, 192)], [(200, 165), (200, 100)])
    assert 150 < skeleton_cut(parted, TRUSS, [], []).xy[1] < 168


@pytest.mark.parametrize("seed", range(30))
def test_any_hanging_stem_is_cut_on_itself_and_off_the_fruit(seed):
    random = np.random.default_rng(seed)
    headings = -math.pi / 2 + random.uniform(-0.7, 0.7) + random.uniform(-0.8, 0.8) * np.linspace(0, 1, 25)
    line = (random.uniform(180, 220), 204) + 4 * np.cumsum([np.cos(headings), np.sin(headings)], axis=1).T
    mask = stems(line, width=int(random.integers(3, 12)))
    cut, line_cut = skeleton_cut(mask, TRUSS, [], []), hough_cut(mask, TRUSS)
    nearest = np.hypot(*(line - cut.xy).T).argmin()
    assert math.dist(line[nearest], cut.xy) < 3 and cut.xy[1] <= 190
    assert np.dot(cut.direction, (np.cos(headings[nearest]), np.sin(headings[nearest]))) < -0.9
    assert mask.contains(line_cut.xy) and line_cut.direction[1] > 0


def test_the_hough_rule_takes_the_middle_of_the_longest_line_whoever_it_belongs_to():
    cut = hough_cut(stems([(200, 200), (200, 160)], [(100, 120), (300, 120)], width=3), TRUSS)
    assert cut.xy == pytest.approx((200, 120), abs=3)
    with pytest.raises(NoCut, match=NO_LINE):
        hough_cut(stems([(200, 200), (200, 199)], width=3), TRUSS)


def test_a_close_up_is_cut_midway_below_the_first_fork():
    cut = close_up_cut(stems([(200, 300), (200, 100)], [(200, 180), (260, 130)]))
    assert cut.xy == pytest.approx((200, 246), abs=5) and cut.direction == pytest.approx((0, 1), abs=0.05)
    with pytest.raises(NoCut, match=NO_ROOM):
        close_up_cut(Mask(3, 3, np.ones((2, 2), bool)))


def test_red_share_counts_fruit_or_else_pixels():
    photo = np.full((40, 120, 3), (40, 160, 40), np.uint8)
    photo[:, :40] = photo[:, 40:60] = (30, 30, 200)
    fruit = [(0, 0, 40, 40), (65, 0, 100, 40), (100, 0, 120, 40)]
    assert red_share(photo, (0, 0, 100, 40), fruit) == 0.5
    assert red_share(photo, (0, 0, 120, 40), []) == pytest.approx(30 / 61)
