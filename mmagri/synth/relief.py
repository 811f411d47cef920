"""The true depth of a painted scene. It draws its own random numbers, so no colour or label changes."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from scipy.spatial import cKDTree
from typing_extensions import Self

from mmagri.synth.curves import STEP_PX, distances
from mmagri.synth.painting import Canvas, Part, smooth_noise
from mmagri.synth.plants import Stalk
from mmagri.synth.sensor import Sensed, Solid, read_depth, read_infrared, scene_camera

NEAR_INFRARED = {"leaf": 0.5, "stalk": 0.55, "fruit": 0.65, "wire": 0.35}
"""Reflectances. Ripe and green fruit have the same."""


class Relief:
    def __init__(
        self, seed: int | Sequence[int], size_wh: tuple[int, int], distance_m: float, reflectance: float
    ) -> None:
        self.rng = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])
        self.size_wh, self.camera = size_wh, scene_camera(size_wh)
        self.depth_m: np.ndarray = np.full(size_wh[::-1], distance_m, np.float32)
        self.reflectance = np.full(size_wh[::-1], reflectance, np.float32)

    @classmethod
    def of_greenhouse(cls, seed: int | Sequence[int], backdrop: Canvas) -> Self:
        """The next row where the backdrop is most colourful, and a wall where it is hazy."""
        relief = cls(seed, backdrop.size_wh, 2.2, NEAR_INFRARED["leaf"])
        saturation = cv2.cvtColor(backdrop.image, cv2.COLOR_BGR2HSV)[..., 1]
        row_m = 1.4 + 0.08 * smooth_noise(relief.rng, backdrop.size_wh, 60)
        relief.depth_m = np.where(saturation > saturation.mean(), row_m, relief.depth_m)
        return relief

    def add_plants(
        self,
        parts: Sequence[Part],
        stems: Sequence[Stalk],
        shoots: Sequence[Stalk],
        fruit_xy: Mapping[Stalk, np.ndarray] | None = None,
        slopes: tuple[float, float] = (-0.6, 0.6),
    ) -> dict[Stalk, Solid]:
        """Stems 0.35 to 0.6 m away, and shoots that start on an earlier stalk and run at one of `slopes`.

        `fruit_xy` hangs at the ends of stalks. Other parts lie behind or before the plants, as painted.
        """
        distance_m = self.rng.uniform(0.38, 0.57)
        axes_m: dict[Stalk, np.ndarray] = {}
        for stem in stems:
            along = np.linspace(-1, 1, len(stem.curve))
            axes_m[stem] = distance_m + self.rng.uniform(-0.03, 0.03) + self.rng.normal(0, 0.06) * along
        for shoot in shoots:
            parent = min(axes_m, key=lambda stalk: distances(shoot.curve[:1], stalk.curve)[0])
            base_m = axes_m[parent][distances(parent.curve, shoot.curve[:1]).argmin()]
            first, last = self.rng.uniform(*slopes, 2)
            slope = np.linspace(first, last, len(shoot.curve))
            axes_m[shoot] = base_m * (1 + (slope.cumsum() - slope) * STEP_PX / self.camera.fx)

        known = {part: z for part in parts for stalk, z in axes_m.items() if part.curve is stalk.curve}
        for stalk, centres_xy in (fruit_xy or {}).items():
            for part in parts:
                if part.kind == "fruit" and (part.curve == centres_xy).all(axis=1).any():
                    known[part] = axes_m[stalk][-1:] + self.rng.normal(0, 0.004)
        first = next(index for index, part in enumerate(parts) if part in known)
        self.add_behind(parts[:first], distance_m + 0.06)
        for part in parts[first:]:
            self.add(part, known.get(part))
        return {
            stalk: Solid(
                self.camera.pixels_to_rays(stalk.curve) * z[:, None], stalk.radii * z / self.camera.fx
            )
            for stalk, z in axes_m.items()
        }

    def add_behind(self, parts: Sequence[Part], nearest_m: float) -> None:
        """Within 0.4 m beyond `nearest_m`, the last painted nearest."""
        gaps_m = np.sort(0.4 * self.rng.random(len(parts)) ** 2)[::-1]
        for part, gap_m in zip(parts, gaps_m, strict=True):
            self.add(part, np.full(len(part.curve), nearest_m + gap_m))

    def add(self, part: Part, axis_m: np.ndarray | None = None) -> None:
        """`axis_m` is the depth along its centre line. Without that, it hangs before what it covers."""
        rows, columns = part.pixels(self.size_wh)
        if not len(rows):
            return
        if axis_m is None:
            nearest_m = min(self.depth_m[rows, columns].min(), 0.8)
            axis_m = np.full(len(part.curve), nearest_m - self.rng.uniform(0.015, 0.06))
        xy = np.column_stack([columns, rows])
        if part.kind in ("leaf", "wire"):
            offsets_m = (xy - xy.mean(axis=0)) * axis_m[0] / self.camera.fx
            tilt = self.rng.normal(0, 0.25 if part.kind == "leaf" else 0.02, 2)
            self.depth_m[rows, columns] = axis_m[0] + offsets_m @ tilt
        else:
            self.depth_m[rows, columns] = self._round_surface(part, axis_m, xy)
        self.reflectance[rows, columns] = NEAR_INFRARED[part.kind] * self.rng.uniform(0.8, 1.2)

    def sense(
        self, canvas: Canvas, by_owner: Mapping[int, Solid | None], daylight: float | None = None
    ) -> Sensed:
        """`by_owner` is in the order of the labels, which only the owners that show have."""
        areas = np.bincount(canvas.owners.ravel(), minlength=256)
        shown = [solid for owner, solid in by_owner.items() if areas[owner]]
        solids = {index: solid for index, solid in enumerate(shown) if solid}
        daylight = canvas.light.contrast if daylight is None else daylight
        ir = read_infrared(self.rng, self.depth_m, self.reflectance, self.camera, daylight)
        return Sensed(read_depth(self.rng, self.depth_m, self.camera), ir, self.camera, self.depth_m, solids)

    def _round_surface(self, part: Part, axis_m: np.ndarray, xy: np.ndarray) -> np.ndarray:
        """Of a ball, or of a tube, which a line of sight crosses the more slowly the steeper it runs."""
        steps = np.arange(len(part.curve))
        fine = np.linspace(0, steps[-1], 4 * steps[-1] + 1)
        radii = np.broadcast_to(part.radii, steps.shape)
        x, y, z, radii = (np.interp(fine, steps, values) for values in (*part.curve.T, axis_m, radii))
        slope = np.gradient(z) / z * self.camera.fx * 4 / STEP_PX if len(z) > 1 else np.zeros(1)
        gaps, nearest = cKDTree(np.column_stack([x, y])).query(xy)
        rise_px = np.sqrt(np.maximum(radii[nearest] ** 2 - gaps**2, 0) * (1 + slope[nearest] ** 2))
        return z[nearest] * (1 - rise_px / self.camera.fx)
