"""Depth and infrared: finding their files beside a photo, and reading them without loss."""

import math
import os
import re
import time
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from tokenize import TokenError

import cv2
import numpy as np

from mmagri.card import SCALE_FIX, check_depth_scale
from mmagri.data.images import (
    MAX_PIXELS,
    PHOTO_FOLDER,
    fold_name,
    open_image,
    orientation,
    turn_pixels,
    upright,
)
from mmagri.errors import InputError
from mmagri.geometry.depth_unit import FAR_M

CHANNEL_FOLDERS = {"depth": ("depth",), "ir": ("ir", "infrared")}
CHANNEL_TITLES = {"depth": "depth", "ir": "infrared"}
PLAUSIBLE_M = (0.01, 100.0)

# Raw files first, since viewers save a picture of the same name. The last are found only to be refused.
_SUFFIXES = (".npy", ".tiff", ".tif", ".png", ".bmp", ".webp", ".jpg", ".jpeg")
_ENDING = re.compile(r"[-_.](rgb|colou?r|depth|ir|infrared)$")
_FOLDERS_ABOVE = 4
_MIN_READINGS_JUDGED = 20


def find_channel(photo: Path, channel: str) -> Path | None:
    """The photo's file in a folder named for `channel` (`depth` or `ir`), if it has one."""
    stem = fold_name(photo.stem)
    for folder in _channel_folders(Path(os.path.abspath(photo)).parent, channel):  # noqa: PTH100 (keeps links)
        if files := _files_by_stem(folder):
            bare = _ENDING.sub("", stem)
            stems = (stem, bare, *(f"{bare}{mark}{x}" for x in CHANNEL_FOLDERS[channel] for mark in "_-."))
            if name := next(filter(None, map(files.get, stems)), None):
                return Path(folder, name)
    return None


@lru_cache(maxsize=256)
def _channel_folders(photos: Path, channel: str) -> tuple[str, ...]:
    names = [case(name) for name in CHANNEL_FOLDERS[channel] for case in (str.lower, str.title, str.upper)]
    return tuple(
        dict.fromkeys(
            str(above / (start + name) / below) for above, start, below in _places(photos) for name in names
        )
    )


def _places(photos: Path) -> Iterator[tuple[Path, str, Path]]:
    """(the path above a channel's folder, the start of its name, the path below it), likeliest first."""
    yield photos, "", Path()
    for folder in [photos, *photos.parents][:_FOLDERS_ABOVE]:
        below = photos.relative_to(folder)
        if named := re.fullmatch(rf"(.+[-_ ])?({PHOTO_FOLDER.pattern})", folder.name, re.IGNORECASE):
            yield folder.parent, named[1] or "", below  # images/train, depth/train
        kept = (part for part in (folder.name, *below.parts) if not PHOTO_FOLDER.fullmatch(part.lower()))
        yield folder.parent, "", Path(*kept)  # train/images, depth/train
    yield photos.parent, "", Path()


def _files_by_stem(folder: str) -> dict[str, str]:
    try:
        changed = os.stat(folder).st_mtime  # noqa: PTH116 (most do not exist, and a Path costs more than the call)
        # A folder that is being written can change again within one tick of its clock.
        return (_list.__wrapped__ if abs(time.time() - changed) < 2 else _list)(folder, changed)
    except OSError:
        return {}


@lru_cache(maxsize=64)
def _list(folder: str, changed: float) -> dict[str, str]:
    files = [path for path in Path(folder).iterdir() if path.suffix.lower() in _SUFFIXES]
    files.sort(key=lambda path: (_SUFFIXES.index(path.suffix.lower()), path.name), reverse=True)
    return {fold_name(path.stem): path.name for path in files}


def missing_message(photo: Path, channel: str) -> str:
    return (
        f"has no {CHANNEL_TITLES[channel]}, which a model that reads it needs. Put {photo.stem}.png (or "
        f".tif, .npy) in a folder named {channel}, beside or inside the photo's."
    )


def read_channel(path: Path) -> np.ndarray:
    """The stored values in their own type: (height, width), or (height, width, 3) for a colour picture."""
    if path.suffix.lower() == ".npy":
        return _one_plane(_read_array(path))
    with open_image(path) as image:
        if image.mode in ("L", "F") or image.mode.startswith("I"):
            return _one_plane(np.asarray(upright(image)))
        # Pillow would cut 16-bit grey that is stored in three planes to 8 bits.
        image.load()
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:
            raise ValueError("its pixels cannot be decoded")
        return _one_plane(turn_pixels(values, orientation(image)))


def _read_array(path: Path) -> np.ndarray:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path}: not a NumPy array of numbers ({error}). Save it with numpy.save."
        ) from error
    if stored.size > MAX_PIXELS:
        raise InputError(f"{path}: the array has more than {MAX_PIXELS:,} values. Save one frame to a file.")
    return np.array(stored)


def _one_plane(values: np.ndarray) -> np.ndarray:
    """Without a needless last axis, where it has one, and in this machine's byte order."""
    if values.ndim == 3 and values.shape[2] in (1, 3, 4) and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def as_plane(values: np.ndarray, channel: str) -> np.ndarray:
    """A sensor's array as (height, width). Refuses a picture of the channel in place of its values."""
    title = CHANNEL_TITLES[channel]
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "uif" or not values.size:
        given = f"{values.dtype} {values.shape}" if isinstance(values, np.ndarray) else type(values).__name__
        raise InputError(f"The {title} must be an array of numbers of shape (height, width), not {given}.")
    values = _one_plane(values)
    is_colour = values.ndim == 3 and values.shape[2] in (3, 4)
    if is_colour or (channel == "depth" and values.itemsize == 1):
        raise InputError(
            f"The {title} is {'a colour-mapped' if is_colour else 'an 8-bit'} picture, not the sensor's "
            "values. Save the raw array as a 16-bit PNG or TIFF, or as .npy; read it with IMREAD_UNCHANGED."
        )
    if values.ndim != 2:
        raise InputError(f"The {title} must have the shape (height, width), not {values.shape}.")
    return values


def read_beside(photo: Path, path: Path, content: bytes | None = None) -> np.ndarray:
    """Return a channel of `photo`, upright: it takes the photo's EXIF turn, unless it is turned already.

    Raises InputError where the sizes cannot tell whether it is, as after a half turn or for a square photo.
    """
    values = read_channel(path)
    with open_image(photo, content) as image:
        turn, stored_wh = orientation(image), image.size
    if turn == 1 or values.shape[1::-1] != stored_wh:
        return values
    if path.suffix.lower() != ".npy":
        with open_image(path) as image:
            if orientation(image) != 1:
                return values
    turned = turn_pixels(values, turn)
    if turned.shape == values.shape:
        raise InputError(
            f"{path}: its photo has an EXIF turn, and the size does not show whether this file is turned "
            "too. Save both upright, without the EXIF orientation."
        )
    return turned


def depth_to_metres(depth: np.ndarray, scale: float | None = None) -> np.ndarray:
    """float32, with NaN for no reading. Without a `scale`, integers are millimetres and floats are metres.

    Zero, negative and non-finite values are no reading, and so is a saturated 65535.
    """
    check_depth_scale(scale)
    depth = as_plane(depth, "depth")
    with np.errstate(over="ignore"):
        metres = depth.astype(np.float32)
    is_hole = (depth <= 0) | (metres == 65535) | (metres == math.inf)
    metres *= np.float32(scale or (1.0 if depth.dtype.kind == "f" else 0.001))
    np.putmask(metres, is_hole, np.nan)
    return metres


def readings(depth_m: np.ndarray) -> np.ndarray:
    """The distances on a grid of about 64x64 pixels, without the holes."""
    spread = thinned(depth_m)
    return spread[np.isfinite(spread)]


def thinned(plane: np.ndarray) -> np.ndarray:
    return plane[:: max(1, plane.shape[0] // 64), :: max(1, plane.shape[1] // 64)].ravel()


def check_range(depth_m: np.ndarray) -> None:
    """Refuse distances that no crop camera sees. A frame with next to no readings passes."""
    seen = readings(depth_m)
    if (
        len(seen) >= _MIN_READINGS_JUDGED
        and not PLAUSIBLE_M[0] <= (median := np.median(seen)) <= PLAUSIBLE_M[1]
    ):
        raise InputError(f"The median depth comes to {median:.3g} m, which is not plausible. {SCALE_FIX}")


def looks_too_far(depth_m: np.ndarray) -> bool:
    seen = readings(depth_m)
    return len(seen) >= _MIN_READINGS_JUDGED and (seen < FAR_M).mean() < 0.005


def warn_if_far(depth_m: np.ndarray) -> None:
    if looks_too_far(depth_m):
        warnings.warn(
            f"Read as millimetres, the depth has nothing within {FAR_M:g} m. {SCALE_FIX}", stacklevel=1
        )
