"""Where a few of a run's `val` photos lie, so that export can compare results on what the model knows.

The list lies beside the checkpoints, and not in them: a model's later users are not to learn its paths.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mmagri.card import ModelCard
from mmagri.data.capture import Capture, read_capture
from mmagri.data.parsing import read_json
from mmagri.data.samples import Sample, file_checksum
from mmagri.errors import InputError
from mmagri.files import write_json
from mmagri.runtime.trial_frames import evenly

PHOTO_LIST_FILE = "val-photos.json"
REMEMBERED_PHOTOS = 8


def remember_photos(work_dir: Path, val: Sequence[Sample]) -> None:
    photos = [sample.path for sample in val if sample.path != sample.label_path]
    paths = [str(path.absolute()) for path in evenly(photos, REMEMBERED_PHOTOS)]
    write_json(work_dir / PHOTO_LIST_FILE, paths)


def read_remembered_photos(checkpoint: Path, card: ModelCard) -> list[Capture]:
    """Return the listed photos that can still be read, and that this very model was validated on."""
    listing = checkpoint.with_name(PHOTO_LIST_FILE)
    if not listing.exists():
        return []
    try:
        paths = TypeAdapter(list[Path]).validate_python(read_json(listing))
    except ValidationError as error:
        raise InputError(f"{listing} is not a list of photos. Remove it.") from error
    captures, preparation = [], card.preparation
    for path in paths[:REMEMBERED_PHOTOS]:
        with suppress(InputError, OSError):
            if path.is_file() and file_checksum(path) in card.fitted_on:
                captures.append(read_capture(path, preparation.channels, preparation.depth_scale))
    return captures
