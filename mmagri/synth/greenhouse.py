"""What every greenhouse scene shares: the light, the rows behind the subject, and the camera."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmagri.data.samples import Label
from mmagri.synth.curves import grow, headings_of, unit, wander
from mmagri.synth.painting import (
    Canvas,
    Light,
    hsv,
    paint_tube,
    paint_wire,
    plant_green,
    smooth_noise,
)
from mmagri.synth.sensor import Sensed

_BLURRED_LEAF = (
    np.array([(-45, 0), (-33, 19), (-12, 25), (15, 17), (55, 0), (15, -15), (-12, -23), (-33, -17)]) / 100
)


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    """uint8 BGR (height, width, 3)."""
    labels: tuple[Label, ...]
    condition: str
    sensed: Sensed | None = None


def scale_of(size_wh: tuple[int, int]) -> float:
    """Lengths in the scenes are given for a frame of 640x480, and multiplied by this."""
    return float(np.sqrt(size_wh[0] * size_wh[1] / (640 * 480)))


def choose_light(rng: np.random.Generator, condition: str) -> Light:
    contrast = rng.uniform(0.7, 1) if condition == "sunny" else rng.uniform(0.15, 0.4)
    return Light(unit(-np.pi / 2 + rng.uniform(-1.2, 1.2)), contrast)


def fruit_colour(rng: np.random.Generator) -> np.ndarray:
    return hsv(rng.choice([4, 8, 22, 42, 78, 88]), rng.uniform(0.65, 0.88), rng.uniform(0.68, 0.88))


def paint_backdrop(rng: np.random.Generator, size_wh: tuple[int, int], light: Light) -> Canvas:
    """Roof, floor and two rows of plants, out of focus. They are painted small, since blur hides it."""
    width, height = size_wh
    far_wh, near_wh = (width // 4, height // 4), (width // 2, height // 2)
    sky, floor = (
        hsv(rng.uniform(170, 215), 0.12, 0.95),
        hsv(rng.uniform(30, 110), 0.4, rng.uniform(0.15, 0.35)),
    )
    downward = np.linspace(0, rng.uniform(1.1, 2.2), far_wh[1]).clip(0, 1)[:, None, None]
    far = Canvas((sky + downward * (floor - sky)).astype(np.uint8).repeat(far_wh[0], axis=1), light)
    for x in rng.uniform(0, far_wh[0], 3):
        post = np.array([[x, -5], [x + rng.normal(0, 3), far_wh[1] + 5]])
        paint_wire(far, post, 2 * scale_of(far_wh) * rng.uniform(2, 4), hsv(200, 0.05, 0.85))
    _paint_row(rng, far, plants=0, loose_leaves=int(rng.integers(60, 110)), haze=0.55 * sky + 0.2 * floor)
    near = Canvas(_defocus(far.image, 5 * scale_of(far_wh), near_wh), light)
    _paint_row(rng, near, plants=int(rng.integers(2, 4)), loose_leaves=int(rng.integers(20, 45)), haze=floor)
    return Canvas(_defocus(near.image, rng.uniform(3, 5) * scale_of(near_wh), size_wh), light)


def photograph(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """The canvas through a camera: dappled light, surface grain, exposure, a colour cast and noise."""
    size_wh = canvas.size_wh
    scale, contrast = scale_of(size_wh), canvas.light.contrast
    dapples = np.tanh(2 * smooth_noise(rng, size_wh, 70 * scale))
    gain = 1 + 0.22 * contrast * dapples + 0.025 * smooth_noise(rng, size_wh, 3 * scale)
    exposure = (0.68 + 0.52 * contrast) * rng.uniform(0.88, 1.12)
    warmth = 0.16 * (contrast - 0.5)
    cast = exposure * (np.array([1 - warmth, 1, 1 + warmth]) + rng.normal(0, 0.025, 3))
    noise = rng.integers(0, round(14 - 7 * contrast), gain.shape, np.uint8)
    # Dimmed first and restored with the gain, so that only the final exposure clips.
    soft = cv2.transform(cv2.GaussianBlur(canvas.image, (3, 3), rng.uniform(0.55, 0.85)), np.diag(cast / 1.5))
    exposed = cv2.multiply(soft, cv2.merge([gain] * 3), scale=1.5, dtype=cv2.CV_8U)
    return cv2.add(exposed, cv2.merge([noise] * 3))


def _paint_row(
    rng: np.random.Generator, canvas: Canvas, plants: int, loose_leaves: int, haze: np.ndarray
) -> None:
    width, height = canvas.size_wh
    scale = scale_of((width, height))

    def faded(bgr: np.ndarray) -> np.ndarray:
        return bgr + rng.uniform(0.15, 0.55) * (haze - bgr)

    def add_leaves(centres_xy: np.ndarray) -> None:
        headings = rng.normal(np.pi / 2, 1.2, len(centres_xy))
        lengths = rng.uniform(55, 140, len(centres_xy)) * scale
        axes = np.stack([unit(headings), unit(headings + np.pi / 2)], axis=1) * lengths[:, None, None]
        for outline in (centres_xy[:, None] + _BLURRED_LEAF @ axes).astype(np.int32):
            cv2.fillConvexPoly(
                canvas.image, outline, faded(plant_green(rng) * rng.uniform(0.55, 1.1)).tolist()
            )

    add_leaves(rng.uniform(0, (width, height), (loose_leaves, 2)))
    for x in rng.uniform(0, width, plants):
        green = faded(plant_green(rng))
        headings = wander(rng, rng.normal(-np.pi / 2, 0.2), 1.3 * height, rng.normal(0, 0.2), 0.08)
        stem = grow(np.array([x, height + 4]), headings)
        for at in rng.integers(len(stem), size=3):
            heading = headings_of(stem)[at] + rng.choice([-1, 1]) * rng.uniform(0.6, 1.7)
            shoot = grow(
                stem[at], wander(rng, heading, rng.uniform(50, 120) * scale, rng.normal(0, 0.5), 0.1)
            )
            paint_wire(canvas, shoot, 1.5 * scale, green)
            add_leaves(shoot[-1:])
        paint_tube(canvas, stem, np.full(len(stem), rng.uniform(2.5, 4.5) * scale), green)
        if rng.random() < 0.5:
            for centre_xy in stem[rng.integers(len(stem))] + rng.normal(0, 16 * scale, (3, 2)):
                fruit = centre_xy.tolist(), [rng.uniform(18, 28) * scale] * 2, 0
                cv2.ellipse(canvas.image, fruit, faded(fruit_colour(rng)).tolist(), -1)


def _defocus(image: np.ndarray, sigma_px: float, size_wh: tuple[int, int]) -> np.ndarray:
    return cv2.resize(cv2.GaussianBlur(image, (0, 0), sigma_px), size_wh, interpolation=cv2.INTER_LINEAR)
