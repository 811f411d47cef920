"""`predict` on folders with depth, videos and bags, with a model that tells plants by their paint."""

import itertools
import json
import os
import resource
import signal
import struct
import threading
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmagri import Tracker, open_source
from mmagri.apis import load as loading
from mmagri.data.registration import HandEye
from mmagri.data.registration.calibration import Calibration
from mmagri.errors import InputError
from mmagri.files import OutputFolder
from mmagri.geometry.camera import Camera
from mmagri.runtime.outputs import JsonLines
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources.base import NO_POSE
from tests.streams import CAMERA, COLOUR, OPTICAL, PLANT_M, START_S, Ros, painted_model, row_frame, row_pose

POSE_HEADER = "x,y,z,qx,qy,qz,qw"


@pytest.fixture(autouse=True)
def before_each_frame(monkeypatch, tmp_path):
    """Functions to call as the network runs."""
    (card, network), hooks = painted_model(), []

    def hooked(batch):
        for hook in hooks:
            hook()
        return network(batch)

    monkeypatch.setattr(loading, "_open", lambda *_: (card, hooked))
    monkeypatch.chdir(tmp_path)
    return hooks


@pytest.fixture(autouse=True)
def two_cores():
    before = cv2.getNumThreads()
    cv2.setNumThreads(2)
    yield
    cv2.setNumThreads(before)


@pytest.fixture
def predict(command, tmp_path):
    def run(source, *options, status=0, out="out"):
        assert command("predict", "model", source, "--out", out, *options) == status
        path = tmp_path / out / "results.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else None

    return run


def write_folder(folder, count=3, units_per_mm=1):
    for name in ("images", "depth", "ir"):
        (folder / name).mkdir(parents=True)
    for index in range(count):
        bgr, depth = row_frame(6 * index)
        for name, pixels in (("images", bgr), ("depth", depth * units_per_mm), ("ir", depth)):
            cv2.imwrite(str(folder / name / f"{index}.png"), pixels)
    (folder / "camera.json").write_text(json.dumps(CAMERA.to_json()))
    return folder


def write_video(path, count=6):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for index in range(count):
        writer.write(row_frame(6 * index)[0])
    writer.release()
    return path


def frames_in(video):
    reader = cv2.VideoCapture(str(video))
    return sum(iter(lambda: reader.read()[0], False))


def upper_cut(line):
    return min(line["targets"], key=lambda target: target["xy"][1])


def assert_on_the_upper_lateral(xyz):
    """It leaves the first stem at column 172 and runs along row 70. The point may be on its axis."""
    x, y, z = xyz
    assert (
        12 / 600 < x < 25 / 600 and y == pytest.approx(-50 / 600, abs=0.004) and -0.001 < z - PLANT_M < 0.015
    )


def test_a_folder_s_depth_places_targets_and_is_no_photo(predict, tmp_path):
    folder = write_folder(tmp_path / "row")
    lines = predict(folder)
    assert [line["source"] for line in lines] == [f"images/{index}.png" for index in range(3)]
    assert_on_the_upper_lateral(upper_cut(lines[0])["xyz"])
    assert upper_cut(lines[0])["id"] is None
    assert predict(folder / "images/0.png", out="one")[0]["targets"] == lines[0]["targets"]
    tracked = [upper_cut(line) for line in predict(folder, "--track")]
    assert [(x["id"], x["confirmed"]) for x in tracked] == [
        (tracked[0]["id"], x) for x in (False, False, True)
    ]


def test_depth_scale_and_camera_can_be_given(predict, tmp_path, capsys):
    folder = write_folder(tmp_path / "row", 1, units_per_mm=10)
    (folder / "camera.json").rename("lens.json")
    assert upper_cut(predict(folder)[0])["xyz"] is None
    assert "--camera" in capsys.readouterr().err
    assert_on_the_upper_lateral(
        upper_cut(predict(folder, "--camera", "lens.json", "--depth-scale", 1e-4)[0])["xyz"]
    )


def test_unaligned_depth_needs_its_registration(predict, tmp_path, capsys):
    folder, (bgr, depth), ros = write_folder(tmp_path / "row3", 1), row_frame(0), Ros()
    (folder / "camera.json").unlink()
    wider = np.pad(depth, ((0, 0), (40, 0)), mode="edge")
    cv2.imwrite(str(folder / "depth/0.png"), wider)
    records = [(0, COLOUR, ros.image(0, bgr)), (0, "/depth", ros.image(0, wider, "16UC1", "depth_frame"))]
    bag = ros.write(tmp_path, records)
    depth_camera = Camera(300, 300, 200, 120, size_wh=(360, 240))
    (tmp_path / "rig.json").write_text(json.dumps(Calibration(CAMERA, depth_camera, np.eye(4)).to_json()))
    (tmp_path / "lens.json").write_text(json.dumps(CAMERA.to_json()))
    for source in (folder, bag):
        out = f"{source.name}-out"
        predict(source, "--camera", "lens.json", status=2, out=out)
        assert "mmagri register" in capsys.readouterr().err
        assert_on_the_upper_lateral(
            upper_cut(predict(source, "--registration", "rig.json", out=out)[0])["xyz"]
        )


def test_a_folder_s_poses_put_xyz_in_the_robot_s_frame_or_nowhere(predict, tmp_path, capsys):
    rows = [f"images/{i}.png,{row_pose(6 * i)[0, 3]},0,0,0,0,0,1" for i in (0, 2)]
    (tmp_path / "poses.csv").write_text("\n".join([f"source,{POSE_HEADER}", *rows]))
    lines = predict(write_folder(tmp_path / "row"), "--poses", "poses.csv")
    assert [line["xyz_frame"] for line in lines] == ["robot", None, "robot"]
    assert_on_the_upper_lateral(upper_cut(lines[2])["xyz"])
    assert not lines[1]["targets"]
    assert {refusal["reason"] for refusal in lines[1]["skipped"]} >= {
        f"max_depth_m cannot be kept: {NO_POSE}"
    }
    assert "No xyz in 1 of them" in capsys.readouterr().out


def test_a_video_s_poses_are_interpolated(predict, tmp_path):
    (tmp_path / "poses.txt").write_text("0 0 0 0 0 0 0 1\n0.4 2 0 0 0 0 0 1\n")
    (tmp_path / "camera.json").write_text(json.dumps(CAMERA.to_json()))
    lines = predict(write_video(tmp_path / "row.avi", 3), "--poses", "poses.txt")
    assert [line["pose"][0][3] for line in lines] == pytest.approx([0, 0.5, 1])


def test_a_bag_gives_steady_targets_in_the_robot_s_frame(predict, tmp_path):
    ros = Ros("mcap")
    path = [(t, "/tf", ros.tf(t, "odom", OPTICAL, (t / 10, 0, 0))) for t in np.arange(-0.03, 0.7, 0.07)]
    lines = predict(
        ros.write(tmp_path, ros.row_records(6) + path), "--robot-frame", "odom", "--video", "a.mp4"
    )
    assert [line["timestamp"] - START_S for line in lines] == pytest.approx(np.arange(6) / 10, abs=1e-6)
    cuts = [upper_cut(line) for line in lines]
    assert [(x["id"], x["confirmed"]) for x in cuts] == [(cuts[0]["id"], i > 1) for i in range(6)]
    assert_on_the_upper_lateral(cuts[0]["xyz"])
    assert np.ptp([cut["xyz"] for cut in cuts], axis=0).max() < 0.001
    assert frames_in(tmp_path / "a.mp4") == 6


def test_standard_output_holds_the_results_alone(command, tmp_path, capsys, before_each_frame):
    before_each_frame.append(lambda: print("a library's chatter"))
    video = write_video(tmp_path / "row.avi")
    assert command("predict", "model", video, "--out", "-", "--max-frames", 4, "--no-track") == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["frame"], upper_cut(line)["id"]) for line in lines] == [(i, None) for i in range(4)]
    assert list(tmp_path.iterdir()) == [video]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_results_are_written_as_they_come_and_a_signal_leaves_whole_files(
    predict, tmp_path, before_each_frame, number
):
    def stop_on_the_third():
        if next(frames) == 2:
            assert (tmp_path / "out/results.jsonl").read_text().count("\n") >= 1
            os.kill(os.getpid(), number)

    frames = itertools.count()
    before_each_frame.append(stop_on_the_third)
    handler = signal.getsignal(number)
    lines = predict(write_video(tmp_path / "row.avi"), "--video", "out/a.mp4", status=128 + number)
    assert len(lines) == frames_in(tmp_path / "out/a.mp4") == 3
    assert not list(tmp_path.rglob("*partial*")) and signal.getsignal(number) == handler


def test_overlapping_changes_no_result_and_reads_no_frame_beyond_the_last(predict, tmp_path, monkeypatch):
    folder, find_targets, threads = write_folder(tmp_path / "a", 5), Predictor.find_targets, []
    (folder / "images/4.png").write_bytes(b"damaged")

    def slowly(*arguments):
        threads.append(threading.current_thread() is threading.main_thread())
        time.sleep(0.02)
        return find_targets(*arguments)

    monkeypatch.setattr(Predictor, "find_targets", slowly)
    overlapped = predict(folder, "--track", "--max-frames", 4)
    assert len(overlapped) == 4 and overlapped == predict(
        folder, "--track", "--max-frames", 4, "--threads", 1
    )
    assert threads == [False] * 3 + [True] * 5


@pytest.mark.parametrize("bad_frame", [1, 2])
def test_a_failure_to_write_ends_the_run_with_the_earlier_results(
    predict, tmp_path, monkeypatch, capsys, bad_frame
):
    write = JsonLines.write

    def fail(self, line):
        if line["frame"] == bad_frame:
            raise InputError("the disk is full")
        write(self, line)

    monkeypatch.setattr(JsonLines, "write", fail)
    assert len(predict(write_video(tmp_path / "row.avi", 3), status=2)) == bad_frame
    assert "the disk is full" in capsys.readouterr().err


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_can_be_repeated_but_never_mixes_with_another(predict, tmp_path, capsys):
    first, second = write_folder(tmp_path / "a"), write_folder(tmp_path / "b")
    assert len(predict(first)) == 3
    assert len(predict(first, "--max-frames", 1)) == len(list(tmp_path.glob("out/pictures/*/*"))) == 1
    before = contents(tmp_path / "out")
    predict(second, status=2)
    assert "Name another --out" in capsys.readouterr().err and contents(tmp_path / "out") == before


def test_a_second_run_at_once_is_refused(command, predict, tmp_path, before_each_frame):
    folder, statuses = write_folder(tmp_path / "a", 1), []
    before_each_frame.append(lambda: statuses.append(command("predict", "model", folder, "--out", "out")))
    assert len(predict(folder)) == 1 and statuses == [2]


def test_a_video_replaces_no_file(predict, tmp_path):
    (tmp_path / "v.mp4").write_text("precious")
    assert predict(write_video(tmp_path / "row.avi"), "--video", "v.mp4", status=2) is None
    assert (tmp_path / "v.mp4").read_text() == "precious" and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["v.mp4", "v.avi"])
def test_a_video_without_room_is_reported_and_not_left(command, tmp_path, capsys, name):
    video, limits = write_video(tmp_path / "row.avi"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, limits[1]))
    try:
        status = command("predict", "model", video, "--out", "-", "--video", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and "disk space" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [video]


@pytest.mark.parametrize(("name", "codec"), [("row.mp4", "mp4v"), ("row.avi", "MJPG")])
def test_a_video_of_one_frame_repeated_confirms_nothing(predict, capsys, name, codec):
    writer = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*codec), 10, (320, 240))
    for _ in range(27):  # with three key frames, each of which decodes a little differently
        writer.write(row_frame(0)[0])
    writer.release()
    targets = [target for line in predict(name, "--pictures", 0) for target in line["targets"]]
    assert targets and not any(target["confirmed"] for target in targets)
    assert "No measurement in" in capsys.readouterr().out


def test_a_bag_s_gap_is_seen_from_python_too(tmp_path):
    ros, model = Ros(), Predictor(*painted_model())
    times = enumerate([0, 0.1, 0.2, 600])
    bag = ros.write(tmp_path, [(t, COLOUR, ros.image(t, row_frame(index)[0])) for index, t in times])
    tracker = Tracker(model)
    with open_source(bag) as frames:
        results = [tracker.update(model.predict(frame.capture), frame.capture) for frame in frames]
    assert [result.targets[0].confirmed for result in results] == [False, False, True, False]


@pytest.mark.parametrize("on_arm", [True, False])
def test_a_hand_eye_file_puts_xyz_in_the_robot_s_frame(predict, tmp_path, capsys, on_arm):
    mount = np.eye(4)
    mount[:3, 3] = 0, 0.1, 0
    (tmp_path / "eye.json").write_text(json.dumps(HandEye(on_arm, mount).to_json()))
    (tmp_path / "poses.csv").write_text(f"frame,{POSE_HEADER}\n0,1,0,0,0,0,0,1")
    folder, poses = write_folder(tmp_path / "row", 1), ["--poses", "poses.csv"]
    assert predict(folder, "--hand-eye", "eye.json", *([] if on_arm else poses), status=2) is None
    assert "eye.json: this camera is" in capsys.readouterr().err
    (line,) = predict(folder, "--hand-eye", "eye.json", *(poses if on_arm else []))
    assert line["xyz_frame"] == "robot"
    assert_on_the_upper_lateral(np.subtract(upper_cut(line)["xyz"], (on_arm, 0.1, 0)))


def test_a_damaged_frame_of_a_video_is_skipped(predict, tmp_path, capsys):
    content = bytearray(write_video(tmp_path / "row.avi").read_bytes())
    starts = [i for i in range(len(content)) if content[i : i + 3] == b"\xff\xd8\xff"]
    content[starts[2] : starts[3] - 20] = bytes(starts[3] - 20 - starts[2])
    (tmp_path / "row.avi").write_bytes(content)
    lines = predict("row.avi", status=2)
    assert [(x["frame"], x["timestamp"]) for x in lines] == [(i, i / 10) for i in (0, 1, 3, 4, 5)]
    assert "row.avi, frame 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("broken", "not a JPEG"),
        ("row.avi --video row.avi", "change the source"),
        ("row.avi --video a.gif", ".mp4"),
        ("row.avi --depth-topic /d", "not a ROS bag"),
        ("row.avi --poses poses.csv", "need intrinsics"),
        ("photos --poses poses.csv", "by timestamp"),
        ("photos --depth-scale 1000", "metres per unit"),
        ("photos --camera large.json", "640x480"),
        ("row --video row/a.mp4", "change the source"),
        ("row --sync-ms -1", "--sync-ms"),
    ],
)
def test_a_run_that_fails_at_its_start_keeps_the_earlier_results(predict, tmp_path, capsys, arguments, named):
    for name, text in {
        "broken/a.jpg": "",
        "poses.csv": f"timestamp,{POSE_HEADER}\n0,0,0,0,0,0,0,1",
        "large.json": json.dumps(CAMERA.to_json() | {"size_wh": [640, 480]}),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    write_folder(tmp_path / "photos", 1)
    write_video(tmp_path / "row.avi", 1)
    Ros().write(tmp_path, Ros().row_records(1))
    source = arguments.split()[0]
    with OutputFolder(tmp_path / "out", "predict", [], subject=str(tmp_path / source)) as folder:
        folder.begin()
        (folder.path / "results.jsonl").write_text('"earlier"\n')
    assert predict(*arguments.split(), status=2) == ["earlier"]
    assert named in capsys.readouterr().err


def test_another_model_s_results_are_kept(predict, tmp_path, monkeypatch):
    folder, (card, network) = write_folder(tmp_path / "a", 2), painted_model()

    def run(weights_id, *options, status=0):
        monkeypatch.setattr(loading, "_open", lambda *_: (replace(card, weights_id=weights_id), network))
        return predict(folder, *options, status=status)

    assert len(run("first")) == 2
    assert len(run("second", "--max-frames", 1, status=2)) == 2
    assert len(run("first", "--max-frames", 1)) == 1


def test_a_compressed_video_of_a_still_scene_is_not_frozen(predict):
    writer = cv2.VideoWriter("row.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (320, 240))
    random, bgr = np.random.default_rng(0), row_frame(0)[0]
    for _ in range(20):
        writer.write(np.rint(bgr + random.normal(0, 1, bgr.shape)).clip(0, 255).astype(np.uint8))
    writer.release()
    lines = predict("row.mp4", "--pictures", 0)
    assert [line["no_measurement"] for line in lines] == [None] * 20
    assert all(upper_cut(line)["confirmed"] for line in lines[2:])


def test_a_trimmed_video_is_whole_and_a_truncated_one_is_not(predict, tmp_path, capsys):
    writer = cv2.VideoWriter("row.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 2, (320, 240))
    for index in range(12):
        writer.write(row_frame(6 * index)[0])
    writer.release()
    content = bytearray((tmp_path / "row.mp4").read_bytes())
    (ticks_per_s,) = struct.unpack_from(">I", content, content.rindex(b"mdhd") + 16)
    # As `ffmpeg -ss 4 -c copy` leaves it: the edit list shows 2,000 ms, from the fourth second on.
    struct.pack_into(">II", content, content.rindex(b"elst") + 12, 2000, 4 * ticks_per_s)
    (tmp_path / "row.mp4").write_bytes(content)
    assert len(predict("row.mp4")) == 4

    whole = write_video(tmp_path / "row.avi", 30).read_bytes()
    (tmp_path / "row.avi").write_bytes(whole[: len(whole) // 4])
    assert predict("row.avi", status=2, out="cut") and "of about 30 frames" in capsys.readouterr().err
