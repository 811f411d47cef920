"""The node's topics. What has no subscriber is not built, except for the poses."""

import json

from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from mmagri.results import Result
from mmagri.ros.messages import to_image, to_markers, to_pose
from mmagri.ros.pipeline import Outcome
from mmagri.runtime.stream import result_line

_QUEUE = 1
"""A subscriber that falls behind wants the newest targets, and no older ones."""


class Outputs:
    def __init__(self, node: Node) -> None:
        self._targets = node.create_publisher(PoseArray, "~/targets", _QUEUE)
        self._approaches = node.create_publisher(PoseArray, "~/approaches", _QUEUE)
        self._markers = node.create_publisher(MarkerArray, "~/markers", _QUEUE)
        self._result = node.create_publisher(String, "~/result", _QUEUE)
        self._image = node.create_publisher(Image, "~/image", _QUEUE)

    def publish(self, outcome: Outcome, header: Header, lifetime_s: float) -> None:
        posed = [(target, to_pose(target, outcome.frame.capture.camera)) for target in outcome.actionable]
        # A pose has no kind, and an arm must not close its blade where it should only look.
        targets = [pose for target, pose in posed if target.kind != "approach"]
        approaches = [pose for target, pose in posed if target.kind == "approach"]
        self._targets.publish(PoseArray(header=header, poses=targets))
        self._approaches.publish(PoseArray(header=header, poses=approaches))
        if self._markers.get_subscription_count():
            self._markers.publish(to_markers(header, posed, lifetime_s))
        if self._result.get_subscription_count():
            line = result_line(outcome.frame, outcome.result) | {"frame_id": header.frame_id}
            self._result.publish(String(data=json.dumps(line)))

    def publish_picture(self, outcome: Outcome, header: Header) -> None:
        if self._image.get_subscription_count():
            self._image.publish(to_image(header, outcome.result.plot(outcome.frame.capture.bgr)))

    def withdraw(self, header: Header, reason: str) -> None:
        """Tell every subscriber that no earlier target holds."""
        self._targets.publish(PoseArray(header=header))
        self._approaches.publish(PoseArray(header=header))
        self._markers.publish(to_markers(header, [], 0))
        seconds = header.stamp.sec + header.stamp.nanosec / 1e9
        line = Result((0, 0), timestamp=seconds, no_measurement=reason).to_json()
        self._result.publish(String(data=json.dumps(line | {"frame_id": header.frame_id})))
