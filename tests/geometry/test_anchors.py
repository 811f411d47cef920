import itertools
import math

import numpy as np
import pytest
from shapely import box

from mmagri.geometry import anchors


def test_distances_match_shapelys_areas():
    sizes, centres = np.random.default_rng(0).uniform(1, 50, (2, 6, 2))
    for (i, (w1, h1)), (j, (w2, h2)) in itertools.product(enumerate(sizes), enumerate(centres)):
        first, second = box(-w1, -h1, w1, h1), box(-w2, -h2, w2, h2)
        union = first | second
        iou, hull = (first & second).area / union.area, union.envelope.area
        shape = 4 / math.pi**2 * (math.atan(w1 / h1) - math.atan(w2 / h2)) ** 2
        assert anchors.iou_distance(sizes, centres)[i, j] == pytest.approx(1 - iou)
        assert anchors.giou_distance(sizes, centres)[i, j] == pytest.approx(
            1 - iou + (hull - union.area) / hull + shape
        )


def test_fit_by_hand():
    # The best IoUs are 1, 1/2 and 1/4.
    fit = anchors.measure_fit(np.array([[2.0, 2], [4, 2], [20, 20]]), np.array([[2.0, 2], [10, 10]]))
    assert (fit.mean_best_iou, fit.recall) == pytest.approx((1.75 / 3, 2 / 3))


@pytest.mark.parametrize("distance", anchors.METHODS)
@pytest.mark.parametrize("count", [300, 6000])
def test_planted_clusters_are_found_in_any_order(distance, count):
    random = np.random.default_rng(1)
    planted = np.array([[12, 10], [20, 70], [90, 40]])
    sizes = planted[np.arange(count) % 3] * random.uniform(0.9, 1.1, (count, 2))
    found = anchors.cluster_sizes(sizes, 3, distance)
    np.testing.assert_allclose(found, planted, rtol=0.04)
    np.testing.assert_array_equal(anchors.cluster_sizes(random.permutation(sizes), 3, distance), found)


def test_overlap_serves_small_boxes_better_than_plain_k_means():
    sizes = np.exp(np.random.default_rng(2).uniform(1, 6, (400, 1))) * [1, 1.2]
    giou, plain = (
        anchors.measure_fit(sizes, anchors.cluster_sizes(sizes, 6, x)) for x in ("giou", "euclidean")
    )
    assert giou.mean_best_iou > plain.mean_best_iou + 0.05


def test_ratios_are_height_over_width_whatever_the_size():
    scales = np.random.default_rng(3).uniform(5, 200, (40, 1))
    sizes = np.tile([[4, 1], [1, 2]], (20, 1)) * scales
    np.testing.assert_allclose(anchors.cluster_ratios(sizes, 2), [0.25, 2], rtol=1e-4)
    with pytest.raises(anchors.TooFewBoxes, match="there are 2"):
        anchors.cluster_ratios(sizes, 3)
