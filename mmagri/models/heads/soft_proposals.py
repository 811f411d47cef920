"""What `SoftNMSRPNHead` does while MMDeploy traces it. MMDeploy's own RPN rewrite refuses soft-NMS."""

from typing import Any

import torch
from torch import Tensor

from mmagri.models.layers.soft_nms import soft_nms
from mmagri.upstream.rewrites import _candidates


def propose_softly(
    head: Any, cls_scores: list[Tensor], bbox_preds: list[Tensor], batch_img_metas: list[dict], **unused: Any
) -> tuple[Tensor, ...]:
    """As `rewrites.propose` gives them: dets (1, K + 1, 5) and levels (1, K + 1), with a last row of 0."""
    cfg, size_hw = head.test_cfg, batch_img_metas[0]["img_shape"]
    boxes, scores, _, levels, *_ = _candidates(head, cls_scores, bbox_preds, size_hw, cfg)
    kept, lowered = soft_nms(boxes, scores, levels, head.sigma, cfg.max_per_img)
    dets = torch.cat([boxes[kept], lowered[:, None]], dim=1)
    return torch.cat([dets, dets.new_zeros(1, 5)])[None], torch.cat([levels[kept], levels.new_zeros(1)])[None]
