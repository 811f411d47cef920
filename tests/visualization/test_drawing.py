import numpy as np
import pytest

from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.visualization.drawing import class_colour, draw_result


def changed(size_wh, **parts):
    frame = np.full((size_wh[1], size_wh[0], 3), 100, np.uint8)
    picture = draw_result(frame, Result(size_wh, **parts))
    assert (frame == 100).all()
    return (picture != 100).any(axis=2)


def test_masks_are_filled_even_past_the_edge_and_boxes_are_outlined():
    masks = Mask.crop(np.ones((40, 40)), -10, 80), Mask.crop(np.zeros((4, 4)))
    instances = [Instance("a", 0.9, mask.box_xyxy, mask) for mask in masks]
    drawn = changed((200, 100), instances=[*instances, Instance("番茄", 0.5, (100, 40, 160, 90))])
    assert drawn[80:, :30].all()
    assert not drawn[:76, :90].any()
    assert drawn[60, 100]
    assert not drawn[50:85, 105:155].any()


@pytest.mark.parametrize("width", [640, 4000])
def test_the_blade_crosses_the_direction_and_grows_with_the_frame(width):
    rows, columns = np.nonzero(changed((width, 400), targets=[Target("cut", 0, (300, 200), (1, 0))]))
    assert (columns.mean(), rows.mean()) == pytest.approx((300, 200), abs=1)
    assert np.ptp(rows) > 2 * np.ptp(columns)
    assert 0.04 < np.ptp(rows) / width < 0.06


def test_classes_differ_in_colour():
    assert len({class_colour(name, list("abcdefgh")) for name in "abcdefgh"}) == 8
    assert class_colour("main_stem") != class_colour("lateral")
