"""YOLOX's MMDeploy rewrite, which only export imports. See rewrites.py."""

from typing import Any

import torch
from mmengine import ConfigDict
from torch import Tensor

from mmagri.upstream.rewrites import _rewrite, _rows, _suppress


@_rewrite("mmdet.models.dense_heads.yolox_head.YOLOXHead.predict_by_feat")
def detect_on_points(
    self: Any, cls_scores: list[Tensor], bbox_preds: list[Tensor], objectnesses: list[Tensor], **unused: Any
) -> tuple[Tensor, ...]:
    """As mmdet does. MMDeploy keeps every class of a point, and caps the number of detections."""
    sizes = [level.shape[-2:] for level in cls_scores]
    priors = torch.cat(self.prior_generator.grid_priors(sizes, device="cpu", with_stride=True))
    logits, deltas, objectness = (
        torch.cat([_rows(level, width) for level in levels])
        for levels, width in ((cls_scores, self.cls_out_channels), (bbox_preds, 4), (objectnesses, 1))
    )
    scores, labels = logits.sigmoid().max(dim=1)
    scores = scores * objectness[:, 0].sigmoid()
    scores = scores * (scores >= self.test_cfg.score_thr).float()
    boxes = self._bbox_decode(priors, deltas[None])[0]
    return _suppress(boxes, scores, labels, ConfigDict(self.test_cfg, max_per_img=-1))
