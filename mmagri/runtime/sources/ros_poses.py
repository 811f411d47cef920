"""The colour camera's pose through a bag: from tf, or from a topic of poses."""

from collections import deque
from typing import Any

import numpy as np

from mmagri.errors import InputError
from mmagri.geometry.trajectory import FrameTree, Numbers, is_pose, pose_matrix
from mmagri.runtime.sources.base import Topics
from mmagri.runtime.sources.ros_messages import frame_name, stamp_of, transform_numbers
from mmagri.runtime.sources.ros_reader import BagReader, Record
from mmagri.runtime.sources.ros_topics import ImageTopic

_POSE_TYPES = ("PoseStamped", "PoseWithCovarianceStamped", "Odometry", "TransformStamped")
_COMPARED_POSES = 200
_SAME_POSE = 0.005
"""In metres, and in the entries of a rotation matrix."""


class BagPoses:
    """The poses of the colour's optical frame, or with `of_flange` those of the arm that carries it."""

    def __init__(self, reader: BagReader, colour: ImageTopic, named: Topics, of_flange: bool = False) -> None:
        self._reader, self._colour, self._pose_topic = reader, colour, named.pose
        self._ranks = _rank_tf_topics(reader, colour.name, named.tf)
        self._best_ranks: dict[str, int] = {}
        self._static_topics = [topic for topic in self._ranks if topic.endswith("tf_static")]
        self.topics = [topic for topic in self._ranks if topic not in self._static_topics]
        """Those whose records `add` needs."""
        self._posed_frame: str | None = None
        self.robot_frame = frame_name(named.robot_frame or "")
        self._followed_frame = frame_name(named.pose_frame or "") if of_flange else colour.frame_id
        if named.pose:
            self._follow_topic(named.pose, frame_name(named.pose_frame or ""), of_flange)
        elif of_flange != bool(named.pose_frame):
            raise InputError(
                "With tf alone, --hand-eye and --pose-frame go together: the second names the arm's flange."
            )
        self._check_joined()
        self._restart()

    def add(self, record: Record) -> None:
        if record.topic == self._pose_topic and self._posed_frame is not None:
            parent = frame_name(record.message.header.frame_id or record.topic)
            self._tree.add(parent, self._posed_frame, transform_numbers(record.message), record.seconds)
            return
        for link in self._own_links(record):
            self._tree.add(*_named(link), stamp_of(link, record.recorded_s))

    def reaches(self, seconds: float) -> bool:
        return self._tree.reaches(self._followed_frame, self.robot_frame, seconds)

    def at(self, seconds: float) -> np.ndarray | None:
        """Return the (4, 4) pose in the robot's frame, or None. Ask for times in order."""
        while self._remounts and self._remounts[0][0] <= seconds:
            self._tree.add(*_named(self._remounts.popleft()[1]))
        return self._tree.pose(self._followed_frame, self.robot_frame, seconds)

    def _own_links(self, record: Record) -> list[Any]:
        """Without those that the pose topic gives, or a tf topic nearer to the camera's namespace."""
        rank, links = self._ranks[record.topic], []
        for link in record.message.transforms:
            child = frame_name(link.child_frame_id)
            best = self._best_ranks.setdefault(child, rank)
            if rank > best:
                self._best_ranks[child] = rank
                self._tree.remove(child)
            if rank >= best and child != self._posed_frame:
                links.append(link)
        return links

    def _restart(self) -> None:
        """A fixed link holds from the start, whenever it was recorded, and until it is published anew."""
        self._tree = FrameTree()
        versions: dict[str, list[tuple[float, Any]]] = {}
        records = [record for record in self._reader.records(self._static_topics) if record.message]
        for record in sorted(records, key=lambda record: -self._ranks[record.topic]):
            for link in self._own_links(record):
                known = versions.setdefault(frame_name(link.child_frame_id), [])
                seconds = stamp_of(link, record.recorded_s)
                if known and seconds <= known[-1][0]:  # a publisher may keep its first stamp
                    seconds = record.recorded_s
                known.append((seconds, link))
        for known in versions.values():
            self._tree.add(*_named(known[0][1]))
        later = [version for known in versions.values() for version in known[1:]]
        self._remounts = deque(sorted(later, key=lambda version: version[0]))

    def _check_joined(self) -> None:
        """Read on until the chain is complete: a map appears only once the robot has found itself."""
        self._restart()
        records = self._reader.records(self.topics)
        while not self._tree.joins(self._followed_frame, self.robot_frame):
            if (record := next(records, None)) is None:
                raise InputError(
                    f"{self._reader.path}: nothing joins the frame {self._followed_frame!r} to "
                    f"{self.robot_frame!r}. The bag's frames: {', '.join(self._tree.frames) or 'none'}. "
                    "Record /tf and /tf_static, or name another --robot-frame or --tf-topic."
                )
            if record.message:
                self.add(record)

    def _follow_topic(self, topic: str, named_frame: str, of_flange: bool) -> None:
        known = self._reader.topics_of(*_POSE_TYPES)
        first = next(self._reader.first_messages(topic), None) if topic in known else None
        if first is None:
            raise InputError(
                f"{self._reader.path} has no poses on {topic}. Its pose topics: {', '.join(known) or 'none'}."
            )
        world = frame_name(first.header.frame_id or topic)
        frame = named_frame or frame_name(getattr(first, "child_frame_id", ""))
        if of_flange:
            self._followed_frame = frame = frame or "flange"
        self._posed_frame = frame or self._identify_frame(topic, world)
        self.robot_frame = self.robot_frame or world
        self.topics.append(topic)

    def _identify_frame(self, topic: str, world: str) -> str:
        """Return the frame that tf shows at the topic's poses, or raise InputError.

        A PoseStamped does not say whose it is. Drivers usually give the camera's body (x forward), and taken
        for the optical frame (z forward) that would turn every target.
        """
        self._restart()
        poses: deque[Record] = deque(maxlen=_COMPARED_POSES)
        candidates = [self._colour.frame_id]
        for record in self._reader.records([*self.topics, topic]):
            if record.message and record.topic != topic:
                self.add(record)
                continue
            poses += [record] if record.message else []
            candidates = [frame for frame in self._tree.ancestry(self._colour.frame_id) if frame != world]
            while poses and self._tree.reaches(self._colour.frame_id, world, poses[0].seconds):
                if frame := self._matching_frame(poses.popleft(), candidates, world):
                    return frame
            if len(poses) == _COMPARED_POSES:
                break
        raise InputError(
            f"{self._reader.path}: {topic} does not say which frame's pose it is, and tf does not show it. "
            f"Name one with --pose-frame ({', '.join(candidates)}), or use tf with --robot-frame {world}."
        )

    def _matching_frame(self, pose: Record, candidates: list[str], world: str) -> str | None:
        """The first of the frames that tf has at this pose."""
        if not is_pose(numbers := transform_numbers(pose.message)):
            return None
        for frame in candidates:
            by_tf = self._tree.pose(frame, world, pose.seconds)
            if by_tf is not None and np.abs(by_tf - pose_matrix(numbers)).max() < _SAME_POSE:
                return frame
        return None


def _named(link: Any) -> tuple[str, str, Numbers]:
    return frame_name(link.header.frame_id), frame_name(link.child_frame_id), transform_numbers(link)


def _rank_tf_topics(reader: BagReader, colour_topic: str, named: str | None) -> dict[str, int]:
    """The tf topics of the camera's own robot. Where two give one frame, that of the higher rank counts.

    Robots share frame names, and keep them apart by namespace: /robot2/tf goes with /robot2/camera/image.
    """
    namespaces = {topic: _namespace(topic) for topic in reader.topics_of("TFMessage", "tfMessage")}
    if named and "/" + named.lstrip("/") not in ["/" + topic.lstrip("/") for topic in namespaces]:
        raise InputError(f"{reader.path} has no tf on {named}. It has: {', '.join(namespaces) or 'none'}.")
    own_namespace = _namespace(named or colour_topic)
    own = {topic: space for topic, space in namespaces.items() if own_namespace.startswith(space)}
    others = {topic: space for topic, space in namespaces.items() if topic not in own}
    if named or any(not topic.endswith("tf_static") for topic in own):
        return {topic: len(space) for topic, space in own.items()}
    if len(set(others.values())) > 1:
        raise InputError(f"{reader.path} has tf on {', '.join(others)}. Name the camera's with --tf-topic.")
    return {topic: len(own.get(topic, "")) for topic in namespaces}


def _namespace(topic: str) -> str:
    """With a slash at each end."""
    return ("/" + topic.lstrip("/")).rpartition("/")[0] + "/"
