"""Mask images as tones: the few values or colours that were meant, whatever an editor or JPEG did to them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, combinations
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmagri.data.images import open_image, upright
from mmagri.errors import InputError

Tone = tuple[int, int, int]
"""Red, green and blue. A grey value or an index `v` is `(v, v, v)`."""

BLACK: Tone = (0, 0, 0)
WHITE: Tone = (255, 255, 255)
DARK = 32
"""Grey values below this are class indices in a clean file, and noise on black in any other."""
TOLERANCE = 12
JPEG_TOLERANCE = 30
STRAY_DISTANCE = 64
_FEW_TONES = 8
_SPECK_PX = 20
_MOST_TONES = 256
_MOST_COLOURS = 1 << 16


def grey(value: int) -> Tone:
    return value, value, value


def distance(one: Tone, other: Tone) -> int:
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


@dataclass(frozen=True)
class Survey:
    """The tones of one mask file, with their pixel counts."""

    tones: Counter[Tone]
    exact: bool
    """Every pixel has one of the tones. Otherwise each is given the nearest."""
    is_jpeg: bool = False
    palette: dict[int, Tone] = field(default_factory=dict)
    """The colour of each index in use, in a palette file. Its `tones` are then the indices."""


def read_mask(path: Path) -> tuple[Image.Image, bool]:
    """The upright mask in mode P, L or RGB, and whether it was a JPEG."""
    with open_image(path) as opened:
        is_jpeg = opened.format in ("JPEG", "MPO")
        image = upright(opened)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        values = np.where(values == 65535, 255, values)
        if not np.array_equal(values, values.clip(0, 255).round()):
            raise InputError("the mask's values are not whole numbers up to 255. Save one value per class.")
        return Image.fromarray(values.astype(np.uint8)), False
    if image.mode in ("1", "L", "P"):
        return image.convert("L") if image.mode == "1" else image, is_jpeg
    rgb = np.asarray(image.convert("RGB"))
    if "A" in image.getbands() and len(set(image.getchannel("A").getextrema())) == 2:
        # Transparent is background, and black on a transparent layer is what was painted.
        painted = np.asarray(image.getchannel("A"))[..., None] >= 128
        rgb = rgb * painted if (rgb * painted).any() else (painted * np.full(3, 255, np.uint8))
    red, green, blue = cv2.split(rgb)
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    return Image.fromarray(red if is_grey else rgb), is_jpeg


def _count(pixels: np.ndarray) -> Counter[Tone]:
    """`pixels` is (n,) grey or (n, 3) RGB."""
    colours = Image.fromarray(pixels[None]).getcolors(_MOST_COLOURS) if len(pixels) else []
    if colours is None:
        raise InputError("this looks like a photo, not a mask. Give each class one flat colour.")
    return Counter({grey(tone) if isinstance(tone, int) else tone: count for count, tone in colours})  # type: ignore[misc]


def nearby(tone: Tone, among: Iterable[Tone], tolerance: int) -> Tone | None:
    nearest = min(among, key=lambda other: distance(tone, other), default=None)
    return nearest if nearest and distance(tone, nearest) <= tolerance else None


def _gather(counts: Counter[Tone], tolerance: int) -> Counter[Tone]:
    """Add each tone to a commoner one nearby."""
    gathered: Counter[Tone] = Counter()
    for tone, count in counts.most_common(_MOST_TONES):
        gathered[BLACK if max(tone) < DARK else nearby(tone, gathered, tolerance) or tone] += count
    return gathered


def _flat_tones(pixels: np.ndarray, side: int, ripple: int) -> Counter[Tone]:
    """The tones in the middle of flat squares, which leaves out blended edges and JPEG's ringing."""
    spread = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    is_flat = (
        cv2.inRange(spread, np.zeros(3), np.full(3, float(ripple))) if spread.ndim == 3 else spread <= ripple
    )
    return _count(pixels.reshape(-1, *pixels.shape[2:]).compress(is_flat.ravel() > 0, axis=0))


def survey(path: Path) -> Survey:
    image, is_jpeg = read_mask(path)
    pixels = np.asarray(image)
    counts = _count(pixels.reshape(-1, *pixels.shape[2:]))
    if image.mode == "P":
        colours = (image.getpalette() or []) + [0] * 768
        palette = {i: (colours[3 * i], colours[3 * i + 1], colours[3 * i + 2]) for i, _, _ in counts}
        return Survey(counts, exact=True, palette=palette)
    if is_jpeg:
        if 0 < pixels.max() < DARK:
            raise InputError("JPEG has blurred the class indices beyond repair. Export the masks as PNG.")
        tones = _gather(_flat_tones(pixels, 5, 16), JPEG_TOLERANCE)
    elif image.mode == "L" and not _is_smudged(pixels, counts):
        return Survey(counts, exact=True)
    else:
        tones = _gather(counts, TOLERANCE)
        # Soft edges leave chains of similar colours. Of those, only the ones that fill an area are classes.
        similar = [pair for pair in combinations(tones, 2) if distance(*pair) <= STRAY_DISTANCE]
        if similar:
            thin = tones.keys() - chain.from_iterable(similar)
            flat = _gather(_flat_tones(pixels, 3, 6), TOLERANCE)
            tones = flat | Counter({tone: tones[tone] for tone in thin if tones[tone] >= _SPECK_PX})
    if tones.keys() <= {BLACK} and pixels.max() >= DARK:
        # Lines too thin to be flat anywhere.
        brightness = pixels if pixels.ndim == 2 else pixels.max(axis=2)
        tone, count = _count(pixels[brightness >= 0.9 * brightness.max()]).most_common(1)[0]
        tones[tone] = count
    return Survey(tones, exact=False, is_jpeg=is_jpeg)


def _is_smudged(pixels: np.ndarray, counts: Counter[Tone]) -> bool:
    """Whether a grey file has runs of values that fill no area, as soft edges and noise leave."""
    bright = sorted(value for value, _, _ in counts if value >= DARK)
    few = 3 if 255 in bright else _FEW_TONES  # resizing black and white leaves three greys or more
    if len(bright) < 2 or (len(bright) <= few and np.diff(bright).min() > 3):
        return False
    flat = _flat_tones(pixels, 3, 0)
    solid = sum(flat[grey(value)] >= 0.1 * counts[grey(value)] for value in bright)
    return 2 * solid <= len(bright)


def snap(pixels: np.ndarray, tones: Sequence[Tone]) -> tuple[np.ndarray, float]:
    """For grey or RGB pixels, the index (h, w) of the nearest tone, and the share that are near none."""
    rgb = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
    nearest = np.zeros(rgb.shape[:2], np.uint8)
    least = np.full_like(nearest, 255)
    for index, tone in enumerate(tones):
        gap = reduce(cv2.max, map(cv2.absdiff, cv2.split(rgb), (np.full_like(least, part) for part in tone)))
        np.copyto(nearest, index, where=gap < least)
        least = cv2.min(least, gap)
    return nearest, np.count_nonzero(least > STRAY_DISTANCE) / least.size
