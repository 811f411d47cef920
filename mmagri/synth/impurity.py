"""Impurity scenes: paddy rice from above, with straw that touches, crosses and lies half buried.

Published figures rest on these scenes, so a change to what a seed draws makes them stale.
"""

from collections.abc import Sequence

import numpy as np

from mmagri.synth.curves import grow, headings_of, unit, wander
from mmagri.synth.greenhouse import Scene, photograph, scale_of
from mmagri.synth.painting import Canvas, Light, hsv, paint_tube, smooth_noise
from mmagri.synth.plants import Stalk
from mmagri.synth.relief import NEAR_INFRARED, Relief
from mmagri.synth.scatter import fill_all, placed, visible_labels
from mmagri.synth.sensor import Sensed

CLASSES = ("straw",)
_GRAIN = np.array([(-50, 0), (-36, 14), (0, 20), (34, 14), (52, 0), (34, -14), (0, -20), (-36, -14)]) / 100
_CLEAN_SHARE, _TOUCHING_SHARE, _BURIED_SHARE = 0.05, 0.4, 0.5
_GRAINS_PER_SHADE = 60


def draw_scene(
    seed: int | Sequence[int], size_wh: tuple[int, int] = (640, 480), depth: bool = False
) -> Scene:
    """Masks are the visible pixels, so grain may cut one into several parts."""
    rng = np.random.default_rng(seed)
    scale = scale_of(size_wh)
    condition = "bright" if rng.random() < 0.5 else "dim"
    contrast = rng.uniform(0.55, 0.8) if condition == "bright" else rng.uniform(0.2, 0.4)
    tone = rng.uniform(39, 46), rng.uniform(0.45, 0.66)
    grain_px = rng.uniform(25, 33) * scale
    ground = np.tile((0.3 * hsv(*tone, 0.8)).astype(np.uint8), (size_wh[1], size_wh[0], 1))
    canvas = Canvas(ground, Light(unit(rng.uniform(0, 2 * np.pi)), contrast))

    def strew(layers: float) -> np.ndarray:
        return rng.uniform(0, size_wh, (round(layers * size_wh[0] * size_wh[1] / (0.3 * grain_px**2)), 2))

    _paint_grain(rng, canvas, strew(1.8), grain_px, tone, depth=1)
    straws = _lay_straws(rng, size_wh)
    for owner, straw in enumerate(straws, 1):
        _paint_straw(rng, canvas, straw, _colour(rng, tone), owner)
        if rng.random() < _BURIED_SHARE:
            middle = straw.curve[rng.integers(len(straw.curve))]
            heap = rng.normal(middle, 0.4 * grain_px, (rng.integers(4, 10), 2))
            _paint_grain(rng, canvas, heap, grain_px, tone)
    _paint_grain(rng, canvas, strew(rng.uniform(0.03, 0.12)), grain_px, tone)
    sensed = _sense(seed, canvas) if depth else None
    return Scene(photograph(rng, canvas), visible_labels(canvas, CLASSES * len(straws)), condition, sensed)


def _sense(seed: int | Sequence[int], canvas: Canvas) -> Sensed:
    """A rolling bed 0.25 m below the camera. The darker a grain, the deeper it lies; straw lies on top."""
    relief = Relief(seed, canvas.size_wh, 0.25, NEAR_INFRARED["stalk"])
    relief.depth_m += 0.002 * smooth_noise(relief.rng, canvas.size_wh, 150 * scale_of(canvas.size_wh))
    relief.depth_m -= np.where(canvas.owners, 0.009, 0.006 * canvas.image[..., 2] / 200)
    return relief.sense(canvas, {})


def _colour(rng: np.random.Generator, tone: tuple[float, float]) -> np.ndarray:
    """Grain and straw share this range, so that colour does not tell them apart. Some of each is unripe."""
    hue = rng.uniform(52, 70) if rng.random() < 0.1 else rng.normal(tone[0], 2.5)
    return hsv(hue, tone[1] * rng.uniform(0.8, 1.15), rng.uniform(0.7, 0.88))


def _paint_grain(
    rng: np.random.Generator,
    canvas: Canvas,
    centres_xy: np.ndarray,
    length: float,
    tone: tuple[float, float],
    depth: float = 0,
) -> None:
    """With `depth` 1 it is the bed: its first grains lie in shadow, and there is no straw yet to hide."""
    batches = np.array_split(centres_xy, len(centres_xy) // (_GRAINS_PER_SHADE if depth else 2) + 1)
    lift = 0.05 * length * canvas.light.towards_xy
    for rank, batch in enumerate(batches, 1):
        pose = rng.uniform(0, 2 * np.pi, len(batch)), length * rng.uniform(0.85, 1.1, len(batch))
        bgr = _colour(rng, tone) * (1 - 0.45 * depth * (1 - rank / len(batches)) ** 2)
        fill_all(canvas, placed(_GRAIN, batch, *pose), 0.62 * bgr, None if depth else 0)
        fill_all(canvas, placed(_GRAIN * (0.88, 0.7), batch + 0.6 * lift, *pose), bgr, None)
        canvas.stroke(placed(_GRAIN[::4] * 0.6, batch + lift, *pose), 1.1 * bgr + 10)


def _lay_straws(rng: np.random.Generator, size_wh: tuple[int, int]) -> list[Stalk]:
    scale = scale_of(size_wh)
    straws: list[Stalk] = []
    for _ in range(0 if rng.random() < _CLEAN_SHARE else rng.integers(3, 12)):
        length = np.exp(rng.uniform(np.log(60), np.log(280))) * scale
        curve = grow(np.zeros(2), wander(rng, rng.uniform(0, 2 * np.pi), length, rng.normal(0, 0.35), 0.03))
        if straws and rng.random() < _TOUCHING_SHARE:
            other = straws[rng.integers(len(straws))].curve
            curve += other[rng.integers(len(other))] - curve[rng.integers(len(curve))]
        else:
            curve += rng.uniform(0.05, 0.95, 2) * size_wh - curve.mean(axis=0)
        along = np.linspace(0, 1, len(curve))
        node = 0.22 * np.exp(-(((along - rng.uniform(-0.5, 1.5)) * length / (5 * scale)) ** 2))
        straws.append(Stalk(curve, rng.uniform(3, 8.5) * scale * (1 - rng.uniform(0, 0.3) * along + node)))
    return straws


def _paint_straw(rng: np.random.Generator, canvas: Canvas, straw: Stalk, bgr: np.ndarray, owner: int) -> None:
    paint_tube(canvas, straw.curve, straw.radii, bgr, owner)
    across = unit(headings_of(straw.curve) + np.pi / 2) * straw.radii[:, None]
    for shade in (0.75, 1.08):
        canvas.stroke(straw.curve + rng.uniform(-0.7, 0.7, (2, 1, 1)) * across, shade * bgr)
