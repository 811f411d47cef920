"""The calibration file. A stored format: see docs/registration.md."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.card import check_depth_scale
from mmagri.data.cameras import as_camera
from mmagri.data.images import MAX_PIXELS
from mmagri.data.registration.stored import check_version, read_stored, rigid_motion, square_matrix
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.geometry.registration import Homography, Registration, Reprojection

FORMAT_VERSION = 1
_COMMAND = "mmagri register calibrate"
_MAX_DEPTH_PIXELS = 2**24
_MAX_BASELINE_M = 2.0


def load_registration(path: str | os.PathLike[str], method: str = "depth") -> Registration:
    """Open a file of `mmagri register calibrate`. `method` is `depth` or `homography`."""
    return read_stored(
        Path(path), lambda stored: Calibration.from_json(stored).registration(method), _COMMAND
    )


@dataclass(frozen=True, eq=False)
class Calibration:
    """Both cameras know their `size_wh`."""

    colour_camera: Camera
    depth_camera: Camera
    depth_to_colour: np.ndarray
    homography: np.ndarray | None = None
    depth_scale: float | None = None

    def registration(self, method: str) -> Registration:
        if method not in ("depth", "homography"):
            raise InputError(f"there is no method {method!r}. Name `depth` or `homography`.")
        return self.by_depth() if method == "depth" else self.by_homography()

    def by_depth(self) -> Reprojection:
        return Reprojection(
            depth_camera=self.depth_camera,
            depth_to_colour=self.depth_to_colour,
            depth_scale=self.depth_scale,
            **self._frames(),
        )

    def by_homography(self) -> Homography:
        if self.homography is None:
            raise InputError("the calibration holds no homography. Use the method `depth`.")
        return Homography(matrix=self.homography, **self._frames())

    def _frames(self) -> dict[str, Any]:
        colour = self.colour_camera
        return {"camera": colour, "size_wh": colour.size_wh, "depth_size_wh": self.depth_camera.size_wh}

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "colour_camera": self.colour_camera.to_json(),
            "depth_camera": self.depth_camera.to_json(),
            "depth_to_colour": self.depth_to_colour.tolist(),
            "homography": None if self.homography is None else self.homography.tolist(),
            "depth_scale": self.depth_scale,
        }

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Raises KeyError, TypeError or ValueError."""
        check_version(stored, FORMAT_VERSION, "registration", _COMMAND)
        transform = rigid_motion(stored, "depth_to_colour")
        if np.linalg.norm(transform[:3, 3]) > _MAX_BASELINE_M:
            raise ValueError(
                f"the cameras are over {_MAX_BASELINE_M:g} m apart: depth_to_colour is in metres"
            )
        homography = None if stored.get("homography") is None else square_matrix(stored, "homography", 3)
        if homography is not None and np.linalg.matrix_rank(homography) < 3:
            raise ValueError("the homography has no inverse")
        check_depth_scale(scale := stored.get("depth_scale"))
        colour = _camera(stored, "colour_camera", MAX_PIXELS)
        return cls(colour, _camera(stored, "depth_camera", _MAX_DEPTH_PIXELS), transform, homography, scale)


def _camera(stored: dict[str, Any], key: str, max_pixels: int) -> Camera:
    try:
        camera = as_camera({**stored[key]})
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
    if camera.size_wh is None or camera.size_wh[0] * camera.size_wh[1] > max_pixels:
        raise ValueError(f"{key} needs a size_wh, of no more than {max_pixels:,} pixels")
    return camera
