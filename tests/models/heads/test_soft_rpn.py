import math

import pytest
import torch
from mmengine import ConfigDict
from mmengine.registry import DefaultScope

from mmagri.models.heads.soft_rpn import SoftNMSRPNHead


def test_proposals_lower_their_neighbours_on_their_own_level_only():
    anchors = dict(type="AnchorGenerator", strides=[4, 8], base_sizes=[12, 12], scales=[1], ratios=[1])
    with DefaultScope.overwrite_default_scope("mmdet"):
        head = SoftNMSRPNHead(in_channels=1, feat_channels=1, anchor_generator=anchors, sigma=0.4)
    logits = [torch.tensor(scores).logit().view(1, 1, 1, 2) for scores in ([0.9, 0.8], [0.7, 0.1])]
    cfg = ConfigDict(nms_pre=10, max_per_img=3, min_bbox_size=0, nms=dict(type="nms", iou_threshold=0.1))
    (found,) = head.predict_by_feat(
        logits, [torch.zeros(1, 4, 1, 2)] * 2, batch_img_metas=[{"img_shape": (20, 20)}], cfg=cfg
    )
    # Clipped to the image, the first level's anchors are 6 and 10 px wide: an IoU of 0.6.
    assert found.bboxes.tolist() == [[0, 0, 6, 6], [0, 0, 6, 6], [0, 0, 10, 6]]
    assert found.scores.tolist() == pytest.approx([0.9, 0.7, 0.8 * math.exp(-0.36 / 0.4)])


def test_a_sigma_of_zero_is_refused():
    with pytest.raises(ValueError, match="sigma above 0"):
        SoftNMSRPNHead(in_channels=1, sigma=0)
