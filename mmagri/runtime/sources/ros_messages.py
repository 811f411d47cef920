"""From ROS messages to frames, for a bag and a live node alike. Messages are read by their fields alone."""

import math
import re
from collections import deque
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from mmagri.data.cameras import as_camera
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.geometry.trajectory import Numbers
from mmagri.runtime.sources.base import Rig, SourceFrame
from mmagri.runtime.sources.ros_images import ColourDecoder, decode_plane

_SAME_TIME_S = 1e-6
_RECTIFIED = re.compile(r"(^|[/_])(rect|undistorted)")
_D405_COLOUR = "color/image_rect_raw"


def stamp_of(message: Any, fallback_s: float) -> float:
    """Return the header's time in seconds, or `fallback_s` where a driver left that at zero."""
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or fallback_s


def frame_name(frame_id: str) -> str:
    """ROS 1 allows a leading slash, which tf ignores."""
    return frame_id.lstrip("/")


def transform_numbers(message: Any) -> Numbers:
    """Return x, y, z, qx, qy, qz and qw of a transform or a pose, bare or inside a stamped message."""
    inner = getattr(message, "transform", message)
    while hasattr(inner, "pose"):
        inner = inner.pose
    if hasattr(inner, "translation"):
        place, turn = inner.translation, inner.rotation
    else:
        place, turn = inner.position, inner.orientation
    return place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w


def is_rectified(image_topic: str) -> bool:
    """Return whether the lens's distortion has been taken out of a topic's images. Only its name says so.

    realsense-ros up to 4.57 names every stream of the depth sensor `image_rect_raw`, and so the D405's
    colour too, which is distorted. Orbbec's `image_undistorted` shares the camera info of the raw image.
    """
    return bool(_RECTIFIED.search(image_topic)) and _D405_COLOUR not in image_topic


def rig_for_topic(rig: Rig, colour_topic: str) -> Rig:
    """Return `rig` with the lens that the user's camera file gives for the images on this topic."""
    if rig.stated_camera is None or not is_rectified(colour_topic):
        return rig
    return replace(rig, camera=as_camera(rig.stated_camera, rectified=True)).with_camera()


def camera_from_info(info: Any, image_topic: str, size_wh: tuple[int, int]) -> Camera | None:
    """Return the camera of images of `size_wh` on `image_topic`, or None if `info` is uncalibrated.

    A rectified image has the projection's intrinsics and no distortion.
    """
    matrix, projection, distortion = (
        (info.k, info.p, info.d) if hasattr(info, "k") else (info.K, info.P, info.D)
    )
    if not matrix[0]:
        return None
    stated: dict[str, Any] = {"K": tuple(matrix), "P": tuple(projection), "D": tuple(distortion)}
    stated["model"] = info.distortion_model
    stated["size_wh"] = info.width, info.height
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    # Some drivers calibrate the binned image itself, and still state the binning.
    is_whole = stated["size_wh"] == tuple(size_wh)
    if not is_whole:
        stated |= {"binning_x": info.binning_x, "binning_y": info.binning_y}
    return _camera(tuple(stated.items()), (0, 0, 0, 0) if is_whole else roi, is_rectified(image_topic))


@lru_cache(maxsize=8)
def _camera(stated: tuple[tuple[str, Any], ...], roi: tuple[int, int, int, int], rectified: bool) -> Camera:
    """Drivers repeat the same camera info with every frame."""
    region = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    return as_camera(dict(stated, roi=region), rectified)


class RecentMessages:
    """One topic's latest messages, to be matched with another topic's by time."""

    def __init__(self, maxlen: int = 60) -> None:
        self._stamped: deque[tuple[float, Any]] = deque(maxlen=maxlen)

    def add(self, seconds: float, message: Any) -> None:
        self._stamped.append((seconds, message))

    def reaches(self, seconds: float) -> bool:
        """Whether no later message can be nearer to this time."""
        return bool(self._stamped) and self._stamped[-1][0] >= seconds

    def nearest(self, seconds: float, within_s: float = math.inf) -> Any:
        """Return the message nearest in time, or None. Older ones that came before it are dropped."""
        if not self._stamped:
            return None
        best = min(self._stamped, key=lambda stamped: abs(stamped[0] - seconds))
        while self._stamped[0] is not best and self._stamped[0][0] <= best[0]:
            self._stamped.popleft()
        return best[1] if abs(best[0] - seconds) <= within_s + _SAME_TIME_S else None


class FrameAssembler:
    """Decodes the matched messages of one camera's stream, and aligns them."""

    def __init__(self, rig: Rig, source_name: str, sync_ms: float = 20.0) -> None:
        self._rig, self._source_name, self._sync_ms = rig, source_name, sync_ms
        self._align = rig.aligner()
        self._decode_colour = ColourDecoder()

    def assemble(
        self,
        index: int,
        seconds: float,
        colour: Any,
        depth: Any = None,
        ir: Any = None,
        camera: Camera | None = None,
        expects_depth: bool = False,
    ) -> SourceFrame:
        """Return the frame of these image messages. Raises InputError if they cannot make one."""
        bgr = self._decode_colour(colour)
        depth_values, ir_values = (self._plane(message, colour) for message in (depth, ir))
        no_xyz = self._missing("depth") if expects_depth and depth is None else None
        if depth_values is not None:
            depth_values, ir_values = self._align(depth_values, ir_values)
        elif self._rig.registration:  # infrared is aligned through the depth
            ir_values = None
        for channel, values in (("depth", depth_values), ("ir", ir_values)):
            if channel in self._rig.channels and values is None:
                raise InputError(f"{self._missing(channel)}, and the model reads it. Raise --sync-ms.")
        capture = Capture.from_raw(bgr, depth_values, ir_values, camera, self._rig.depth_scale)
        return SourceFrame(capture, self._source_name, index, round(seconds, 6), no_xyz)

    def _plane(self, message: Any, colour: Any) -> np.ndarray | None:
        if message is None:
            return None
        own_frame, colour_frame = frame_name(message.header.frame_id), frame_name(colour.header.frame_id)
        if own_frame != colour_frame and not self._rig.registration:
            raise InputError(
                f"an image in the frame {own_frame!r} is not aligned with the colour in {colour_frame!r}. "
                "Use the camera's aligned topic, or give a registration from `mmagri register`."
            )
        return decode_plane(message)

    def _missing(self, channel: str) -> str:
        return f"no {channel} image is within {self._sync_ms:g} ms of this frame"
