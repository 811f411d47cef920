"""FieldNet's semantic form."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

import torch
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn import functional

from mmagri.card import Output
from mmagri.models.heads.two_scale import TwoScaleHead
from mmagri.models.losses.dense import region_loss


@MODELS.register_module()
class FieldClassHead(TwoScaleHead):
    """Reads the maps of strides 4 and 8, and gives `logits` (B, 1 + C, H/2, W/2), background first."""

    output: ClassVar[Output] = "semantic"

    def __init__(self, in_channels: Sequence[int], num_classes: int) -> None:
        super().__init__(in_channels, priors=[0] * 4 + [-2.5] * 4 * num_classes)
        self.num_classes = num_classes

    def channel_keys(self, classes: Sequence[str]) -> list[Hashable]:
        return [(name, part) for name in (None, *classes) for part in range(4)]

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"logits": functional.pixel_shuffle(self.fuse(features), 2)}

    def predict(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        logits = functional.interpolate(maps["logits"], scale_factor=2.0, mode="bilinear")
        return {"probabilities": logits.softmax(dim=1)}

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackClassTargets`. Each class is weighed against all the others."""
        logits, losses = maps["logits"].float(), []
        for label in range(self.num_classes):
            others = torch.cat([logits[:, : label + 1], logits[:, label + 2 :]], dim=1).logsumexp(dim=1)
            coverage = targets["coverage"] * (targets["labels"] == label)
            losses.append(region_loss(logits[:, label + 1] - others, coverage, targets["pixel_weight"]))
        return {"loss_region": torch.stack(losses).mean()}
