import cv2
import numpy as np
import pytest
import shapely

from mmagri.geometry.pieces import central_pixel, centroid, length_and_width
from mmagri.masks import Mask


def ribbon(length, width, degrees, bend_degrees=0):
    """The pixels whose centres lie within half the width of an arc, which has square ends."""
    headings = np.radians(degrees + bend_degrees * np.linspace(-0.5, 0.5, 100))
    steps = length / 100 * np.column_stack([np.cos(headings), np.sin(headings)])
    shape = shapely.LineString(np.vstack([(0, 0), steps]).cumsum(axis=0) + 0.3).buffer(
        width / 2, cap_style="flat"
    )
    x1, y1, x2, y2 = np.rint(shape.bounds).astype(int)
    return Mask.crop(shapely.contains_xy(shape, *np.meshgrid(range(x1 - 1, x2 + 2), range(y1 - 1, y2 + 2))))


@pytest.mark.parametrize("seed", range(40))
def test_size_at_any_angle_and_bend(seed):
    rng = np.random.default_rng(seed)
    length, width = rng.uniform(100, 400), rng.uniform(3, 14)
    mask = ribbon(length, width, rng.uniform(0, 360), rng.choice([0, 20, 60, 180, 270]))
    assert length_and_width(mask) == pytest.approx((length, width), rel=0.05)
    assert mask.contains(central_pixel(mask))


def test_a_buried_stretch_adds_length_and_takes_no_width():
    pixels = np.ones((6, 100), bool)
    pixels[:, 30:55] = pixels[:, 70:80] = False
    assert length_and_width(Mask.crop(pixels)) == pytest.approx((100, 6))


def test_grain_that_bites_into_the_edges_does_not_lengthen_a_piece():
    pixels = np.ones((14, 200), np.uint8)
    for bite in range(12):
        cv2.circle(pixels, (15 + 15 * bite, 13 * (bite % 2)), 4, 0, cv2.FILLED)
    assert length_and_width(Mask.crop(pixels))[0] == pytest.approx(200, rel=0.03)


def test_a_single_pixel_and_a_diagonal_hair():
    dot = Mask.crop(np.ones((1, 1)), 7, 9)
    assert (length_and_width(dot), centroid(dot), central_pixel(dot)) == ((1, 1), (7, 9), (7, 9))
    assert length_and_width(Mask.crop(np.eye(50)))[0] == pytest.approx(50 * 2**0.5, rel=0.02)
