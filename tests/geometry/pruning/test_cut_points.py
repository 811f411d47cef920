import json
from dataclasses import asdict

import numpy as np
import pytest

from mmagri.geometry import METHODS, find_cut_points, plan_cuts


@pytest.fixture
def masks():
    masks = np.zeros((2, 120, 160), bool)
    masks[0, :, 40:52] = masks[1, 60:65, 52:110] = True
    return masks


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "convert",
    [list, np.ndarray.tolist, np.asfortranarray, np.float32, lambda masks: masks * np.uint8(255)],
)
def test_other_forms_of_binary_masks_give_the_same_cut(masks, convert, method):
    (expected,) = find_cut_points(masks, method=method)
    assert find_cut_points(convert(masks), method=method) == [expected]


@pytest.mark.parametrize("method", METHODS)
def test_targets_hold_plain_numbers(masks, method):
    (target,) = find_cut_points(masks, np.array(["main_stem", "lateral"]), method)
    assert {type(value) for value in (*target.xy, *target.direction, *target.junction)} == {float}
    assert json.loads(json.dumps(asdict(target)))["instance"] == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "empty", [[], np.array([]), np.zeros((0, 9, 9)), np.zeros((2, 9, 9)), np.zeros((1, 0, 0))]
)
def test_nothing_in_gives_nothing_out(empty, method):
    assert find_cut_points(empty, method=method) == []


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_mask_keeps_its_place_in_the_numbering(masks, method):
    (target,) = find_cut_points([np.zeros_like(masks[0]), *masks], method=method)
    assert target.instance == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"masks": np.ones((4, 4))}, r"shape \(4, 4\), not \(N, H, W\)"),
        ({"masks": None}, r"not \(N, H, W\)"),
        ({"masks": [np.ones((4, 4)), np.ones((4, 5))]}, r"Mask 1 has shape \(4, 5\)"),
        ({"masks": np.full((1, 4, 4), 0.3)}, "Mask 0 is not binary"),
        ({"masks": np.full((1, 4, 4), np.nan)}, "Mask 0 is not binary"),
        ({"roles": ["lateral"]}, "each of the 2 masks"),
        ({"roles": "ab"}, "each of the 2 masks"),
        ({"roles": ["main_stem", "leaf"]}, "Mask 1 has the unknown role 'leaf'"),
        ({"method": "hough"}, "Unknown method 'hough'"),
    ],
)
def test_bad_input_is_named(masks, arguments, message):
    with pytest.raises(ValueError, match=message):
        find_cut_points(**{"masks": masks, **arguments})


@pytest.mark.parametrize("clearance_px", [0, -1, np.nan, np.inf])
def test_clearance_must_be_a_positive_length(clearance_px):
    with pytest.raises(ValueError, match="clearance_px"):
        plan_cuts([], [], (10, 10), clearance_px=clearance_px)
