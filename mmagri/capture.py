"""What a camera gave for one frame, checked and in fixed units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mmagri.data.cameras import as_camera
from mmagri.data.depth import depth_to_metres
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera


@dataclass(frozen=True)
class Capture:
    bgr: np.ndarray
    """Upright, uint8 (height, width, 3)."""
    depth_m: np.ndarray | None = None
    """float32 (height, width), aligned with the colour. NaN is no reading."""
    ir: np.ndarray | None = None
    """(height, width), aligned with the colour, in the sensor's own units."""
    camera: Camera | None = None

    def __post_init__(self) -> None:
        bgr = self.bgr
        if not isinstance(bgr, np.ndarray) or bgr.dtype != np.uint8 or bgr.shape[2:] != (3,) or not bgr.size:
            given = f"{bgr.dtype} {bgr.shape}" if isinstance(bgr, np.ndarray) else type(bgr).__name__
            raise InputError(f"A frame must be a uint8 BGR array of shape (height, width, 3), not {given}.")

    @classmethod
    def from_raw(
        cls,
        bgr: np.ndarray,
        depth: np.ndarray | None = None,
        ir: np.ndarray | None = None,
        camera: Any = None,
        depth_scale: float | None = None,
    ) -> Self:
        """From arrays as the sensor gives them. `depth_scale` is in metres per unit."""
        depth_m = None if depth is None else depth_to_metres(depth, depth_scale)
        return cls(bgr, depth_m, ir, None if camera is None else as_camera(camera))

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.bgr.shape[1], self.bgr.shape[0]

    def crop(self, box_xyxy: tuple[int, int, int, int]) -> "Capture":
        """The pixels alone, for a network."""
        x1, y1, x2, y2 = box_xyxy
        depth_m, ir = (None if x is None else x[y1:y2, x1:x2] for x in (self.depth_m, self.ir))
        return Capture(self.bgr[y1:y2, x1:x2], depth_m, ir)
