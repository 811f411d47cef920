"""`mmagri export`: a checkpoint to a bundle that is shown to agree with it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmagri.data.images import read_image
from mmagri.data.synth.pruning import draw_scene
from mmagri.deploy.export import export_onnx
from mmagri.deploy.networks import TorchNetwork
from mmagri.engine.restoring import restore_model
from mmagri.errors import InputError
from mmagri.files import atomic_folder
from mmagri.runtime.agreement import disagreements
from mmagri.runtime.bundle import NETWORK_FILE, open_bundle, seal_bundle
from mmagri.runtime.predicting import find_photos
from mmagri.runtime.predictor import Predictor

MAX_PHOTOS_COMPARED = 20


def export_bundle(checkpoint: Path, out: Path, photos: Path | None = None, config: Path | None = None) -> int:
    """Write the bundle if it agrees with the checkpoint, and return how many instances were compared."""
    with atomic_folder(out) as folder:
        card, model = restore_model(checkpoint, config)
        frames = dict(_frames(photos))
        export_onnx(model.cpu(), card, folder / NETWORK_FILE)
        seal_bundle(folder, card)
        original, exported = (
            Predictor(card, TorchNetwork(model, card.output)),
            Predictor(*open_bundle(folder)),
        )
        compared = 0
        for name, bgr in frames.items():
            expected = original(bgr)
            if found := disagreements(expected, exported(bgr), card.score_threshold):
                raise InputError(f"The export of {checkpoint} disagrees with it on {name}: {found[0]}.")
            compared += len(expected.instances)
    return compared


def _frames(photos: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    yield "a wide synthetic scene", draw_scene(0, (640, 480)).image
    yield "a tall synthetic scene", draw_scene(1, (405, 719)).image
    yield "a frame of faint noise", np.random.default_rng(0).integers(110, 140, (240, 320, 3), np.uint8)
    if photos is not None:
        for name, path in list(find_photos(photos).items())[:MAX_PHOTOS_COMPARED]:
            yield name, read_image(path)
