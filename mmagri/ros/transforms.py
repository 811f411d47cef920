"""The node's one use of tf2."""

from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time

from mmagri.errors import InputError
from mmagri.geometry.trajectory import pose_matrix
from mmagri.runtime.sources.ros_messages import transform_numbers

_WAIT_S = 0.1
"""An arm's joint states may arrive after the image of the same time."""


class Transforms:
    """Subscribes to tf only once it is needed, since a busy /tf costs a Python node much of a core."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._listener: Any = None

    def listen(self) -> None:
        if self._listener is None:
            try:
                import tf2_ros
            except ImportError as error:
                raise InputError(f"target_frame needs tf2_ros, which ROS's ros-base has: {error}") from error
            self._buffer, self._error = tf2_ros.Buffer(), tf2_ros.TransformException
            self._listener = tf2_ros.TransformListener(self._buffer, self._node)

    def look_up(self, target_frame: str, source_frame: str, stamp: Any) -> np.ndarray:
        """Return the (4, 4) transform at the capture time. It waits, so the executor must not call it."""
        try:
            found = self._buffer.lookup_transform(
                target_frame, source_frame, Time.from_msg(stamp), timeout=Duration(seconds=_WAIT_S)
            )
        except self._error as error:
            raise InputError(f"tf has no transform from {source_frame} to {target_frame}: {error}") from error
        return pose_matrix(transform_numbers(found))
