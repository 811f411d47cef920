"""Writing any set as COCO, in the plain form that every COCO reader takes the same way."""

import io
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np

from mmagri.data.coco_writer import CocoWriter
from mmagri.data.depth import CHANNEL_FOLDERS, find_channel, read_beside
from mmagri.data.images import deep_values, open_image, orientation, write_image
from mmagri.data.samples import LabelledSet, Sample
from mmagri.errors import InputError
from mmagri.files import atomic_folder, write_bytes

_COPIED_AS = {"JPEG": (".jpg", ".jpeg"), "MPO": (".jpg", ".jpeg"), "PNG": (".png",)}


def refuse_inside(out: Path, root: Path, option: str = "--out") -> None:
    if out.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"{out} is inside the data folder, which is never changed. Name another with {option}."
        )


def write_coco(data: LabelledSet, out: Path, on_photo: Callable[[], object] = lambda: None) -> None:
    """Write `out/<split>/annotations.json` with the photos and their channels. `out` must be new or empty."""
    refuse_inside(out, data.root)
    with atomic_folder(out) as scratch:
        for split, samples in data.splits.items():
            writer = CocoWriter(data.classes, f"Converted from {data.format} by mmagri")
            taken: set[str] = set()
            for sample in samples:
                file_name = _write_photo(sample, scratch / split, taken)
                _write_channels(sample, scratch / split, Path(file_name).stem)
                writer.add_sample(file_name, sample)
                on_photo()
            writer.write(scratch / split / "annotations.json")


def _write_channels(sample: Sample, folder: Path, stem: str) -> None:
    """Copy depth and infrared. Where the photo was turned they are too, as .npy, which holds any type."""
    for channel in CHANNEL_FOLDERS:
        if path := find_channel(sample.path, channel):
            with open_image(sample.path, sample.embedded()) as image:
                is_upright = orientation(image) == 1
            if is_upright:
                write_bytes(folder / channel / (stem + path.suffix), path.read_bytes())
            else:
                np.save(turned := io.BytesIO(), read_beside(sample.path, path, sample.embedded()))
                write_bytes(folder / channel / f"{stem}.npy", turned.getvalue())


def plain_suffixes(path: Path, content: bytes) -> tuple[str, ...]:
    """Return the suffixes of an upright 8-bit JPEG or PNG, which all tools read alike, or else none."""
    with open_image(path, content) as image:
        is_plain = image.mode in ("RGB", "L") and orientation(image) == 1 and deep_values(image) is None
        return _COPIED_AS.get(image.format or "", ()) if is_plain else ()


def _write_photo(sample: Sample, folder: Path, taken: set[str]) -> str:
    """Copy an upright 8-bit JPEG or PNG as it is; write any other as PNG, which loses nothing more."""
    content = sample.embedded() or sample.path.read_bytes()
    suffixes = plain_suffixes(sample.path, content)
    suffix = sample.path.suffix
    if suffix.lower() not in suffixes:
        suffix = suffixes[0] if suffixes else ".png"
    stems = (sample.path.stem + (f"-{copy}" if copy > 1 else "") for copy in count(1))
    stem = next(stem for stem in stems if stem.casefold() not in taken)
    taken.add(stem.casefold())
    if suffixes:
        write_bytes(folder / (stem + suffix), content)
    else:
        write_image(folder / (stem + suffix), sample.read())
    return stem + suffix
