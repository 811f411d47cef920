"""Dense maps from which `mmagri.runtime.grouping` builds instances, and their losses."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmagri.runtime.grouping import BOX_UNIT_PX, MAX_LOG_DISTANCE


@MODELS.register_module()
class FieldHead(BaseModule):
    """Reads the maps of strides 4 and 8, and gives logits:

    - `shape` (B, 2, H/2, W/2): foreground, and seam (where two objects touch);
    - `classes` (B, C, H/4, W/4);
    - `boxes` (B, 5, H/4, W/4): log distances to the left, top, right and bottom of the cell's own object,
      and the IoU expected of that box.
    """

    def __init__(self, in_channels: Sequence[int], num_classes: int, box_weight: float = 2.0) -> None:
        super().__init__()
        self.box_weight = box_weight
        self.sizes = [8, num_classes, 5]
        self.fine = nn.Conv2d(in_channels[0], sum(self.sizes), 1)
        self.coarse = nn.Conv2d(in_channels[1], sum(self.sizes), 1, bias=False)

    def init_weights(self) -> None:
        for layer in (self.fine, self.coarse):
            nn.init.normal_(layer.weight, std=0.01)
        assert self.fine.bias is not None
        nn.init.zeros_(self.fine.bias)
        nn.init.constant_(self.fine.bias[:8], -2.5)  # most cells are neither object nor seam

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        coarse = functional.interpolate(self.coarse(features[1]), scale_factor=2.0, mode="bilinear")
        shape, classes, boxes = (self.fine(features[0]) + coarse).split(self.sizes, dim=1)
        return {"shape": functional.pixel_shuffle(shape, 2), "classes": classes, "boxes": boxes}

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackFieldTargets`."""
        foreground, seam = maps["shape"].float().unbind(dim=1)
        coverage, pixel_weight = targets["coverage"], targets["pixel_weight"]
        on_object = coverage > 0.25

        cells = targets["cell_weight"] > 0
        weight = functional.normalize(targets["cell_weight"][cells], p=1, dim=0)
        # Flatter for classes: favouring small objects there would let laterals eat into their stem.
        class_weight = functional.normalize(weight**0.3, p=1, dim=0)
        classes = maps["classes"].permute(0, 2, 3, 1)[cells].float()
        boxes = maps["boxes"].permute(0, 2, 3, 1)[cells].float()
        distances = BOX_UNIT_PX * boxes[:, :4].clamp(max=MAX_LOG_DISTANCE).exp()
        iou, giou = _overlaps(distances, targets["distances"][cells])
        quality = functional.binary_cross_entropy_with_logits(boxes[:, 4], iou.detach(), reduction="none")
        label = functional.cross_entropy(classes, targets["labels"][cells], reduction="none")
        return {
            "loss_foreground": _region_loss(foreground, coverage, pixel_weight, cross_entropy_weight=4.0),
            "loss_seam": 0.5 * _region_loss(seam[on_object], targets["seam"][on_object], None, 4.0),
            "loss_class": (class_weight * label).sum(),
            "loss_box": self.box_weight * (weight * (1 - giou)).sum(),
            "loss_quality": 0.5 * (weight * quality).sum(),
        }


def _region_loss(
    logits: Tensor, target: Tensor, weight: Tensor | None, cross_entropy_weight: float
) -> Tensor:
    """Cross-entropy, plus Dice so that a rare region is not drowned by the rest."""
    weight = torch.ones_like(target) if weight is None else weight
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    predicted = logits.sigmoid() * weight
    dice = (2 * (predicted * target).sum() + 1) / (predicted.sum() + (target * weight).sum() + 1)
    return cross_entropy_weight * cross_entropy / weight.sum().clamp(min=1) + 1 - dice


def _overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes (N, 4) given as distances from one shared point."""

    def area(distances: Tensor) -> Tensor:
        return (distances[:, 0] + distances[:, 2]) * (distances[:, 1] + distances[:, 3])

    shared, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second))
    union = area(first) + area(second) - shared
    return shared / union, shared / union - (hull - union) / hull
