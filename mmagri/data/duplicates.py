"""Copies of a photo: re-encoded, resized, brightened, mirrored or turned.

Each photo is reduced to two small views of its fine detail: the whole frame squeezed into a square, which
finds mirrorings and quarter turns, and rings about its centre, which find turns by any angle. A k-d tree over
features that those changes keep proposes a few neighbours for each photo, and only they are compared in full.
Crops, shifts and mosaics are not found.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image
from scipy import fft
from scipy.spatial import KDTree

from mmagri.data.images import camera_bit_depth, deep_values, open_image, to_8_bit, to_rgb
from mmagri.data.samples import Sample

_SIDE = 48
_RINGS, _ANGLES = 16, 128
_RADII = np.linspace(0.12, 0.42, _RINGS, dtype=np.float32)[:, None] * _SIDE
_TURNS = np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False, dtype=np.float32)
_RING_XS, _RING_YS = (_SIDE - 1) / 2 + _RADII * np.cos(_TURNS), (_SIDE - 1) / 2 + _RADII * np.sin(_TURNS)
_NEIGHBOURS = 6
_MIN_CORRELATION = 0.9


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Detail as int8: `square` is (_SIDE, _SIDE) and `rings` is (_RINGS, _ANGLES)."""

    square: np.ndarray
    rings: np.ndarray
    bit_depth: int | None = None
    """How many bits are in use, if the file has 16."""


def _detail(view: np.ndarray, sigma: float) -> np.ndarray:
    """Fine detail at even contrast, so that neither the light nor a shared backdrop's edges decide."""
    detail = view - cv2.GaussianBlur(view, (0, 0), sigma)
    return detail / (np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 2 * sigma)) + 1)


def fingerprint(sample: Sample) -> Fingerprint:
    """Decodes the whole file, so a damaged photo raises InputError. EXIF turns make no difference."""
    with open_image(sample.path, sample.embedded()) as opened:
        image, bits = opened, None
        if (values := deep_values(image)) is not None:
            bits = camera_bit_depth(sample.path, values)
            image = Image.fromarray(to_8_bit(values, bits))
        # A JPEG decoded at a fraction of its size is padded to whole pixels: the box leaves that out.
        draft = image.draft("L", (80, 80))
        image.load()
        width, height = draft[1][2:] if draft else image.size
        grey = image if image.mode == "L" else to_rgb(image).convert("L")
        left, top = max(0, width - height) / 2, max(0, height - width) / 2
        whole, middle = (
            np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box), np.float32)
            for box in ((0, 0, width, height), (left, top, width - left, height - top))
        )
    square = _detail(whole, 1.5)
    rings = cv2.remap(
        _detail(cv2.GaussianBlur(middle, (0, 0), 0.6), 1.5), _RING_XS, _RING_YS, cv2.INTER_LINEAR
    )
    rings -= rings.mean(axis=1, keepdims=True)
    square, rings = ((view * 40).round().clip(-127, 127).astype(np.int8) for view in (square, rings))
    return Fingerprint(square, rings, bits)


def _unit(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32)
    return values / (np.linalg.norm(values) + 1e-6)


def _square_features(square: np.ndarray) -> np.ndarray:
    """Mirroring changes only the signs of cosine coefficients, and a quarter turn also transposes them."""
    strength = np.abs(cv2.dct(square.astype(np.float32))[4:10, 4:10])
    return _unit((strength + strength.T)[np.triu_indices(6)])


def _ring_features(rings: np.ndarray) -> np.ndarray:
    """Turning and mirroring change only the phases along a ring."""
    return _unit(np.abs(fft.rfft(rings[3::4].astype(np.float32))[:, 2:7])).ravel()


def _square_likeness(one: np.ndarray, other: np.ndarray) -> float:
    views = [view[::down, ::across] for view in (one, one.T) for down in (1, -1) for across in (1, -1)]
    return float((_unit(np.reshape(views, (8, -1))) @ _unit(other).ravel()).max() * np.sqrt(8))


def _ring_likeness(one: np.ndarray, other: np.ndarray) -> float:
    first, second = fft.rfft(_unit(one)), fft.rfft(_unit(other))
    by_angle = fft.irfft([(first * second.conj()).sum(axis=0), (first * second).sum(axis=0)])
    # Photos that agree unturned are left to the square view, which sees their edges too.
    return 0.0 if by_angle.argmax() == 0 else float(by_angle.max())


def _alike(
    views: Sequence[np.ndarray],
    features: Callable[[np.ndarray], np.ndarray],
    likeness: Callable[[np.ndarray, np.ndarray], float],
) -> Iterator[tuple[int, int]]:
    points = np.array([features(view) for view in views])
    _, nearest = KDTree(points).query(points, _NEIGHBOURS + 1, eps=0.5, distance_upper_bound=0.35)
    pairs = {(min(i, j), max(i, j)) for i, row in enumerate(nearest.tolist()) for j in row}
    for i, j in pairs:
        if i < j < len(views) and likeness(views[i], views[j]) >= _MIN_CORRELATION:
            yield i, j


def find_copies(prints: Sequence[Fingerprint]) -> list[tuple[int, int]]:
    """Sorted index pairs (i < j). Many copies of one photo are linked in a chain, not all with all."""
    if len(prints) < 2:
        return []
    squares = _alike([one.square for one in prints], _square_features, _square_likeness)
    rings = _alike([one.rings for one in prints], _ring_features, _ring_likeness)
    return sorted({*squares, *rings})
