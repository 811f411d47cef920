"""Shaded plant parts, painted back to front on a canvas that remembers what each pixel shows."""

import colorsys
from dataclasses import dataclass, field

import cv2
import numpy as np

from mmagri.synth.curves import headings_of, unit

_SUBPIXEL_BITS = 4
_TUBE_STRIPS = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 9))
_LEAF_ALONG = np.linspace(0, 1, 29)[:, None]
_LEAF_PROFILE = np.sin(np.pi * _LEAF_ALONG**0.7) * (1 - 0.25 * _LEAF_ALONG)


@dataclass(frozen=True)
class Light:
    towards_xy: np.ndarray
    """Unit vector in the image, towards the light."""
    contrast: float
    """0 for flat light, 1 for a bare sun."""


@dataclass(frozen=True, eq=False)
class Part:
    """One thing that was painted, from which its depth can be worked out afterwards."""

    kind: str
    """`stalk`, `wire`, `leaf` or `fruit`."""
    curve: np.ndarray
    """Its centre line (n, 2). A fruit has one point."""
    radii: np.ndarray | float
    polygons: list[np.ndarray] = field(default_factory=list)

    def pixels(self, size_wh: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns that it covered."""
        covered = np.zeros(size_wh[::-1], np.uint8)
        for polygon in self.polygons:
            cv2.fillPoly(covered, [polygon], (1,), cv2.LINE_8, _SUBPIXEL_BITS)
        return np.divmod(np.flatnonzero(covered.view(bool)), size_wh[0])


class Canvas:
    """`owners` (h, w) holds the number of the labelled object that each pixel shows, or 0."""

    def __init__(self, image: np.ndarray, light: Light) -> None:
        self.image = image
        self.light = light
        self.size_wh = image.shape[1], image.shape[0]
        self.owners: np.ndarray = np.zeros(image.shape[:2], np.uint8)
        self.parts: list[Part] = []

    def fill(self, outline: np.ndarray, bgr: np.ndarray, owner: int = 0) -> None:
        """Paint a piece of the last of `parts`."""
        polygon = [_fixed_point(outline)]
        self.parts[-1].polygons.extend(polygon)
        cv2.fillPoly(self.image, polygon, bgr.tolist(), cv2.LINE_8, _SUBPIXEL_BITS)
        cv2.fillPoly(self.owners, polygon, (owner,), cv2.LINE_8, _SUBPIXEL_BITS)

    def stroke(self, curves: np.ndarray, bgr: np.ndarray) -> None:
        """Hairlines (m, n, 2) on a surface already painted, which keeps its owner."""
        lines = list(_fixed_point(curves))
        cv2.polylines(self.image, lines, False, bgr.tolist(), 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def hsv(hue_degrees: float, saturation: float, value: float) -> np.ndarray:
    """As BGR floats, 0-255."""
    return 255 * np.array(colorsys.hsv_to_rgb(hue_degrees / 360 % 1, saturation, value)[::-1])


def plant_green(rng: np.random.Generator) -> np.ndarray:
    """Stems and leaves share this range, so that colour does not tell them apart."""
    return hsv(rng.uniform(72, 112), rng.uniform(0.45, 0.75), rng.uniform(0.42, 0.72))


def paint_tube(canvas: Canvas, curve: np.ndarray, radii: np.ndarray, bgr: np.ndarray, owner: int = 0) -> None:
    """A round stalk, as lengthwise strips that are lit by the way they face."""
    canvas.parts.append(Part("stalk", curve, radii))
    normals = unit(headings_of(curve) + np.pi / 2)
    edges = curve + _TUBE_STRIPS[:, None, None] * normals * radii[:, None]
    across = (_TUBE_STRIPS[:-1] + _TUBE_STRIPS[1:]) / 2
    sideways = float(normals.mean(axis=0) @ canvas.light.towards_xy)
    facing = 0.75 * np.sqrt(1 - across**2) + 0.65 * canvas.light.contrast * sideways * across
    gloss = 60 * canvas.light.contrast * np.clip(facing / facing.max(), 0, 1) ** 12
    for near, far, shade, shine in zip(edges[:-1], edges[1:], 0.42 + 0.72 * facing, gloss, strict=True):
        canvas.fill(np.concatenate([near, far[::-1]]), bgr * shade + shine * 0.6, owner)


def paint_wire(canvas: Canvas, curve: np.ndarray, radius: float, bgr: np.ndarray, owner: int = 0) -> None:
    canvas.parts.append(Part("wire", curve, radius))
    offsets = radius * unit(headings_of(curve) + np.pi / 2)
    canvas.fill(np.concatenate([curve - offsets, curve[::-1]]), bgr, owner)
    canvas.fill(np.concatenate([curve + offsets, curve[::-1]]), bgr * 0.75, owner)


def leaf_shape(rng: np.random.Generator, base_xy: np.ndarray, heading: float, length: float) -> np.ndarray:
    """A toothed leaflet as (3, n, 2): one edge, the midrib and the other edge, each from base to tip."""
    forward, sideways = unit(heading + np.array([0, np.pi / 2]))
    midrib = base_xy + length * _LEAF_ALONG * (forward + rng.normal(0, 0.12) * _LEAF_ALONG * sideways)
    teeth = 1 + rng.uniform(0.15, 0.35) * ((_LEAF_ALONG * 7 + rng.random()) % 1 - 0.5)
    widths = length * rng.uniform(0.2, 0.33) * _LEAF_PROFILE * teeth
    swept = midrib + 0.25 * widths * forward
    return np.array([swept + widths * sideways, midrib, swept - widths * sideways])


def paint_leaf(canvas: Canvas, shape: np.ndarray, bgr: np.ndarray) -> None:
    left, midrib, right = shape
    canvas.parts.append(Part("leaf", midrib, 0))
    fold = left[10] - right[10]
    tilt = (0.06 + 0.14 * canvas.light.contrast) * fold @ canvas.light.towards_xy / np.hypot(*fold)
    for edge, shade in ((left, 0.93 + tilt), (right, 0.93 - tilt)):
        canvas.fill(np.concatenate([edge, midrib[::-1]]), bgr * shade)
    roots = midrib[2:22:4]
    ends = 0.8 * shape[::2, 5:25:4] + 0.2 * midrib[5:25:4]
    canvas.stroke(np.stack([ends[0], roots, ends[1]], axis=1), bgr * 1.05 + 8)
    canvas.stroke(midrib[None, :-2:2], bgr * 1.15 + 16)


def paint_fruit(
    canvas: Canvas, centre_xy: np.ndarray, radius: float, bgr: np.ndarray, owner: int = 0
) -> None:
    """A glossy ball under a green calyx."""
    canvas.parts.append(Part("fruit", centre_xy[None], radius))
    circle = unit(np.linspace(0, 2 * np.pi, 32, endpoint=False)) * (1, 0.94)
    for inward in np.linspace(0, 0.92, 8):
        centre = centre_xy + 0.45 * inward * radius * canvas.light.towards_xy
        gloss = (40 + 130 * canvas.light.contrast) * inward**7
        canvas.fill(centre + (1 - inward) * radius * circle, bgr * (0.62 + 0.5 * inward**0.6) + gloss, owner)
    star = unit(np.arange(10) * np.pi / 5 + centre_xy[0]) * np.tile([0.6, 0.16], 5)[:, None] * (1, 0.5)
    canvas.fill(centre_xy + radius * (star - (0, 0.72)), hsv(105, 0.65, 0.36), owner)


def smooth_noise(rng: np.random.Generator, size_wh: tuple[int, int], cell_px: float) -> np.ndarray:
    """float32 (h, w) of about unit spread, with blobs about `cell_px` across."""
    rows, columns = (round(side / cell_px) + 2 for side in size_wh[::-1])
    return cv2.resize(
        rng.standard_normal((rows, columns), np.float32), size_wh, interpolation=cv2.INTER_CUBIC
    )


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint(points * (1 << _SUBPIXEL_BITS)).astype(np.int32)
