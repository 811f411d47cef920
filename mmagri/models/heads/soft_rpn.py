"""An RPN that lowers the scores of overlapping proposals, where upstream's drops them."""

import mmagri.upstream  # noqa: F401

# isort: split
from typing import Any

import torch
from mmdet.models import RPNHead
from mmdet.structures.bbox import get_box_tensor, scale_boxes
from mmengine import ConfigDict
from mmengine.registry import MODELS
from mmengine.structures import InstanceData

from mmagri.models.layers.soft_nms import soft_nms


@MODELS.register_module()
class SoftNMSRPNHead(RPNHead):
    """Gaussian soft-NMS within each level, in training and in testing, in place of their `nms` settings.

    mmcv's `soft_nms` is compiled, has no ONNX form, and ranks every box where this stops at `max_per_img`.
    """

    def __init__(self, *args: Any, sigma: float = 0.5, **kwargs: Any) -> None:
        if not sigma > 0:
            raise ValueError(f"soft-NMS needs a sigma above 0, not {sigma}")
        super().__init__(*args, **kwargs)
        self.sigma = sigma

    def predict_by_feat(self, *args: Any, **kwargs: Any) -> Any:
        if torch.onnx.is_in_onnx_export():
            from mmagri.models.heads.soft_proposals import propose_softly  # needs the export extra

            return propose_softly(self, *args, **kwargs)
        return super().predict_by_feat(*args, **kwargs)

    def _bbox_post_process(
        self, results: InstanceData, cfg: ConfigDict, rescale: bool, img_meta: dict
    ) -> InstanceData:
        boxes = get_box_tensor(results.bboxes)
        if rescale:
            boxes = scale_boxes(boxes, [1 / factor for factor in img_meta["scale_factor"]])
        large_enough = (boxes[:, 2:] - boxes[:, :2]).amin(dim=1) > cfg.get("min_bbox_size", -1)
        kept, scores = soft_nms(
            boxes, results.scores * large_enough, results.level_ids, self.sigma, cfg.max_per_img
        )
        return InstanceData(bboxes=boxes[kept], scores=scores, labels=torch.zeros_like(kept))
