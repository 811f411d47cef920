import sys

import numpy as np
import pytest

from mmagri.masks import Mask
from mmagri.results import Instance, Result

STALK = Instance("lateral", 0.75, (2, 1, 5, 3), Mask.crop(np.array([[1, 1, 0], [0, 1, 1]]), 2, 1))
TRUSS = Instance("truss", 0.5, (0, 0, 2, 4))
CLASSES = ("main_stem", "lateral", "truss")


def test_supervision_reads_and_draws_the_instances():
    supervision = pytest.importorskip("supervision")
    detections = Result((8, 6), [STALK, TRUSS], classes=CLASSES).to_supervision()
    assert detections.xyxy.tolist() == [[2, 1, 5, 3], [0, 0, 2, 4]]
    assert detections.confidence.tolist() == [0.75, 0.5]
    assert detections.class_id.tolist() == [1, 2]
    assert detections["class_name"].tolist() == ["lateral", "truss"]
    assert detections.area.tolist() == [4, 8]
    drawn = supervision.MaskAnnotator().annotate(np.zeros((6, 8, 3), np.uint8), detections[0])
    assert np.argwhere(drawn.any(axis=2)).tolist() == [[1, 2], [1, 3], [2, 3], [2, 4]]
    assert Result((8, 6), [TRUSS]).to_supervision().mask is None
    assert len(Result((8, 6)).to_supervision()) == 0


def test_without_the_library_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(ImportError, match="pip install supervision"):
        Result((8, 6)).to_supervision()
