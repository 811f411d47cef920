import pytest
import torch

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
