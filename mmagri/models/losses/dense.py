"""Loss terms that FieldNet's heads share."""

import torch
from torch import Tensor
from torch.nn import functional


def region_loss(logits: Tensor, target: Tensor, weight: Tensor | None, cross_entropy_weight: float) -> Tensor:
    """Cross-entropy, plus Dice so that a rare region is not drowned by the rest."""
    weight = torch.ones_like(target) if weight is None else weight
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    predicted = logits.sigmoid() * weight
    dice = (2 * (predicted * target).sum() + 1) / (predicted.sum() + (target * weight).sum() + 1)
    return cross_entropy_weight * cross_entropy / weight.sum().clamp(min=1) + 1 - dice


def distance_overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes (N, 4) given as distances from one shared point."""

    def area(distances: Tensor) -> Tensor:
        return (distances[:, 0] + distances[:, 2]) * (distances[:, 1] + distances[:, 3])

    shared, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second))
    union = area(first) + area(second) - shared
    return shared / union, shared / union - (hull - union) / hull
