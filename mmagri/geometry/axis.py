"""A stalk's axis in space, from the depth readings on its own mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmagri.geometry import depth_view
from mmagri.geometry.depth_view import DepthView, NoDepth, noise_m, tukey
from mmagri.geometry.outline import Outline, paint
from mmagri.masks import Mask

# Lengths in the image are angles, as shares of the focal length, so that they hold at any resolution.
_REACH = 0.05
"""How far along the stalk readings count."""
_FLANK = 0.012
"""How far beside it the background is read: beyond the rim that stereo cameras add to things."""
_CELL = 0.008
"""Readings nearer together than this share one error."""
_MAX_STEM_GAP = 0.15
_SLOPES = np.linspace(-2, 2, 11)
_SLOPE_SPREAD, _MAX_SLOPE_ERROR = 1.0, 0.35
_MAX_ERROR_IN_NOISES = 1.5
_MIN_READINGS, _MAX_READINGS = 8, 250
_STEEPEST_JOIN = 1.5


@dataclass(frozen=True)
class Axis:
    xyz: np.ndarray
    direction: np.ndarray
    radius_m: float


@dataclass(frozen=True)
class Anchor:
    """The stouter thing that a stalk joins, and the depths that are therefore possible at its cut."""

    nearest_m: float
    farthest_m: float
    masks: Sequence[Mask] = ()
    """What is no background, though it lies beside the stalk."""


def stem_anchor(
    view: DepthView, stems: Sequence[Mask], junction_xy: tuple[float, float], cut_xy: tuple[float, float]
) -> Anchor:
    """From the one of `stems` that is nearest to the junction."""
    half = int(_MAX_STEM_GAP * view.focal_px)
    step = max(half // 40, 1)
    x, y = round(junction_xy[0]) - half, round(junction_xy[1]) - half
    best = None
    for stem in stems:
        rows, columns = np.nonzero(stem.window((x, y, x + 2 * half, y + 2 * half))[::step, ::step])
        gaps = np.hypot(step * columns - half, step * rows - half)
        if len(gaps) and (best is None or gaps.min() < best[0].min()):
            best = gaps, np.column_stack([step * columns + x, step * rows + y]), stem
    if best is None:
        raise NoDepth(depth_view.PLANT_UNSEEN)
    gaps, xy, stem = best
    xy = xy[gaps < gaps.min() + _REACH * view.focal_px]
    readings = view.read(xy)
    seen = np.isfinite(readings)
    if seen.sum() < max(_MIN_READINGS, 0.15 * len(seen)):
        raise NoDepth(depth_view.PLANT_UNSEEN)
    # What bleeds into a mask is mostly behind it.
    depth_m = float(np.quantile(readings[seen], 0.35))
    apart_m = view.to_metres(float(np.hypot(*(xy[seen] - cut_xy).T).mean()), depth_m)
    slack_m = _STEEPEST_JOIN * apart_m + 2 * noise_m(depth_m)
    return Anchor(depth_m - slack_m, depth_m + slack_m, [stem])


def fit_axis(
    view: DepthView,
    mask: Mask,
    xy: tuple[float, float],
    direction: tuple[float, float],
    anchor: Anchor | None = None,
) -> Axis:
    """The point of the axis that is seen at `xy`. It lies a radius behind the surface. Raises `NoDepth`."""
    anchor = anchor or Anchor(0, np.inf)
    readings = _read_stalk(view, mask, xy, direction, anchor.masks)
    along, axis_m, weights = readings.along, readings.axis_m, readings.weights
    if len(along) < _MIN_READINGS:
        raise NoDepth(depth_view.TOO_FEW_READINGS)
    own = ~readings.is_background
    if own.sum() < _MIN_READINGS:
        raise NoDepth(depth_view.LIKE_BACKGROUND)

    # Of the lines through single readings, the one that most others agree with.
    seeds = np.flatnonzero(own)[:: own.sum() // 24 + 1]
    slopes = np.tile(_SLOPES, len(seeds))
    starts_m = np.repeat(axis_m[seeds], len(_SLOPES)) / (1 + slopes * np.repeat(along[seeds], len(_SLOPES)))
    misses = (starts_m[:, None] * (1 + slopes[:, None] * along) - axis_m) / (3 * noise_m(starts_m[:, None]))
    possible = (starts_m > anchor.nearest_m) & (starts_m < anchor.farthest_m)
    if not possible.any():
        raise NoDepth(depth_view.AWAY_FROM_PLANT)
    best = np.argmax(possible * (tukey(misses) @ (weights * own)) / (1 + 0.1 * slopes**2))
    line = np.array([starts_m[best], slopes[best]])
    noise, design = noise_m(line[0]), np.column_stack([np.ones(len(along)), along * line[0]])
    prior = np.diag([1e-9, (noise / _SLOPE_SPREAD) ** 2])
    for _ in range(3):
        agreeing = weights * tukey((design @ line - axis_m) / (3 * noise))
        covariance = np.linalg.inv(design.T * (agreeing * own) @ design + prior)
        line = covariance @ (design.T @ (agreeing * own * axis_m))
    depth_m, slope = line

    if agreeing @ own < 0.5 * agreeing.sum():
        raise NoDepth(depth_view.LIKE_BACKGROUND)
    depth_error, slope_error = np.sqrt(np.diag(covariance)) * (1, noise)
    if depth_error > _MAX_ERROR_IN_NOISES or slope_error > _MAX_SLOPE_ERROR:
        raise NoDepth(depth_view.TOO_FEW_READINGS)
    if not anchor.nearest_m < depth_m < anchor.farthest_m:
        raise NoDepth(depth_view.AWAY_FROM_PLANT)
    # A second surface in the mask is the background if it is behind. In front, it may be the stalk itself.
    in_front = axis_m < design @ line - 3 * noise
    if agreeing @ own < max(0.3 * (weights @ own), 3 * (weights @ (own & in_front))):
        raise NoDepth(depth_view.SCATTERED)

    radius_m = view.to_metres(readings.radius_px, depth_m)
    depth_m += radius_m * (np.hypot(1, slope) - 1)  # the line of sight crosses a slanting stalk more slowly
    xyz = view.point(xy, depth_m)
    ahead = view.point((xy[0] + direction[0], xy[1] + direction[1]), depth_m * (1 + slope / view.focal_px))
    return Axis(xyz, (ahead - xyz) / np.linalg.norm(ahead - xyz), float(radius_m))


@dataclass(frozen=True)
class _Readings:
    along: np.ndarray
    """From the cut, as a share of the focal length."""
    axis_m: np.ndarray
    """The depth of the axis, if the reading is of the stalk's surface."""
    weights: np.ndarray
    """They add up to 1 in each `_CELL` at the cut, and to less further off."""
    is_background: np.ndarray
    radius_px: float


def _read_stalk(
    view: DepthView,
    mask: Mask,
    xy: tuple[float, float],
    direction: tuple[float, float],
    plant: Sequence[Mask],
) -> _Readings:
    """The valid readings along the middle of the mask, since its edges hold the background's."""
    width_px, flank_px = Outline(mask).width, _FLANK * view.focal_px
    reach_px = max(_REACH * view.focal_px, 2 * width_px)
    half = int(reach_px + 2 * width_px + flank_px)
    corner = np.rint(xy).astype(int) - half
    box = (*corner, *(corner + 2 * half + 1))
    inward = cv2.distanceTransform(np.pad(mask.window(box), 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    rows, columns = np.nonzero(inward)
    pixels, inward = np.column_stack([columns, rows]) + corner, inward[rows, columns] - 0.5
    normal = np.array([-direction[1], direction[0]])
    along, across = (pixels - xy) @ direction, (pixels - xy) @ normal
    radius_px = float(inward[np.hypot(along, across) < max(width_px / 2, 2)].max(initial=0.5))
    # A widening wedge follows a bend, and leaves out most of a fork.
    kept = (np.abs(along) < reach_px) & (np.abs(across) < radius_px + 1 + 0.3 * np.abs(along))
    pixels, along, inward = pixels[kept], along[kept], inward[kept]

    cells = ((along + reach_px) / (_CELL * view.focal_px)).astype(int)
    radii = np.zeros(cells.max(initial=0) + 1)
    np.maximum.at(radii, cells, inward)
    radii, surface_m = radii[cells], view.read(pixels)
    chosen = np.flatnonzero((inward >= 0.3 * radii) & np.isfinite(surface_m))
    chosen = chosen[:: len(chosen) // _MAX_READINGS + 1]
    pixels, along, inward, cells, radii, surface_m = (
        values[chosen] for values in (pixels, along, inward, cells, radii, surface_m)
    )

    on_plant = np.pad(paint([mask, *plant], box), 1)
    steps = []
    for side in (-1, 1):
        beside = np.rint(pixels + side * (2 * radii - inward + flank_px)[:, None] * normal).astype(int)
        columns, rows = (beside - corner + 1).clip(0, len(on_plant) - 1).T
        steps.append(np.where(on_plant[rows, columns], np.nan, view.read(beside)) - surface_m)
    # A stalk stands before what is beside it, on one side at least, and has the depth of neither side.
    steps_in_noises = np.array(steps) / noise_m(surface_m)
    is_background = (np.abs(steps_in_noises) < 3).any(axis=0) | (steps_in_noises < 0).all(axis=0)

    axis_m = surface_m * (1 + np.sqrt(inward * (2 * radii - inward)) / view.focal_px)
    weights = (1 - 0.6 * (along / reach_px) ** 2) / np.maximum(np.bincount(cells)[cells], 3)
    return _Readings(along / view.focal_px, axis_m, weights, is_background, radius_px)
