import subprocess
import sys

import mmagri  # noqa: F401

# isort: split
import mmcv
import pytest
import torch
from mmcv import ops

stand_in_only = pytest.mark.skipif(hasattr(mmcv._ext, "__file__"), reason="a compiled mmcv is installed")


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 2, 0]), (1, [1, 2])])
def test_nms_measures_boxes_with_the_offset(offset, kept):
    # The first two have an IoU of 2/6, or of 6/12 when a box includes its last pixel.
    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [9, 9, 11, 11]])
    assert ops.nms(boxes, torch.tensor([0.1, 0.9, 0.5]), 0.4, offset)[1].tolist() == kept


def test_roi_align_reads_a_ramp_at_the_bin_centres():
    ramp = torch.arange(8.0).expand(1, 1, 8, 8)
    pooled = ops.RoIAlign((1, 2), spatial_scale=0.5)(ramp, torch.tensor([[0.0, 4, 4, 12, 8]]))
    # The centres are at x = 3 and 5 on the map, where cell i is centred on i + 0.5.
    assert pooled.flatten().tolist() == pytest.approx([2.5, 4.5])


def test_roi_align_gradient_matches_finite_differences():
    features = torch.rand(2, 2, 5, 6, dtype=torch.double, requires_grad=True)
    rois = torch.tensor([[1, 0.5, 1, 9, 7], [0, 3, 2, 6, 9.5]], dtype=torch.double)
    assert torch.autograd.gradcheck(lambda x: ops.RoIAlign((2, 3), 0.5)(x, rois), features)


@stand_in_only
def test_other_operators_name_themselves():
    with pytest.raises(ValueError, match="softnms"):
        ops.soft_nms(torch.ones(1, 4), torch.ones(1))
    with pytest.raises(ValueError, match="pool_mode='max'"):
        ops.RoIAlign(2, pool_mode="max")(torch.ones(1, 1, 4, 4), torch.zeros(1, 5))


def test_importing_mmagri_is_light_and_enough_for_mmcv_s_operators():
    script = "import sys, mmagri; assert 'torch' not in sys.modules; import mmcv.ops"
    subprocess.run([sys.executable, "-c", script], check=True)


@stand_in_only
def test_the_focal_loss_that_gpus_call_matches_mmdets_own_python_one():
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    logits = torch.randn(9, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.arange(9) % 4
    ours, theirs = sigmoid_focal_loss(logits, labels), py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3])
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))
