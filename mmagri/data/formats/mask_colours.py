"""The few values or colours that a mask image was meant to have, whatever an editor or JPEG did to them."""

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

Colour = tuple[int, int, int]
"""Red, green and blue. A grey value or an index `v` is `(v, v, v)`."""

BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)
DARK = 32
"""Grey values below this are class indices in a clean file, and noise on black in any other."""
TOLERANCE = 12
JPEG_TOLERANCE = 30
STRAY_DISTANCE = 64
_FEW_COLOURS = 8
_SPECK_PX = 20
_MOST_COLOURS = 256
_MOST_RAW_COLOURS = 1 << 16


def grey(value: int) -> Colour:
    return value, value, value


def distance(one: Colour, other: Colour) -> int:
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


@dataclass(frozen=True)
class MaskStatistics:
    """The colours of one mask file, with their pixel counts."""

    colours: Counter[Colour]
    exact: bool
    """Every pixel has one of the colours. Otherwise each is given the nearest."""
    is_jpeg: bool = False
    palette: dict[int, Colour] = field(default_factory=dict)
    """The colour of each index in use, in a palette file. Its `colours` are then the indices."""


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


def _count(pixels: np.ndarray) -> Counter[Colour]:
    """`pixels` is (n,) grey or (n, 3) RGB."""
    counted = Image.fromarray(pixels[None]).getcolors(_MOST_RAW_COLOURS) if len(pixels) else []
    if counted is None:
        raise InputError("this looks like a photo, not a mask. Give each class one flat colour.")
    return Counter({grey(colour) if isinstance(colour, int) else colour: count for count, colour in counted})  # type: ignore[misc]


def nearby(colour: Colour, among: Iterable[Colour], tolerance: int) -> Colour | None:
    nearest = min(among, key=lambda other: distance(colour, other), default=None)
    return nearest if nearest and distance(colour, nearest) <= tolerance else None


def _gather(counts: Counter[Colour], tolerance: int) -> Counter[Colour]:
    """Add each colour to a commoner one nearby."""
    gathered: Counter[Colour] = Counter()
    for colour, count in counts.most_common(_MOST_COLOURS):
        gathered[BLACK if max(colour) < DARK else nearby(colour, gathered, tolerance) or colour] += count
    return gathered


def _flat_colours(pixels: np.ndarray, side: int, ripple: int) -> Counter[Colour]:
    """The colours in the middle of flat squares, which leaves out blended edges and JPEG's ringing."""
    spread = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    is_flat = (
        cv2.inRange(spread, np.zeros(3), np.full(3, float(ripple))) if spread.ndim == 3 else spread <= ripple
    )
    return _count(pixels.reshape(-1, *pixels.shape[2:]).compress(is_flat.ravel() > 0, axis=0))


def mask_statistics(path: Path) -> MaskStatistics:
    image, is_jpeg = read_mask(path)
    pixels = np.asarray(image)
    counts = _count(pixels.reshape(-1, *pixels.shape[2:]))
    if image.mode == "P":
        channels = (image.getpalette() or []) + [0] * 768
        palette = {i: (channels[3 * i], channels[3 * i + 1], channels[3 * i + 2]) for i, _, _ in counts}
        return MaskStatistics(counts, exact=True, palette=palette)
    if is_jpeg:
        if 0 < pixels.max() < DARK:
            raise InputError("JPEG has blurred the class indices beyond repair. Export the masks as PNG.")
        colours = _gather(_flat_colours(pixels, 5, 16), JPEG_TOLERANCE)
    elif image.mode == "L" and not _is_smudged(pixels, counts):
        return MaskStatistics(counts, exact=True)
    else:
        colours = _gather(counts, TOLERANCE)
        # Soft edges leave chains of similar colours. Of those, only the ones that fill an area are classes.
        similar = [pair for pair in combinations(colours, 2) if distance(*pair) <= STRAY_DISTANCE]
        if similar:
            thin = colours.keys() - chain.from_iterable(similar)
            flat = _gather(_flat_colours(pixels, 3, 6), TOLERANCE)
            colours = flat | Counter(
                {colour: colours[colour] for colour in thin if colours[colour] >= _SPECK_PX}
            )
    if colours.keys() <= {BLACK} and pixels.max() >= DARK:
        # Lines too thin to be flat anywhere.
        brightness = pixels if pixels.ndim == 2 else pixels.max(axis=2)
        colour, count = _count(pixels[brightness >= 0.9 * brightness.max()]).most_common(1)[0]
        colours[colour] = count
    return MaskStatistics(colours, exact=False, is_jpeg=is_jpeg)


def _is_smudged(pixels: np.ndarray, counts: Counter[Colour]) -> bool:
    """Whether a grey file has runs of values that fill no area, as soft edges and noise leave."""
    bright = sorted(value for value, _, _ in counts if value >= DARK)
    few = 3 if 255 in bright else _FEW_COLOURS  # resizing black and white leaves three greys or more
    if len(bright) < 2 or (len(bright) <= few and np.diff(bright).min() > 3):
        return False
    flat = _flat_colours(pixels, 3, 0)
    solid = sum(flat[grey(value)] >= 0.1 * counts[grey(value)] for value in bright)
    return 2 * solid <= len(bright)


def snap(pixels: np.ndarray, colours: Sequence[Colour]) -> tuple[np.ndarray, float]:
    """For grey or RGB pixels, the index (h, w) of the nearest colour, and the share that are near none."""
    rgb = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
    nearest = np.zeros(rgb.shape[:2], np.uint8)
    least = np.full_like(nearest, 255)
    for index, colour in enumerate(colours):
        gap = reduce(
            cv2.max, map(cv2.absdiff, cv2.split(rgb), (np.full_like(least, part) for part in colour))
        )
        np.copyto(nearest, index, where=gap < least)
        least = cv2.min(least, gap)
    return nearest, np.count_nonzero(least > STRAY_DISTANCE) / least.size
