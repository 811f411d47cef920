import torch
from torch import nn

from mmagri.models.layers.bfloat16 import bfloat16_if, keep_depthwise_in_float32


def test_only_depthwise_convolutions_stay_in_float32():
    mixing, depthwise = layers = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 3, groups=4))
    maps = torch.rand(1, 4, 8, 8)
    exact = depthwise(maps)
    keep_depthwise_in_float32(layers)
    with bfloat16_if(True, maps.device):
        assert mixing(maps).dtype == torch.bfloat16
        assert torch.equal(depthwise(maps), exact)
