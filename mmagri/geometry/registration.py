"""Three ways to bring a depth camera's frames onto the colour camera's pixels.

Every aligned value is one pixel's reading, never a blend of several. Pixel centres are at whole coordinates.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.geometry.splatting import visible_sources

_LENS_TABLE_SIDE = 1024
_SATURATED = np.uint16(65535)


@dataclass(frozen=True, eq=False, kw_only=True)
class Registration(ABC):
    depth_size_wh: tuple[int, int]
    size_wh: tuple[int, int]
    """Of the colour frames, and so of what `align` returns."""
    camera: Camera | None = None
    """The colour camera, if it was calibrated."""

    def align(self, depth: np.ndarray, ir: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Raw frames (h, w) at the colour's size, in their own types and units. 0 is no reading."""
        for name, frame in {"depth": depth, **({} if ir is None else {"infrared": ir})}.items():
            if not isinstance(frame, np.ndarray) or frame.ndim != 2 or frame.dtype.kind not in "uif":
                given = (
                    f"{frame.dtype} {frame.shape}" if isinstance(frame, np.ndarray) else type(frame).__name__
                )
                raise InputError(f"The {name} must be an array of numbers (height, width), not {given}.")
            if frame.shape[::-1] != self.depth_size_wh:
                sizes = "{}x{}, but the registration is for {}x{}".format(
                    *frame.shape[::-1], *self.depth_size_wh
                )
                raise InputError(f"The {name} is {sizes}. Give unaligned frames of the calibrated size.")
        if depth.dtype.itemsize == 1:
            raise InputError("The depth has 8 bits, so it is a picture of depth. Give the raw 16-bit frame.")
        sources, depth = self._sources(
            np.where(np.isfinite(depth) & (depth > 0) & (depth != _SATURATED), depth, 0)
        )
        return _take(depth, sources), None if ir is None else _take(ir, sources)

    @abstractmethod
    def _sources(self, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each colour pixel's flat index into the depth frame, or -1; and the depths to take from there."""


def _take(frame: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return np.append(frame.ravel(), frame.dtype.type(0))[sources]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reprojection(Registration):
    """Through each pixel's own depth, so it holds at every distance. Depth becomes the colour camera's z."""

    camera: Camera
    depth_camera: Camera
    depth_to_colour: np.ndarray
    """(4, 4), between the optical frames, in metres."""
    depth_scale: float | None = None
    """Metres per unit. Without it, integers are millimetres and floats are metres."""

    def map_points(self, xy: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
        """(N, 2) depth pixels at the depths (N,) to colour pixels."""
        points = self.depth_camera.pixels_to_rays(xy) * depth_m[:, None]
        return self.camera.points_to_pixels(
            points @ self.depth_to_colour[:3, :3].T + self.depth_to_colour[:3, 3]
        )

    def _sources(self, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_float = depth.dtype.kind == "f"
        shift = self.depth_to_colour[:3, 3] / (self.depth_scale or (1.0 if is_float else 0.001))
        x, y, z = self._rays * depth.astype(np.float32) + shift.astype(np.float32)[:, None, None]
        is_seen = (depth > 0) & (z > 0)
        z[~is_seen] = 1
        table, cells_per_unit = self._lens_table
        columns, rows = (np.where(is_seen, v / z * cells_per_unit + _LENS_TABLE_SIDE / 2, -2) for v in (x, y))
        landed = cv2.remap(table, columns, rows, cv2.INTER_LINEAR, borderValue=(np.nan, np.nan))
        raw = z if is_float else np.rint(z).clip(1, np.iinfo(depth.dtype).max)
        return visible_sources(landed, z, self.size_wh), raw.astype(depth.dtype)

    @cached_property
    def _rays(self) -> np.ndarray:
        """(3, h, w): each depth pixel's ray in the colour camera's axes. NaN where the lens has none."""
        width, height = self.depth_size_wh
        pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2)
        rays = self.depth_camera.pixels_to_rays(pixels)
        back = np.vstack([self.depth_camera.points_to_pixels(row) for row in np.split(rays, height)])
        rays[np.abs(back - pixels).max(axis=1) > 0.5] = np.nan
        return (self.depth_to_colour[:3, :3] @ rays.T).reshape(3, height, width).astype(np.float32)

    @cached_property
    def _lens_table(self) -> tuple[np.ndarray, float]:
        """The colour pixel for each cell of the plane z = 1, far faster to read than to work out."""
        camera, half = self.camera, _LENS_TABLE_SIDE / 2
        reach = max(self.size_wh[0] / camera.fx, self.size_wh[1] / camera.fy)
        cells_per_unit = half / reach
        cells = np.array([[cells_per_unit, 0, half], [0, cells_per_unit, half], [0, 0, 1]])
        table, _ = cv2.initUndistortRectifyMap(
            camera.matrix,
            np.array(camera.distortion),
            np.eye(3),
            cells,
            (_LENS_TABLE_SIDE,) * 2,
            cv2.CV_32FC2,
        )
        # Past the radius where a lens polynomial turns back, points outside the view would land inside it.
        radii = np.linspace(0, 1.5 * reach, 512)
        outwards = np.diff(camera.points_to_pixels(np.c_[radii, 0 * radii, 1 + 0 * radii])[:, 0]) > 0
        offsets = (np.arange(_LENS_TABLE_SIDE) - half) / cells_per_unit
        table[np.hypot(offsets, offsets[:, None]) > radii[np.append(outwards, False).argmin()]] = np.nan
        return table, cells_per_unit


@dataclass(frozen=True, eq=False, kw_only=True)
class Homography(Registration):
    """The paper's projective transform. It ignores parallax, so it is right at one distance only."""

    matrix: np.ndarray
    """(3, 3), from depth pixels to colour pixels."""

    def map_points(self, xy: np.ndarray) -> np.ndarray:
        """(N, 2) depth pixels to colour pixels."""
        return cv2.perspectiveTransform(np.asarray(xy, float)[:, None], self.matrix).reshape(-1, 2)

    def _sources(self, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._fixed_sources, depth

    @cached_property
    def _fixed_sources(self) -> np.ndarray:
        width, height = self.depth_size_wh
        numbers = np.arange(1, width * height + 1, dtype=np.float32).reshape(height, width)
        return (
            cv2.warpPerspective(numbers, self.matrix, self.size_wh, flags=cv2.INTER_NEAREST).astype(np.intp)
            - 1
        )


class MappingTable(Registration):
    """A camera SDK's table (h, w, 2): the colour x and y of each depth pixel, or not finite for none."""

    table: np.ndarray

    def __init__(self, table: np.ndarray, size_wh: tuple[int, int]) -> None:
        if table.ndim != 3 or table.shape[2] != 2 or table.dtype.kind not in "uif":
            raise InputError(
                f"The mapping table is {table.dtype} {table.shape}. Give the colour x and y of each depth "
                "pixel, in the shape (depth height, depth width, 2)."
            )
        if 0 < np.abs(table[np.isfinite(table)]).mean() < 2:
            raise InputError(
                "The mapping table holds shares of the frame. Multiply them by the colour's size."
            )
        super().__init__(depth_size_wh=(table.shape[1], table.shape[0]), size_wh=size_wh)
        self.table = table

    def _sources(self, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return visible_sources(np.where(depth[..., None] > 0, self.table, np.nan), depth, self.size_wh), depth
