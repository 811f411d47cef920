"""YOLOv4's head: YOLOv3's layers and decoding, with YOLOv4's matching and losses."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.models.task_modules import YOLOBBoxCoder
from mmdet.structures.bbox import bbox_overlaps
from mmengine.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional

_IGNORED_SHARE = 0.5


@MODELS.register_module()
class YOLOV4Head(YOLOV3Head):
    """A box is learnt in its centre's cell by its best anchor, and by all of a shape within `anchor_iou`.

    Other predictions learn "no object", unless they overlap a box by `ignore_iou` or lie mostly in an ignore
    region. `one_hot_smoother` is the label smoothing. Each loss is a sum over the number of matches.
    """

    def __init__(
        self, loss_bbox: dict[str, Any], anchor_iou: float = 0.213, ignore_iou: float = 0.7, **settings: Any
    ) -> None:
        super().__init__(**settings)
        del self.loss_xy, self.loss_wh
        self.loss_bbox = MODELS.build(loss_bbox)
        self.anchor_iou, self.ignore_iou = anchor_iou, ignore_iou

    def match(self, boxes_xyxy: Tensor, map_sizes_hw: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Indices of the matched priors and of their boxes. A contested prior takes the closest shape."""
        anchors = torch.cat(self.prior_generator.base_anchors).to(boxes_xyxy)
        sizes, anchor_sizes = (x[:, 2:] - x[:, :2] for x in (boxes_xyxy, anchors))
        shared = torch.minimum(sizes[:, None], anchor_sizes).prod(dim=2)
        ious = shared / (sizes.prod(dim=1)[:, None] + anchor_sizes.prod(dim=1) - shared)
        wanted = ((ious > self.anchor_iou) | (ious == ious.amax(dim=1, keepdim=True))) & (ious > 0)

        centres, each = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, self.num_base_priors
        slots, first, levels = torch.arange(each, device=centres.device), 0, []
        for (height, width), stride in zip(map_sizes_hw, self.featmap_strides, strict=True):
            column, row = (centres / stride).long().unbind(dim=1)
            cell = row.clamp(0, height - 1) * width + column.clamp(0, width - 1)
            levels.append(first + cell[:, None] * each + slots)
            first += height * width * each

        closest_first = ious[wanted].argsort(descending=True, stable=True)
        priors, order = torch.cat(levels, dim=1)[wanted][closest_first].sort(stable=True)
        boxes = wanted.nonzero()[:, 0][closest_first][order]
        wins = priors.diff(prepend=priors.new_tensor([-1])) > 0
        return priors[wins], boxes[wins]

    def loss_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        count, sizes = len(batch_gt_instances), [level.shape[-2:] for level in pred_maps]
        # In float32, since a box's area overflows in half precision.
        rows = torch.cat(
            [x.permute(0, 2, 3, 1).reshape(count, -1, self.num_attrib) for x in pred_maps], 1
        ).float()
        priors = self.prior_generator.grid_priors(sizes, device=rows.device)
        strides = torch.cat(
            [torch.full_like(x[:, :1], s) for x, s in zip(priors, self.featmap_strides, strict=True)]
        )
        deltas = torch.cat([rows[..., :2].sigmoid(), rows[..., 2:4]], dim=-1)
        boxes = self.bbox_coder.decode(torch.cat(priors), deltas, strides)

        is_object, counted = torch.zeros_like(rows[..., 4]), torch.ones_like(rows[..., 4])
        found = []
        ignored = batch_gt_instances_ignore or [None] * count
        for image, (truth, regions) in enumerate(zip(batch_gt_instances, ignored, strict=True)):
            matched, owners = self.match(truth.bboxes, sizes)
            counted[image] = ~self._excused(boxes[image].detach(), truth.bboxes, regions)
            is_object[image, matched] = counted[image, matched] = 1
            found.append(
                (torch.full_like(matched, image), matched, truth.bboxes[owners], truth.labels[owners])
            )
        images, matched, true_boxes, labels = (torch.cat(parts) for parts in zip(*found, strict=True))

        matches, smoothing = max(len(labels), 1), self.one_hot_smoother
        classes = (
            functional.one_hot(labels, self.num_classes) * (1 - smoothing) + smoothing / self.num_classes
        )
        return {
            "loss_conf": self.loss_conf(rows[..., 4], is_object, counted, avg_factor=matches),
            "loss_cls": self.loss_cls(rows[images, matched, 5:], classes, avg_factor=matches),
            "loss_bbox": self.loss_bbox(boxes[images, matched], true_boxes, avg_factor=matches),
        }

    def _excused(self, boxes: Tensor, true_boxes: Tensor, regions: InstanceData | None) -> Tensor:
        excused = (bbox_overlaps(boxes, true_boxes) > self.ignore_iou).any(dim=1)
        if regions is not None and "bboxes" in regions:
            excused |= (bbox_overlaps(boxes, regions.bboxes, mode="iof") > _IGNORED_SHARE).any(dim=1)
        return excused


# A box stays within 55 times its anchor's sides either way, so it neither overflows nor vanishes.
_MAX_LOG_SCALE = 4.0


@TASK_UTILS.register_module()
class YOLOV4BBoxCoder(YOLOBBoxCoder):
    """Stretches a centre's range to `scale_xy` cells, so that a sigmoid can reach the cell's edge."""

    def __init__(self, scale_xy: float = 1.1) -> None:
        super().__init__()
        self.scale_xy = scale_xy

    def encode(self, bboxes: Tensor, gt_bboxes: Tensor, stride: Tensor | int) -> Tensor:
        deltas = super().encode(bboxes, gt_bboxes, stride)
        return torch.cat([(deltas[..., :2] - 0.5) / self.scale_xy + 0.5, deltas[..., 2:]], dim=-1)

    def decode(self, bboxes: Tensor, pred_bboxes: Tensor, stride: Tensor | int) -> Tensor:
        centres = (pred_bboxes[..., :2] - 0.5) * self.scale_xy + 0.5
        log_scales = pred_bboxes[..., 2:].clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
        return super().decode(bboxes, torch.cat([centres, log_scales], dim=-1), stride)
