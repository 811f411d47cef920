"""Fruit scenes: clusters of touching tomatoes among leaves, from daylight to near darkness.

Only ripe fruit is labelled. Published figures rest on these scenes, so a change to what a seed draws makes
them stale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from mmagri.geometry.camera import Camera
from mmagri.synth.curves import in_frame, unit
from mmagri.synth.greenhouse import Scene, choose_light, paint_backdrop, photograph, scale_of
from mmagri.synth.painting import Canvas, hsv, leaf_shape, paint_leaf, paint_tube, plant_green
from mmagri.synth.plants import grow_stems
from mmagri.synth.relief import NEAR_INFRARED, Relief
from mmagri.synth.scatter import visible_labels
from mmagri.synth.sensor import Solid, scene_camera

CLASSES = ("ripe",)
LIGHTS = {"bright": (1.0, 0.0), "dim": (0.35, 6.0), "dark": (0.13, 9.0)}
"""The exposure, and the spread of the colour sensor's noise."""
_RIPE_SHARE, _STRAGGLER_SHARE = 0.7, 0.15


@dataclass(frozen=True)
class _Fruit:
    centre_xyz: np.ndarray
    radius_m: float
    """Of the sphere with its volume."""
    pole: np.ndarray
    """The unit vector towards its calyx."""
    aspect: float
    """Its height along the pole, over its width."""
    bgr: np.ndarray
    is_ripe: bool


def draw_scene(
    seed: int | Sequence[int], size_wh: tuple[int, int] = (640, 480), depth: bool = False
) -> Scene:
    """Masks are the visible pixels. Fruit is 45 to 75 mm across, not quite round, and 0.4 to 0.7 m away."""
    rng = np.random.default_rng(seed)
    condition = str(rng.choice(list(LIGHTS)))
    canvas = paint_backdrop(rng, size_wh, choose_light(rng, "sunny" if condition == "bright" else "cloudy"))
    relief = Relief.of_greenhouse(seed, canvas)
    distance_m = rng.uniform(0.42, 0.65)
    fruit = _grow_clusters(rng, relief.camera, size_wh, distance_m)

    _paint_leaves(rng, canvas, rng.uniform(0, size_wh, (rng.integers(14, 26), 2)), shade=0.8)
    for stem in grow_stems(rng, size_wh):
        paint_tube(canvas, stem.curve, 0.7 * stem.radii, plant_green(rng))
    relief.add_behind(canvas.parts, distance_m + 0.09)
    canvas.parts.clear()
    ripe = [one for one in fruit if one.is_ripe]
    for owner, one in [*enumerate(ripe, 1), *((0, one) for one in fruit if not one.is_ripe)]:
        _cast(rng, canvas, relief, one, owner)
    centres_xy = relief.camera.points_to_pixels(np.array([one.centre_xyz for one in fruit]))
    spots_xy = rng.normal(rng.choice(centres_xy, rng.integers(2, 8)), 45 * scale_of(size_wh))
    _paint_leaves(rng, canvas, spots_xy, shade=1)
    for part in canvas.parts:
        relief.add(part)

    exposure, noise = LIGHTS[condition]
    solids = {n: Solid(one.centre_xyz[None], np.array([one.radius_m])) for n, one in enumerate(ripe, 1)}
    sensed = relief.sense(canvas, solids, daylight=exposure**2) if depth else None
    image = _underexposed(rng, photograph(rng, canvas), exposure, noise)
    return Scene(image, visible_labels(canvas, CLASSES * len(ripe)), condition, sensed)


def _grow_clusters(
    rng: np.random.Generator, camera: Camera, size_wh: tuple[int, int], distance_m: float
) -> list[_Fruit]:
    """Each fruit touches an earlier one of its cluster, and mostly has the very same colour."""
    fruit: list[_Fruit] = []
    for first_xy in rng.uniform(0.12, 0.88, (rng.integers(2, 5), 2)) * size_wh:
        is_ripe, size_m, start = rng.random() < _RIPE_SHARE, rng.uniform(0.025, 0.034), len(fruit)
        colours = {
            ripe: hsv(rng.uniform(*hues), rng.uniform(0.65, 0.88), rng.uniform(0.62, 0.85))
            for ripe, hues in ((True, (-2, 20)), (False, (62, 100)))
        }
        for _ in range(rng.integers(3, 10)):
            radius_m = size_m * rng.uniform(0.9, 1.1)
            if len(fruit) == start:
                centre = camera.pixels_to_rays(first_xy)[0] * (distance_m + rng.uniform(-0.04, 0.04))
            else:
                other = fruit[rng.integers(start, len(fruit))]
                centre = other.centre_xyz + (other.radius_m + radius_m) * _unit(rng.normal(0, 1, 3))
            if in_frame(camera.points_to_pixels(centre), size_wh)[0] and _has_room(centre, radius_m, fruit):
                ripe = is_ripe != (rng.random() < _STRAGGLER_SHARE)
                pole = _unit(rng.normal((0, -1, 0), 0.4))
                fruit.append(_Fruit(centre, radius_m, pole, rng.uniform(0.86, 1.04), colours[ripe], ripe))
    return fruit


def _has_room(centre_xyz: np.ndarray, radius_m: float, others: Sequence[_Fruit]) -> bool:
    """It may hide up to half of another fruit, but not grow into it."""
    sight = _unit(centre_xyz)
    for other in others:
        gap = other.centre_xyz - centre_xyz
        apart_m = np.linalg.norm(gap)
        if apart_m < 0.99 * (radius_m + other.radius_m) or apart_m**2 - (gap @ sight) ** 2 < radius_m**2:
            return False
    return True


def _cast(rng: np.random.Generator, canvas: Canvas, relief: Relief, fruit: _Fruit, owner: int) -> None:
    """Paint a spheroid where the pixels' lines of sight meet it, if nothing is nearer."""
    centre_xy = relief.camera.points_to_pixels(fruit.centre_xyz)[0]
    reach_px = 1.4 * fruit.radius_m * relief.camera.fx / fruit.centre_xyz[2]
    (x1, y1), (x2, y2) = np.clip([centre_xy - reach_px, centre_xy + reach_px], 0, None).astype(int)
    window = np.s_[y1:y2, x1:x2]
    squeeze = np.eye(3) + (1 / fruit.aspect - 1) * np.outer(fruit.pole, fruit.pole)
    to_ball = squeeze * fruit.aspect ** (1 / 3) / fruit.radius_m
    rays, centre = _rays(canvas.size_wh)[window] @ to_ball, fruit.centre_xyz @ to_ball
    squares, along = (rays**2).sum(axis=2), rays @ centre
    inside = along**2 - squares * (centre @ centre - 1)
    depth_m = (along - np.sqrt(np.maximum(inside, 0))) / squares
    shown = (inside > 0) & (depth_m < relief.depth_m[window])

    normals = _unit((rays[shown] * depth_m[shown, None] - centre) @ squeeze)
    lit = np.maximum(normals @ _unit(np.array([*(0.8 * canvas.light.towards_xy), -1])), 0)[:, None]
    contrast = canvas.light.contrast
    bgr = fruit.bgr * (1 - 0.55 * contrast * (1 - lit)) + 150 * contrast * lit**60
    around = np.arctan2(normals[:, 0], normals[:, 2]) + rng.uniform(0, 2 * np.pi)
    bgr[normals @ fruit.pole > 0.955 + 0.035 * np.cos(5 * around)] = hsv(105, 0.65, 0.36)
    canvas.image[window][shown] = bgr.clip(0, 255)
    canvas.owners[window][shown] = owner
    relief.depth_m[window][shown] = depth_m[shown]
    relief.reflectance[window][shown] = NEAR_INFRARED["fruit"] * rng.uniform(0.85, 1.15)


def _paint_leaves(rng: np.random.Generator, canvas: Canvas, centres_xy: np.ndarray, shade: float) -> None:
    for centre_xy in centres_xy:
        heading, length = rng.normal(np.pi / 2, 1.2), rng.uniform(55, 125) * scale_of(canvas.size_wh)
        shape = leaf_shape(rng, centre_xy - 0.4 * length * unit(heading), heading, length)
        paint_leaf(canvas, shape, shade * plant_green(rng))


def _underexposed(rng: np.random.Generator, image: np.ndarray, exposure: float, noise: float) -> np.ndarray:
    """The noise is two pixels coarse, as it is after demosaicing."""
    if not noise:
        return image
    height, width = image.shape[:2]
    grain = cv2.resize(rng.standard_normal((height // 2 + 1, width // 2 + 1, 3), np.float32), (width, height))
    return cv2.addWeighted(image, exposure * rng.uniform(0.8, 1.25), grain, 1.5 * noise, 4, dtype=cv2.CV_8U)


@lru_cache(maxsize=2)
def _rays(size_wh: tuple[int, int]) -> np.ndarray:
    """(height, width, 3): what each pixel sees at a depth of 1."""
    pixels_xy = np.stack(np.meshgrid(*map(np.arange, size_wh)), axis=2)
    return scene_camera(size_wh).pixels_to_rays(pixels_xy).reshape(*size_wh[::-1], 3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
