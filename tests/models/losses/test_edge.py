import math
from itertools import pairwise

import pytest
import torch
from torch.nn import functional

from mmagri.models.losses.edge import EdgeMaskLoss, edge_loss

COLUMNS = torch.arange(20.0).expand(1, 6, 20)
LABEL = (COLUMNS < 10).float()
RIGHT, WRONG = -math.log(0.99), -math.log(0.01)


def step_at(column, sharpness=40):
    return sharpness * (column - 0.5 - COLUMNS)


@pytest.mark.parametrize(("shift", "wrong_columns"), [(0, 0), (1, 2), (-1, 2), (2, 4), (6, 4)])
def test_a_sharp_edge_costs_the_columns_that_are_wrong(shift, wrong_columns):
    # A step has an edge in the column on each side of it, and none along the RoI's border.
    expected = (wrong_columns * WRONG + (20 - wrong_columns) * RIGHT) / 20
    assert edge_loss(step_at(10 + shift), LABEL).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("direction", [1, -1])
def test_grows_as_an_edge_moves_off_its_label(direction):
    losses = [edge_loss(step_at(10 + direction * shift, 4), LABEL) for shift in (0, 0.25, 1, 2, 3)]
    assert all(near < far for near, far in pairwise(losses))


def test_its_gradient_pulls_the_edge_back():
    column = torch.tensor(10.25, requires_grad=True)
    edge_loss(step_at(column, 4), LABEL).backward()
    assert column.grad > 0


def test_adds_to_the_cross_entropy_of_each_rois_own_class():
    own = step_at(11, 2)
    with torch.autocast("cpu", torch.bfloat16):
        loss = EdgeMaskLoss(edge_weight=3)(torch.stack([-own, own], dim=1), LABEL, torch.tensor([1]))
    expected = functional.binary_cross_entropy_with_logits(own, LABEL) + 3 * edge_loss(own, LABEL)
    assert loss.item() == pytest.approx(expected.item())
