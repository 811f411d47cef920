"""Training in bfloat16 on the processors that compute in it, where it takes a third off a step's time."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn


def has_bfloat16(device: torch.device) -> bool:
    """Return whether the device computes in bfloat16 natively. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def bfloat16_if(is_wanted: bool, device: torch.device) -> AbstractContextManager[object]:
    """Otherwise it changes nothing, where a disabled `autocast` would undo that of `--amp`."""
    return torch.autocast(device.type, torch.bfloat16) if is_wanted else nullcontext()


class DepthwiseConv2d(nn.Conv2d):
    """Stays in float32 on a CPU, where its backward pass takes up to thirty times as long in bfloat16."""

    def forward(self, maps: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(maps)
        with torch.autocast("cpu", enabled=False):
            return super().forward(maps.float())


def keep_depthwise_in_float32(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d and layer.groups == layer.in_channels > 1:
            layer.__class__ = DepthwiseConv2d
