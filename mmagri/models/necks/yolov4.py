"""YOLOv4's neck: spatial pyramid pooling, then PANet's paths down and up the pyramid."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.necks.yolo_neck import DetectionBlock
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional


class PyramidPooling(nn.Module):
    """The map beside its maxima over 5, 9 and 13 cells. Three windows of 5 in a row give those, faster."""

    def forward(self, features: Tensor) -> Tensor:
        maps = [features]
        for _ in range(3):
            maps.append(functional.max_pool2d(maps[-1], 5, stride=1, padding=2))
        return torch.cat(maps, dim=1)


@MODELS.register_module()
class YOLOV4Neck(BaseModule):
    """As with `YOLOV3Neck`, the maps come in finest first; the channels and the outputs go coarsest first."""

    def __init__(
        self,
        in_channels: Sequence[int] = (1024, 512, 256),
        out_channels: Sequence[int] = (512, 256, 128),
        norm_cfg: dict[str, Any] | None = None,
        act_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        layers = {
            "norm_cfg": norm_cfg or {"type": "BN"},
            "act_cfg": act_cfg or {"type": "LeakyReLU", "negative_slope": 0.1},
        }
        point = partial(ConvModule, kernel_size=1, **layers)
        wide = partial(ConvModule, kernel_size=3, padding=1, **layers)
        top, steps = out_channels[0], list(pairwise(out_channels))
        self.spp = nn.Sequential(
            *(point(in_channels[0], top), wide(top, 2 * top), point(2 * top, top)),
            PyramidPooling(),
            *(point(4 * top, top), wide(top, 2 * top), point(2 * top, top)),
        )
        self.laterals = nn.ModuleList(map(point, in_channels[1:], out_channels[1:]))
        self.to_finer = nn.ModuleList(point(coarse, fine) for coarse, fine in steps)
        self.top_down = nn.ModuleList(DetectionBlock(2 * fine, fine, **layers) for _, fine in steps)
        self.to_coarser = nn.ModuleList(wide(fine, coarse, stride=2) for coarse, fine in steps)
        self.bottom_up = nn.ModuleList(DetectionBlock(2 * coarse, coarse, **layers) for coarse, _ in steps)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = [self.spp(features[-1])]
        for level, lateral in enumerate(self.laterals):
            above = functional.interpolate(self.to_finer[level](maps[level]), scale_factor=2.0)
            maps.append(self.top_down[level](torch.cat([lateral(features[-2 - level]), above], dim=1)))
        for level in reversed(range(len(self.bottom_up))):
            below = self.to_coarser[level](maps[level + 1])
            maps[level] = self.bottom_up[level](torch.cat([below, maps[level]], dim=1))
        return tuple(maps)
