import pytest
import torch
from mmengine.registry import DefaultScope
from mmengine.structures import PixelData
from torch.nn import functional

from mmagri.models.heads.guidance import GuidanceHead, SegDataSample


def test_the_loss_is_taken_at_the_size_of_the_enlarged_map():
    with DefaultScope.overwrite_default_scope("mmseg"):
        head = GuidanceHead(2, in_channels=3, channels=3, num_convs=0, num_classes=2, dropout_ratio=0)
    torch.manual_seed(0)
    features, labels = [torch.randn(1, 3, 4, 6)], torch.randint(2, (1, 32, 48))
    loss = head.loss(features, [SegDataSample(gt_sem_seg=PixelData(data=labels))], {})["loss_ce"]
    # The label at the middle of each 4x4 cell.
    assert loss.item() == pytest.approx(
        functional.cross_entropy(head(features), labels[:, 2::4, 2::4]).item()
    )
