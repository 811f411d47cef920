"""A checkpoint back to a model, without trusting it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from mmagri.card import ModelCard
from mmagri.engine.allowed_types import check_stored_model
from mmagri.engine.checkpoint import Tensors, read_checkpoint
from mmagri.engine.resolve import resolve_for_checkpoint
from mmagri.errors import InputError

SCOPES = ("mmdet", "mmseg")


def restore_model(
    path: Path, config: Path | None = None, options: Mapping[str, Any] | None = None
) -> tuple[ModelCard, nn.Module]:
    """Build the stored model, or else that of a `config` which the user trusts, and load the weights."""
    checkpoint = read_checkpoint(path)
    card = checkpoint.card
    if config is None:
        scope = card.config.get("default_scope")
        try:
            if scope not in SCOPES or not isinstance(card.config.get("model"), dict):
                raise InputError(f"it has no model in the scope {' or '.join(SCOPES)}.")
            settings = check_stored_model(card.config["model"])
        except InputError as error:
            raise InputError(
                f"{path} is refused: {error} If you trained it yourself, name its config with --config."
            ) from error
    else:
        trusted, card = resolve_for_checkpoint(config, options or {}, card, path)
        scope, settings = trusted.default_scope, trusted.model
    # Upstream's constructors give advice on training, which is of no use to one who runs a model.
    with DefaultScope.overwrite_default_scope(scope), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model = revert_sync_batchnorm(MODELS.build(ConfigDict(settings)))
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            raise InputError(f"{config or path} describes a model that cannot be built: {error}") from error
    load_weights(model, checkpoint.weights, path)
    return card, model.to(get_device()).eval()


def load_weights(model: nn.Module, weights: Tensors, path: Path) -> None:
    """Load every weight, or refuse."""
    if misfits := misfit_weights(model, weights) or sorted(weights.keys() - model.state_dict()):
        raise InputError(
            f"{path} does not fit the model: {len(misfits)} weights differ, {misfits[0]} first. "
            "Use the config and options that it was trained with."
        )
    model.load_state_dict(weights)


def misfit_weights(model: nn.Module, stored: Tensors) -> list[str]:
    """The model's weights that the checkpoint lacks, or has in another shape."""
    return [
        name
        for name, own in model.state_dict().items()
        if name not in stored or stored[name].shape != own.shape
    ]
