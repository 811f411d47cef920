"""Dense maps from which `mmagri.runtime.fieldnet.grouping` builds instances, and their losses."""

from collections.abc import Hashable, Sequence

from mmengine.registry import MODELS
from torch import Tensor
from torch.nn import functional

from mmagri.models.heads.two_scale import TwoScaleHead
from mmagri.models.losses.dense import as_shares, distance_overlaps, region_loss
from mmagri.runtime.fieldnet.grouping import BOX_UNIT_PX, MAX_LOG_DISTANCE


@MODELS.register_module()
class FieldHead(TwoScaleHead):
    """Reads the maps of strides 4 and 8, and gives logits:

    - `shape` (B, 2, H/2, W/2): foreground, and seam (where two objects touch);
    - `classes` (B, C, H/4, W/4);
    - `boxes` (B, 5, H/4, W/4): log distances to the left, top, right and bottom of the cell's own object,
      and the IoU expected of that box.
    """

    output = "dense"

    def __init__(self, in_channels: Sequence[int], num_classes: int, box_weight: float = 2.0) -> None:
        # Most cells are neither object nor seam.
        super().__init__(in_channels, priors=[-2.5] * 8 + [0] * (num_classes + 5))
        self.num_classes, self.box_weight = num_classes, box_weight

    def channel_keys(self, classes: Sequence[str]) -> list[Hashable]:
        return [*range(8), *classes, *range(8, 13)]

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        # A split of the first axis copies nothing. One of the second takes a tenth of OpenVINO's time.
        parts = self.fuse(features).transpose(0, 1).split([8, self.num_classes, 5])
        shape, classes, boxes = (part.transpose(0, 1) for part in parts)
        return {"shape": functional.pixel_shuffle(shape, 2), "classes": classes, "boxes": boxes}

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackFieldTargets`.

        Cells are left out by a weight of 0. Picking them by a mask would wait for a GPU at every step.
        """
        foreground, seam = maps["shape"].float().unbind(dim=1)
        coverage, pixel_weight = targets["coverage"], targets["pixel_weight"]
        on_object = (coverage > 0.25).float()

        weight = as_shares(targets["cell_weight"])
        # Flatter for classes: favouring small objects there would let laterals eat into their stem.
        class_weight = as_shares(weight**0.3)
        boxes = maps["boxes"].permute(0, 2, 3, 1).float()
        distances = BOX_UNIT_PX * boxes[..., :4].clamp(max=MAX_LOG_DISTANCE).exp()
        iou, giou = distance_overlaps(distances, targets["distances"])
        quality = functional.binary_cross_entropy_with_logits(boxes[..., 4], iou.detach(), reduction="none")
        label = functional.cross_entropy(maps["classes"].float(), targets["labels"], reduction="none")
        return {
            "loss_foreground": region_loss(foreground, coverage, pixel_weight),
            "loss_seam": 0.5 * region_loss(seam, targets["seam"], on_object),
            "loss_class": (class_weight * label).sum(),
            "loss_box": self.box_weight * (weight * (1 - giou)).sum(),
            "loss_quality": 0.5 * (weight * quality).sum(),
        }
