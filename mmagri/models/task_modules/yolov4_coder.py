"""YOLOv4's boxes."""

import torch
from mmdet.models.task_modules import YOLOBBoxCoder
from mmengine.registry import TASK_UTILS
from torch import Tensor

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
