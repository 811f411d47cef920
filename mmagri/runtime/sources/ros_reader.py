"""A ROS 1 or ROS 2 bag's messages, through rosbags. The bag is only read."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from mmagri.errors import InputError
from mmagri.runtime.sources.ros_messages import stamp_of

_TRIED_MESSAGES = 20
_IMAGE = "sensor_msgs/msg/Image"


@dataclass(frozen=True)
class Record:
    topic: str
    recorded_s: float
    message: Any
    """None if it is damaged."""
    captured_s: float | None = None
    """The capture time, where that is not the header's."""

    @property
    def seconds(self) -> float:
        if self.captured_s is not None:
            return self.captured_s
        return stamp_of(self.message, self.recorded_s)


class BagReader:
    """Messages are read by ROS's standard definitions, so a bag's own types can neither fail nor run.

    That rules out rosbags' `AnyReader`, which compiles every definition in the bag and refuses the whole bag
    for one that it cannot parse or whose hash differs.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
        try:
            self._reader = (rosbag1 if self._is_ros1 else rosbag2).Reader(path)
            self._reader.open()
        except Exception as error:  # the errors of rosbags, SQLite and the decompressors share no other base
            # rosbags puts the path into a URI unquoted.
            has_marks = not self._is_ros1 and set("#?%") & set(str(path))
            fix = "Take #, ? and % out of its path" if has_marks else "Copy it again, or reindex it with ROS"
            raise InputError(f"{path}: the bag cannot be opened ({error}). {fix}.") from error
        self.duration_s = self._reader.duration / 1e9
        self.types: dict[str, str] = {}
        """For each topic that has messages, the last part of their type, such as `Image`."""
        self.other_types: dict[str, str] = {}
        """The same for the topics whose type is not one of ROS's own, and which cannot be read."""
        self.counts: Counter[str] = Counter()
        for connection in self._reader.connections:
            if connection.msgcount:
                is_known = connection.msgtype in _typestore(self._is_ros1).types
                types = self.types if is_known else self.other_types
                types[connection.topic] = connection.msgtype.rpartition("/")[2]
                self.counts[connection.topic] += connection.msgcount

    def close(self) -> None:
        self._reader.close()

    def topics_of(self, *types: str) -> list[str]:
        return sorted(topic for topic, name in self.types.items() if name in types)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """In the order of recording."""
        connections = [one for one in self._reader.connections if one.topic in topics]
        try:
            for connection, nanoseconds, content in self._reader.messages(connections) if topics else ():
                message = self._deserialize(content, connection.msgtype)
                yield Record(connection.topic, nanoseconds / 1e9, message)
        except Exception as error:
            raise InputError(f"{self.path}: the bag is damaged ({error!r}). Copy it again.") from error

    def _deserialize(self, content: bytes, msgtype: str) -> Any:
        store = _typestore(self._is_ros1)
        try:
            return (store.deserialize_ros1 if self._is_ros1 else store.deserialize_cdr)(content, msgtype)
        except Exception:  # a damaged message can fail in any way
            if self._is_ros1 and msgtype == _IMAGE:
                # The RealSense SDK appends a float32, which its stored definition does not list.
                with suppress(Exception):
                    return store.deserialize_ros1(memoryview(content)[:-4], msgtype)
        return None

    def first_messages(self, topic: str) -> Iterator[Any]:
        """A few, so that one bad message does not hide what a topic holds."""
        return (x.message for x in islice(self.records([topic]), _TRIED_MESSAGES) if x.message is not None)


@cache
def _typestore(is_ros1: bool) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage") if is_ros1 else ():
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store
