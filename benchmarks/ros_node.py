"""What the ROS node adds to a 640x480 frame, and how it copes when frames come three times too fast.

    make benchmark-ros MODEL=runs/demo/bundle

This process is the node, and another plays a pan over a synthetic scene and subscribes. What the model, the
geometry and the tracker cost without ROS is timed too, and subtracted.
"""

import argparse
import mmap
import multiprocessing
import time
import timeit
from array import array
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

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
from mmagri.data.capture import Capture
from mmagri.results import Result
from mmagri.ros.node import TargetNode
from mmagri.ros.settings import NodeSettings
from mmagri.runtime.backends import Backend
from mmagri.runtime.predictor import Opened
from mmagri.runtime.stream import FrameProcessor
from mmagri.runtime.truss_and_stem import predictor_of
from mmagri.synth import draw_scene

PAN_FRAMES = 7
"""Odd, so that taking every second or third frame does not freeze the picture."""


@dataclass(frozen=True)
class Playback:
    job: str
    interval_s: float
    seconds: float
    wants_details: bool
    """Whether the markers and the JSON result have subscribers, beside the poses."""


def play(playback: Playback) -> list[tuple[float, float, int]]:
    """Publish frames. Return each answer's stamp, the seconds from it to the answer, and the poses in it."""
    scene, interval_s = draw_scene(playback.job, 0, depth=True), playback.interval_s
    topics, size = NodeSettings(), {"width": 640, "height": 480}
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
    if playback.wants_details:
        node.create_subscription(MarkerArray, "/mmagri/markers", lambda _: None, 10)
        node.create_subscription(String, "/mmagri/result", lambda _: None, 10)
    while not answers:
        executor.spin_once()
    began = time.monotonic()
    for index in range(round(playback.seconds / interval_s)):
        header = Header(stamp=node.get_clock().now().to_msg(), frame_id="optical")
        frames[index % PAN_FRAMES][-1].data[0] = index % 251  # or the pan's repeats would be frozen frames
        for publisher, message in zip(publishers, frames[index % PAN_FRAMES], strict=True):
            message.header = header
            publisher.publish(message)
        while (left_s := began + (index + 1) * interval_s - time.monotonic()) > 0:
            executor.spin_once(timeout_sec=left_s)
    node.destroy_node()
    rclpy.shutdown()
    return answers


def run(executor: SingleThreadedExecutor, playback: Playback) -> dict[str, np.ndarray]:
    """Spin the node while frames play. Return the measurements of each frame that was answered."""
    timed, spent = {}, Counter()

    def timing(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            wall, cpu = time.perf_counter(), time.thread_time()
            value = function(*arguments, **keywords)
            spent.update(model_s=time.perf_counter() - wall, model_cpu_s=time.thread_time() - cpu)
            if isinstance(value, Result):
                resident_mb = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6
                timed[round(value.timestamp, 3)] = dict(
                    spent, cpu_s=time.process_time(), resident_mb=resident_mb
                )
                spent.clear()
            return value

        return call

    # These two are what `Tracker(model)(bgr, depth, camera=camera)` does without ROS.
    with (
        patch.object(Capture, "from_raw", timing(Capture.from_raw)),
        patch.object(FrameProcessor, "process", timing(FrameProcessor.process)),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        playing = pool.submit(play, playback)
        while not playing.done():
            executor.spin_once()
    rows = [
        timed[round(stamp, 3)] | {"latency_s": latency_s, "poses": poses}
        for stamp, latency_s, poses in playing.result()
        if round(stamp, 3) in timed
    ]
    if len(rows) < 10:
        raise SystemExit("Too few frames were answered. Use an idle machine, or more --seconds.")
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
    parser.add_argument("--seconds", type=float, default=12, help="Of each of the three runs.")
    arguments = parser.parse_args()
    # On one thread, so that the model's processor time can be told from the node's.
    models = ModelChoice(arguments.model, backend=Backend(threads=1)).open()
    rclpy.init(args=["--ros-args", "-p", "max_age_s:=5", "--log-level", "fatal"])
    node, executor, job = TargetNode(models), SingleThreadedExecutor(), models[0][0].job
    executor.add_node(node)

    interval_s = 2 * frame_seconds(models)
    for title, wants_details in (("Poses alone", False), ("Poses, markers and JSON", True)):
        slow = run(executor, Playback(job, interval_s, arguments.seconds, wants_details))
        model_s, added_ms = np.median(slow["model_s"]), 1000 * (slow["latency_s"] - slow["model_s"])
        added_cpu_ms = 1000 * (np.diff(slow["cpu_s"]) - slow["model_cpu_s"][1:])
        print(
            f"{title}: {len(added_ms)} frames at {1 / interval_s:.1f} Hz, up to {slow['poses'].max()} poses"
        )
        for name, values in (
            ("model, geometry and tracker", 1000 * slow["model_s"]),
            ("added latency, with DDS", added_ms),
            ("added processor time", added_cpu_ms),
        ):
            print(f"  {name:<30}median {np.median(values):6.1f} ms, 95% {np.percentile(values, 95):6.1f} ms")

    fast = run(executor, Playback(job, model_s / 3, arguments.seconds, wants_details=True))
    print(f"Three times too fast: {len(fast['poses'])} frames answered at {3 / model_s:.1f} Hz. By quarter:")
    for title, values in (("latency, ms", 1000 * fast["latency_s"]), ("memory, MB", fast["resident_mb"])):
        print(f"  {title:<14}" + "".join(f"{np.median(part):8.1f}" for part in np.array_split(values, 4)))
    node.close()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
