"""How far away a bulky thing is: a truss, a fruit or a crown, of which only a box may be known."""

import math
from dataclasses import dataclass

import numpy as np

from mmagri.geometry import depth_view
from mmagri.geometry.depth_view import DepthView, NoDepth, noise_m, quantile_of_sorted
from mmagri.results import Instance

_SAMPLES = 300
_SPREAD = np.arange(_SAMPLES) * (math.sqrt(5) - 1) / 2 % 1
"""Steps by the golden ratio, which do not fall in with the length of a mask's rows."""
_MIN_READINGS, _MIN_SHARE = 8, 0.2
_MIN_CONTRAST, _RIVAL = 0.15, 0.6
_RING = np.exp(2j * np.pi * np.arange(64) / 64)
_RING = np.column_stack([_RING.real, _RING.imag]) / np.maximum(abs(_RING.real), abs(_RING.imag))[:, None]


@dataclass(frozen=True)
class Surface:
    front_m: float
    """The depth of its nearest part."""
    middle_m: float
    """The median depth of what shows of it."""
    width_m: float


def sample_pixels(instance: Instance) -> np.ndarray:
    """A few hundred pixels (n, 2), spread evenly over its mask, or over the ellipse that fills its box."""
    if mask := instance.mask:
        chosen = np.unique((_SPREAD[: mask.area] * mask.area).astype(int))
        rows, columns = np.divmod(np.flatnonzero(mask.pixels)[chosen], mask.pixels.shape[1])
        return np.array([columns + mask.x, rows + mask.y]).T
    centre, half = _centre_and_half(instance)
    turns = np.arange(_SAMPLES) * np.pi * (3 - math.sqrt(5))
    disc = np.sqrt(np.linspace(0, 1, _SAMPLES))[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    return np.unique(np.rint(centre + half * disc).astype(int), axis=0)


def find_surface(view: DepthView, instance: Instance, stands_out: bool = True) -> Surface:
    """The layer of depth that fills the instance and, if it `stands_out`, not its surroundings.

    Background shows through gaps and leaves hang in front, but both go on beyond the box. Raises `NoDepth`.
    """
    readings = view.read(sample_pixels(instance))
    inside = np.sort(readings[np.isfinite(readings)])
    fewest = max(_MIN_READINGS, _MIN_SHARE * len(readings))
    if len(inside) < fewest:
        raise NoDepth(depth_view.TOO_FEW_READINGS)
    centre, half = _centre_and_half(instance)
    width_px = 2 * float(half.min())
    around = view.read(centre + (half + 0.1 * width_px + 0.01 * view.focal_px) * _RING)
    around = np.sort(around[np.isfinite(around) & stands_out])

    slack_m = np.maximum(view.to_metres(width_px / 4, inside), 3 * noise_m(inside))
    within, outside = (
        np.searchsorted(values, inside + slack_m) - np.searchsorted(values, inside - slack_m)
        for values in (inside, around)
    )
    contrast = within / len(inside) - outside / max(len(around), _MIN_READINGS)
    if within.max() < fewest:
        raise NoDepth(depth_view.SCATTERED)
    best = np.where(within >= fewest, contrast, -1).argmax()
    if contrast[best] < _MIN_CONTRAST:
        raise NoDepth(depth_view.LIKE_BACKGROUND)
    offsets = (inside - inside[best]) / slack_m[best]
    if np.abs(offsets[contrast > _RIVAL * contrast[best]]).max() > 4:
        raise NoDepth(depth_view.SCATTERED)
    layer = inside[np.abs(offsets) < 2]
    front_m, middle_m = quantile_of_sorted(layer, 0.05), quantile_of_sorted(layer, 0.5)
    return Surface(front_m, middle_m, view.to_metres(width_px, middle_m))


def _centre_and_half(instance: Instance) -> tuple[np.ndarray, np.ndarray]:
    start, stop = np.reshape(instance.mask.box_xyxy if instance.mask else instance.box, (2, 2))
    return (start + stop - 1) / 2, (stop - start) / 2
