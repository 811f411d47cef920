"""A copy of a data set, with its depth and infrared aligned to its photos."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmagri.console import track
from mmagri.data.convert import refuse_inside
from mmagri.data.depth import CHANNEL_FOLDERS, find_channel, read_channel
from mmagri.data.folder import Folder
from mmagri.data.images import open_image, orientation, write_image
from mmagri.errors import InputError
from mmagri.files import atomic_folder, write_json
from mmagri.geometry.registration import MappingTable, Registration

_UNALIGNED_FOLDERS = {"mapping", *(name for names in CHANNEL_FOLDERS.values() for name in names)}


@dataclass(frozen=True)
class Tables:
    """An SDK's tables: one for all frames, or else each frame's own in `mapping/`, beside `depth/`."""

    shared: Path | None = None

    def __call__(self, photo: Path, depth: Path) -> MappingTable:
        above, _, below = depth.with_suffix(".npy").as_posix().rpartition("/depth/")
        path = self.shared or Path(above, "mapping", below)
        if not (self.shared or above) or not path.is_file():
            raise InputError(f"{photo} has no table {self.shared or f'in mapping/{depth.stem}.npy'}. Add it.")
        table, size_wh = read_channel(path), _size_wh(photo)
        try:
            return MappingTable(table, size_wh)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


@dataclass(frozen=True)
class Aligned:
    photos: list[Path]
    """Those that have depth, relative to either folder."""
    without_depth: list[Path]


def align_folder(root: Path, out: Path, mapping: Registration | Tables) -> Aligned:
    """`out` must be new or empty, and appears only when whole. No unaligned frame is carried over."""
    refuse_inside(out, root)
    folder = Folder(root := Path(os.path.abspath(root)))  # noqa: PTH100 (as `find_channel` names files)
    found = {photo: (find_channel(photo, "depth"), find_channel(photo, "ir")) for photo in folder.photos}
    frames = {photo: (depth, ir) for photo, (depth, ir) in found.items() if depth}
    sources = {path.parent for pair in frames.values() for path in pair if path}
    if not sources or not all(source.is_relative_to(root) for source in sources):
        raise InputError(f"{root} has no depth/ for its photos. Name the folder that holds both.")
    with atomic_folder(out) as scratch:
        for photo in track(list(frames), "Aligning"):
            registration = mapping if isinstance(mapping, Registration) else mapping(photo, frames[photo][0])
            for path, frame in zip(frames[photo], _align(registration, photo, *frames[photo]), strict=True):
                if path and frame is not None:
                    _write_frame(scratch / path.relative_to(root), frame)
        for name in (path.relative_to(root) for path in folder.files):
            folders = {part.lower() for part in name.parent.parts}
            if root / name.parent not in sources and not folders & _UNALIGNED_FOLDERS:
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(root / name, scratch / name)
        if registration.camera:
            write_json(scratch / "camera.json", registration.camera.to_json())
    return Aligned(
        [photo.relative_to(root) for photo in frames],
        [photo.relative_to(root) for photo in found if photo not in frames],
    )


def _size_wh(photo: Path) -> tuple[int, int]:
    with open_image(photo) as image:
        if orientation(image) != 1:
            raise InputError(f"{photo} has an EXIF turn, which its depth does not share. Remove that tag.")
        return image.size


def _align(
    registration: Registration, photo: Path, depth: Path, ir: Path | None
) -> tuple[np.ndarray, np.ndarray | None]:
    if (size_wh := _size_wh(photo)) != registration.size_wh:
        sizes = "{}x{}, but the calibration is for {}x{}".format(*size_wh, *registration.size_wh)
        raise InputError(f"{photo} is {sizes}. Calibrate at the size that you record.")
    raw = read_channel(depth), read_channel(ir) if ir else None
    try:
        return registration.align(*raw)
    except InputError as error:
        raise InputError(f"{depth}: {error}") from error


def _write_frame(path: Path, frame: np.ndarray) -> None:
    """As PNG where that loses nothing, and otherwise as `.npy`."""
    if frame.dtype.kind != "f" and frame.min() >= 0 and frame.max() < 2**16:
        write_image(path.with_suffix(".png"), frame if frame.dtype == np.uint8 else frame.astype(np.uint16))
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path.with_suffix(".npy"), frame)
