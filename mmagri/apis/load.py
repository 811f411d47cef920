"""`mmagri.load`: one way in for checkpoints and bundles."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2

from mmagri.card import check_depth_scale
from mmagri.console import say
from mmagri.errors import InputError
from mmagri.jobs.variants import for_job, read_settings_file, with_roles, with_settings, with_threshold
from mmagri.runtime.backends import DEFAULT, Backend
from mmagri.runtime.bundle import open_bundle, stem_folder
from mmagri.runtime.predictor import Opened, Predictor
from mmagri.runtime.truss_and_stem import predictor_of

AnyPath = str | os.PathLike[str]


def load(
    path: AnyPath,
    *,
    score_threshold: float | None = None,
    stem: AnyPath | None = None,
    settings: Mapping[str, Any] | AnyPath | None = None,
    config: AnyPath | None = None,
    backend: str = DEFAULT,
    threads: int | None = None,
    depth_scale: float | None = None,
    job: str | None = None,
    roles: Mapping[str, str] | None = None,
    tile: int | None = None,
) -> Predictor:
    """Open a checkpoint (`best.pth`) or a bundle (a folder). Nothing in either is run as code.

    A bundle needs no torch. Raises InputError if the model or an argument cannot be used.

    Args:
        score_threshold: replaces the one that was chosen on `val`.
        stem: the stem model to run after a truss model.
        settings: replace some of the job's, as a dict or as a YAML or JSON file.
        config: a config file that you trust, for a checkpoint whose model has unusual parts.
        backend: what runs a bundle, from `runtime.backends.NAMES`.
        threads: limits the network's threads, and for the whole process OpenCV's and torch's.
        depth_scale: metres per unit of depth, in place of the stored one.
        job: another job that a plant model was calibrated for.
        roles: other roles for some classes, by their names.
        tile: predicts larger frames in overlapping squares of this side, in pixels.
    """
    if isinstance(settings, str | os.PathLike):
        settings = read_settings_file(Path(settings))
    for name, value in (("settings", settings), ("roles", roles)):
        if not isinstance(value, Mapping | None):
            raise InputError(f"`{name}` takes a dict from names to values, and not {value!r}.")
    stem_path, config_path = (None if name is None else Path(name) for name in (stem, config))
    choice = ModelChoice(Path(path), stem_path, settings or {}, config_path, Backend(backend, threads))
    pairs = [f"{name}={role}" for name, role in (roles or {}).items()]
    model = replace(choice, job=job, roles=pairs, tile_px=tile).load(score_threshold)
    if depth_scale is not None:
        check_depth_scale(depth_scale)
        model.card = replace(model.card, preparation=replace(model.card.preparation, depth_scale=depth_scale))
    return model


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `load` that say which model is meant."""

    path: Path
    stem: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    config: Path | None = None
    backend: Backend = field(default_factory=Backend)
    options: Mapping[str, Any] = field(default_factory=dict)
    """`--cfg-options`, for `config`."""
    job: str | None = None
    roles: Sequence[str] = ()
    """Each as `CLASS=ROLE`."""
    tile_px: int | None = None
    threshold: float | None = None
    """Replaces the stored one in the card itself, as `test` and `export` need."""

    def open(self) -> list[Opened]:
        """The model, and then its stem model if it has one."""
        if self.backend.threads:
            cv2.setNumThreads(self.backend.threads)
        card, network = _open(self.path, self.backend, self.config, self.options, self.roles)
        card = with_roles(for_job(card, self.job), self.roles)
        stem = self.stem or (stem_folder(self.path) if self.path.is_dir() else None)
        first = with_threshold(with_settings(card, self.settings), self.threshold, bool(stem)), network
        return [first, _open(stem, self.backend)] if stem else [first]

    def load(self, score_threshold: float | None = None) -> Predictor:
        models = self.open()
        lowest = models[0][0].lowest_score
        if score_threshold is not None and 0 <= score_threshold < lowest:
            say(f"Note: this network gives no score below {lowest:g}, its test_cfg's score_thr.")
        predictor = predictor_of(models, score_threshold)
        if self.tile_px is not None:
            predictor.use_tiles(self.tile_px)
        return predictor


def _set_up_torch(checkpoint: Path, backend: Backend) -> None:
    """Of a back end, only the thread limit applies to a checkpoint."""
    if backend.name not in (DEFAULT, "onnxruntime"):
        raise InputError(
            f"{checkpoint} is a checkpoint, and the back end {backend.name} runs bundles. Make one with "
            "`mmagri export`."
        )
    if find_spec("torch") is None:
        raise InputError(
            f"{checkpoint} is a checkpoint, which needs torch. Use a bundle from `mmagri export`."
        )
    if backend.threads:
        import torch

        torch.set_num_threads(backend.threads)


def _open(
    path: Path,
    backend: Backend,
    config: Path | None = None,
    options: Mapping[str, Any] | None = None,
    roles: Sequence[str] = (),
) -> Opened:
    if path.is_dir():
        if config is not None:
            raise InputError(f"{path} is a bundle, which a config cannot change. Leave out --config.")
        return open_bundle(path, backend)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a checkpoint (best.pth) or a bundle's folder.")
    _set_up_torch(path, backend)

    from mmagri.engine.networks import TorchNetwork
    from mmagri.engine.restore import restore_model

    card, model = restore_model(path, config, options, roles)
    return card, TorchNetwork(model, card.output)
