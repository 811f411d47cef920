"""YOLOv4's backbone. MMDetection's `CSPDarknet` is YOLOX's, which has another stem and other stages."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule, DepthwiseSeparableConvModule
from mmdet.models.layers.csp_layer import DarknetBottleneck
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmagri.models.backbones.timm import channels_last


@MODELS.register_module()
class Mish(nn.Mish):
    """YOLOv4's activation, which MMCV lacks. As a class of ours, a stored config may name it."""


class CSPStage(nn.Module):
    """Halves the map. One path then passes the residual blocks, and the other goes around them."""

    def __init__(self, in_channels: int, depth: int, first: bool, depthwise: bool, **conv_cfg: Any) -> None:
        super().__init__()
        channels = 2 * in_channels
        path_channels, expansion = (channels, 0.5) if first else (in_channels, 1.0)
        spatial = DepthwiseSeparableConvModule if depthwise else ConvModule
        self.down = spatial(in_channels, channels, 3, stride=2, padding=1, **conv_cfg)
        self.around = ConvModule(channels, path_channels, 1, **conv_cfg)
        self.through = nn.Sequential(
            ConvModule(channels, path_channels, 1, **conv_cfg),
            *(
                DarknetBottleneck(
                    path_channels, path_channels, expansion, use_depthwise=depthwise, **conv_cfg
                )
                for _ in range(depth)
            ),
            ConvModule(path_channels, path_channels, 1, **conv_cfg),
        )
        self.join = ConvModule(2 * path_channels, channels, 1, **conv_cfg)

    def forward(self, features: Tensor) -> Tensor:
        features = self.down(features)
        return self.join(torch.cat([self.through(features), self.around(features)], dim=1))


@MODELS.register_module()
class CSPDarknet53(BaseModule):
    """Maps of strides 8, 16 and 32, with 8, 16 and 32 times `stem_channels`.

    With `depthwise`, every 3x3 convolution of the five stages is a depthwise and a pointwise one.
    """

    def __init__(
        self,
        depthwise: bool = False,
        stem_channels: int = 32,
        depths: Sequence[int] = (1, 2, 8, 8, 4),
        norm_cfg: dict[str, Any] | None = None,
        act_cfg: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if len(depths) != 5:
            raise ValueError(f"CSPDarknet53 has five stages, and depths is {depths}")
        conv_cfg = {"norm_cfg": norm_cfg or {"type": "BN"}, "act_cfg": act_cfg or {"type": "Mish"}}
        self.stem = ConvModule(3, stem_channels, 3, padding=1, **conv_cfg)
        self.stages = nn.ModuleList(
            CSPStage(stem_channels * 2**index, depth, index == 0, depthwise, **conv_cfg)
            for index, depth in enumerate(depths)
        )

    def init_weights(self) -> None:
        if not self.init_cfg:
            # MMCV's fan-out rule ignores groups, and leaves depthwise weights so small that Adam swamps them.
            for layer in self.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.reset_parameters()
        else:
            super().init_weights()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = [self.stem(channels_last(images))]
        for stage in self.stages:
            maps = [*maps[-2:], stage(maps[-1])]  # the last three
        return tuple(maps)
