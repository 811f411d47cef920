"""ICNet's three branches on a timm network. MMSegmentation's are wired to its own ResNet."""

from typing import Any

import torch
from mmengine.registry import MODELS
from mmseg.models.backbones import ICNet
from torch import Tensor
from torch.nn import functional

from mmagri.models.backbones.timm import channels_last


@MODELS.register_module()
class TimmICNet(ICNet):
    """Maps at 1/8, 1/16 and 1/32, for `ICNeck`.

    `backbone_cfg` is a `TimmBackbone` with `out_strides=(8, 32)` and `dilate_beyond=8`. Its layers up to
    stride 8 see the image at both 1/2 and 1/4 size, with the same weights.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        del self.backbone.maxpool  # upstream's patch for its ResNet

    def forward(self, images: Tensor) -> list[Tensor]:
        images = channels_last(images)
        half = functional.avg_pool2d(images, 2)
        deep = self.backbone(functional.avg_pool2d(half, 2))[-1]
        context = self.psp_bottleneck(torch.cat([*self.psp_modules(deep), deep], dim=1))
        middle = self.backbone.first_output(half)
        return [self.conv_sub1(images), self.conv_sub2(middle), self.conv_sub4(context)]
