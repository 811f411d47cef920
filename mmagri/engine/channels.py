"""One setting, `channels`, makes any config read depth and infrared. docs/depth.md is the user's side."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from torch import nn

from mmagri.card import Preparation
from mmagri.console import say
from mmagri.data.cameras import stated_depth_scale
from mmagri.data.channel_checks import inspect_channels
from mmagri.data.load import refuse_errors
from mmagri.data.problems import brief
from mmagri.data.samples import LabelledSet
from mmagri.engine.channel_pipelines import carry_channels
from mmagri.engine.checkpoint import Weights, read_weights
from mmagri.engine.config import preparation_of, preprocessor_of
from mmagri.engine.processes import from_first
from mmagri.errors import InputError
from mmagri.models.backbones.wide import STARTS, filters_for
from mmagri.runtime.preparation import ir_level, nearness

# The deviation of a photo's colour, on the 0-255 scale.
_COLOUR_SPREAD = 58.0
# A flat belt would otherwise make its holes, or the first thing off it, dwarf every other input.
_MIN_SPREAD_OF_MEAN = 0.25
_NORMALISATION = ("mean", "std", "rgb", "depth_mean_std", "ir_mean_std")


def fit_channels(config: Config, data: LabelledSet) -> None:
    """Check and measure the files of the config's `channels`, and make its model and pipelines take them.

    A channel that the checkpoint in `load_from` knows keeps the normalisation that it was learnt with.
    """
    source = config.get("load_from")
    card = from_first(lambda: read_weights(Path(source)).card) if source else None
    earlier = card.preparation if card else None
    if config.get("depth_scale") is None and (stated := stated_depth_scale(data.root)):
        config.depth_scale = stated
    if earlier and earlier.depth_scale and config.get("depth_scale") is None:
        config.depth_scale = earlier.depth_scale
        say(f"The depth scale is that of {source}: {earlier.depth_scale:g}.")
    if earlier and config.get("resume"):
        _require_same_input(config, earlier)
    wanted = preparation_of(config)
    if earlier and (dropped := [name for name in earlier.channels if name not in wanted.channels]):
        say(f"These channels of {source} are dropped: {', '.join(dropped)}. --channels keeps them.")
    if wanted.channels == ("rgb",):
        return
    known = (
        {name: getattr(earlier, name) for name in (f"{x}_mean_std" for x in earlier.channels[1:])}
        if earlier
        else {}
    )
    measured: dict[str, Any] = from_first(lambda: _measure(data, wanted)) | known
    preparation = replace(wanted, **measured)
    keep_channels(config, preparation)
    carry_channels(config, preparation)


def keep_channels(config: Config, preparation: Preparation) -> None:
    """Make the config's model read the input that `preparation` describes."""
    config.channels, config.depth_scale = list(preparation.channels), preparation.depth_scale
    if preparation.channels == ("rgb",):
        return
    _widen_backbone(config, preparation.channels)
    config.normalisation = {name: getattr(preparation, name) for name in _NORMALISATION}
    for key in ("mean", "std", "bgr_to_rgb"):  # StackChannels does this part of its work
        preprocessor_of(config).pop(key, None)


def for_channels(source: Weights, model: nn.Module, channels: tuple[str, ...]) -> Weights:
    """Return `source` with first convolutions for a `model` that may read other `channels` than it did."""
    had = source.card.preparation.channels if source.card else ("rgb",)
    weights = dict(source.tensors)
    for name, part in model.named_modules():
        stored = weights.get(f"{name}.weight")
        if had != channels and isinstance(part, nn.Conv2d) and stored is not None and stored.ndim == 4:
            reads_photo = hasattr(part, "input_names") or (
                channels == ("rgb",) and part.in_channels in (3, 12)
            )
            if reads_photo and stored.shape[1] * (2 + len(channels)) == part.in_channels * (2 + len(had)):
                weights[f"{name}.weight"] = filters_for(stored, had, channels)
    return replace(source, tensors=weights)


def _require_same_input(config: Config, earlier: Preparation) -> None:
    wanted = preparation_of(config)
    if (wanted.channels, wanted.depth_scale) != (earlier.channels, earlier.depth_scale):
        scale = f"--depth-scale {earlier.depth_scale:g}" if earlier.depth_scale else "no --depth-scale"
        raise InputError(
            f"{config.load_from} was trained with --channels {','.join(earlier.channels)} and {scale}. "
            "Resume with the same."
        )
    if not np.allclose([wanted.mean, wanted.std], [earlier.mean, earlier.std]):
        raise InputError(
            f"{config.load_from} was trained with the data_preprocessor's mean {earlier.mean} and std "
            f"{earlier.std}. Resume with the same."
        )


def _widen_backbone(config: Config, channels: tuple[str, ...]) -> None:
    backbone = config.model.get("backbone")
    start = config.get("first_convolution", STARTS[0])
    if start not in STARTS:
        raise InputError(f"`first_convolution` is {' or '.join(STARTS)}, and not {start!r}.")
    if not backbone:
        raise InputError(f"The model of {config.filename} has no `backbone` to give depth or infrared to.")
    inner = backbone["backbone"] if backbone["type"] == "WideInput" else backbone
    config.model.backbone = {"type": "WideInput", "backbone": inner, "channels": channels, "start": start}


def _measure(data: LabelledSet, wanted: Preparation) -> dict[str, tuple[float, float]]:
    """Each channel's mean and deviation on `train`, scaled so that its plane varies as the colour's do."""
    used = replace(data, splits={split: data.splits[split] for split in ("train", "val")}, problems=())
    report = inspect_channels(used, wanted.channels, wanted.depth_scale)
    for line in brief(refuse_errors(report.data).problems):
        say(line)
    measured = {}
    for channel in wanted.channels[1:]:
        readings = report.readings(channel, data.splits["train"])
        if not len(readings):
            raise InputError(
                f"{data.root}: the training photos' {channel} files have no readings. Check them."
            )
        levels = (nearness if channel == "depth" else ir_level)(readings).astype(float)
        levels = levels.clip(max=np.percentile(levels, 99.5))  # a few false readings at the lens
        spread = max(levels.std(), _MIN_SPREAD_OF_MEAN * levels.mean())
        measured[f"{channel}_mean_std"] = (
            float(levels.mean()),
            float(spread * np.mean(wanted.std) / _COLOUR_SPREAD),
        )
    return measured
