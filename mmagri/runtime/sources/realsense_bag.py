"""What a recording of the RealSense Viewer or SDK says of its own camera: lenses, extrinsics and depth unit.

Its streams are not aligned, whatever their frame ids say. SDKs up to 2.57 write a ROS 1 `.bag` with ROS's
messages for these facts. Later ones write a `.db3` with `key=value;` strings.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from mmagri.data.cameras import as_camera
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.geometry.registration import Reprojection
from mmagri.geometry.trajectory import pose_matrix
from mmagri.runtime.sources.base import Rig
from mmagri.runtime.sources.ros_messages import transform_numbers
from mmagri.runtime.sources.ros_reader import BagReader

_IMAGE_TOPIC = re.compile(r"(?P<stream>(?P<sensor>/device_\d+/sensor_\d+)/\w+)/image/data(/compressed\w*)?")


def is_realsense_topic(image_topic: str) -> bool:
    return bool(_IMAGE_TOPIC.fullmatch(image_topic))


def is_right_infrared(image_topic: str) -> bool:
    """Only the left infrared camera shares the depth's pixels."""
    return is_realsense_topic(image_topic) and "/Infrared_2/" in image_topic


def complete_rig(rig: Rig, reader: BagReader, colour_topic: str, depth_topic: str | None) -> Rig:
    """Return `rig` with whatever the recording states and the user did not."""
    try:
        colour = _Stream(reader, colour_topic)
        rig = replace(rig, camera=rig.camera or colour.camera())
        if depth_topic is None or not is_realsense_topic(depth_topic):
            return rig
        depth = _Stream(reader, depth_topic)
        registration = rig.registration or _registration(depth, colour)
        return replace(rig, registration=registration, depth_scale=rig.depth_scale or depth.depth_scale())
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = error if isinstance(error, InputError) else f"its calibration cannot be read ({error!r})."
        raise InputError(f"{reader.path}: {cause}") from error


def capture_times(reader: BagReader, image_topic: str) -> dict[float, float]:
    """Return the images' capture times by the times at which they were recorded, both in seconds.

    In a `.db3` the header holds the time of arrival, by which colour and depth may be frames apart. The
    capture time is in the metadata that is recorded with each image. Any other topic gives no times.
    """
    parts = _IMAGE_TOPIC.fullmatch(image_topic)
    metadata_topic = f"{parts['stream']}/image/metadata" if parts else ""
    if reader.types.get(metadata_topic) != "String":
        return {}
    times = {}
    for record in reader.records([metadata_topic]):
        milliseconds = record.message and re.search(r"(?:^|;)timestamp=(\d+\.?\d*)", record.message.data)
        if milliseconds:
            times[record.recorded_s] = float(milliseconds[1]) / 1000
    return times


def extrinsics_matrix(rotation: Any, translation: Any) -> np.ndarray:
    """Return the SDK's extrinsics, whose rotation is nine numbers by column, as a (4, 4) matrix."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.array(rotation, float).reshape(3, 3).T, np.array(translation, float)
    return matrix


class _Stream:
    def __init__(self, reader: BagReader, image_topic: str) -> None:
        self._reader = reader
        self._topic = _IMAGE_TOPIC.fullmatch(image_topic) or {"stream": "", "sensor": ""}

    def camera(self) -> Camera | None:
        info = self._first(rf"{self._topic['stream']}/(info/)?camera_info")
        if info is None:
            return None
        return as_camera(_fields(info.data) if hasattr(info, "data") else info)

    def from_reference(self) -> np.ndarray | None:
        """(4, 4), from the device's reference stream to this one."""
        stored = self._first(rf"{self._topic['stream']}/tf/\w+")
        if stored is None:
            return None
        if hasattr(stored, "data"):
            return extrinsics_matrix(**_fields(stored.data))
        return pose_matrix(transform_numbers(stored))

    def depth_scale(self) -> float | None:
        stored = self._first(rf"{self._topic['sensor']}/option/Depth[ _]Units/value")
        return None if stored is None else float(f"{float(stored.data):.6g}")  # it was a float32

    def _first(self, pattern: str) -> Any:
        topic = next((name for name in self._reader.types if re.fullmatch(pattern, name)), None)
        return None if topic is None else next(self._reader.first_messages(topic), None)


def _registration(depth: _Stream, colour: _Stream) -> Reprojection:
    depth_camera, camera = depth.camera(), colour.camera()
    to_depth, to_colour = depth.from_reference(), colour.from_reference()
    if depth_camera is None or camera is None or to_depth is None or to_colour is None:
        raise InputError(
            "the recording lacks the lenses or extrinsics that align its depth. Give a --registration from "
            "`mmagri register`, or do without depth with --depth-topic none."
        )
    return reprojection(depth_camera, camera, to_colour @ np.linalg.inv(to_depth))


def reprojection(depth_camera: Camera, camera: Camera, depth_to_colour: np.ndarray) -> Reprojection:
    """Return the registration of a RealSense, whose intrinsics always state their size."""
    assert depth_camera.size_wh and camera.size_wh
    return Reprojection(
        depth_size_wh=depth_camera.size_wh,
        size_wh=camera.size_wh,
        camera=camera,
        depth_camera=depth_camera,
        depth_to_colour=depth_to_colour,
    )


def _fields(text: str) -> dict[str, Any]:
    """`a=1;b=2,3` as {"a": "1", "b": ["2", "3"]}."""
    pairs = (field.split("=", 1) for field in text.split(";") if field)
    return {key: value.split(",") if "," in value else value for key, value in pairs}
