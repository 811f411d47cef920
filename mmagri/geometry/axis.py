"""A stalk's axis in space, from the depth readings on its own mask.

A depth camera often misses a thin stalk and reports the wall behind it, so no single pixel is trusted. A
reading counts only if it is nearer than what lies beside the stalk. The radius, from the mask, moves it from
the surface to the axis, and a line through the readings that agree bridges any hole at the cut. The line must
also suit the depth of the main stem or the truss, which rules out a stalk that only seems to touch it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.geometry import depth_view
from mmagri.geometry.depth_view import DepthView, NoDepth, noise_m, quantile_of_sorted, tukey
from mmagri.geometry.outline import outline_of, paint
from mmagri.geometry.pixels import distance_to_edge, set_pixels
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
_SIDES = np.array([[-1], [1]])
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
        rows, columns = set_pixels(stem.window((x, y, x + 2 * half, y + 2 * half))[::step, ::step])
        if len(rows):
            gaps = np.sqrt((step * columns - half) ** 2 + (step * rows - half) ** 2)
            if (least_gap := gaps.min()) < (best[0] if best else math.inf):
                best = least_gap, gaps, rows, columns, stem
    if best is None:
        raise NoDepth(depth_view.PLANT_UNSEEN)
    least_gap, gaps, rows, columns, stem = best
    is_close = gaps < least_gap + _REACH * view.focal_px
    rows, columns = step * rows[is_close] + y, step * columns[is_close] + x
    readings = view.read_pixels(rows, columns)
    seen = np.isfinite(readings)
    readings = np.sort(readings[seen])
    if len(readings) < max(_MIN_READINGS, 0.15 * len(seen)):
        raise NoDepth(depth_view.PLANT_UNSEEN)
    # A low quantile, since what bleeds into a mask is mostly behind it.
    depth_m = quantile_of_sorted(readings, 0.35)
    apart_px = np.sqrt((columns - cut_xy[0]) ** 2 + (rows - cut_xy[1]) ** 2) @ seen / len(readings)
    apart_m = view.to_metres(float(apart_px), depth_m)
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
    if len(readings.along) < _MIN_READINGS:
        raise NoDepth(depth_view.TOO_FEW_READINGS)
    if np.count_nonzero(readings.is_own) < _MIN_READINGS:
        raise NoDepth(depth_view.LIKE_BACKGROUND)
    depth_m, slope = _refine_line(readings, *_best_line(readings, anchor), anchor)

    radius_m = view.to_metres(readings.radius_px, depth_m)
    depth_m += radius_m * (math.hypot(1, slope) - 1)  # the line of sight crosses a slanting stalk more slowly
    ray, ray_ahead = view.camera.pixels_to_rays(np.array([xy, (xy[0] + direction[0], xy[1] + direction[1])]))
    step = ray_ahead * (1 + slope / view.focal_px) - ray
    return Axis(ray * depth_m, step / math.hypot(*step.tolist()), radius_m)


@dataclass(frozen=True)
class _Readings:
    along: np.ndarray
    """From the cut, as a share of the focal length."""
    axis_m: np.ndarray
    """The depth of the axis, if the reading is of the stalk's surface."""
    weights: np.ndarray
    """They add up to 1 in each `_CELL` at the cut, and to less further off."""
    is_own: np.ndarray
    """False where the reading may be the background's."""
    radius_px: float


def _best_line(readings: _Readings, anchor: Anchor) -> tuple[float, float]:
    """Of the lines through single readings, the depth and slope of the one that most others agree with."""
    own = readings.is_own
    along, axis_m = readings.along[own], readings.axis_m[own]
    seeds = slice(None, None, len(along) // 24 + 1)
    starts_m = axis_m[seeds, None] / (1 + _SLOPES * along[seeds, None])
    is_possible = (starts_m > anchor.nearest_m) & (starts_m < anchor.farthest_m)
    starts_m, slopes = starts_m[is_possible], _SLOPES[is_possible.nonzero()[1]]
    if not len(slopes):
        raise NoDepth(depth_view.AWAY_FROM_PLANT)
    # All the residuals are one matrix product. Depths count from a reading's, so float32 holds them well.
    ones = np.ones_like
    lines = np.array([starts_m - axis_m[0], starts_m * slopes, ones(slopes)]) / (3 * noise_m(starts_m))
    terms = np.array([ones(along), along, axis_m[0] - axis_m], np.float32)
    support = tukey(lines.T.astype(np.float32) @ terms) @ readings.weights[own].astype(np.float32)
    best = (support / (1 + 0.1 * slopes**2)).argmax()
    return float(starts_m[best]), float(slopes[best])


def _refine_line(readings: _Readings, depth_m: float, slope: float, anchor: Anchor) -> tuple[float, float]:
    """Improve a line by least squares with Tukey's weights, and raise `NoDepth` if it stays in doubt."""
    axis_m, weights, own = readings.axis_m, readings.weights, readings.is_own
    noise, along_m = noise_m(depth_m), readings.along * depth_m
    moments = np.array([own, along_m, along_m**2, axis_m, along_m * axis_m]) * own
    for _ in range(3):
        agreeing = weights * tukey((depth_m + slope * along_m - axis_m) / (3 * noise))
        support, sum_a, sum_aa, sum_z, sum_az = (moments @ agreeing).tolist()
        count, sum_aa = support + 1e-9, sum_aa + (noise / _SLOPE_SPREAD) ** 2
        determinant = count * sum_aa - sum_a**2
        depth_m = (sum_aa * sum_z - sum_a * sum_az) / determinant
        slope = (count * sum_az - sum_a * sum_z) / determinant

    if support < 0.5 * agreeing.sum():
        raise NoDepth(depth_view.LIKE_BACKGROUND)
    depth_error, slope_error = math.sqrt(sum_aa / determinant), noise * math.sqrt(count / determinant)
    if depth_error > _MAX_ERROR_IN_NOISES or slope_error > _MAX_SLOPE_ERROR:
        raise NoDepth(depth_view.TOO_FEW_READINGS)
    if not anchor.nearest_m < depth_m < anchor.farthest_m:
        raise NoDepth(depth_view.AWAY_FROM_PLANT)
    # A second surface in the mask is the background if it is behind. In front, it may be the stalk itself.
    in_front = axis_m < depth_m - 3 * noise + slope * along_m
    if support < max(0.3 * (weights @ own), 3 * (weights @ (own & in_front))):
        raise NoDepth(depth_view.SCATTERED)
    return depth_m, slope


def _read_stalk(
    view: DepthView,
    mask: Mask,
    xy: tuple[float, float],
    direction: tuple[float, float],
    plant: Sequence[Mask],
) -> _Readings:
    """The valid readings along the middle of the mask, since its edges hold the background's."""
    width_px, flank_px = outline_of(mask).width, _FLANK * view.focal_px
    reach_px = max(_REACH * view.focal_px, 2 * width_px)
    half = int(reach_px + 2 * width_px + flank_px)
    (x, y), (along_x, along_y) = xy, direction
    left, top, side = round(x) - half, round(y) - half, 2 * half + 1
    box = left, top, left + side, top + side
    pixels = mask.window(box)
    rows, columns = set_pixels(pixels)
    inward = distance_to_edge(pixels)[rows, columns] - 0.5
    rights, downs = columns + (left - x), rows + (top - y)
    along, across = rights * along_x + downs * along_y, downs * along_x - rights * along_y
    radius_px = float(inward[along**2 + across**2 < max(width_px / 2, 2) ** 2].max(initial=0.5))
    # A widening wedge follows a bend, and leaves out most of a fork.
    spans = np.abs(along)
    kept = (spans < reach_px) & (np.abs(across) < radius_px + 1 + 0.3 * spans)
    rows, columns, along, inward = (
        rows[kept] + top,
        columns[kept] + left,
        along[kept],
        inward[kept].astype(float),
    )

    cells = ((along + reach_px) / (_CELL * view.focal_px)).astype(int)
    radii = np.zeros(int(2 * reach_px / (_CELL * view.focal_px)) + 1)
    np.maximum.at(radii, cells, inward)
    radii, surface_m = radii[cells], view.read_pixels(rows, columns)
    chosen = ((inward >= 0.3 * radii) & np.isfinite(surface_m)).nonzero()[0]
    chosen = chosen[:: len(chosen) // _MAX_READINGS + 1]
    rows, columns, along, inward, cells, radii, surface_m = (
        values[chosen] for values in (rows, columns, along, inward, cells, radii, surface_m)
    )

    to_far_edge = 2 * radii - inward
    to_sides = _SIDES * (to_far_edge + flank_px)
    rows, columns = np.rint([rows + to_sides * along_x, columns - to_sides * along_y]).astype(int)
    beside_m = view.read_pixels(rows, columns)
    rows, columns = rows - top, columns - left
    is_in_box = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < side)
    on_plant = paint([mask, *plant], box).view(bool).take(rows * side + columns, mode="clip")
    beside_m[on_plant & is_in_box] = np.nan
    # A stalk stands before what is beside it, on one side at least, and has the depth of neither side.
    steps_in_noises = (beside_m - surface_m) / noise_m(surface_m)
    is_alike, is_behind = np.abs(steps_in_noises) < 3, steps_in_noises < 0
    is_background = is_alike[0] | is_alike[1] | (is_behind[0] & is_behind[1])

    axis_m = surface_m * (1 + np.sqrt(inward * to_far_edge) / view.focal_px)
    weights = (1 - 0.6 * (along / reach_px) ** 2) / np.maximum(np.bincount(cells), 3)[cells]
    return _Readings(along / view.focal_px, axis_m, weights, ~is_background, radius_px)
