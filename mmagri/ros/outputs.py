"""The node's topics. What has no subscriber is not built, except for the poses."""

import json
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Header, String
from visualization_msgs.msg import Marker, MarkerArray

from mmagri.geometry.camera import Camera
from mmagri.results import Result, Target
from mmagri.ros.pipeline import Outcome, why_no_pose
from mmagri.runtime.stream import result_line

UNCHECKED_POSES = "The poses are not checked against the plant. Set job.tool_size_mm before an arm moves."

_ARROW_M = 0.06
_ARROW_SCALE = Vector3(x=0.004, y=0.01, z=0.015)
_LABEL_SCALE = Vector3(z=0.015)
_GREEN = ColorRGBA(r=0.1, g=0.9, b=0.2, a=1.0)
_BLUE = ColorRGBA(r=0.2, g=0.5, b=1.0, a=1.0)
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
        posed = [(target, _to_pose(target, outcome.frame.capture.camera)) for target in outcome.actionable]
        # A pose has no kind, and an arm must not close its blade where it should only look.
        targets = [pose for target, pose in posed if target.kind != "approach"]
        approaches = [pose for target, pose in posed if target.kind == "approach"]
        self._targets.publish(PoseArray(header=header, poses=targets))
        self._approaches.publish(PoseArray(header=header, poses=approaches))
        if self._markers.get_subscription_count():
            self._markers.publish(_to_markers(header, posed, lifetime_s))
        if self._result.get_subscription_count():
            line = result_line(outcome.frame, outcome.result) | {"frame_id": header.frame_id}
            self._result.publish(String(data=json.dumps(line)))

    def publish_picture(self, outcome: Outcome, header: Header) -> None:
        if self._image.get_subscription_count():
            self._image.publish(_to_image(header, outcome.result.plot(outcome.frame.capture.bgr)))

    def withdraw(self, header: Header, reason: str) -> None:
        """Tell every subscriber that no earlier target holds."""
        self._targets.publish(PoseArray(header=header))
        self._approaches.publish(PoseArray(header=header))
        self._markers.publish(_to_markers(header, [], 0))
        seconds = header.stamp.sec + header.stamp.nanosec / 1e9
        line = Result((0, 0), timestamp=seconds, no_measurement=reason).to_json()
        self._result.publish(String(data=json.dumps(line | {"frame_id": header.frame_id})))


class Diagnostics:
    """What the node says of itself on /diagnostics.

    The rate and the latency cover the time since the last report. The counts of targets are the newest
    frame's, and those of frames are totals.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.reported_at = time.monotonic()
        self._latencies_s: list[float] = []
        self._counts: Counter[str] = Counter()
        self._processed = self._refused = 0

    def add(self, outcome: Outcome, latency_s: float) -> None:
        result = outcome.result
        reasons = [skipped.reason for skipped in result.skipped]
        reasons += filter(None, map(why_no_pose, result.targets))
        self._counts = Counter(f"refused: {reason}" for reason in reasons)
        self._counts["targets"] = len(outcome.actionable)
        self._counts["unconfirmed"] = sum(target.confirmed is False for target in result.targets)
        unchecked = [x for x in outcome.actionable if x.details.get("tool_checked") is False]
        self._counts["poses_unchecked"] = len(unchecked)
        if unchecked:
            self._node.get_logger().warning(UNCHECKED_POSES, once=True)
        self._latencies_s.append(latency_s)
        self._processed += 1
        self._refused += result.refused is not None

    def clear_counts(self) -> None:
        self._counts = Counter(targets=0)

    def report(self, level: bytes, message: str, received: int) -> None:
        now, latencies_s = time.monotonic(), self._latencies_s
        values = {
            "rate_hz": f"{len(latencies_s) / (now - self.reported_at):.1f}",
            "latency_ms": f"{1000 * fmean(latencies_s):.0f}" if latencies_s else "",
            "frames_received": received,
            "frames_processed": self._processed,
            "frames_refused": self._refused,
            **self._counts,
        }
        self.reported_at, self._latencies_s = now, []
        status = DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: targets",
            message=message,
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publisher.publish(DiagnosticArray(header=header, status=[status]))


def _to_pose(target: Target, camera: Camera | None) -> Pose:
    """A target with no orientation of its own, such as a fruit, takes the camera's."""
    orientation = target.orientation or (0.0, 0.0, 0.0, 1.0)
    if target.orientation is None and camera is not None and camera.pose is not None:
        orientation = Rotation.from_matrix(camera.pose[:3, :3]).as_quat()
    x, y, z, w = map(float, orientation)
    return Pose(position=_point(target.xyz), orientation=Quaternion(x=x, y=y, z=z, w=w))


def _to_markers(header: Header, posed: Sequence[tuple[Target, Pose]], lifetime_s: float) -> MarkerArray:
    """Replace all earlier markers: an arrow along each way in, and a label at its tail.

    RViz drops them after `lifetime_s`, so that none stays if the node is killed.
    """
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    lifetime = Duration(seconds=lifetime_s).to_msg()
    for index, (target, pose) in enumerate(posed):
        turn = pose.orientation
        way_in = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()[:, 2]
        tail = _point(np.array(target.xyz) - _ARROW_M * way_in)
        colour = _BLUE if target.kind == "approach" else _GREEN
        shared = {"header": header, "id": index, "color": colour, "lifetime": lifetime}
        label = target.kind if target.id is None else f"{target.kind}#{target.id}"
        markers += [
            Marker(
                ns="way_in", type=Marker.ARROW, points=[tail, pose.position], scale=_ARROW_SCALE, **shared
            ),
            Marker(
                ns="labels",
                type=Marker.TEXT_VIEW_FACING,
                text=label,
                pose=Pose(position=tail),
                scale=_LABEL_SCALE,
                **shared,
            ),
        ]
    return MarkerArray(markers=markers)


def _to_image(header: Header, bgr: np.ndarray) -> Image:
    height, width = bgr.shape[:2]
    # rclpy checks every byte of any other type, one at a time.
    pixels = array("B", bgr.tobytes())
    return Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width, data=pixels)


def _point(xyz: Sequence[float] | np.ndarray | None) -> Point:
    x, y, z = np.asarray(xyz, float).tolist()
    return Point(x=x, y=y, z=z)
