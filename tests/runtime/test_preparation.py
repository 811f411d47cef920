from dataclasses import replace

import numpy as np
import pytest

from mmagri.card import Preparation
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.runtime.preparation import prepare

FIVE = Preparation(
    40, 40, (0, 0, 0), (1, 1, 1), True, 32, ("rgb", "depth", "ir"), None, (2.0, 0.5), (20.0, 10.0)
)


def test_planes_by_hand():
    depth_mm = np.array([[500, 250, 0, 60_000, 1]], np.uint16)
    ir = np.array([[400, 900, 0, np.nan, np.inf]])
    capture = Capture.from_raw(np.full((1, 5, 3), (1, 2, 3), np.uint8), depth_mm, ir)
    batch, size_wh = prepare(capture, replace(FIVE, long_side=5))
    assert (batch.shape, batch.dtype, size_wh) == ((1, 5, 32, 32), np.float32, (5, 1))
    assert batch[0, :3, 0, 0].tolist() == [3, 2, 1]
    np.testing.assert_allclose(batch[0, 3, 0, :6], [0, 4, -6, (1 / 60 - 2) / 0.5, 36, 0], atol=1e-5)
    np.testing.assert_allclose(batch[0, 4, 0, :6], [0, 1, -2, -2, 18, 0], atol=1e-5)


@pytest.mark.parametrize("size_hw", [(23, 17), (97, 131), (80, 80)])
def test_resizing_blends_neither_holes_nor_surfaces(size_hw):
    depth_mm = np.random.default_rng(0).choice(np.array([0, 400, 2000], np.uint16), size_hw)
    capture = Capture.from_raw(np.zeros((*size_hw, 3), np.uint8), depth_mm)
    batch, (width, height) = prepare(capture, replace(FIVE, channels=("rgb", "depth")))
    assert np.unique(batch[0, 3, :height, :width].round(4)).tolist() == [-6, -3, 1]


def test_a_missing_or_narrowed_channel_is_an_error():
    bgr, plane = np.zeros((8, 8, 3), np.uint8), np.full((8, 8), 500, np.uint16)
    for given, words in (
        ({"depth": plane}, "no infrared"),
        ({"ir": plane}, "no depth"),
        ({"depth": plane, "ir": plane.astype(np.uint8)}, "8-bit"),
    ):
        with pytest.raises(ValueError, match=words):
            prepare(Capture.from_raw(bgr, **given), FIVE)


@pytest.mark.parametrize(
    "change",
    [
        {"channels": ("depth",)},
        {"channels": ("rgb", "ir", "depth")},
        {"depth_scale": 0},
        {"ir_mean_std": (1, 0)},
    ],
)
def test_a_damaged_preparation_is_refused(change):
    with pytest.raises(InputError):
        replace(FIVE, **change)


def test_16_bit_infrared_is_refused_by_a_model_that_learnt_8_bit():
    settings = replace(FIVE, channels=("rgb", "ir"), ir_mean_std=(10.0, 3.0))
    bgr, ir = np.zeros((32, 32, 3), np.uint8), np.full((32, 32), 250, np.uint16)
    assert prepare(Capture(bgr, ir=ir), settings)[0].shape[1] == 4
    with pytest.raises(ValueError, match="8 bits"):
        prepare(Capture(bgr, ir=ir * 100), settings)
