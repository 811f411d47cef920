from pathlib import Path

import numpy as np
import pytest

from mmagri.data.samples import Label, Sample
from mmagri.masks import Mask
from mmagri.results import Instance


class Rectangles:
    """Labels and instances whose masks are unions of boxes, in a 960x300 photo."""

    size_wh = (960, 300)

    def mask(self, *boxes):
        return Mask.union([Mask.crop(np.ones((y2 - y1, x2 - x1)), x1, y1) for x1, y1, x2, y2 in boxes])

    def label(self, name, *boxes, **fields):
        mask = self.mask(*boxes)
        return Label(name, mask.box_xyxy, mask.to_rle(self.size_wh), **fields)

    def instance(self, name, score, *boxes):
        mask = self.mask(*boxes)
        return Instance(name, score, mask.box_xyxy, mask)

    def sample(self, *labels, condition=None, path=Path("photo.png")):
        return Sample(path.name, path, self.size_wh, labels, condition)


@pytest.fixture
def make():
    return Rectangles()
