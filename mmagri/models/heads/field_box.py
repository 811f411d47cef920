"""FieldNet's box form: each class has a map of object centres, and every cell near one predicts its box."""

from collections.abc import Hashable, Sequence

import torch
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from mmagri.models.heads.two_scale import TwoScaleHead
from mmagri.models.losses.dense import HeatmapLoss, as_shares, distance_overlaps
from mmagri.runtime.decoding import BOX_CELL_PX, MAX_INSTANCES
from mmagri.runtime.fieldnet.grouping import BOX_UNIT_PX, MAX_LOG_DISTANCE

NMS_ROUNDS = 15
"""Exact for chains of up to 16 boxes that each suppress the next. An odd number never keeps a duplicate."""


@MODELS.register_module()
class FieldBoxHead(TwoScaleHead):
    """Reads the maps of strides 8 and 16, and gives the `heatmap`'s logits (B, C, H/8, W/8) and the log
    `distances` (B, C, H/8, W/8, 4) to the left, top, right and bottom.

    Each class has its own boxes, since a truss and a fruit in it can share a centre. Boxes that overlap by
    `same_class_iou` are one object, and so are those of two classes that overlap by `any_class_iou`.
    """

    output = "boxes"

    def __init__(
        self,
        in_channels: Sequence[int],
        num_classes: int,
        box_weight: float = 4.0,
        same_class_iou: float = 0.5,
        any_class_iou: float = 0.75,
    ) -> None:
        super().__init__(in_channels, priors=[-3.5] * num_classes + [0] * 4 * num_classes)
        self.num_classes, self.box_weight = num_classes, box_weight
        self.same_class_iou, self.any_class_iou = same_class_iou, any_class_iou
        self.loss_heatmap = HeatmapLoss(loss_weight=4.0)

    def channel_keys(self, classes: Sequence[str]) -> list[Hashable]:
        return [(part, name) for part in range(5) for name in classes]

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        heatmap, *sides = self.fuse(features).float().split(self.num_classes, dim=1)
        return {"heatmap": heatmap, "distances": torch.stack(sides, dim=-1)}

    def predict(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        """For a batch of one. Always `MAX_INSTANCES` rows, of which the spare ones score 0."""
        heatmap, distances = maps["heatmap"].sigmoid(), _in_pixels(maps["distances"][0])
        peaks = (heatmap * (heatmap == functional.max_pool2d(heatmap, 3, 1, 1))).flatten()
        ones = torch.ones_like(heatmap[0])
        centres = BOX_CELL_PX * (torch.stack([ones.cumsum(2), ones.cumsum(1)], dim=-1) - 0.5)
        corners = [centres - distances[..., :2], centres + distances[..., 2:]]
        cell_boxes = torch.cat(corners, dim=-1).permute(3, 0, 1, 2)
        # A peak's neighbours were taught the same box, and their mean is steadier than its own.
        weight = heatmap**2 + 1e-9
        mean_boxes = functional.avg_pool2d(cell_boxes * weight, 3, 1, 1) / functional.avg_pool2d(
            weight, 3, 1, 1
        )
        boxes = mean_boxes.flatten(1).transpose(0, 1)
        # A small frame has fewer cells than there are rows.
        scores, cells = torch.cat([peaks, peaks.new_zeros(MAX_INSTANCES)]).topk(MAX_INSTANCES)
        cells = cells * (scores > 0).long()
        boxes, labels = boxes[cells], ones.cumsum(0).flatten()[cells].long() - 1
        dets = torch.cat([boxes, (scores * self._survives(boxes, labels))[:, None]], dim=1)
        return {"dets": dets[None], "labels": labels[None]}

    def _survives(self, boxes: Tensor, labels: Tensor) -> Tensor:
        """Greedy NMS on boxes (N, 4), best first, as matrix products: 1.0 for each box that is kept.

        Each round lets only the boxes kept by the last one suppress (Cluster-NMS, Zheng et al. 2021).
        """
        limits = torch.where(labels[:, None] == labels, self.same_class_iou, self.any_class_iou)
        suppresses = ((box_iou(boxes, boxes) - limits).triu(1) > 0).float()
        kept = torch.ones_like(suppresses[0])
        for _ in range(NMS_ROUNDS):
            kept = (kept @ suppresses == 0).float()
        return kept

    def loss(self, maps: dict[str, Tensor], targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """`targets` is a batch from `PackBoxTargets`."""
        wanted, weight = targets["heatmap"], targets["cell_weight"]
        _, giou = distance_overlaps(_in_pixels(maps["distances"]), targets["distances"])
        return {
            "loss_heatmap": self.loss_heatmap(maps["heatmap"], wanted, weight, wanted.sum().clamp(min=20)),
            "loss_box": self.box_weight * (as_shares(targets["box_weight"]) * (1 - giou)).sum(),
        }


def _in_pixels(log_distances: Tensor) -> Tensor:
    return BOX_UNIT_PX * log_distances.clamp(-MAX_LOG_DISTANCE, MAX_LOG_DISTANCE).exp()
