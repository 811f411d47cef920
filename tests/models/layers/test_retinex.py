import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from mmagri.models.layers.retinex import retinex

PHOTO = np.random.default_rng(0).uniform(60, 250, (3, 50, 70)) * np.linspace(0.3, 1, 70)


def enhanced(photo):
    return retinex(torch.from_numpy(photo).float()[None])[0].numpy()


def test_matches_the_formula_at_full_resolution():
    def surround(planes, sigma):
        return gaussian_filter(planes, sigma, mode="constant", radius=70, axes=(1, 2))

    light = PHOTO + 1
    ratios = [light * surround(np.ones_like(light), s) / surround(light, s) for s in (15, 80, 250)]
    restored = np.log(ratios).mean(axis=0) * np.log(125 * light / light.sum(axis=0))
    expected = np.interp((restored - restored.mean()) / restored.std(), (-2, 2), (0, 255))
    assert np.abs(enhanced(PHOTO) - expected).max() < 4


def test_a_dimmer_lamp_changes_little():
    assert np.abs(enhanced(PHOTO / 2) - enhanced(PHOTO)).mean() < 1


def test_a_black_photo_becomes_plain_grey():
    np.testing.assert_allclose(enhanced(np.zeros((3, 5, 3))), 127.5, atol=0.5)
