"""Results as ROS messages."""

from array import array
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from rclpy.duration import Duration
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from mmagri.geometry.camera import Camera
from mmagri.results import Target

_ARROW_M = 0.06
_ARROW_SCALE = Vector3(x=0.004, y=0.01, z=0.015)
_LABEL_SCALE = Vector3(z=0.015)
_GREEN = ColorRGBA(r=0.1, g=0.9, b=0.2, a=1.0)
_BLUE = ColorRGBA(r=0.2, g=0.5, b=1.0, a=1.0)


def to_pose(target: Target, camera: Camera | None) -> Pose:
    """A target with no orientation of its own, such as a fruit, takes the camera's."""
    orientation = target.orientation or (0.0, 0.0, 0.0, 1.0)
    if target.orientation is None and camera is not None and camera.pose is not None:
        orientation = Rotation.from_matrix(camera.pose[:3, :3]).as_quat()
    x, y, z, w = map(float, orientation)
    return Pose(position=_point(target.xyz), orientation=Quaternion(x=x, y=y, z=z, w=w))


def to_markers(header: Header, posed: Sequence[tuple[Target, Pose]], lifetime_s: float) -> MarkerArray:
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


def to_image(header: Header, bgr: np.ndarray) -> Image:
    height, width = bgr.shape[:2]
    # rclpy checks every byte of any other type, one at a time.
    pixels = array("B", bgr.tobytes())
    return Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width, data=pixels)


def _point(xyz: Sequence[float] | np.ndarray | None) -> Point:
    x, y, z = np.asarray(xyz, float).tolist()
    return Point(x=x, y=y, z=z)
