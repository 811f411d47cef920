"""What the ROS node adds to a 640x480 frame, and how it copes when frames come three times too fast.

    make benchmark-ros MODEL=runs/demo/bundle

This process is the node. Another plays a pan over a synthetic scene, and subscribes to the poses, the markers
and the result. The model, the geometry and the tracker are timed too, and subtracted.
"""

import argparse
import multiprocessing
import time
import timeit
from array import array
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import PoseArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from mmagri.apis.load import ModelChoice
from mmagri.ros.node import TargetNode
from mmagri.ros.settings import NodeSettings
from mmagri.runtime.backends import Backend
from mmagri.runtime.predictor import Opened
from mmagri.runtime.stream import FrameProcessor
from mmagri.runtime.truss_and_stem import predictor_of
from mmagri.synth import draw_scene

PAN_FRAMES = 7
"""Odd, so that taking every second or third frame does not freeze the picture."""


def play(job: str, interval_s: float, seconds: float) -> list[tuple[float, float, int]]:
    """Publish frames. Return each answer's stamp, the seconds from it to the answer, and the poses in it."""
    scene, topics, size = draw_scene(job, 0, depth=True), NodeSettings(), {"width": 640, "height": 480}
    frames = []
    for shift in range(PAN_FRAMES):
        pixels = scene.image[..., ::-1], scene.sensed.depth_mm
        rgb, depth = (array("B", np.roll(plane, shift, axis=1).tobytes()) for plane in pixels)
        info = CameraInfo(k=scene.sensed.camera.matrix.ravel(), **size)
        colour = Image(encoding="rgb8", step=1920, data=rgb, **size)
        frames.append((info, Image(encoding="16UC1", step=1280, data=depth, **size), colour))

    rclpy.init(args=[])
    node, executor, answers = rclpy.create_node("camera"), SingleThreadedExecutor(), []
    executor.add_node(node)
    publishers = [
        node.create_publisher(type(message), topic, qos_profile_sensor_data)
        for message, topic in zip(
            frames[0], (topics.camera_info_topic, topics.depth_topic, topics.colour_topic), strict=True
        )
    ]

    def note(poses: PoseArray) -> None:
        stamp = Time.from_msg(poses.header.stamp).nanoseconds / 1e9
        answers.append((stamp, time.time() - stamp, len(poses.poses)))

    node.create_subscription(PoseArray, "/mmagri/targets", note, 10)
    node.create_subscription(MarkerArray, "/mmagri/markers", lambda _: None, 10)
    node.create_subscription(String, "/mmagri/result", lambda _: None, 10)
    while not answers:
        executor.spin_once()
    began = time.monotonic()
    for index in range(round(seconds / interval_s)):
        header = Header(stamp=node.get_clock().now().to_msg(), frame_id="optical")
        for publisher, message in zip(publishers, frames[index % PAN_FRAMES], strict=True):
            message.header = header
            publisher.publish(message)
        while (left_s := began + (index + 1) * interval_s - time.monotonic()) > 0:
            executor.spin_once(timeout_sec=left_s)
    node.destroy_node()
    rclpy.shutdown()
    return answers


def run(
    executor: SingleThreadedExecutor, job: str, interval_s: float, seconds: float
) -> dict[str, np.ndarray]:
    """Spin the node while frames play. Return the measurements of each frame that was answered."""
    timed, process = {}, FrameProcessor.process

    def timed_process(self: FrameProcessor, frame: Any) -> Any:
        wall, cpu = time.perf_counter(), time.thread_time()
        result = process(self, frame)
        row = {"model_s": time.perf_counter() - wall, "model_cpu_s": time.thread_time() - cpu}
        resident_mb = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
        timed[round(frame.timestamp, 3)] = row | {"cpu_s": time.process_time(), "resident_mb": resident_mb}
        return result

    FrameProcessor.process = timed_process
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        playing = pool.submit(play, job, interval_s, seconds)
        while not playing.done():
            executor.spin_once()
    FrameProcessor.process = process
    rows = [
        timed[round(stamp, 3)] | {"latency_s": latency_s, "poses": poses}
        for stamp, latency_s, poses in playing.result()
        if round(stamp, 3) in timed
    ]
    return {key: np.array([row[key] for row in rows[5:]]) for key in rows[0]}


def frame_seconds(models: list[Opened]) -> float:
    """Return about how long the model takes for a frame, without ROS."""
    model = predictor_of(models)
    scene = draw_scene(model.card.job, 0, depth=True)
    call = partial(model, scene.image, scene.sensed.depth_mm, camera=scene.sensed.camera)
    return float(np.median(timeit.repeat(call, number=1, repeat=5)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A bundle for the synthetic scenes, such as the demo's.")
    parser.add_argument("--seconds", type=float, default=15, help="Of each of the two runs.")
    arguments = parser.parse_args()
    # On one thread, so that the model's processor time can be told from the node's.
    models = ModelChoice(arguments.model, backend=Backend(threads=1)).open()
    rclpy.init(args=["--ros-args", "-p", "max_age_s:=5", "--log-level", "fatal"])
    node, executor, job = TargetNode(models), SingleThreadedExecutor(), models[0][0].job
    executor.add_node(node)

    interval_s = 2 * frame_seconds(models)
    slow = run(executor, job, interval_s, arguments.seconds)
    model_s, added_ms = np.median(slow["model_s"]), 1000 * (slow["latency_s"] - slow["model_s"])
    worst_ms = np.percentile(added_ms, 95)
    added_cpu_ms = 1000 * (np.diff(slow["cpu_s"]) - slow["model_cpu_s"][1:])
    print(f"At {1 / interval_s:.0f} Hz: {len(added_ms)} frames, with a median of {np.median(slow['poses']):.0f} poses")
    print(f"  model, geometry and tracker   {1000 * model_s:.1f} ms")
    print(f"  added latency, with DDS       {np.median(added_ms):.1f} ms (95%: {worst_ms:.1f})")
    print(f"  added processor time          {np.median(added_cpu_ms):.1f} ms")

    fast = run(executor, job, model_s / 3, arguments.seconds)
    print(f"At {3 / model_s:.0f} Hz, three times too fast: {len(fast['poses'])} frames answered. By quarter:")
    for title, values in (("latency, ms", 1000 * fast["latency_s"]), ("memory, MB", fast["resident_mb"])):
        print(f"  {title:<14}" + "".join(f"{np.median(part):8.1f}" for part in np.array_split(values, 4)))
    node.close()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
