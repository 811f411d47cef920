"""ROS messages and bags, a row of plants to pan over, and a model that needs no training."""

from types import SimpleNamespace

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from mmagri.card import ModelCard, Preparation
from mmagri.geometry.camera import Camera

STEM, LATERAL = (30, 60, 120), (30, 160, 30)
CAMERA = Camera(300, 300, 160, 120, size_wh=(320, 240))
OPTICAL = "camera_color_optical_frame"
COLOUR, DEPTH, INFO = (
    "/camera/color/image_raw",
    "/camera/aligned_depth/image_raw",
    "/camera/color/camera_info",
)
START_S = 1_700_000_000
PLANT_M, WALL_M = 0.5, 2.0


def painted_model():
    """A pruning card, and a network that tells stems and laterals by their paint."""
    preparation = Preparation(320, 320, (0, 0, 0), (1, 1, 1), rgb=False)
    roles = (("main_stem", "main_stem"), ("lateral", "lateral"))

    def network(batch):
        stem, lateral = (np.abs(batch[0].T - paint).max(axis=2).T < 30 for paint in (STEM, LATERAL))
        return {"probabilities": np.stack([~(stem | lateral), stem, lateral])[None].astype(np.float32)}

    return ModelCard(("main_stem", "lateral"), "semantic", preparation, {}, "pruning", roles), network


def row_frame(left_px):
    """Colour and depth in mm, from `left_px` along a row. Stems stand at 160, 400..., before a wall."""
    blotches = np.random.default_rng(0).integers(170, 255, (30, 80, 3), np.uint8)
    bgr = np.roll(cv2.resize(blotches, (640, 240)), -round(left_px * PLANT_M / WALL_M), axis=1)[
        :, :320
    ].copy()
    depth = np.full((240, 320), 1000 * WALL_M, np.uint16)
    for x in range(160 - left_px, 420, 240):
        for paint, (x1, y1, x2, y2) in (
            (STEM, (x - 12, 0, x + 12, 240)),
            (LATERAL, (x + 12, 64, x + 85, 77)),
            (LATERAL, (x - 85, 164, x - 12, 177)),
        ):
            window = slice(y1, y2), slice(max(x1, 0), max(x2, 0))
            bgr[window], depth[window] = paint, 1000 * PLANT_M
    return bgr, depth


def row_pose(left_px):
    pose = np.eye(4)
    pose[0, 3] = left_px * PLANT_M / CAMERA.fx
    return pose


class Ros:
    """Builds messages and writes bags. `storage` is `ros1`, `sqlite3` or `mcap`."""

    def __init__(self, storage="sqlite3"):
        self.storage, self.is_ros1 = storage, storage == "ros1"
        self.store = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_HUMBLE)
        if self.is_ros1:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))

    def make(self, name, *values):
        return self.store.types[name.replace("/", "/msg/")](*values)

    def header(self, seconds, frame=OPTICAL):
        stamp = self.make("builtin_interfaces/Time", *divmod(START_S * 10**9 + round(seconds * 1e9), 10**9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def image(self, seconds, pixels, encoding="bgr8", frame=OPTICAL):
        message = raw_image(pixels, encoding)
        return self.make("sensor_msgs/Image", self.header(seconds, frame), *vars(message).values())

    def compressed(self, seconds, content, form, frame=OPTICAL):
        content = np.frombuffer(content, np.uint8)
        return self.make("sensor_msgs/CompressedImage", self.header(seconds, frame), form, content)

    def info(self, seconds, camera=CAMERA, frame=OPTICAL, rectified=None, model="plumb_bob"):
        projection = np.c_[(rectified or camera).matrix, np.zeros(3)].ravel()
        matrices = np.array(camera.distortion, float), camera.matrix.ravel(), np.eye(3).ravel(), projection
        roi = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        header = self.header(seconds, frame)
        return self.make("sensor_msgs/CameraInfo", header, *camera.size_wh[::-1], model, *matrices, 0, 0, roi)

    def tf(self, seconds, parent, child, xyz, quaternion=(0, 0, 0, 1)):
        parts = self.make("geometry_msgs/Vector3", *xyz), self.make("geometry_msgs/Quaternion", *quaternion)
        transform = self.make("geometry_msgs/Transform", *parts)
        link = self.make("geometry_msgs/TransformStamped", self.header(seconds, parent), child, transform)
        return self.make("tf2_msgs/TFMessage", [link])

    def pose(self, seconds, parent, xyz, quaternion=(0, 0, 0, 1)):
        parts = self.make("geometry_msgs/Point", *xyz), self.make("geometry_msgs/Quaternion", *quaternion)
        pose = self.make("geometry_msgs/Pose", *parts)
        return self.make("geometry_msgs/PoseStamped", self.header(seconds, parent), pose)

    def write(self, folder, records, start_s=START_S):
        """`records` are (seconds at which it is recorded, topic, message or a pair of its type and bytes)."""
        folder.mkdir(exist_ok=True)
        path = folder / ("row.bag" if self.is_ros1 else "row")
        if self.is_ros1:
            writer, serialize = rosbag1.Writer(path), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[self.storage.upper()]
            writer, serialize = (
                rosbag2.Writer(path, version=8, storage_plugin=plugin),
                self.store.serialize_cdr,
            )
        connections = {}
        with writer:
            for seconds, topic, message in sorted(records, key=lambda record: record[0]):
                if not isinstance(message, tuple):
                    message = message.__msgtype__, serialize(message, message.__msgtype__)
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message[0], typestore=self.store)
                writer.write(connections[topic], start_s * 10**9 + round(seconds * 1e9), message[1])
        return path

    def row_records(self, frames, step_px=6):
        """A pan at 10 frames a second, whose depth is stamped 4 ms late and recorded 250 ms late."""
        records = []
        for index in range(frames):
            (bgr, depth), seconds = row_frame(step_px * index), index / 10
            records += [
                (seconds + 0.02, COLOUR, self.image(seconds, bgr[..., ::-1], "rgb8")),
                (seconds + 0.25, DEPTH, self.image(seconds + 0.004, depth, "16UC1")),
                (seconds + 0.03, INFO, self.info(seconds)),
            ]
        return records


def raw_image(pixels, encoding, padding=0):
    """An Image's fields after its header, in their order."""
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    height, width = pixels.shape[:2]
    is_big = int(pixels.dtype.byteorder == ">")
    return SimpleNamespace(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=is_big,
        step=rows.shape[1],
        data=rows.ravel(),
    )
