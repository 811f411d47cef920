"""The rest of a robot, on real rclpy: a camera that publishes, and subscribers to all that the node says."""

import json
import time
from array import array
from collections import defaultdict

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header, Int32, String
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import MarkerArray

from tests.streams import CAMERA, OPTICAL, row_frame

COLOUR = "/camera/camera/color/image_raw"
DEPTH = "/camera/camera/aligned_depth_to_color/image_raw"
INFO = "/camera/camera/color/camera_info"
OUTPUTS = {
    "targets": PoseArray,
    "approaches": PoseArray,
    "markers": MarkerArray,
    "result": String,
    "image": Image,
}
PATIENCE_S = 60


def frame_at(index):
    """A pan to and fro, with a sensor's noise, so that no frame repeats an earlier one."""
    bgr, depth = row_frame(2 * abs(index % 20 - 10))
    noise = np.random.default_rng(index).integers(0, 2, depth.shape, np.uint8)
    return bgr ^ noise[..., None], depth + noise


def seconds_of(message):
    return Time.from_msg(message.header.stamp).nanoseconds / 1e9


def numbers_of(pose_array):
    """(N, 7): x, y, z, qx, qy, qz, qw."""
    pairs = [(pose.position, pose.orientation) for pose in pose_array.poses]
    return np.reshape([(p.x, p.y, p.z, q.x, q.y, q.z, q.w) for p, q in pairs], (-1, 7))


class Robot(Node):
    def __init__(self, context):
        super().__init__("robot", context=context)
        self.heard, self.sent = defaultdict(list), 0
        self.pan_step = 1
        """With 20, the whole of the pan to and fro, the camera stands still."""
        self._spinner = SingleThreadedExecutor(context=context)
        self._spinner.add_node(self)
        kinds = {COLOUR: Image, f"{COLOUR}/compressed": CompressedImage, DEPTH: Image, INFO: CameraInfo}
        self._camera = {
            x: self.create_publisher(kind, x, qos_profile_sensor_data) for x, kind in kinds.items()
        }
        for name, kind in OUTPUTS.items():
            self.create_subscription(kind, f"/mmagri/{name}", self.heard[name].append, 100)
        self.create_subscription(DiagnosticArray, "/diagnostics", self.heard["diagnostics"].append, 100)

    @property
    def status(self):
        return self.heard["diagnostics"][-1].status[0]

    @property
    def values(self):
        return {pair.key: pair.value for pair in self.status.values}

    @property
    def result(self):
        return json.loads(self.heard["result"][-1].data)

    @property
    def poses(self):
        return numbers_of(self.heard["targets"][-1])

    def connect(self):
        """The node repeats its empty outputs each second, so hearing them shows that discovery is done."""
        self.wait(lambda: all(self.heard[name] for name in ("targets", "markers", "result", "diagnostics")))
        self.wait(self._camera[INFO].get_subscription_count)

    def listen(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._spinner.spin_once(timeout_sec=0.02)
        return condition()

    def wait(self, condition):
        assert self.listen(condition, PATIENCE_S), self.heard["diagnostics"][-1:]

    def play_until(self, condition, **options):
        deadline = time.monotonic() + PATIENCE_S
        while not self.listen(condition, 0.1):
            assert time.monotonic() < deadline, self.status
            self.send(**options)

    def send(self, index=None, seconds=None, topics=(INFO, COLOUR, DEPTH), depth_frame=OPTICAL):
        bgr, depth = frame_at(self.pan_step * self.sent if index is None else index)
        self.sent += 1
        stamp = Time(nanoseconds=round(1e9 * (seconds or time.time()))).to_msg()
        header, size = Header(stamp=stamp, frame_id=OPTICAL), {"width": 320, "height": 240}
        png = array("B", cv2.imencode(".png", bgr)[1].tobytes())
        messages = {
            INFO: CameraInfo(header=header, k=CAMERA.matrix.ravel(), distortion_model="plumb_bob", **size),
            COLOUR: Image(
                header=header, encoding="rgb8", step=960, data=array("B", bgr[..., ::-1].tobytes()), **size
            ),
            f"{COLOUR}/compressed": CompressedImage(header=header, format="png", data=png),
            DEPTH: Image(
                header=Header(stamp=stamp, frame_id=depth_frame),
                encoding="16UC1",
                step=640,
                data=array("B", depth.tobytes()),
                **size,
            ),
        }
        for topic in topics:
            self._camera[topic].publish(messages[topic])

    def enable(self, is_enabled):
        return self._call(SetBool, "enable", data=is_enabled)

    def mark(self, topic, target_id):
        publisher = self.create_publisher(Int32, f"/mmagri/{topic}", 10)
        self.wait(publisher.get_subscription_count)
        publisher.publish(Int32(data=target_id))

    def reset(self):
        return self._call(Trigger, "reset")

    def set(self, values):
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return self._call(SetParametersAtomically, "set_parameters_atomically", parameters=parameters).result

    def _call(self, kind, name, **request):
        client = self.create_client(kind, f"/mmagri/{name}")
        assert client.wait_for_service(PATIENCE_S)
        self.wait((future := client.call_async(kind.Request(**request))).done)
        return future.result()
