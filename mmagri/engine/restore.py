"""A checkpoint back to a model, without trusting it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.engine.allowed_types import check_stored_model
from mmagri.engine.checkpoint import Tensors, read_checkpoint, read_weights, weights_id
from mmagri.engine.networks import output_kind
from mmagri.engine.resolve import resolve_for_checkpoint, resolve_for_plain_checkpoint
from mmagri.errors import InputError

SCOPES = ("mmdet", "mmseg")


def restore_model(
    path: Path,
    config: Path | None = None,
    options: Mapping[str, Any] | None = None,
    roles: Sequence[str] = (),
) -> tuple[ModelCard, nn.Module]:
    """Build the stored model, or else that of a `config` which the user trusts, and load the weights.

    With a config, the file may be a plain one of MMDetection's. `roles`, each `CLASS=ROLE`, are for its card.
    """
    if config is None:
        checkpoint = read_checkpoint(path)
        card, weights = checkpoint.card, checkpoint.weights
        model = build_model(_checked_model(card, path), card.config["default_scope"], path)
    else:
        stored = read_weights(path)
        if stored.card:
            trusted, card = resolve_for_checkpoint(config, options or {}, stored.card, path)
        else:
            trusted, card = resolve_for_plain_checkpoint(config, options or {}, roles)
        model, weights = build_model(trusted.model, trusted.default_scope, config), stored.tensors
        if not stored.card:
            card = replace(card, output=output_kind(model), weights_id=weights_id(weights))
            say(
                f"Note: {path} has weights only. By {config}, its classes are, in order: "
                f"{', '.join(card.classes)}. Its scores are not calibrated, and no threshold was fitted."
            )
    load_weights(model, weights, path)
    return card, model.to(get_device()).eval()


def _checked_model(card: ModelCard, path: Path) -> dict[str, Any]:
    """Return the stored config's `model`, if it is safe to build."""
    try:
        if card.config.get("default_scope") not in SCOPES or not isinstance(card.config.get("model"), dict):
            raise InputError(f"it has no model in the scope {' or '.join(SCOPES)}.")
        return check_stored_model(card.config["model"])
    except InputError as error:
        raise InputError(
            f"{path} is refused: {error} If you trained it yourself, name its config with --config."
        ) from error


def build_model(settings: Mapping[str, Any], scope: str, source: Path) -> nn.Module:
    """Build a config's `model` with random weights. `source` is the file to name if that fails."""
    # Upstream's constructors give advice on training, which is of no use to one who runs a model.
    with DefaultScope.overwrite_default_scope(scope), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return revert_sync_batchnorm(MODELS.build(ConfigDict(settings)))
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            raise InputError(f"{source} describes a model that cannot be built: {error}") from error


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
