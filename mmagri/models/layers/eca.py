"""Efficient channel attention (Wang et al., ECA-Net, CVPR 2020)."""

import math

from mmengine.registry import MODELS
from torch import Tensor, nn


def eca_kernel_size(channels: int) -> int:
    """The odd number nearest to log2(channels) / 2 + 1/2. A tie goes up."""
    return 2 * math.floor((math.log2(channels) + 1) / 4) + 1


@MODELS.register_module()
class ECA(nn.Module):
    """Scales each channel of (N, C, H, W) by a gate in (0, 1), computed from the means of nearby channels.

    C is `channels`, or `in_channels`, which is what a ResNet tells its plugins.
    """

    def __init__(self, channels: int | None = None, in_channels: int | None = None) -> None:
        super().__init__()
        channels = in_channels or channels
        if not channels:
            raise ValueError("ECA needs `channels`, the number of channels of its input")
        kernel_size = eca_kernel_size(channels)
        self.conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        means = features.mean(dim=(2, 3)).unsqueeze(1)
        gates = self.conv(means).sigmoid().flatten(1)
        return features * gates[:, :, None, None]
