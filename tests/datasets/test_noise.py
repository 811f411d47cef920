import numpy as np
import pytest
from mmengine.runner import set_random_seed

from mmagri.datasets.noise import GaussianNoise


def noisy(level, seed=0, **settings):
    set_random_seed(seed)
    return GaussianNoise(**settings)({"img": np.full((100, 100, 3), level, np.uint8)})["img"]


def test_noise_has_the_given_spread_and_no_bias():
    image = noisy(128, prob=1, sigma=(8, 8))
    assert image.dtype == np.uint8
    assert (image.mean(), image.std()) == pytest.approx((128, 8), abs=0.2)


def test_white_does_not_wrap_to_black():
    assert noisy(255, prob=1, sigma=(8, 8)).min() > 200


def test_probability_zero_changes_nothing():
    assert (noisy(128, prob=0, sigma=(8, 8)) == 128).all()


def test_the_runs_seed_decides_the_noise():
    assert np.array_equal(noisy(128, 1, prob=1), noisy(128, 1, prob=1))
    assert not np.array_equal(noisy(128, 1, prob=1), noisy(128, 2, prob=1))
