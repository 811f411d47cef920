import numpy as np
import pytest
from mmengine.runner import set_random_seed

from mmagri.datasets.noise import GaussianBlur, GaussianNoise, Retinex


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


@pytest.mark.parametrize(("sigma", "peak"), [(0, 255), (1, 255 / (2 * np.pi)), (2, 255 / (8 * np.pi))])
def test_blur_spreads_a_point_as_a_gaussian_does(sigma, peak):
    point = np.zeros((21, 21, 3), np.uint8)
    point[10, 10] = 255
    assert GaussianBlur(1, (sigma, sigma))({"img": point})["img"][10, 10].tolist() == [round(peak)] * 3


def test_retinex_brings_out_a_dim_object_and_keeps_its_colour():
    dim = np.full((40, 60, 3), 10, np.uint8)
    dim[15:25, 20:30, 2] = 20
    image = Retinex(prob=1)({"img": dim})["img"]
    assert (image.dtype, image.shape) == (np.uint8, dim.shape)
    assert image[20, 25, 2] == 255 and image[20, 25, :2].max() < 150
