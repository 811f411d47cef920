import numpy as np
import pytest

from mmagri.errors import InputError
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Skipped, Target, captions
from mmagri.results.drawing import REFUSED, class_colour, draw_shapes


def changed(size_wh, **parts):
    frame = np.full((size_wh[1], size_wh[0], 3), 100, np.uint8)
    picture = draw_shapes(frame, Result(size_wh, **parts))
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


@pytest.fixture
def written(monkeypatch):
    """The texts that are rendered, without repeats."""
    texts, render = {}, captions._render
    monkeypatch.setattr(captions, "_render", lambda text, pen: texts.setdefault(text, render(text, pen)))
    return texts


def test_plot_names_classes_and_scores_and_marks_refusals_with_their_reason(written):
    masks = [Mask.crop(np.ones((10, 100)), 200, y) for y in (100, 200, 300)]
    instances = [Instance("lateral", 0.91 - n / 10, mask.box_xyxy, mask) for n, mask in enumerate(masks)]
    skipped = [Skipped("cut", 1, "too short"), Skipped("cut", 2, "too short")]
    frame = np.zeros((480, 640, 3), np.uint8)
    picture = Result((640, 480), instances, skipped=skipped).plot(frame)
    assert not frame.any()
    assert set(written) == {"lateral 0.91", "lateral 0.81", "lateral 0.71", "x1", "x1  no cut: too short"}
    is_red = (picture == REFUSED).all(axis=2)
    assert [is_red[y - 5 : y + 15, 240:260].any() for y in (100, 200, 300)] == [False, True, True]
    assert is_red[0, 639]


def test_captions_keep_off_each_other_and_what_is_reserved():
    picture = np.zeros((100, 200, 3), np.uint8)
    board = captions.Captions(picture)
    board.reserve((10, 10), 5)
    for colour in ((255, 0, 0), (0, 255, 0), (0, 0, 255)):
        board.place("text", [(0, 20), (50, 20), (100, 20)], colour)
    assert [picture[19, x].tolist() for x in (0, 50, 100)] == [[0, 0, 0], [255, 0, 0], [0, 255, 0]]


@pytest.mark.parametrize("size_wh", [(1, 1), (24, 80), (4000, 30)])
def test_plot_fits_any_frame_and_any_name(size_wh):
    instances = [Instance("番茄 é", 0.5, (-5, -5, 9000, 9), Mask.crop(np.zeros((2, 2))))]
    result = Result(size_wh, instances, [Target("cut", 0, (0, 0), id=3)], [Skipped("cut", 0, "why " * 40)])
    picture = result.plot(np.zeros((*size_wh[::-1], 3), np.uint8))
    assert picture.shape == (*size_wh[::-1], 3)
    assert picture.any()


def test_plot_refuses_another_frame():
    with pytest.raises(InputError, match=r"shape \(480, 640, 3\)"):
        Result((640, 480)).plot(np.zeros((640, 480, 3), np.uint8))
