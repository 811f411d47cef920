import math

import pytest
import torch
from shapely import box

from mmagri.models.layers.soft_nms import soft_nms


def brute_force(boxes, scores, groups, sigma):
    shapes = [box(*corners) for corners in boxes.tolist()]
    waiting, taken = dict(enumerate(scores.tolist())), {}
    while waiting:
        best = max(waiting, key=waiting.get)
        taken[best] = waiting.pop(best)
        for other in waiting:
            if groups[other] == groups[best]:
                iou = (shapes[best] & shapes[other]).area / (shapes[best] | shapes[other]).area
                waiting[other] *= math.exp(-(iou**2) / sigma)
    return taken


@pytest.mark.parametrize(("seed", "sigma", "most"), [(0, 0.5, 100), (1, 0.5, 12), (2, 0.1, 40), (3, 2, 1)])
def test_matches_brute_force(seed, sigma, most):
    random = torch.Generator().manual_seed(seed)
    corners = 30 * torch.rand(40, 2, generator=random)
    boxes = torch.cat([corners, corners + 10 + 30 * torch.rand(40, 2, generator=random)], dim=1)
    scores, groups = torch.rand(40, generator=random), torch.randint(3, (40,), generator=random)
    expected = brute_force(boxes, scores, groups, sigma)
    kept, lowered = soft_nms(boxes, scores, groups, sigma, most)
    assert kept.tolist() == list(expected)[:most]
    assert lowered.tolist() == pytest.approx(list(expected.values())[:most], rel=1e-4)


def test_a_copy_stays_with_a_lower_score_and_a_dropped_box_stays_dropped():
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 4], [9, 9, 9, 9], [20, 20, 24, 24]])
    kept, lowered = soft_nms(boxes, torch.tensor([0.8, 0.9, 0.5, 0]), torch.zeros(4), 0.5, 10)
    assert kept.tolist() == [1, 2, 0]
    assert lowered.tolist() == pytest.approx([0.9, 0.5, 0.8 * math.exp(-2)])


def test_no_boxes_give_none():
    assert [len(x) for x in soft_nms(torch.zeros(0, 4), torch.zeros(0), torch.zeros(0), 0.5, 10)] == [0, 0]
