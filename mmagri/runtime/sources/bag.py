"""A ROS bag's frames: each colour image with the depth, infrared, intrinsics and pose of its header time."""

import math
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.runtime.sources.base import Rig, Source, SourceFrame
from mmagri.runtime.sources.ros_images import decode_colour, decode_plane
from mmagri.runtime.sources.ros_poses import BagPoses
from mmagri.runtime.sources.ros_reader import BagReader, Record, frame_name
from mmagri.runtime.sources.ros_topics import ImageTopic, TopicChoice, Topics, camera_from_info

WAITING_FRAMES = 30
"""A colour image waits for its partners until so many more have come. That bounds the memory."""
_KEPT_PARTNERS = 60


class _Recent:
    """One topic's latest messages."""

    def __init__(self) -> None:
        self.records: deque[Record] = deque(maxlen=_KEPT_PARTNERS)

    def reaches(self, seconds: float) -> bool:
        return bool(self.records) and self.records[-1].seconds >= seconds

    def nearest(self, seconds: float) -> Record | None:
        """Those that came before it are dropped, unless they are later by their headers."""
        best = min(self.records, key=lambda record: abs(record.seconds - seconds), default=None)
        while best and self.records[0] is not best and self.records[0].seconds <= best.seconds:
            self.records.popleft()
        return best


class Bag(Source):
    def __init__(self, path: Path, rig: Rig, named: Topics) -> None:
        super().__init__(rig)
        if not 0 <= named.sync_ms < math.inf:
            raise InputError(f"--sync-ms is {named.sync_ms:g}. Give 0 or more milliseconds.")
        self.path, self._named, self._align = path, named, rig.aligner()
        self._reader = BagReader(path)
        try:
            self._chosen = chosen = TopicChoice(self._reader, named, rig)
            self._poses = None
            if named.pose or named.robot_frame:
                self._poses = BagPoses(self._reader, chosen.colour.frame_id, named.pose, named.robot_frame)
            if (self._poses or rig.poses) and chosen.camera is None:
                raise InputError(f"Poses need intrinsics, and {path} has none. Give them with --camera.")
        except BaseException:
            self.close()
            raise
        self.length = self._reader.counts[chosen.colour.name]
        if self.length > 1 and self._reader.duration_s > 1e-3:
            self.fps = (self.length - 1) / self._reader.duration_s
        self._partners: dict[str, _Recent] = {}
        self._remark()

    def close(self) -> None:
        self._reader.close()

    def owns(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.path.resolve())

    def _remark(self) -> None:
        chosen = self._chosen
        used = {
            "Colour": chosen.colour.name,
            "Depth": chosen.depth.name if chosen.depth else "none",
            "Infrared": chosen.ir and chosen.ir.name,
            "Intrinsics": "given" if self.rig.camera else chosen.info if chosen.camera else "none",
            "xyz in": self._poses and self._poses.robot_frame,
        }
        self.remarks.append(" ".join(f"{title}: {name}." for title, name in used.items() if name))
        if chosen.depth is None and self._named.depth is None:
            self.remarks += chosen.unread_depth

    def _frames(self) -> Iterator[SourceFrame]:
        for index, colour in self._colours_in_time():
            try:
                yield self._assemble(index, colour)
            except InputError as error:
                self.report(f"{self.path}, frame {index}: {error}")

    def _colours_in_time(self) -> Iterator[tuple[int, Record]]:
        """Each colour image, once its partners have been read. They may be recorded before or after it."""
        chosen, poses = self._chosen, self._poses
        names = [topic.name for topic in (chosen.depth, chosen.ir) if topic]
        # Camera info that was latched holds for every frame, and is not waited for.
        names += [chosen.info] if chosen.info and self._reader.counts[chosen.info] > 1 else []
        self._partners = {name: _Recent() for name in names}
        waiting: deque[tuple[int, Record]] = deque()
        index = 0
        try:
            for record in self._reader.records(
                {chosen.colour.name, *names, *(poses.topics if poses else ())}
            ):
                if record.message is None:
                    self.report(
                        f"{self.path}: a message on {record.topic} at {record.recorded_s:.3f} s is damaged."
                    )
                elif record.topic == chosen.colour.name:
                    waiting.append((index, record))
                elif record.topic in self._partners:
                    self._partners[record.topic].records.append(record)
                elif poses:
                    poses.add(record)
                index += record.topic == chosen.colour.name
                while waiting and (len(waiting) > WAITING_FRAMES or self._is_complete(waiting[0][1].seconds)):
                    yield waiting.popleft()
        except InputError as error:
            self.report(str(error))
        yield from waiting

    def _is_complete(self, seconds: float) -> bool:
        has_pose = self._poses is None or self._poses.reaches(seconds)
        return has_pose and all(recent.reaches(seconds) for recent in self._partners.values())

    def _assemble(self, index: int, colour: Record) -> SourceFrame:
        chosen, seconds = self._chosen, colour.seconds
        bgr = decode_colour(colour.message)
        _check_frame_id(colour, chosen.colour)
        depth, ir = (self._plane(topic, seconds) for topic in (chosen.depth, chosen.ir))
        no_xyz = None
        if depth is not None:
            depth, ir = self._align(depth, ir)
        elif chosen.depth:
            no_xyz, ir = self._no_partner("depth"), None if self.rig.registration else ir
        for channel, plane in (("depth", depth), ("ir", ir)):
            if channel in self.rig.channels and plane is None:
                raise InputError(f"{self._no_partner(channel)}, and the model reads it. Raise --sync-ms.")
        capture = Capture.from_raw(bgr, depth, ir, self._camera(seconds), self.rig.depth_scale)
        frame = SourceFrame(capture, self.path.resolve().name, index, round(seconds, 6), no_xyz)
        return frame.posed(self._poses.at(seconds)) if self._poses else frame

    def _no_partner(self, channel: str) -> str:
        return f"no {channel} image is within {self._named.sync_ms:g} ms of this frame"

    def _plane(self, topic: ImageTopic | None, seconds: float) -> np.ndarray | None:
        record = self._partners[topic.name].nearest(seconds) if topic else None
        if not topic or not record or abs(record.seconds - seconds) > self._named.sync_ms / 1000 + 1e-6:
            return None
        _check_frame_id(record, topic)
        return decode_plane(record.message)

    def _camera(self, seconds: float) -> Camera | None:
        recent = self._partners.get(self._chosen.info or "")
        info = recent.nearest(seconds) if recent else None
        return camera_from_info(info.message, self._chosen.colour.name) if info else self._chosen.camera


def _check_frame_id(record: Record, topic: ImageTopic) -> None:
    """Alignment and poses were judged by the topic's first image."""
    if (frame_id := frame_name(record.message.header.frame_id)) != topic.frame_id:
        raise InputError(f"{topic} changed to the frame {frame_id!r}. Record one camera on each topic.")
