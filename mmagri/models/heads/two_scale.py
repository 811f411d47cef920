"""What FieldNet's heads share."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional

from mmagri.card import Output


class TwoScaleHead(BaseModule):
    """Sums a 1x1 convolution of the neck's finest map and one of the next, so the finest can be narrow."""

    output: ClassVar[Output]

    def __init__(self, in_channels: Sequence[int], priors: Sequence[float]) -> None:
        """`priors` is the first value of each channel that `fuse` gives."""
        super().__init__()
        self.priors = priors
        self.fine = nn.Conv2d(in_channels[0], len(priors), 1)
        self.coarse = nn.Conv2d(in_channels[1], len(priors), 1, bias=False)

    def init_weights(self) -> None:
        for layer in (self.fine, self.coarse):
            nn.init.normal_(layer.weight, std=0.01)
        assert self.fine.bias is not None
        self.fine.bias.data.copy_(torch.tensor(self.priors))

    def channel_keys(self, classes: Sequence[str]) -> list[Hashable]:
        """What each channel of `fuse` means for these classes, so that fine-tuning can keep it."""
        raise NotImplementedError

    def fuse(self, features: Sequence[Tensor]) -> Tensor:
        coarse = functional.interpolate(self.coarse(features[1]), scale_factor=2.0, mode="bilinear")
        return self.fine(features[0]) + coarse

    def predict(self, maps: dict[str, Tensor]) -> dict[str, Tensor]:
        """The arrays that docs/formats.md lists for `output`."""
        return maps
