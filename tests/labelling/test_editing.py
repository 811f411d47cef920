import numpy as np
import pytest
from scipy import ndimage

from mmagri.labelling import editing
from mmagri.masks import Mask

ROWS, COLUMNS = np.indices((200, 260))


@pytest.mark.parametrize("seed", range(10))
def test_a_click_gives_the_connected_region(seed):
    random = np.random.default_rng(seed)
    clusters, barred = random.integers(0, 2, (20, 30), np.uint8), random.random((20, 30)) < 0.1
    x, y = random.integers((30, 20))
    parts, _ = ndimage.label((clusters == clusters[y, x]) & ~barred)
    found = editing.regions_under(clusters, np.array([[x, y]]), barred)
    np.testing.assert_array_equal(found.to_full((30, 20)), (parts == parts[y, x]) & (parts > 0))


@pytest.mark.parametrize("seed", range(10))
def test_touching_fruit_are_split_without_losing_a_pixel(seed):
    random = np.random.default_rng(seed)
    radii, angle = random.uniform(22, 40, 2), random.uniform(0, 2 * np.pi)
    centres = [(130, 100), (130, 100) + 0.8 * radii.sum() * np.array([np.cos(angle), 0.9 * np.sin(angle)])]
    # The common chord of two circles is where a point's power is the same to both.
    powers = [(COLUMNS - x) ** 2 + (ROWS - y) ** 2 - r**2 for (x, y), r in zip(centres, radii, strict=True)]
    whole = (np.minimum(*powers) <= 0) & (np.hypot(COLUMNS - 125, ROWS - 97) > 3)
    parts = editing.split_at_necks(Mask.crop(whole))
    np.testing.assert_array_equal(sum(part.to_full((260, 200)).astype(int) for part in parts), whole)
    assert len(parts) == 2
    for side in (powers[0] < powers[1], powers[0] >= powers[1]):
        assert max(part.iou(Mask.crop(whole & side)) for part in parts) > 0.93


def test_a_long_fruit_is_left_whole():
    assert len(editing.split_at_necks(Mask.crop(np.hypot((COLUMNS - 130) / 2.5, ROWS - 100) < 35))) == 1


def test_a_cut_gives_a_loose_piece_to_the_nearer_part():
    pixels = (ROWS < 20) & ((COLUMNS < 60) | ((COLUMNS >= 70) & (COLUMNS < 80)))
    line = editing.stroke(np.array([[20, 0], [40, 30]]), 0, (260, 200))
    right, left = editing.split_along(Mask.crop(pixels), line)
    assert (left.x, right.box_xyxy[2], left.area + right.area) == (0, 80, 1400)


def test_glints_are_filled_but_leaves_and_other_objects_are_not():
    clusters = np.zeros((60, 60), np.uint8)
    clusters[5:55, 5:55] = 1
    clusters[10:13, 10:13] = clusters[30:45, 30:45] = 0
    other = Mask(20, 10, np.ones((2, 2), bool))
    assert editing.regions_to_add(clusters, np.array([[7, 7]]), [other]).area == 50 * 50 - 15 * 15 - 4
