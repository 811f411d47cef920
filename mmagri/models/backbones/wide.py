"""Any backbone, with a first convolution that also reads depth and infrared."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmdet.models.backbones.csp_darknet import Focus
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmagri.card import CHANNELS
from mmagri.errors import InputError

STARTS = ("colour", "gaussian")


@MODELS.register_module(name="WideInput")
def wide_input(backbone: dict[str, Any], channels: Sequence[str], start: str = "colour") -> nn.Module:
    """`backbone` itself, so that its weights keep their names, with a filter plane for each of `channels`.

    When it is given weights for colour alone, it keeps them and starts the new planes at zero, so that it
    computes what it did before. With `start="gaussian"` all the planes are drawn anew.
    """
    if start not in STARTS or not 1 < len(channels) <= len(CHANNELS):
        raise InputError(f"The first convolution starts as {' or '.join(STARTS)}, with 2 or 3 channels.")
    network = MODELS.build(backbone)
    # YOLOX folds each 2x2 block of the image into the channels, before its first convolution.
    folded = [part.conv.conv for part in network.modules() if isinstance(part, Focus)]
    plain = [part for part in network.modules() if isinstance(part, nn.Conv2d) and part.in_channels == 3]
    if not (convolutions := folded or plain):
        raise InputError(
            f"{type(network).__name__} has no convolution that reads the photo, so it cannot take depth or "
            "infrared. Leave out --channels, or use another model."
        )
    for convolution in convolutions:
        convolution.input_names = tuple(channels)
        convolution.weight = nn.Parameter(_first_filters(convolution.weight.detach(), channels, start))
        convolution.in_channels = convolution.weight.shape[1]
        convolution.register_load_state_dict_pre_hook(partial(_accept_colour_filters, start=start))
        convolution.register_forward_pre_hook(_keep_learning)
    return network


def filters_for(weight: Tensor, had: Sequence[str], wanted: Sequence[str]) -> Tensor:
    """A first convolution's `weight` for other channels. Those that it lacked get zeros."""
    planes = weight.unflatten(1, (-1, 2 + len(had)))
    zeros = torch.zeros_like(planes[:, :, 0])
    others = [planes[:, :, 2 + had.index(name)] if name in had else zeros for name in wanted[1:]]
    return torch.stack([*planes[:, :, :3].unbind(2), *others], dim=2).flatten(1, 2)


def _first_filters(colour: Tensor, channels: Sequence[str], start: str) -> Tensor:
    weight = filters_for(colour, CHANNELS[:1], channels)
    if start == "colour":
        return weight
    # Each filter keeps its length, since a frozen normalisation after it expects outputs of that size.
    lengths = colour.flatten(1).norm(dim=1).view(-1, 1, 1, 1)
    return torch.randn_like(weight) * lengths / weight[0].numel() ** 0.5


def _accept_colour_filters(
    convolution: Any, weights: dict[str, Tensor], prefix: str, *_: object, start: str
) -> None:
    given, names = weights.get(f"{prefix}weight"), convolution.input_names
    if given is not None and given.shape[1] * (2 + len(names)) == 3 * convolution.in_channels:
        weights[f"{prefix}weight"] = _first_filters(given, names, start)


def _keep_learning(convolution: nn.Module, inputs: object) -> None:
    """The new planes have everything to learn, and backbones freeze their stems again at each `train()`."""
    if torch.is_grad_enabled() and not convolution.weight.requires_grad:
        convolution.weight.requires_grad_(True)
