"""Loss terms that FieldNet's heads share."""

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

_CROSS_ENTROPY_WEIGHT = 4.0


def as_shares(weights: Tensor) -> Tensor:
    """Scale the weights to a sum of 1, unless all are 0."""
    return weights / weights.sum().clamp(min=1e-12)


def region_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy, plus Dice so that a rare region is not drowned by the rest."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    predicted = logits.sigmoid() * weight
    dice = (2 * (predicted * target).sum() + 1) / (predicted.sum() + (target * weight).sum() + 1)
    return _CROSS_ENTROPY_WEIGHT * cross_entropy / weight.sum().clamp(min=1) + 1 - dice


@MODELS.register_module()
class HeatmapLoss(nn.Module):
    """The quality focal loss, in which the cells that are nearly right count for little.

    MMDetection's `QualityFocalLoss` gives the same, but picks cells by a mask, and so waits for a GPU.
    """

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, logits: Tensor, wanted: Tensor, weight: Tensor, avg_factor: Tensor) -> Tensor:
        """The second axis of `logits` and `wanted` is that of the classes, which `weight` lacks."""
        errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        focused = errors * (logits.sigmoid() - wanted) ** 2
        return self.loss_weight * (focused.sum(dim=1) * weight).sum() / avg_factor


def distance_overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes (..., 4) given as distances from one shared point."""

    def area(distances: Tensor) -> Tensor:
        left, top, right, bottom = distances.unbind(dim=-1)
        return (left + right) * (top + bottom)

    shared, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second))
    union = area(first) + area(second) - shared
    return shared / union, shared / union - (hull - union) / hull
