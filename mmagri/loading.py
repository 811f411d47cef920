"""`mmagri.load`: one way in for checkpoints and bundles."""

import os
from pathlib import Path

from mmagri.errors import InputError
from mmagri.runtime.bundle import open_bundle
from mmagri.runtime.predictor import Predictor


def load(
    path: str | os.PathLike[str],
    *,
    score_threshold: float | None = None,
    config: str | os.PathLike[str] | None = None,
) -> Predictor:
    """Open a checkpoint (`best.pth`) or a bundle (a folder). Nothing in either is run as code.

    A bundle needs no torch. `score_threshold` replaces the one chosen on `val`. `config` names a config
    file that you trust, for a checkpoint whose model has parts of your own or unusual upstream ones.
    """
    path = Path(path)
    if path.is_dir():
        return Predictor(*open_bundle(path), score_threshold)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a checkpoint (best.pth) or a bundle's folder.")

    from mmagri.deploy.networks import TorchNetwork
    from mmagri.engine.restoring import restore_model

    card, model = restore_model(path, None if config is None else Path(config))
    return Predictor(card, TorchNetwork(model, card.output), score_threshold)
