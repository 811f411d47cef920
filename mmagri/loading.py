"""`mmagri.load`: one way in for checkpoints and bundles."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.runtime.bundle import open_bundle, stem_folder
from mmagri.runtime.predictor import Network, Predictor
from mmagri.runtime.truss_and_stem import TrussAndStem

AnyPath = str | os.PathLike[str]
Opened = tuple[ModelCard, Network]


def load(
    path: AnyPath,
    *,
    score_threshold: float | None = None,
    stem: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    config: AnyPath | None = None,
) -> Predictor:
    """Open a checkpoint (`best.pth`) or a bundle (a folder). Nothing in either is run as code.

    A bundle needs no torch. `score_threshold` replaces the one chosen on `val`, and `settings` those of the
    job. `stem` is the stem model to run after a truss model. `config` names a config file that you trust,
    for a checkpoint whose model has parts of your own or unusual upstream ones.
    """
    stem_path, config_path = (None if name is None else Path(name) for name in (stem, config))
    return ModelChoice(Path(path), stem_path, settings or {}, config_path).load(score_threshold)


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `load` that say which model is meant."""

    path: Path
    stem: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    config: Path | None = None

    def open(self) -> list[Opened]:
        """The model, and then its stem model if it has one."""
        card, network = _open(self.path, self.config)
        first = replace(card, job_settings={**card.job_settings, **self.settings}), network
        stem = self.stem or (stem_folder(self.path) if self.path.is_dir() else None)
        return [first, _open(stem, None)] if stem else [first]

    def load(self, score_threshold: float | None = None) -> Predictor:
        return predictor_of(self.open(), score_threshold)


def predictor_of(models: list[Opened], score_threshold: float | None = None) -> Predictor:
    if len(models) == 1:
        return Predictor(*models[0], score_threshold)
    return TrussAndStem(models[0], models[1], score_threshold)


def _open(path: Path, config: Path | None) -> Opened:
    if path.is_dir():
        return open_bundle(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a checkpoint (best.pth) or a bundle's folder.")

    from mmagri.deploy.networks import TorchNetwork
    from mmagri.engine.restoring import restore_model

    card, model = restore_model(path, config)
    return card, TorchNetwork(model, card.output)
