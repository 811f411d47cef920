import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from mmagri.models.layers import integral_pool
from mmagri.models.layers.integral_pool import IntegralRoIPool

FEATURES = torch.randn(2, 2, 6, 9, dtype=torch.double, generator=torch.Generator().manual_seed(0))
ROIS = torch.tensor(
    [
        [1, 1.3, 2.1, 15.7, 9.2],
        [0, 0, 0, 18, 12],  # the whole map
        [1, 6.2, 4.4, 6.9, 4.7],  # inside one cell
        [0, -3, 7.5, 22, 14],  # over the border
        [1, 5.5, 3.3, 5.5, 3.3],  # a point
    ],
    dtype=torch.double,
)


def by_dense_sampling(roi, rows, columns, scale, samples=200):
    x1, y1, x2, y2 = roi[1:].numpy() * scale - 0.5
    ys = y1 + (y2 - y1) * (np.arange(rows * samples) + 0.5) / (rows * samples)
    xs = x1 + (x2 - x1) * (np.arange(columns * samples) + 0.5) / (columns * samples)
    points = np.meshgrid(ys, xs, indexing="ij")
    values = [
        map_coordinates(plane, points, order=1, mode="nearest") for plane in FEATURES[int(roi[0])].numpy()
    ]
    return np.reshape(values, (-1, rows, samples, columns, samples)).mean(axis=(2, 4))


@pytest.mark.parametrize("dtype", [torch.double, torch.float])
def test_matches_dense_numerical_integration(dtype, monkeypatch):
    monkeypatch.setattr(integral_pool, "ROIS_PER_LOT", 2)
    pooled = IntegralRoIPool((2, 3), 0.5)(FEATURES.to(dtype), ROIS.to(dtype))
    expected = np.array([by_dense_sampling(roi, 2, 3, 0.5) for roi in ROIS])
    np.testing.assert_allclose(pooled[:-1], expected[:-1], atol=3e-4)
    np.testing.assert_allclose(pooled[-1], expected[-1], atol=1e-2)  # a point's bins have the least width


def test_gradients_of_the_features_and_the_corners_match_finite_differences():
    def pool(features, corners):
        return IntegralRoIPool((2, 3), 0.5)(features, torch.cat([ROIS[:3, :1], corners], dim=1))

    assert torch.autograd.gradcheck(
        pool, (FEATURES.clone().requires_grad_(), (ROIS[:3, 1:] + 0.11).requires_grad_())
    )


def test_a_tiny_roi_far_along_a_wide_map_takes_nothing_from_other_cells():
    ramp = torch.arange(600.0).expand(1, 1, 1, 600)
    pooled = IntegralRoIPool(1)(ramp, torch.tensor([[0, 550.5, 0, 550.52, 1]]))
    assert pooled.item() == pytest.approx(550.01, abs=1e-3)


def test_no_rois_give_an_empty_result():
    assert IntegralRoIPool(7)(FEATURES, ROIS[:0]).shape == (0, 2, 7, 7)


def test_autocast_keeps_the_features_type():
    pool = IntegralRoIPool(2, 0.5)
    with torch.autocast("cpu", torch.bfloat16):
        pooled = pool(FEATURES.float(), ROIS.float())
    torch.testing.assert_close(pooled, pool(FEATURES, ROIS).float(), atol=0.03, rtol=0)
