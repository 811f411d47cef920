"""Weighted K-means on every pixel's position, colour, depth and infrared.

"The paper" is the fruit paper, which configs/fruit/README.md cites.

Each feature is standardised over the frame and multiplied by its weight. A pixel without a depth or infrared
reading is placed by its other features. The centres are fitted to a sample of the pixels, every pixel goes to
the nearest centre, and a median filter removes specks. A region is a connected piece of one cluster.
"""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from mmagri.data.capture import Capture
from mmagri.errors import InputError

FEATURES = ("x", "y", "red", "green", "blue", "chroma", "depth", "ir")
"""The paper's seven, and `chroma`: the colour without its brightness, which shading does not change."""
MAX_K = 40
MAX_WEIGHT = 5
MAX_ITERATIONS = 2000
_FEATURE_OF_PLANE = [0, 1, 2, 3, 4, 5, 5, 6, 7]
_PLANES = len(_FEATURE_OF_PLANE)
_MAX_PIXELS = 1920 * 1088
_SAMPLE = 20_000
_SETTLED_SHARE = 0.001
_CHUNK = 16_384


@dataclass(frozen=True)
class Settings:
    k: int
    weights: tuple[float, ...]
    """One for each of `FEATURES`. It multiplies the standardised feature."""

    def __post_init__(self) -> None:
        is_weighted = len(self.weights) == len(FEATURES) and all(0 <= w <= MAX_WEIGHT for w in self.weights)
        if not (2 <= self.k <= MAX_K and is_weighted):
            raise InputError(f"Give k from 2 to {MAX_K}, and {len(FEATURES)} weights from 0 to {MAX_WEIGHT}.")


PAPER = Settings(12, (1, 1, 1, 1, 1, 0, 1, 1))
DEFAULT = Settings(12, (0.3, 0.3, 0.5, 0.5, 0.5, 2, 1, 0.5))


class Features:
    """A frame's pixels, standardised once, so that it can be clustered again and again."""

    def __init__(self, capture: Capture) -> None:
        self.size_wh = capture.size_wh
        scale = min(1.0, (_MAX_PIXELS / np.prod(self.size_wh)) ** 0.5)
        self._working_wh = width, height = tuple(max(1, round(side * scale)) for side in self.size_wh)
        bgr = cv2.resize(capture.bgr, (width, height), interpolation=cv2.INTER_AREA)
        blue, green, red = cv2.split(cv2.medianBlur(bgr, 3).astype(np.float32))
        light = blue + green + red + 60  # the constant calms the noise of dark pixels
        y, x = np.indices((height, width), np.float32)
        planes = [x, y, red, green, blue, (red - green) / light, (red + green - 2 * blue) / light]

        # Rows: the planes, with 0 for no reading; where depth and infrared have one; and ones.
        self._rows = np.zeros((_PLANES + 3, height * width), np.float32)
        self._rows[-1] = 1
        self._sample = np.random.default_rng(0).choice(height * width, min(_SAMPLE, height * width), False)
        for row, plane in enumerate(planes):
            self._rows[row] = _standardise(plane.ravel(), plane.ravel()[self._sample])
        for row, channel in enumerate((capture.depth_m, capture.ir), len(planes)):
            if channel is not None:
                self._set_channel(row, channel.astype(np.float32))

    def _set_channel(self, row: int, channel: np.ndarray) -> None:
        values = cv2.resize(channel, self._working_wh, interpolation=cv2.INTER_NEAREST).ravel()
        is_read = np.isfinite(values) & (values > 0)
        known = values[self._sample][is_read[self._sample]]
        if known.size:
            # A few glints or far readings would otherwise take up the whole spread.
            bounds = np.percentile(known, (1, 99)).tolist()
            self._rows[row] = np.where(is_read, _standardise(values.clip(*bounds), known.clip(*bounds)), 0)
            self._rows[row + 2] = is_read

    def cluster(self, settings: Settings) -> np.ndarray:
        """Each pixel's cluster, uint8 (height, width). The same settings always give the same clusters.

        The centres are fitted to a sample. A pixel without a reading is judged by its other features.
        """
        squared = np.square(settings.weights, dtype=np.float32)[_FEATURE_OF_PLANE]
        costs = _costs(_fit_centres(self._rows[:, self._sample], squared, settings.k), squared)
        clusters = np.empty(self._rows.shape[1], np.uint8)
        for start in range(0, len(clusters), _CHUNK):
            clusters[start : start + _CHUNK] = (self._rows[:, start : start + _CHUNK].T @ costs).argmin(
                axis=1
            )
        whole = cv2.resize(
            clusters.reshape(self._working_wh[::-1]), self.size_wh, interpolation=cv2.INTER_NEAREST_EXACT
        )
        # Specks, and the threads by which one region leaks into the next, are outvoted.
        return cv2.medianBlur(whole, 5)


def _standardise(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    spread = sample.std()
    return (values - sample.mean()) / spread if spread > 1e-5 else np.zeros_like(values)


def _costs(centres: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """(rows, k): a pixel times this is its squared distance to each centre, less a term of its own."""
    lengths = centres**2 * squared[:, None]
    return np.vstack([-2 * centres * squared[:, None], lengths[-2:], lengths[:-2].sum(axis=0)])


def _fit_centres(rows: np.ndarray, squared: np.ndarray, k: int) -> np.ndarray:
    """(planes, k), by Lloyd's iterations from a k-means++ start."""
    values, count = rows[:_PLANES], rows.shape[1]
    is_read = np.vstack([np.ones((_PLANES - 2, count), np.float32), rows[_PLANES:-1]])
    random, chosen, nearest = np.random.default_rng(0), [0], np.full(count, np.inf)
    while len(chosen) < k:
        nearest = np.minimum(nearest, squared @ ((values - values[:, chosen[-1:]]) ** 2 * is_read))
        if not nearest.any():
            break
        chosen.append(random.choice(count, p=nearest / nearest.sum()))
    centres, clusters = values[:, chosen], np.full(count, -1)
    for _ in range(MAX_ITERATIONS):
        before, clusters = clusters, (rows.T @ _costs(centres, squared)).argmin(axis=1)
        if (before != clusters).mean() < _SETTLED_SHARE:
            break
        members = np.eye(len(chosen), dtype=np.float32)[clusters]
        np.divide(values @ members, counts := is_read @ members, out=centres, where=counts > 0)
    return centres


def borders_png(clusters: np.ndarray) -> bytes:
    """Return the borders of the regions, white on a clear ground."""
    is_border = cv2.morphologyEx(clusters, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    return _palette_png(is_border.view(np.uint8), np.full((2, 3), 255), transparency=0)


def clusters_png(clusters: np.ndarray, bgr: np.ndarray) -> bytes:
    """Return each cluster in its mean colour."""
    some, rgb = clusters[::4, ::4].ravel(), bgr[::4, ::4, ::-1].reshape(-1, 3)
    sums = np.transpose([np.bincount(some, plane, MAX_K) for plane in rgb.T])
    return _palette_png(clusters, sums / np.bincount(some, minlength=MAX_K).clip(1)[:, None])


def _palette_png(indices: np.ndarray, colours: np.ndarray, transparency: int | None = None) -> bytes:
    picture, content = Image.fromarray(indices), io.BytesIO()
    picture.putpalette(colours.astype(np.uint8).tobytes())
    picture.save(content, "PNG", compress_level=1, transparency=transparency)
    return content.getvalue()
