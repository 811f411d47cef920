import numpy as np
import pytest
from pycocotools import mask as coco_mask

from mmagri.masks import Mask


def blob(random, size_hw=(30, 40)):
    full = np.zeros(size_hw, bool)
    top, left = random.integers(0, size_hw)
    window = full[top : top + random.integers(0, 20), left : left + random.integers(0, 20)]
    window[:] = random.random(window.shape) < 0.6
    return full


@pytest.mark.parametrize("seed", range(40))
def test_a_cropped_mask_behaves_as_the_full_one(seed):
    random = np.random.default_rng(seed)
    first, second = blob(random), blob(random)
    a, b = Mask.crop(first), Mask.crop(second)
    assert np.array_equal(a.to_full((40, 30)), first)
    assert a.overlap(b) == (first & second).sum()
    assert a.iou(b) == pytest.approx((first & second).sum() / max(1, (first | second).sum()))
    assert np.array_equal(Mask.union([a, b]).to_full((40, 30)), first | second)
    assert np.array_equal(coco_mask.decode(a.to_rle((40, 30))), first)
    assert np.array_equal(Mask.from_rle(a.to_rle((40, 30))).to_full((40, 30)), first)
    assert all(a.contains((x + 0.4, y - 0.4)) == first[y, x] for y in range(30) for x in range(0, 40, 3))


def test_pieces_join_at_corners():
    pieces = Mask.crop(np.array([[1, 0, 0, 1], [0, 1, 0, 1]]), x=10, y=20).pieces()
    assert [(piece.box_xyxy, piece.area) for piece in pieces] == [
        ((10, 20, 12, 22), 2),
        ((13, 20, 14, 22), 2),
    ]
