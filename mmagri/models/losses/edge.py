"""A mask loss that also compares edges."""

import mmagri.upstream  # noqa: F401

# isort: split
from typing import Any

import torch
from mmdet.models import CrossEntropyLoss
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn import functional

# An edge cell's gradient is 1 / (its predicted edge), and a new head predicts almost none.
EDGE_MARGIN = 0.01


def _laplacian(masks: Tensor) -> Tensor:
    """Of (K, h, w), by the 4-neighbour kernel. The border is repeated, since a RoI's side is not an edge."""
    padded = functional.pad(masks[:, None], (1, 1, 1, 1), mode="replicate")[:, 0]
    return padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:] - 4 * masks


def edge_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Mean cross-entropy of |Laplacian(sigmoid(logits))| against where that of the 0/1 `masks` is not 0."""
    predicted = _laplacian(logits.float().sigmoid()).abs().clamp(EDGE_MARGIN, 1 - EDGE_MARGIN)
    # Written out, because autocast refuses `binary_cross_entropy`.
    return -torch.where(_laplacian(masks.float()) != 0, predicted, 1 - predicted).log().mean()


@MODELS.register_module()
class EdgeMaskLoss(CrossEntropyLoss):
    """A mask head's `loss_mask`: upstream's cross-entropy, plus `edge_weight` times the edge loss."""

    def __init__(self, edge_weight: float = 1.0, use_mask: bool = True, **settings: Any) -> None:
        super().__init__(use_mask=use_mask, **settings)
        self.edge_weight = edge_weight

    def forward(self, logits: Tensor, masks: Tensor, labels: Tensor) -> Tensor:
        """`logits` (K, classes, h, w), of which each RoI's `labels` (K,) picks one map; `masks` (K, h, w)."""
        own = logits[torch.arange(len(labels), device=labels.device), labels]
        return super().forward(logits, masks, labels) + self.edge_weight * edge_loss(own, masks)
