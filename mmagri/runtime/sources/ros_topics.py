"""Which of a bag's topics hold the colour, the depth, the infrared and the intrinsics."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.runtime.sources.base import Rig, Topics
from mmagri.runtime.sources.realsense_bag import is_realsense_topic, is_right_infrared
from mmagri.runtime.sources.ros_images import has_depth_encoding, is_plane, layout_of
from mmagri.runtime.sources.ros_messages import camera_from_info, frame_name
from mmagri.runtime.sources.ros_reader import BagReader

NO_TOPIC = "none"
_TRANSPORT = re.compile(r"/compressed(Depth)?$")
_INFRARED = re.compile(r"(^|[/_])(ir|infra\d?|infrared)($|[/_])", re.IGNORECASE)
_NOT_DEPTH = re.compile(
    r"confidence|disparity|thermal|temperature|amplitude|intensity|label|segment", re.IGNORECASE
)
_VIDEO_TYPE = re.compile(r"FFMPEGPacket|CompressedVideo|^Packet$")
_ALIGNED_PX = 2.0


@dataclass(frozen=True)
class ImageTopic:
    name: str
    frame_id: str
    size_wh: tuple[int, int]
    kind: str
    """`colour`, `grey`, `depth`, `ir`, `measurement` (encoded as depth, but not so named) or `other`."""

    def __str__(self) -> str:
        return f"{self.name} ({self.size_wh[0]}x{self.size_wh[1]}, frame {self.frame_id!r})"


def _plane_kind(topic: str, is_deep: bool, is_measurement: bool) -> str:
    if _INFRARED.search(topic):
        return "ir"
    if not is_deep:
        return "grey"
    if _NOT_DEPTH.search(topic):
        return "other"
    if "depth" in topic.lower():
        return "depth"
    return "measurement" if is_measurement else "other"


class TopicChoice:
    def __init__(self, reader: BagReader, named: Topics, rig: Rig) -> None:
        self._reader, self._rig = reader, rig
        self._faults = {
            name: f"{type_name} video is not read. Record Image or CompressedImage."
            for name, type_name in reader.other_types.items()
            if _VIDEO_TYPE.search(type_name)
        }
        self._images = [
            x for name in reader.topics_of("Image", "CompressedImage") if (x := self._look_at(name))
        ]
        # Grey is the colour only in a bag that has no other: a topic that cannot be read may be the real one.
        may_hide_colour = any("depth" not in name.lower() for name in self._faults)
        grey = [] if may_hide_colour else self._of_kind("grey")
        colour = self._choose("colour", named.colour, self._of_kind("colour") or grey)
        if colour is None:
            raise InputError(
                f"{reader.path} has no colour images that can be read. {self._listing()} "
                "To use a grey topic, name it with --colour-topic."
            )
        self.colour = colour
        self.info = self._choose_info(named.info)
        self.camera = rig.camera or self._first_camera(self.info, colour)
        self.depth = self._choose_plane("depth", named.depth)
        self.ir = self._choose_plane("ir", named.ir) if "ir" in rig.channels else None

    def _look_at(self, name: str) -> ImageTopic | None:
        self._faults[name] = "its messages are damaged."
        for message in self._reader.first_messages(name):
            try:
                layout, is_deep, size_wh = layout_of(message)
            except InputError as error:
                self._faults[name] = str(error)
                continue
            del self._faults[name]
            kind = _plane_kind(name, is_deep, has_depth_encoding(message)) if is_plane(layout) else "colour"
            return ImageTopic(name, frame_name(message.header.frame_id), size_wh, kind)
        return None

    def _of_kind(self, kind: str) -> list[ImageTopic]:
        """Of one image's raw and compressed topics, the one with more frames, or else the raw one."""
        by_image: dict[str, ImageTopic] = {}
        for topic in sorted(self._images, key=lambda topic: -self._reader.counts[topic.name]):
            if topic.kind == kind:
                by_image.setdefault(_TRANSPORT.sub("", topic.name), topic)
        return list(by_image.values())

    def _choose(self, role: str, name: str | None, candidates: list[ImageTopic]) -> ImageTopic | None:
        if name == NO_TOPIC:
            return None
        if name:
            candidates = [topic for topic in self._images if topic.name.lstrip("/") == name.lstrip("/")]
            if not candidates:
                raise InputError(f"{self._reader.path} has no readable images on {name}. {self._listing()}")
        if len(candidates) > 1:
            raise InputError(
                f"{self._reader.path} has several {role} topics: {', '.join(map(str, candidates))}. Name one "
                f"with --{role}-topic."
            )
        return candidates[0] if candidates else None

    def _choose_plane(self, role: str, name: str | None) -> ImageTopic | None:
        found = self._of_kind(role)
        if role == "depth" and not found:
            found = [topic for topic in self._of_kind("measurement") if self._is_usable(topic)]
        topic = self._choose(role, name, [x for x in found if self._is_usable(x)] or found[:1])
        if topic and not self._is_usable(topic):
            expected = self._rig.registration
            if expected:
                raise InputError(
                    f"{self._reader.path}: {topic} is not what the registration is for, which is unaligned "
                    f"frames of {expected.depth_size_wh[0]}x{expected.depth_size_wh[1]}."
                )
            raise InputError(
                f"{self._reader.path}: {topic} is not aligned with {self.colour}: its frame, size or "
                "intrinsics differ. Record the camera's aligned topic, give a --registration from "
                f"`mmagri register`, or do without it with --{role}-topic {NO_TOPIC}."
            )
        if topic is None and role in self._rig.channels:
            raise InputError(
                f"The model reads {role}, and {self._reader.path} gives none. Name it with --{role}-topic. "
                f"{self._listing()}"
            )
        return topic

    def _is_usable(self, topic: ImageTopic) -> bool:
        """Aligned depth must not be registered a second time."""
        if is_realsense_topic(topic.name):  # never aligned, but the recording holds its registration
            return not is_right_infrared(topic.name)
        is_aligned = self._is_aligned(topic)
        if registration := self._rig.registration:
            return topic.size_wh == registration.depth_size_wh and not (is_aligned and topic.frame_id)
        return is_aligned

    def _is_aligned(self, topic: ImageTopic) -> bool:
        """Its own camera info, if it has any, also tells rectified depth from distorted colour."""
        if (topic.frame_id, topic.size_wh) != (self.colour.frame_id, self.colour.size_wh):
            return False
        cameras: list[Camera | None] = []
        with suppress(InputError):
            cameras = [self._first_camera(self._info_beside(x), x) for x in (topic, self.colour)]
        if not cameras or cameras[0] is None or cameras[1] is None:
            return True
        pixels = np.array([(0.1, 0.1), (0.9, 0.1), (0.5, 0.5), (0.1, 0.9), (0.9, 0.9)]) * topic.size_wh
        seen = cameras[1].points_to_pixels(cameras[0].pixels_to_rays(pixels))
        return bool(np.abs(seen - pixels).max() <= _ALIGNED_PX)

    def _choose_info(self, name: str | None) -> str | None:
        known = self._reader.topics_of("CameraInfo")
        if name == NO_TOPIC or self._rig.camera or is_realsense_topic(self.colour.name):
            return None
        if name:
            if named := [topic for topic in known if topic.lstrip("/") == name.lstrip("/")]:
                return named[0]
            raise InputError(
                f"{self._reader.path} has no camera info on {name}. It has: {', '.join(known) or 'none'}."
            )
        if beside := self._info_beside(self.colour):
            return beside
        fitting = [topic for topic in known if self._describes(topic, self.colour)]
        if len(fitting) > 1:
            raise InputError(
                f"{self._reader.path} has camera info on {', '.join(fitting)}. Name one with --info-topic."
            )
        return fitting[0] if fitting else None

    def _info_beside(self, image: ImageTopic) -> str | None:
        """By ROS's convention, unless it is another camera's."""
        name = re.sub("[^/]*$", "camera_info", _TRANSPORT.sub("", image.name), count=1)
        info = (
            next(self._reader.first_messages(name), None)
            if name in self._reader.topics_of("CameraInfo")
            else None
        )
        return name if info and frame_name(info.header.frame_id) in ("", image.frame_id) else None

    def _describes(self, info_topic: str, image: ImageTopic) -> bool:
        info = next(self._reader.first_messages(info_topic), None)
        if info is None or frame_name(info.header.frame_id) != image.frame_id:
            return False
        is_reduced = max(info.binning_x, info.binning_y) > 1 or info.roi.width > 0
        return is_reduced or (info.width, info.height) == image.size_wh

    def _first_camera(self, info_topic: str | None, image: ImageTopic) -> Camera | None:
        info = next(self._reader.first_messages(info_topic), None) if info_topic else None
        try:
            camera = camera_from_info(info, image.name, image.size_wh) if info else None
            if camera:
                camera.check_frame(image.size_wh)
        except InputError as error:
            raise InputError(
                f"{self._reader.path}, {info_topic}: {error} --camera FILE takes this topic's place."
            ) from error
        return camera

    def _listing(self) -> str:
        faults = "".join(f" {name}: {fault}" for name, fault in self._faults.items())
        return f"Its image topics: {', '.join(map(str, self._images)) or 'none'}.{faults}"

    @property
    def passed_over(self) -> list[str]:
        """The topics that might have been the depth, each with why it was not taken."""
        unread = [f"{name}: {fault}" for name, fault in self._faults.items()]
        unclear = self._of_kind("measurement") + self._of_kind("other")
        return unread + [
            f"{topic} is not used. If it is depth, name it with --depth-topic." for topic in unclear
        ]
