"""An FPN with channel attention on some of its inputs."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import FPN
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmagri.errors import InputError
from mmagri.models.layers.eca import ECA


@MODELS.register_module()
class ECAFPN(FPN):
    """`eca_levels` index the backbone's outputs: with C2 to C5, (1, 2) is C3 and C4."""

    def __init__(self, in_channels: list[int], *, eca_levels: Sequence[int], **fpn_settings: Any) -> None:
        super().__init__(in_channels, **fpn_settings)
        if not set(eca_levels) <= set(range(len(in_channels))):
            raise InputError(
                f"The neck's eca_levels are {list(eca_levels)}, but it has {len(in_channels)} inputs. "
                f"Choose levels from 0 to {len(in_channels) - 1}."
            )
        self.attention = nn.ModuleList(
            ECA(channels) if level in eca_levels else nn.Identity()
            for level, channels in enumerate(in_channels)
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return super().forward([attend(level) for attend, level in zip(self.attention, inputs, strict=True)])
