"""What a camera gave for one frame, checked and in fixed units."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from typing_extensions import Self

from mmagri.data.cameras import as_camera
from mmagri.data.depth import (
    CHANNEL_TITLES,
    as_plane,
    check_range,
    depth_to_metres,
    find_channel,
    missing_message,
    read_beside,
    warn_if_far,
)
from mmagri.data.images import read_image
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

BLANK_FRAME = "the frame is blank"
FROZEN_FRAME = "the frame repeats an earlier one"
_BLACK_MEAN, _BLACK_MAX = 8, 24
"""Grey levels under which a frame holds only the noise of a covered lens or a failed lamp."""


@dataclass(frozen=True)
class Capture:
    bgr: np.ndarray
    """Upright, uint8 (height, width, 3)."""
    depth_m: np.ndarray | None = None
    """float32 (height, width), aligned with the colour. NaN is no reading."""
    ir: np.ndarray | None = None
    """(height, width), aligned with the colour, in the sensor's own units."""
    camera: Camera | None = None
    is_unit_assumed: bool = False
    """Nothing stated the depth's unit, so it holds only if the targets that it places bear it out."""
    timestamp: float | None = None
    """The capture time in seconds, on a stream."""
    is_frozen: bool = False
    """On a stream: the colour or the depth repeats that of an earlier frame."""
    no_xyz: str | None = None
    """On a stream with depth: why this frame's depth or pose is missing."""

    def __post_init__(self) -> None:
        bgr = self.bgr
        if not isinstance(bgr, np.ndarray) or bgr.dtype != np.uint8 or bgr.shape[2:] != (3,) or not bgr.size:
            given = f"{bgr.dtype} {bgr.shape}" if isinstance(bgr, np.ndarray) else type(bgr).__name__
            raise InputError(f"A frame must be a uint8 BGR array of shape (height, width, 3), not {given}.")
        if self.depth_m is not None and self.depth_m.dtype.kind != "f":
            raise InputError("`depth_m` is float metres. Give a sensor's own array to Capture.from_raw.")
        for title, plane in (("depth", self.depth_m), ("infrared", self.ir)):
            if plane is not None and plane.shape != bgr.shape[:2]:
                raise InputError(
                    f"The {title} is {'x'.join(map(str, plane.shape[::-1]))} and the colour is "
                    f"{bgr.shape[1]}x{bgr.shape[0]}, so they are not aligned. Align them with "
                    "`mmagri register` or the camera's SDK: resizing is not enough."
                )

    @classmethod
    def from_raw(
        cls,
        bgr: np.ndarray,
        depth: np.ndarray | None = None,
        ir: np.ndarray | None = None,
        camera: Any = None,
        depth_scale: float | None = None,
    ) -> Self:
        """Build one from a sensor's arrays. `depth_scale`, in metres per unit, yields to the camera's own."""
        ir = None if ir is None else as_plane(ir, "ir")
        capture = cls(bgr, None, ir, None if camera is None else as_camera(camera))
        return capture if depth is None else capture.with_depth(depth, depth_scale)

    def with_depth(self, depth: np.ndarray, depth_scale: float | None) -> Self:
        """Return a copy that has the sensor's `depth`, in metres. Raises InputError if it is absurd."""
        scale = (self.camera and self.camera.depth_scale) or depth_scale
        depth_m = depth_to_metres(depth, scale)
        check_range(depth_m)
        if scale is None and depth.dtype.kind != "f":
            warn_if_far(depth_m)
        return replace(self, depth_m=depth_m, is_unit_assumed=scale is None)

    @cached_property
    def is_blank(self) -> bool:
        """Whether the frame is of one colour, or black but for noise and without infrared to see by."""
        bgr = self.bgr
        if self.ir is None and bgr[::16, ::16].mean() < _BLACK_MEAN:
            return bool(cv2.blur(bgr, (3, 3)).max() < _BLACK_MAX)  # the blur takes out hot pixels
        return bool((bgr[0] == bgr[0, 0]).all() and (bgr == bgr[0]).all())

    @property
    def no_measurement(self) -> str | None:
        """Why the frame says nothing about the present scene, or None if it does."""
        if self.is_blank:
            return BLANK_FRAME
        return FROZEN_FRAME if self.is_frozen else None

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.bgr.shape[1], self.bgr.shape[0]

    def crop(self, box_xyxy: tuple[int, int, int, int]) -> "Capture":
        """The pixels alone, for a network."""
        x1, y1, x2, y2 = box_xyxy
        depth_m, ir = (None if x is None else x[y1:y2, x1:x2] for x in (self.depth_m, self.ir))
        return Capture(self.bgr[y1:y2, x1:x2], depth_m, ir)


def read_capture(
    photo: Path,
    channels: Collection[str] = ("rgb",),
    depth_scale: float | None = None,
    camera: Any = None,
    content: bytes | None = None,
) -> Capture:
    """A photo with the files of its `channels`, which must exist. `content` stands in for the photo's file.

    With a `camera`, depth is also read where there is some, since it places the targets.
    """
    capture = Capture.from_raw(read_image(photo, content), camera=camera)
    for channel in CHANNEL_TITLES:
        if channel not in channels and (channel != "depth" or camera is None):
            continue
        if path := find_channel(photo, channel):
            capture = with_channel(capture, channel, path, read_beside(photo, path, content), depth_scale)
        elif channel in channels:
            raise InputError(f"{photo}: {missing_message(photo, channel)}")
    return capture


def with_channel(
    capture: Capture, channel: str, path: Path, values: np.ndarray, depth_scale: float | None
) -> Capture:
    """`capture` with the `values` that were read from `path`, which a refusal names."""
    try:
        if channel == "depth":
            return capture.with_depth(values, depth_scale)
        return replace(capture, ir=as_plane(values, channel))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
