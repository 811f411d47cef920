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
from torch import Tensor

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
            return self._predict_while_traced(*args, **kwargs)
        return super().predict_by_feat(*args, **kwargs)

    def _predict_while_traced(
        self, cls_scores: list[Tensor], bbox_preds: list[Tensor], batch_img_metas: list[dict], **unused: Any
    ) -> tuple[Tensor, Tensor]:
        """Return dets (1, K + 1, 5) and levels (1, K + 1), with a last row of 0, as `rewrites.propose` does.

        MMDeploy's own rewrite of an RPN refuses soft-NMS.
        """
        from mmagri.upstream.rewrites import best_candidates  # needs the export extra

        cfg, size_hw = self.test_cfg, batch_img_metas[0]["img_shape"]
        boxes, scores, _, levels, *_ = best_candidates(self, cls_scores, bbox_preds, size_hw, cfg)
        kept, lowered = soft_nms(boxes, scores, levels, self.sigma, cfg.max_per_img)
        dets = torch.cat([boxes[kept], lowered[:, None]], dim=1)
        padded_dets = torch.cat([dets, dets.new_zeros(1, 5)])
        padded_levels = torch.cat([levels[kept], levels.new_zeros(1)])
        return padded_dets[None], padded_levels[None]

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
