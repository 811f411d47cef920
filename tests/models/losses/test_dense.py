import pytest
import torch
from mmengine.registry import MODELS

from mmagri.engine.config import read_config
from mmagri.models.losses.dense import HeatmapLoss


def test_the_heatmap_loss_is_upstreams_quality_focal_loss():
    from mmdet.models.losses import QualityFocalLoss

    logits, wanted = torch.randn(2, 50, 3, generator=torch.manual_seed(0))
    arguments = logits, wanted.clamp(0, 1), torch.rand(50), torch.tensor(7.0)
    assert HeatmapLoss(4.0)(*arguments) == pytest.approx(QualityFocalLoss(loss_weight=4.0)(*arguments))


def blank(*shape, dtype=torch.float32):
    return torch.empty(2, *shape, dtype=dtype, device="meta")


BOX_TARGETS = {
    "heatmap": blank(1, 8, 8),
    "distances": blank(1, 8, 8, 4),
    "box_weight": blank(1, 8, 8),
    "cell_weight": blank(8, 8),
}
PIXEL_TARGETS = {
    "labels": blank(32, 32, dtype=torch.long),
    **dict.fromkeys(("coverage", "seam", "pixel_weight"), blank(32, 32)),
}
CELL_TARGETS = {
    "labels": blank(16, 16, dtype=torch.long),
    "distances": blank(16, 16, 4),
    "cell_weight": blank(16, 16),
}
POINT_TARGETS = {
    **dict.fromkeys(("point_heatmap", "point_weight"), blank(1, 16, 16)),
    **dict.fromkeys(("point_offsets", "offset_weight"), blank(4, 16, 16)),
}


@pytest.mark.parametrize(
    ("config", "targets"),
    [
        ("fruit", PIXEL_TARGETS | CELL_TARGETS),
        ("truss", BOX_TARGETS),
        ("stem", PIXEL_TARGETS),
        ("mmagri::pruning/fieldnet-plant_mnv4-s_pruning.py", PIXEL_TARGETS | BOX_TARGETS | POINT_TARGETS),
    ],
)
def test_no_loss_waits_for_a_gpu(config, targets):
    """The meta device has no values, so whatever would fetch one from a GPU fails on it."""
    model = MODELS.build(read_config(config).model).to("meta")
    sum(model(blank(3, 64, 64), targets, mode="loss").values()).backward()
    assert model.head.fine.weight.grad is not None
