"""A top-down pyramid that narrows as its maps grow."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from mmcv.cnn import ConvModule, DepthwiseSeparableConvModule
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import nn
from torch.nn import functional

NORM = {"type": "BN"}


@MODELS.register_module()
class TaperNeck(BaseModule):
    """Fuses backbone maps (finest first, each half the size of the last) into maps of `channels`.

    Each level costs about the same, so the coarse ones are wide and deep. They carry the context that
    tells a stem from a lateral; the finest only has to place edges.
    """

    def __init__(self, in_channels: Sequence[int], channels: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.out_channels = list(channels)
        self.laterals = nn.ModuleList(
            ConvModule(source, width, 1, norm_cfg=NORM, act_cfg=None)
            for source, width in zip(in_channels, channels, strict=True)
        )
        self.narrowers = nn.ModuleList(
            ConvModule(coarse, fine, 1, norm_cfg=NORM, act_cfg=None) for fine, coarse in pairwise(channels)
        )
        self.fusers = nn.ModuleList(
            ConvModule(width, width, 3, padding=1, norm_cfg=NORM) for width in channels
        )
        self.context = nn.ModuleList(
            nn.ModuleList(
                DepthwiseSeparableConvModule(width, width, 5, padding=2, norm_cfg=NORM, pw_act_cfg=None)
                for _ in range(depth)
            )
            for width, depth in zip(channels, depths, strict=True)
        )

    def forward(self, features: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        outputs: list[torch.Tensor] = []
        for level in reversed(range(len(features))):
            fused = self.laterals[level](features[level])
            if outputs:
                coarser = self.narrowers[level](outputs[0])
                fused = fused + functional.interpolate(coarser, scale_factor=2.0, mode="nearest")
            fused = self.fusers[level](fused.relu())
            for block in self.context[level]:  # type: ignore[attr-defined]
                fused = fused + block(fused)
            outputs.insert(0, fused)
        return tuple(outputs)
