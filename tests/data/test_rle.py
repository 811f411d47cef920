import numpy as np
import pytest
from pycocotools import mask as coco_mask

from mmagri.data.shapes import checked_rle
from mmagri.errors import InputError
from mmagri.masks import Mask


def test_random_masks_encode_as_pycocotools_does():
    rng = np.random.default_rng(0)
    for _ in range(300):
        height, width = rng.integers(1, 70, 2).tolist()
        pixels = rng.random((height, width)) < rng.choice([0, 0.002, 0.5, 0.99, 1])
        counts = coco_mask.encode(np.asfortranarray(pixels))["counts"].decode()
        expected = {"size": [height, width], "counts": counts}
        assert Mask.crop(pixels).to_rle((width, height)) == expected
        assert np.array_equal(Mask.from_rle(expected).to_full((width, height)), pixels)
        assert checked_rle(expected, (width, height)) == expected


@pytest.mark.parametrize(("x", "y"), [(-2, -1), (3, 2), (9, 1), (1, -7)])
def test_what_lies_outside_the_image_is_left_out(x, y):
    mask = Mask(x, y, np.ones((3, 4), bool))
    assert np.array_equal(coco_mask.decode(mask.to_rle((5, 4))), mask.to_full((5, 4)))


@pytest.mark.parametrize(
    "counts", [[5, 6], [5, 8], [13, -1], [5.5, 6.5], [], "", "57o", "é", "5" * 40, "o" * 30 + "0"]
)
def test_runs_that_do_not_cover_the_photo_are_refused(counts):
    with pytest.raises(InputError, match="do not add up"):
        checked_rle({"size": [3, 4], "counts": counts}, (4, 3))
