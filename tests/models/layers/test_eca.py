import pytest
import torch
from mmengine.registry import MODELS

from mmagri.engine.allowed_types import check_stored_model
from mmagri.models.layers.eca import ECA, eca_kernel_size


# 8 and 128 are ties, at 2 and 4.
@pytest.mark.parametrize(
    ("channels", "size"), [(7, 1), (8, 3), (40, 3), (112, 3), (128, 5), (256, 5), (960, 5)]
)
def test_kernel_size(channels, size):
    assert eca_kernel_size(channels) == size


def test_gate_comes_from_the_neighbouring_channel_means():
    eca = ECA(8)
    eca.conv.weight.data = torch.tensor([[[1.0, 0.0, -2.0]]])
    features = torch.arange(8.0).view(1, 8, 1, 1) * torch.tensor([0.5, 1.5])
    gates = torch.tensor([-2.0, -4, -5, -6, -7, -8, -9, 6]).sigmoid()
    torch.testing.assert_close(eca(features), features * gates.view(1, 8, 1, 1))


def test_it_is_a_plugin_of_a_resnet_that_a_checkpoint_may_name():
    plugins = [dict(cfg=dict(type="ECA"), position="after_conv3")]
    resnet = dict(type="mmdet.ResNet", depth=50, base_channels=8, stem_channels=8, plugins=plugins)
    backbone = MODELS.build(check_stored_model(resnet))
    gates = [part for part in backbone.modules() if isinstance(part, ECA)]
    # The stages have 32, 64, 128 and 256 channels.
    assert [gate.conv.kernel_size[0] for gate in gates] == [3] * 7 + [5] * 9
    assert backbone(torch.rand(2, 3, 32, 32))[-1].shape == (2, 256, 1, 1)
