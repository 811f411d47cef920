"""Spraying scenes: one to three trained trees, seen from the alley, before the next row.

Published figures rest on these scenes, so a change to what a seed draws makes them stale.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np

from mmagri.synth.curves import unit
from mmagri.synth.greenhouse import Scene, photograph, scale_of
from mmagri.synth.painting import Canvas, Light, hsv, paint_wire, plant_green, smooth_noise
from mmagri.synth.relief import NEAR_INFRARED, Relief
from mmagri.synth.scatter import visible_labels
from mmagri.synth.trees import FORMS, Tree, grow_tree, paint_tree

CLASSES = tuple(FORMS)
LIGHTS = {"weak_light": (0.1, 0.85), "normal_light": (0.5, 1.0), "strong_light": (0.9, 1.08)}
"""Contrast and exposure."""
BACKGROUNDS = {"far_row": (0.2, 0.3), "near_row": (0.36, 0.46), "hedge": (0.25, 0.4)}
"""The range of the next row's height, as a share of the frame's. A hedge of the crowns' green is behind."""
CLOSE = "close_crowns"
_CLOSE_SHARE = 0.35
_CAMERA_HEIGHT_M, _HEDGE_M, _SKY_M = 1.0, 14.0, 100.0


def draw_scene(
    seed: int | Sequence[int], size_wh: tuple[int, int] = (640, 480), depth: bool = False
) -> Scene:
    """Masks are the visible pixels of the nearest row's crowns.

    The condition joins a light, a background and, where two crowns touch or nearly do, `CLOSE`.
    """
    rng = np.random.default_rng(seed)
    tags = [str(rng.choice(list(choices))) for choices in (LIGHTS, BACKGROUNDS)]
    contrast, exposure = LIGHTS[tags[0]]
    green = plant_green(rng)
    relief = Relief(seed, size_wh, _SKY_M, NEAR_INFRARED["leaf"]) if depth else None
    light = Light(unit(rng.uniform(-2.7, -0.45)), contrast)
    canvas = _paint_backdrop(rng, size_wh, light, tags[1], green, relief)
    trees = [grow_tree(rng) for _ in range(rng.choice([1, 2, 3], p=[0.2, 0.5, 0.3]))]
    if is_close := len(trees) > 1 and rng.random() < _CLOSE_SHARE:
        tags.append(CLOSE)
    for owner, (tree, (x, height)) in enumerate(
        zip(trees, _plant(rng, trees, size_wh, is_close), strict=True), 1
    ):
        foot_xy = x, rng.uniform(0.91, 0.98) * size_wh[1]
        with _standing(relief, canvas, foot_xy[1]):
            paint_tree(rng, canvas, tree, foot_xy, height, _like(rng, green), owner)
    canvas.image = cv2.convertScaleAbs(canvas.image, alpha=exposure)
    if relief:
        relief.reflectance *= np.where(relief.depth_m < _SKY_M, canvas.image[..., 1] / 160, 0.2)
    labels = visible_labels(canvas, [tree.form for tree in trees])
    return Scene(
        photograph(rng, canvas), labels, "+".join(tags), relief.sense(canvas, {}) if relief else None
    )


@contextmanager
def _standing(relief: Relief | None, canvas: Canvas, foot_y: float) -> Iterator[None]:
    """What the block paints stands on the ground at that row of the canvas. Brighter leaves are nearer."""
    if relief is None:
        yield
        return
    before, size_wh = canvas.image.copy(), relief.depth_m.shape[::-1]
    yield
    green = canvas.image[..., 1] * (canvas.image != before).any(axis=2)
    green = cv2.resize(green, size_wh, interpolation=cv2.INTER_NEAREST)
    ground_m = relief.depth_m[min(int(foot_y / canvas.size_wh[1] * size_wh[1]), size_wh[1] - 1)].max()
    relief.depth_m[green > 0] = ground_m - green[green > 0] / 400


def _like(rng: np.random.Generator, green: np.ndarray) -> np.ndarray:
    """Every row and the grass share one green, so that colour does not tell them apart."""
    return green + 0.3 * (plant_green(rng) - green)


def _plant(
    rng: np.random.Generator, trees: list[Tree], size_wh: tuple[int, int], is_close: bool
) -> list[tuple[float, float]]:
    """Each tree's x and height. The group shrinks to fit the frame, and stands anywhere in it."""
    heights = rng.uniform(0.66, 0.88, len(trees)) * size_wh[1]
    widths = 2 * heights * [tree.half_width for tree in trees]
    gaps = rng.uniform(0.07, 0.22, len(trees) - 1) * size_wh[1]
    if is_close:
        gaps[rng.integers(len(gaps))] = rng.uniform(-0.07, 0.01) * size_wh[1]
    lefts = np.cumsum([0, *(widths[:-1] + gaps)])
    span = lefts[-1] + widths[-1]
    shrink = min(1.04 * size_wh[0] / span, 1)
    start = rng.random() * (1.06 * size_wh[0] - shrink * span) - 0.03 * size_wh[0]
    return list(zip(start + shrink * (lefts + widths / 2), shrink * heights, strict=True))


def _paint_backdrop(
    rng: np.random.Generator,
    size_wh: tuple[int, int],
    light: Light,
    background: str,
    green: np.ndarray,
    relief: Relief | None,
) -> Canvas:
    """Sky, grass and the next row, a little out of focus. They are painted small, since blur hides it."""
    small_wh = width, height = max(size_wh[0] // 2, 1), max(size_wh[1] // 2, 1)
    scale = scale_of(small_wh)
    horizon = rng.uniform(0.5, 0.62) * height
    rows = np.arange(height, dtype=np.float32)[:, None]
    haze, blue = hsv(205, 0.08, 0.92), hsv(rng.uniform(200, 218), 0.15 + 0.45 * light.contrast, 0.9)
    clouds = (0.75 - 0.6 * rows / horizon + 0.3 * smooth_noise(rng, small_wh, 50 * scale)).clip(0, 1)
    image = haze + clouds[..., None] * (blue - haze)
    texture = (
        1 + 0.11 * smooth_noise(rng, small_wh, 2.5 * scale) + 0.08 * smooth_noise(rng, small_wh, 9 * scale)
    )
    bare = (smooth_noise(rng, (width, height), 45 * scale) + rng.uniform(-1.2, 0)).clip(0, 2) / 2.5
    grass, soil = 0.85 * _like(rng, green) + 12, hsv(rng.uniform(25, 40), 0.42, 0.55)
    ground = texture[..., None] * (grass + bare[..., None] * (soil - grass))
    top = np.float32(horizon)
    if background == "hedge":
        top = rng.uniform(0.05, 0.3) * height + 4 * scale * smooth_noise(rng, small_wh, 12 * scale)
        image = np.where((rows > top)[..., None], 0.75 * green * texture[..., None] ** 2, image)
    canvas = Canvas(np.where(rows[..., None] > horizon, ground, image).clip(0, 255).astype(np.uint8), light)
    if relief:
        ground_m = _CAMERA_HEIGHT_M * relief.camera.fy / 2 / np.maximum(rows - horizon, 0.1)
        far_m = np.where(rows > top, np.minimum(ground_m, _HEDGE_M), _SKY_M).astype(np.float32)
        relief.depth_m = cv2.resize(far_m, size_wh, interpolation=cv2.INTER_NEAREST)

    tall = rng.uniform(*BACKGROUNDS[background]) * height
    foot_y, x = horizon + 0.36 * tall, -rng.random() * 0.3 * tall
    while x < width + 0.3 * tall:
        tree = grow_tree(rng)
        faded = _like(rng, green) + rng.uniform(0.05, 0.2) * (haze - green)
        with _standing(relief, canvas, foot_y):
            paint_tree(rng, canvas, tree, (x, foot_y), tall * rng.uniform(0.85, 1.1), faded)
        x += tall * (tree.half_width + rng.uniform(0.15, 0.45)) + 1
    for x in rng.uniform(0, width, rng.integers(3)):
        post = np.array([[x, foot_y + 0.1 * tall], [x + rng.normal(0, scale), foot_y - 1.1 * tall]])
        with _standing(relief, canvas, foot_y + 0.1 * tall):
            paint_wire(canvas, post, 1.5 * scale, hsv(35, 0.12, 0.7))
    blurred = cv2.GaussianBlur(canvas.image, (0, 0), rng.uniform(1.0, 1.6) * scale)
    return Canvas(cv2.resize(blurred, size_wh, interpolation=cv2.INTER_LINEAR), light)
