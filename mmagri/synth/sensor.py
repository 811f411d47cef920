"""An active depth camera, with the faults of a real one. docs/3d.md lists them."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from mmagri.geometry.camera import Camera
from mmagri.synth.painting import smooth_noise

BASELINE_M = 0.025
MAX_RANGE_M = 10.0
_EDGE_SHARE = 0.03
"""A step in depth of this share of the distance is an edge."""


@dataclass(frozen=True)
class Solid:
    """A true shape, in the optical frame: a stalk's centre line (n, 3), or a fruit's centre (1, 3)."""

    axis_xyz: np.ndarray
    radii_m: np.ndarray


@dataclass(frozen=True)
class Sensed:
    """What the depth camera gave for a scene, aligned with its colour, and the truth."""

    depth_mm: np.ndarray
    """uint16 (height, width). 0 is no reading."""
    ir: np.ndarray
    """uint16 (height, width)."""
    camera: Camera
    true_depth_m: np.ndarray
    solids: Mapping[int, Solid]
    """By the index of the label, for stalks and single fruit."""


def scene_camera(size_wh: tuple[int, int]) -> Camera:
    """55 degrees across the long side, with a little barrel distortion."""
    focal = 610 * max(size_wh) / 640
    return Camera(focal, focal, size_wh[0] / 2 + 3, size_wh[1] / 2 - 2, (-0.08, 0.03, 0, 0, 0), size_wh)


def read_depth(rng: np.random.Generator, true_m: np.ndarray, camera: Camera) -> np.ndarray:
    """uint16 millimetres, from float32 metres."""
    size_wh = true_m.shape[1], true_m.shape[0]
    columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size_wh))
    depth_m, holes = true_m, smooth_noise(rng, size_wh, 14) > 1.75

    # The matching window misses stretches of what is thinner than itself: they show holes, or what is behind.
    patches, is_hole = smooth_noise(rng, size_wh, 22), smooth_noise(rng, size_wh, 30) > 0
    for width_px, level in ((5, 0.0), (9, 1.0)):
        behind_m = cv2.morphologyEx(true_m, cv2.MORPH_CLOSE, np.ones((width_px, width_px), np.uint8))
        missed = (behind_m > (1 + _EDGE_SHARE) * true_m) & (patches > level)
        depth_m = np.where(missed, behind_m, depth_m)
        holes |= missed & is_hole

    # Edges wander, and the alignment is a little off, so that each side bleeds into the other.
    x, y = (axis + smooth_noise(rng, size_wh, 7) + float(rng.normal(0, 0.6)) for axis in (columns, rows))
    depth_m = cv2.remap(depth_m, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    near_m, far_m = (extreme(depth_m, np.ones((3, 3), np.uint8)) for extreme in (cv2.erode, cv2.dilate))
    on_edge, chance = far_m > (1 + _EDGE_SHARE) * near_m, rng.random(true_m.shape, np.float32)
    depth_m = np.where(on_edge & (chance < 0.2), near_m + 5 * chance * (far_m - near_m), depth_m)  # flying
    holes |= on_edge & (smooth_noise(rng, size_wh, 5) > 0.4)

    # The emitter is to the right of the lens, so things cast a shadow to their left.
    lit_columns = columns - camera.fx * BASELINE_M / true_m
    holes |= lit_columns > np.minimum.accumulate(lit_columns[:, ::-1], axis=1)[:, ::-1] + 1

    noise = 0.9 * smooth_noise(rng, size_wh, 6) + 0.6 * rng.standard_normal(true_m.shape, np.float32)
    depth_m = depth_m + noise * (0.0007 + 0.005 * depth_m**2)
    return np.where(holes | (true_m > MAX_RANGE_M), 0, np.rint(1000 * depth_m).clip(0, 65535)).astype(
        np.uint16
    )


def read_infrared(
    rng: np.random.Generator, true_m: np.ndarray, reflectance: np.ndarray, camera: Camera, daylight: float
) -> np.ndarray:
    """uint16. The emitter's light fades with distance and slant. `daylight`, 0 to 1, adds patches."""
    size_wh = true_m.shape[1], true_m.shape[0]
    slopes = (cv2.Sobel(true_m, cv2.CV_32F, dx, 1 - dx, scale=camera.fx / 8) / true_m for dx in (0, 1))
    facing = 1 / np.sqrt(1 + sum(slope**2 for slope in slopes))
    sun = 500 * daylight * (1 + 0.5 * np.tanh(2 * smooth_noise(rng, size_wh, 70)))
    signal = reflectance * (float(rng.uniform(600, 800)) * (0.25 + 0.75 * facing) / true_m**2 + sun)
    signal = cv2.GaussianBlur(signal, (0, 0), 0.9)
    noise = rng.standard_normal(true_m.shape, np.float32) * np.sqrt(100 + signal + (0.03 * signal) ** 2)
    return (signal + noise).clip(0, 65535).astype(np.uint16)
