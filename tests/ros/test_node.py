"""The node on real rclpy and DDS. `make test-robot` runs these, in a network namespace of their own."""

import json
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from benchmarks.hand_eye import transform
from mmagri.data.capture import Capture
from mmagri.data.registration import HandEye
from mmagri.results import Result, Target
from mmagri.ros.node import TargetNode
from mmagri.ros.outputs import Outputs
from mmagri.ros.pipeline import Outcome
from mmagri.runtime.finished import DONE, FAILED
from mmagri.runtime.sources import SourceFrame
from tests import streams
from tests.painted_bundle import write_painted_bundle
from tests.ros.robot import COLOUR, DEPTH, INFO, Robot, frame_at, numbers_of, seconds_of
from tests.streams import CAMERA, OPTICAL, painted_model

PATIENT = "max_age_s:=600"
"""For tests that are not about time, so that a busy machine does not fail them."""


def ros_arguments(parameters):
    return ["--ros-args", *(word for parameter in parameters for word in ("-p", parameter))]


@pytest.fixture(scope="module", autouse=True)
def loopback_only():
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    if [link["ifname"] for link in links if link] != ["lo"]:
        pytest.skip("these would send targets to any robot on the network: run `make test-robot`")


@pytest.fixture
def robot():
    rclpy.init(args=[], context=(context := rclpy.Context()))
    robot = Robot(context)
    yield robot
    robot.destroy_node()
    context.shutdown()


@pytest.fixture
def launch(robot, tmp_path):
    """Starts `mmagri ros` as a program, on the bundle `tmp_path / "bundle"`."""
    processes = []

    def start(*parameters):
        bundle = write_painted_bundle(tmp_path / "bundle")
        command = [
            sys.executable,
            "-m",
            "mmagri",
            "ros",
            bundle,
            "--threads",
            "1",
            *ros_arguments(parameters),
        ]
        processes.append(subprocess.Popen(command))
        robot.connect()
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.wait(60)


@pytest.fixture
def start(robot):
    """Starts the node in this process, where a test can put a double in the place of tf2 or the network."""
    running = []

    def start(*parameters, model=None):
        rclpy.init(args=ros_arguments(parameters))
        node, executor = TargetNode([model or painted_model()]), SingleThreadedExecutor()
        executor.add_node(node)

        def spin():
            while running:
                executor.spin_once()
            node.close()

        running.append(threading.Thread(target=spin))
        running[0].start()
        robot.connect()
        return node

    yield start
    if running:
        running.pop().join()
    rclpy.try_shutdown()


def play_in_step(robot, frames):
    """Send each frame once the last is answered, stamped at 10 Hz. Return the stamps and the pose arrays."""
    stamps, answers = round(time.time(), 3) + np.arange(frames) / 10, []
    for index, seconds in enumerate(stamps):

        def answer(seconds=seconds):
            return [x for x in robot.heard["targets"] if abs(seconds_of(x) - seconds) < 1e-6]

        for _ in range(5):  # sensor QoS may lose an image
            robot.send(index, seconds)
            if robot.listen(answer, 10):
                break
        assert answer(), robot.status
        answers.append(answer()[0])
    robot.wait(lambda: abs(robot.result["timestamp"] - stamps[-1]) < 1e-5)
    return stamps, answers


def test_a_subscriber_gets_the_poses_that_predict_gives(launch, robot, command, tmp_path):
    launch(PATIENT)
    stamps, answers = play_in_step(robot, 8)

    ros, records = streams.Ros(), []
    for index, seconds in enumerate(stamps - streams.START_S):
        bgr, depth = frame_at(index)
        records += [
            (seconds, COLOUR, ros.image(seconds, bgr)),
            (seconds, DEPTH, ros.image(seconds, depth, "16UC1")),
            (seconds, INFO, ros.info(seconds)),
        ]
    assert (
        command("predict", tmp_path / "bundle", ros.write(tmp_path, records), "--out", tmp_path / "out") == 0
    )
    lines = [json.loads(line) for line in (tmp_path / "out/results.jsonl").read_text().splitlines()]
    assert [len(answer.poses) for answer in answers] == [0, 0, 2, 2, 2, 2, 2, 2]
    for answer, line in zip(answers, lines, strict=True):
        expected = [[*x["xyz"], *x["orientation"]] for x in line["targets"] if x["confirmed"]]
        np.testing.assert_allclose(numbers_of(answer), np.reshape(expected, (-1, 7)), rtol=0, atol=1e-5)
        assert answer.header.frame_id == OPTICAL
    assert robot.result["instances"] == lines[-1]["instances"] and robot.result["frame_id"] == OPTICAL

    robot.wait(lambda: len(robot.heard["markers"][-1].markers) == 5)
    delete, arrow, *_ = robot.heard["markers"][-1].markers
    assert delete.action == Marker.DELETEALL and arrow.points[0].z < arrow.points[1].z
    robot.wait(lambda: seconds_of(answers[-1]) in map(seconds_of, robot.heard["image"]))
    picture = np.frombuffer(robot.heard["image"][-1].data, np.uint8).reshape(240, 320, 3)
    assert 0.01 < (picture != frame_at(7)[0]).any(axis=2).mean() < 0.5
    robot.wait(lambda: robot.values["frames_processed"] == "8")
    assert robot.status.level == DiagnosticStatus.OK and robot.values["targets"] == "2"
    assert (robot.values["poses_unchecked"], robot.values["frames_refused"]) == ("2", "0")


def test_targets_go_within_a_second_of_the_last_frame_come_back_and_go_with_the_node(launch, robot):
    node = launch()
    robot.play_until(lambda: len(robot.poses))
    stopped_at = time.time()
    robot.wait(lambda: robot.status.level == DiagnosticStatus.ERROR and not len(robot.poses))
    withdrawal = next(x for x in robot.heard["targets"] if seconds_of(x) > stopped_at)
    assert not withdrawal.poses and seconds_of(withdrawal) - stopped_at < 1
    robot.wait(lambda: [x.action for x in robot.heard["markers"][-1].markers] == [Marker.DELETEALL])
    robot.wait(
        lambda: robot.status.message == robot.result["no_measurement"] and COLOUR in robot.status.message
    )

    robot.play_until(lambda: len(robot.poses))
    node.send_signal(signal.SIGTERM)
    robot.play_until(lambda: "stopped" in robot.status.message and not len(robot.poses))
    assert node.wait(60) == 0


def test_targets_go_when_a_bag_ends_and_simulated_time_stops_with_it(start, robot):
    start("use_sim_time:=true")
    clock = robot.create_publisher(Clock, "/clock", 1)
    for seconds in 1000 + np.arange(600) / 10:
        clock.publish(Clock(clock=Time(seconds=seconds).to_msg()))
        robot.send(seconds=seconds)
        if robot.listen(lambda: len(robot.poses), 0.1):
            break
    assert len(robot.poses)
    robot.wait(lambda: not len(robot.poses) and "No images" in robot.status.message)


def test_targets_go_while_the_model_hangs_and_its_late_result_is_not_published(start, robot):
    (card, network), is_free = painted_model(), threading.Event()
    is_free.set()
    start(model=(card, lambda batch: is_free.wait(60) and network(batch)))
    robot.play_until(lambda: len(robot.poses))
    is_free.clear()
    robot.play_until(lambda: "too slow" in robot.status.message and not len(robot.poses))
    robot.wait(lambda: "No images" in robot.status.message)
    heard = len(robot.heard["targets"])
    is_free.set()
    robot.wait(lambda: len(robot.heard["targets"]) > heard + 1)
    assert not any(x.poses for x in robot.heard["targets"][heard:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 1e9}, "behind the node's clock"),
        ({"topics": [INFO, COLOUR]}, f"No images are coming on {DEPTH}"),
        ({"topics": [COLOUR, DEPTH]}, INFO),
        ({"depth_frame": "depth_optical_frame"}, "aligned"),
        ({"index": 0}, "The frame is not used"),
    ],
    ids=["old stamps", "no depth", "no camera info", "unaligned depth", "frozen"],
)
def test_a_camera_s_fault_is_named_and_gives_no_target(options, message, start, robot):
    start()
    robot.play_until(lambda: message in robot.status.message, **options)
    assert robot.status.level == DiagnosticStatus.ERROR
    assert not any(x.poses for x in robot.heard["targets"])


def test_the_service_and_the_parameters_change_a_running_node(start, robot):
    start(PATIENT, "enabled:=false", f"colour_topic:={COLOUR}/compressed")
    camera = {"topics": [INFO, f"{COLOUR}/compressed", DEPTH]}
    robot.play_until(lambda: int(robot.values["frames_received"]) > 3, **camera)
    assert robot.status.message == "Disabled." and robot.values["frames_processed"] == "0"
    assert robot.enable(True).success
    robot.play_until(lambda: len(robot.poses) == 2, **camera)

    for values, reason in (
        ({"job.method": "guess"}, "method must be"),
        ({"max_age_s": -1}, "max_age_s must be from"),
        ({"max_age": 1}, "did you mean max_age_s"),
        ({"colour_topic": "/other"}, "read-only"),
        ({"hand_eye": "missing.json"}, "missing.json"),
    ):
        assert reason in robot.set(values).reason and len(robot.poses) == 2
    assert robot.set({"job.workspace_box_m": [0.0, 0.0, 0.0, 0.1, 0.1, 0.1]}).successful
    robot.wait(lambda: not len(robot.poses))
    robot.play_until(lambda: any("workspace_box_m" in key for key in robot.values), **camera)
    assert robot.set({"job.workspace_box_m": None}).successful
    robot.play_until(lambda: len(robot.poses) == 2, **camera)

    assert robot.set({"job.workspace_box_m": [0, 0, 0, 1, 1, 1]}).successful
    assert robot.enable(False).success
    robot.wait(lambda: not len(robot.poses) and robot.status.message == "Disabled.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-p target_fram:=base", "did you mean target_frame"),
        ("-p job.metod:=paper", "did you mean method"),
        ("-p mount_frame:=tool0", "go together"),
        ("-p colour_topic:=/a//b", "Invalid topic name"),
        ("-p target_frame=base", "ROS cannot start"),
        ("--param-file a.yaml", "ROS cannot start"),
    ],
)
def test_a_wrong_argument_ends_with_exit_code_2(arguments, message, command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert command("ros", write_painted_bundle(tmp_path / "bundle"), "--ros-args", *arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_approaches_have_a_topic_of_their_own_and_a_fruit_takes_the_camera_s_orientation(robot):
    camera = replace(CAMERA, pose=transform([0, 0, np.pi / 2], [0, 0, 0]))
    frame = SourceFrame(Capture(frame_at(0)[0], camera=camera), "camera", 0)
    targets = [
        Target("approach", 0, (0, 0), xyz=(1, 0, 0), orientation=(1, 0, 0, 0)),
        Target("fruit", 0, (0, 0), xyz=(2, 0, 0), confirmed=True),
        Target("cut", 0, (0, 0), direction=(1, 0), xyz=(3, 0, 0)),
        Target("fruit", 0, (0, 0), xyz=(4, 0, 0), confirmed=False),
        Target("fruit", 0, (0, 0)),
    ]
    outputs = Outputs(node := Node("mmagri", context=robot.context))
    robot.wait(lambda: node.count_subscribers("/mmagri/approaches"))
    outputs.publish(Outcome(frame, Result((320, 240), targets=targets), "base"), Header(), 1)
    robot.wait(lambda: robot.heard["targets"] and robot.heard["approaches"])
    node.destroy_node()
    assert numbers_of(robot.heard["approaches"][0]).tolist() == [[1, 0, 0, 1, 0, 0, 0]]
    np.testing.assert_allclose(robot.poses, [[2, 0, 0, 0, 0, 0.5**0.5, 0.5**0.5]], atol=1e-9)


@pytest.fixture
def tf(monkeypatch):
    """A double of tf2_ros, which has no wheel. It knows `links[target, source]`, and notes each time."""
    double = SimpleNamespace(links={}, asked=[], clear=Mock(), TransformException=LookupError)

    def lookup_transform(target_frame, source_frame, time, timeout):
        double.asked.append(time.nanoseconds / 1e9)
        pose, found = double.links[target_frame, source_frame], TransformStamped()
        place, turn = found.transform.translation, found.transform.rotation
        place.x, place.y, place.z = pose[:3, 3]
        turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(pose[:3, :3]).as_quat()
        return found

    double.Buffer = lambda: SimpleNamespace(lookup_transform=lookup_transform, clear=double.clear)
    double.TransformListener = lambda buffer, node: object()
    monkeypatch.setitem(sys.modules, "tf2_ros", double)
    return double


def test_poses_reach_the_target_frame_through_tf_and_a_hand_eye_file(start, robot, tf, tmp_path):
    arm, mount = transform([-1.4, 0, 0.2], [0.3, 0.1, 0.9]), transform([0, 0.1, 0], [0.03, -0.06, 0.1])
    for name, hand_eye in (("arm", HandEye(True, mount)), ("fixed", HandEye(False, arm @ mount))):
        (tmp_path / f"{name}.json").write_text(json.dumps(hand_eye.to_json()))
    tf.links = {("base", OPTICAL): arm @ mount, ("base", "tool0"): arm}
    start(PATIENT, "confirm_frames:=1", "job.up:=top")
    optical = numbers_of(play_in_step(robot, 1)[1][0])
    assert len(optical) == 2

    for values in (
        {"target_frame": "base"},
        {"hand_eye": str(tmp_path / "arm.json"), "mount_frame": "tool0"},
        {"hand_eye": str(tmp_path / "fixed.json"), "mount_frame": "base", "target_frame": ""},
    ):
        assert robot.set(values).successful
        (seconds,), (answer,) = play_in_step(robot, 1)
        found, pose = numbers_of(answer), arm @ mount
        assert answer.header.frame_id == "base"
        np.testing.assert_allclose(found[:, :3], optical[:, :3] @ pose[:3, :3].T + pose[:3, 3], atol=1e-4)
        turned = pose[:3, :3] @ Rotation.from_quat(optical[:, 3:]).as_matrix()
        np.testing.assert_allclose(Rotation.from_quat(found[:, 3:]).as_matrix(), turned, atol=1e-3)
        if values.get("mount_frame") != "base":
            assert tf.asked.pop() == pytest.approx(seconds, rel=0, abs=1e-5)
    assert not tf.asked

    assert robot.set({"target_frame": "map"}).successful
    robot.play_until(lambda: "no transform from base to map" in robot.status.message)
    assert not len(robot.poses)


def test_tf_is_cleared_when_a_bag_starts_again(start, robot, tf):
    node = start("use_sim_time:=true", "target_frame:=base")
    clock = robot.create_publisher(Clock, "/clock", 1)
    robot.wait(clock.get_subscription_count)

    def set_clock(seconds):
        clock.publish(Clock(clock=Time(seconds=seconds).to_msg()))
        robot.wait(lambda: node.get_clock().now().nanoseconds == seconds * 10**9)

    set_clock(1000)
    set_clock(1060)
    assert tf.clear.call_count == 0
    set_clock(1000)
    robot.wait(lambda: tf.clear.call_count == 1)


def test_the_node_starts_from_a_dump_of_its_own_parameters(robot, tmp_path):
    def values_of_node(*arguments):
        rclpy.init(args=["--ros-args", *arguments])
        try:
            node = TargetNode([painted_model()])
            values = {name: x.value for name, x in node.get_parameters_by_prefix("").items()}
            node.close()
        finally:
            rclpy.shutdown()
        return values, node._pipeline.settings

    values, settings = values_of_node("-p", "sync_ms:=5.0")
    (tmp_path / "dump.yaml").write_text(yaml.dump({"/mmagri": {"ros__parameters": values}}))
    assert "depth_scale: null" in (tmp_path / "dump.yaml").read_text()
    assert values_of_node("--params-file", str(tmp_path / "dump.yaml"))[1] == settings


def test_a_marked_target_stays_away_over_a_pause_and_a_reset_brings_it_back(start, robot):
    start(PATIENT)
    robot.play_until(lambda: len(robot.poses) == 2 and len(robot.result["targets"]) == 2)
    first, second = (target["id"] for target in robot.result["targets"])
    robot.mark("done", first)
    robot.play_until(lambda: len(robot.poses) == 1 and f"refused: {DONE}" in robot.values)

    assert robot.enable(False).success
    robot.wait(lambda: not len(robot.poses))
    assert robot.enable(True).success
    robot.play_until(lambda: len(robot.poses) and robot.result["targets"])
    assert [target["id"] for target in robot.result["targets"]] == [second]
    robot.mark("failed", second)
    robot.play_until(lambda: {x["reason"] for x in robot.result["skipped"]} >= {DONE, FAILED})
    robot.wait(lambda: not len(robot.poses))

    assert robot.reset().success
    robot.play_until(lambda: len(robot.poses) == 2)


def test_a_slow_model_keeps_its_targets_between_frames_by_default(start, robot):
    card, network = painted_model()
    start(model=(card, lambda batch: time.sleep(0.7) or network(batch)))
    robot.pan_step = 20
    robot.play_until(lambda: len(robot.poses))
    heard = len(robot.heard["targets"])
    robot.play_until(lambda: len(robot.heard["targets"]) >= heard + 3)
    assert [len(x.poses) for x in robot.heard["targets"][heard : heard + 3]] == [2, 2, 2]
    robot.wait(lambda: not len(robot.poses))


def test_the_localhost_profile_carries_images(launch, robot, monkeypatch):
    profile = Path(__file__).parents[2] / "tools/fastdds_localhost.xml"
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(profile))
    launch(PATIENT)
    robot.play_until(lambda: len(robot.poses))
    assert len(robot.poses) == 2
