"""`mmagri export`: a checkpoint to a bundle that is shown to agree with it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmagri.data.images import read_image
from mmagri.data.synth import draw_photo
from mmagri.deploy.export import export_onnx
from mmagri.deploy.networks import TorchNetwork
from mmagri.errors import InputError
from mmagri.files import atomic_folder
from mmagri.loading import ModelChoice, predictor_of
from mmagri.runtime.agreement import disagreements
from mmagri.runtime.bundle import NETWORK_FILE, STEM_FOLDER, seal_bundle
from mmagri.runtime.sources import find_photos

MAX_PHOTOS_COMPARED = 20


def export_bundle(choice: ModelChoice, out: Path, photos: Path | None = None) -> int:
    """Write the bundle if it agrees with the checkpoint, and return how many instances were compared."""
    with atomic_folder(out) as folder:
        models = choice.open()
        original = predictor_of(models)
        frames = dict(_frames(original.job.scenes, photos))
        # The stem model first, since the outer card holds its checksum.
        for (card, network), place in reversed(
            list(zip(models, (folder, folder / STEM_FOLDER), strict=False))
        ):
            if not isinstance(network, TorchNetwork):
                raise InputError("Export takes checkpoints (best.pth), and this is a bundle already.")
            export_onnx(network.model.cpu(), card, place / NETWORK_FILE)
            seal_bundle(place, card)
        exported, compared = ModelChoice(folder).load(), 0
        for name, bgr in frames.items():
            expected = original(bgr)
            if found := disagreements(expected, exported(bgr), original.score_threshold):
                raise InputError(f"The export of {choice.path} disagrees with it on {name}: {found[0]}.")
            compared += len(expected.instances)
    return compared


def _frames(scenes: str, photos: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    yield "a wide synthetic scene", draw_photo(scenes, 0, (640, 480))
    yield "a tall synthetic scene", draw_photo(scenes, 1, (405, 719))
    yield "a frame of faint noise", np.random.default_rng(0).integers(110, 140, (240, 320, 3), np.uint8)
    if photos is not None:
        for name, path in list(find_photos(photos).items())[:MAX_PHOTOS_COMPARED]:
            yield name, read_image(path)
