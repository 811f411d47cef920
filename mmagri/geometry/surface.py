"""How far away a bulky object is: a truss, a fruit or a crown, of which only a box may be known.

No single depth reading can be trusted, since the background shows through gaps and leaves hang in front.
Both of those go on beyond the object's box, while the object does not. So its depth is the one that is common
inside the object and rare on a ring around it.
"""

import math
from dataclasses import dataclass

import numpy as np

from mmagri.geometry import depth_view
from mmagri.geometry.depth_view import DepthView, NoDepth, noise_m, quantile_of_sorted
from mmagri.results import Instance

_SAMPLES = 300
_SAMPLE_FRACTIONS = np.arange(_SAMPLES) * (math.sqrt(5) - 1) / 2 % 1
"""From 0 to 1, in steps of the golden ratio: even steps could hit the same column in each row of a mask."""
_GOLDEN_ANGLE = np.pi * (3 - math.sqrt(5))
_RING_ANGLES = 2 * np.pi * np.arange(64) / 64
_CIRCLE = np.column_stack([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])
_SQUARE = _CIRCLE / np.abs(_CIRCLE).max(axis=1, keepdims=True)
"""Points (64, 2) on the outline of the square from -1 to 1."""

_MIN_READINGS, _MIN_SHARE = 8, 0.2
"""A depth needs so many readings that agree with it, and this share of the sampled pixels."""
_MIN_CONTRAST = 0.15
"""A depth's contrast is its share of the readings inside the object, less its share of those on the ring."""
_RIVAL_CONTRAST = 0.6
"""A second depth with this share of the best one's contrast could as well be the object's."""
_LAYER_TOLERANCES, _RIVAL_TOLERANCES = 2, 4
"""How far from the best depth a reading still belongs to the object, and how far a rival is a second one."""


@dataclass(frozen=True)
class Surface:
    front_m: float
    """The depth of the object's nearest part."""
    middle_m: float
    """The median depth of its visible part."""
    width_m: float
    """The shorter side of its box."""


def sample_pixels(instance: Instance) -> np.ndarray:
    """Return a few hundred pixels (n, 2), spread evenly over the mask, or over the ellipse inside the box."""
    if mask := instance.mask:
        ranks = np.unique((_SAMPLE_FRACTIONS[: mask.area] * mask.area).astype(int))
        flat_indices = np.flatnonzero(mask.pixels)[ranks]
        rows, columns = np.divmod(flat_indices, mask.pixels.shape[1])
        return np.column_stack([columns + mask.x, rows + mask.y])
    # A sunflower's spiral covers a disc evenly.
    angles = np.arange(_SAMPLES) * _GOLDEN_ANGLE
    radii = np.sqrt(np.linspace(0, 1, _SAMPLES))
    disc = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    centre, half_size = _centre_and_half_size(instance)
    return np.unique(np.rint(centre + half_size * disc).astype(int), axis=0)


def find_surface(view: DepthView, instance: Instance, stands_out: bool = True) -> Surface:
    """Return the depth and the width of an instance. Raises `NoDepth` if the readings do not show them.

    Pass `stands_out=False` for an object that may lie at the depth of its surroundings, as straw on a belt.
    """
    readings = view.read(sample_pixels(instance))
    inside = _sorted_without_holes(readings)
    fewest = max(_MIN_READINGS, _MIN_SHARE * len(readings))
    if len(inside) < fewest:
        raise NoDepth(depth_view.TOO_FEW_READINGS)

    centre, half_size = _centre_and_half_size(instance)
    width_px = 2 * float(half_size.min())
    around = np.empty(0)
    if stands_out:
        gap_px = 0.1 * width_px + 0.01 * view.focal_px  # clear of the object's blurred edge
        around = _sorted_without_holes(view.read(centre + (half_size + gap_px) * _SQUARE))

    # An object is about as deep as it is wide, so its own readings differ by more than the sensor's noise.
    tolerances_m = np.maximum(view.to_metres(width_px / 4, inside), 3 * noise_m(inside))
    layer = _best_layer(inside, around, tolerances_m, fewest)
    front_m, middle_m = quantile_of_sorted(layer, 0.05), quantile_of_sorted(layer, 0.5)
    return Surface(front_m, middle_m, view.to_metres(width_px, middle_m))


def _best_layer(
    inside: np.ndarray, around: np.ndarray, tolerances_m: np.ndarray, fewest: float
) -> np.ndarray:
    """Try each of the sorted readings `inside` as the object's depth, and return those near the best one."""
    agreeing_inside = _count_near(inside, inside, tolerances_m)
    agreeing_around = _count_near(around, inside, tolerances_m)
    is_supported = agreeing_inside >= fewest
    if not is_supported.any():
        raise NoDepth(depth_view.SCATTERED)

    contrasts = agreeing_inside / len(inside) - agreeing_around / max(len(around), _MIN_READINGS)
    best = np.where(is_supported, contrasts, -1).argmax()
    if contrasts[best] < _MIN_CONTRAST:
        raise NoDepth(depth_view.LIKE_BACKGROUND)

    tolerances_from_best = np.abs(inside - inside[best]) / tolerances_m[best]
    is_rival = contrasts > _RIVAL_CONTRAST * contrasts[best]
    if tolerances_from_best[is_rival].max() > _RIVAL_TOLERANCES:
        raise NoDepth(depth_view.SCATTERED)
    return inside[tolerances_from_best < _LAYER_TOLERANCES]


def _count_near(sorted_readings: np.ndarray, depths_m: np.ndarray, tolerances_m: np.ndarray) -> np.ndarray:
    """Return, for each of `depths_m`, how many readings lie within its tolerance."""
    first = np.searchsorted(sorted_readings, depths_m - tolerances_m)
    last = np.searchsorted(sorted_readings, depths_m + tolerances_m)
    return last - first


def _sorted_without_holes(readings: np.ndarray) -> np.ndarray:
    return np.sort(readings[np.isfinite(readings)])


def _centre_and_half_size(instance: Instance) -> tuple[np.ndarray, np.ndarray]:
    box_xyxy = instance.mask.box_xyxy if instance.mask else instance.box
    start, stop = np.reshape(box_xyxy, (2, 2))
    return (start + stop - 1) / 2, (stop - start) / 2
