"""RealSense recordings and cameras. The scene is a stem at 0.41 m before a wall, seen by two lenses."""

import sys
import time
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from mmagri import open_source
from mmagri.card import Preparation
from mmagri.data.cameras import as_camera
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.runtime.sources import Topics
from tests.streams import Ros

LENSES = {
    "Depth_0": Camera(96, 96, 80, 60, (0,) * 5, (160, 120)),
    "Color_0": Camera(154, 154, 80, 60, (-0.05, 0.06, 0.0005, 0.0006, -0.02), (160, 120)),
}
TURN, SHIFT = Rotation.from_rotvec([0.01, 0.03, 0.02]), (0.015, 0.001, 0.002)
"""From depth to colour."""
STEM_M, WALL_M, UNIT_M, FRAMES = 0.41, 1.5, 0.0001, 4
DEPTH = np.full((120, 160), round(WALL_M / UNIT_M), np.uint16)
DEPTH[:, 94:99] = round(STEM_M / UNIT_M)
INFRARED = np.where(DEPTH * UNIT_M < 1, 200, 50).astype(np.uint8)
WITH_INFRARED = Preparation(64, 64, (0,) * 3, (1,) * 3, True, channels=("rgb", "depth", "ir"))


def rgb(index):
    return np.full((120, 160, 3), (200, 100, index), np.uint8)


def assert_aligned(capture):
    """The stem's middle, at column 96 of the depth, is moved by hand to where the colour lens sees it."""
    point = TURN.apply(np.array([16 / 96, 0, 1]) * STEM_M) + SHIFT
    column, row = np.rint(154 * point[:2] / point[2] + (80, 60)).astype(int)
    assert capture.depth_m[row, column] == pytest.approx(point[2], abs=0.002)
    assert capture.depth_m[60, 96] == pytest.approx(WALL_M, abs=0.02)
    assert capture.ir is None or (capture.ir[row, column], capture.ir[60, 96]) == (200, 50)
    assert capture.camera.distortion == pytest.approx(LENSES["Color_0"].distortion)
    assert capture.camera.fx == 154 and not capture.is_unit_assumed


def viewer_bag(folder, is_newer=False, without="nothing"):
    """A `.bag` as SDKs up to 2.57 write it. The newer of them append the depth unit to each image."""
    ros, fixed, records = Ros("ros1"), {}, []
    definition = "uint32 fps\nstring encoding\nbool is_recommended"
    ros.store.register(get_types_from_msg(definition, "realsense_msgs/msg/StreamInfo"))
    fixed["/file_version"] = ros.make("std_msgs/UInt32", 4 if is_newer else 3)
    fixed["/device_0/info"] = ros.make("diagnostic_msgs/KeyValue", "Name", "Camera")
    option = f"/device_0/sensor_0/option/Depth{'_' if is_newer else ' '}Units"
    fixed[f"{option}/value"] = ros.make("std_msgs/Float32", UNIT_M)
    fixed[f"{option}/description"] = ros.make("std_msgs/String", "")
    for sensor, (name, lens) in enumerate(LENSES.items()):
        stream, encoding = f"/device_0/sensor_{sensor}/{name}", ("mono16", "rgb8")[sensor]
        motion = (SHIFT, TURN.as_quat()) if sensor else ((0, 0, 0), (0, 0, 0, 1))
        fixed[f"/device_0/sensor_{sensor}/info"] = ros.make("diagnostic_msgs/KeyValue", "Name", name)
        fixed[f"{stream}/info"] = ros.make("realsense_msgs/StreamInfo", 30, encoding, True)
        fixed[f"{stream}/info/camera_info"] = ros.info(0, lens, "", model="Inverse Brown Conrady")
        fixed[f"{stream}/tf/0"] = ros.tf(0, "", "", *motion).transforms[0].transform
        for index in range(FRAMES):
            image = ros.image(index / 30, rgb(index) if sensor else DEPTH, encoding, str(int(is_newer)))
            image.header.seq = index + 1
            content = bytes(ros.store.serialize_ros1(image, image.__msgtype__))
            content += np.float32(UNIT_M).tobytes() * is_newer
            records.append((0.01 + index / 30, f"{stream}/image/data", (image.__msgtype__, content)))
            domain = ros.make("diagnostic_msgs/KeyValue", "timestamp_domain", "System Time")
            records.append((0.01 + index / 30, f"{stream}/image/metadata", domain))
    records += [(1e-9, topic, message) for topic, message in fixed.items() if without not in topic]
    return ros.write(folder, records, start_s=0)


@pytest.fixture(scope="module")
def rs():
    return pytest.importorskip("pyrealsense2", exc_type=ImportError)


@pytest.fixture(scope="module")
def sdk_recording(rs, tmp_path_factory):
    """A `.db3` that the SDK's own recorder made of a software camera."""
    path, device = tmp_path_factory.mktemp("sdk") / "row.db3", rs.software_device()
    stereo, colour = device.add_sensor("Stereo Module"), device.add_sensor("RGB Camera")
    stereo.add_read_only_option(rs.option.depth_units, UNIT_M)
    streams = [
        (stereo, rs.stream.depth, 0, rs.format.z16, "Depth_0", lambda _: DEPTH),
        (stereo, rs.stream.infrared, 1, rs.format.y8, "Depth_0", lambda _: INFRARED),
        (colour, rs.stream.color, 0, rs.format.rgb8, "Color_0", rgb),
    ]
    profiles = []
    for number, (sensor, kind, index, form, lens, pixels) in enumerate(streams):
        stream = rs.video_stream()
        stream.type, stream.index, stream.uid, stream.fmt, stream.fps = kind, index, number, form, 30
        stream.width, stream.height, stream.bpp = 160, 120, pixels(0)[0, 0].nbytes
        stream.intrinsics = sdk_intrinsics(rs, LENSES[lens])
        profiles.append(sensor.add_video_stream(stream, True))
    for profile, turn, shift in ((profiles[1], np.eye(3), (0, 0, 0)), (profiles[2], TURN.as_matrix(), SHIFT)):
        extrinsics = rs.extrinsics()
        extrinsics.rotation, extrinsics.translation = turn.T.ravel().tolist(), list(shift)
        profiles[0].register_extrinsics_to(profile, extrinsics)
    recorder, kept = rs.recorder(str(path), device), []
    for sensor, own in ((stereo, profiles[:2]), (colour, profiles[2:])):
        sensor.open(own)
        sensor.start(lambda frame: None)
    for index in range(FRAMES):
        for (sensor, *_, pixels), profile in zip(streams, profiles, strict=True):
            kept.append(values := pixels(index))  # the SDK reads them later, and makes no copy
            frame = rs.software_video_frame()
            frame.pixels, frame.bpp, frame.stride = values, values[0, 0].nbytes, values[0].nbytes
            frame.timestamp, frame.domain = 1000 + index * 100 / 3, rs.timestamp_domain.hardware_clock
            frame.frame_number, frame.depth_units = index + 1, UNIT_M
            frame.profile = profile.as_video_stream_profile()
            sensor.on_video_frame(frame)
        time.sleep(0.1)
    for sensor in (stereo, colour):
        sensor.stop()
        sensor.close()
    del recorder
    return path


def sdk_intrinsics(rs, lens):
    intrinsics = rs.intrinsics()
    intrinsics.width, intrinsics.height = lens.size_wh
    intrinsics.fx, intrinsics.fy, intrinsics.ppx, intrinsics.ppy = lens.fx, lens.fy, lens.cx, lens.cy
    intrinsics.model, intrinsics.coeffs = rs.distortion.inverse_brown_conrady, list(lens.distortion)
    return intrinsics


def read(source, preparation=None, **keywords):
    with open_source(source, preparation, **keywords) as opened:
        frames = list(opened)
    assert opened.first_problem is None
    return frames


@pytest.mark.parametrize("is_newer", [False, True])
def test_a_viewer_s_bag_is_aligned_and_scaled_by_its_own_calibration(tmp_path, is_newer):
    frames = read(viewer_bag(tmp_path, is_newer))
    assert [frame.capture.bgr[0, 0].tolist() for frame in frames] == [[i, 100, 200] for i in range(FRAMES)]
    assert_aligned(frames[-1].capture)


@pytest.mark.parametrize("without", ["Color_0/tf", "Depth_0/info/camera_info"])
def test_a_viewer_s_depth_is_never_taken_as_aligned(tmp_path, without):
    path = viewer_bag(tmp_path, without=without)
    with pytest.raises(InputError, match="--depth-topic none"):
        read(path)
    assert read(path, topics=Topics(depth="none"))[0].capture.camera == LENSES["Color_0"]


@pytest.mark.parametrize("preparation", [None, WITH_INFRARED])
def test_the_sdk_s_db3_is_read_without_the_sdk(sdk_recording, preparation):
    frames = read(sdk_recording, preparation)
    assert [frame.timestamp for frame in frames] == pytest.approx(1 + np.arange(FRAMES) / 30, abs=1e-5)
    assert_aligned(frames[0].capture)


@pytest.mark.parametrize("preparation", [None, WITH_INFRARED])
def test_a_camera_gives_its_own_intrinsics_alignment_and_unit(sdk_recording, preparation):
    frames = read(f"realsense:{sdk_recording}", preparation)
    placed = [frame for frame in frames if not frame.no_xyz]
    assert placed and len({frame.timestamp for frame in frames}) == len(frames)
    for frame in placed:
        assert_aligned(frame.capture)
        assert frame.timestamp == pytest.approx(1 + frame.capture.bgr[0, 0, 0] / 30, abs=1e-3)


def test_a_recording_that_the_sdk_cannot_play_is_named(rs, tmp_path):
    (tmp_path / "row.bag").write_text("no bag")
    with pytest.raises(InputError, match=r"row\.bag cannot be started"):
        open_source(f"realsense:{tmp_path / 'row.bag'}")


def test_without_the_sdk_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrealsense2", None)
    with pytest.raises(InputError, match="pip install pyrealsense2"):
        open_source("realsense")


def test_inverse_brown_conrady_gives_the_sdk_s_rays(rs):
    intrinsics = sdk_intrinsics(rs, replace(LENSES["Color_0"], fx=96, fy=96))
    pixels = np.random.default_rng(0).uniform(0, (160, 120), (50, 2))
    expected = [rs.rs2_deproject_pixel_to_point(intrinsics, xy, 1) for xy in pixels.tolist()]
    np.testing.assert_allclose(as_camera(intrinsics).pixels_to_rays(pixels), expected, atol=3e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["older bag", "newer bag", "db3"])
def test_recordings_agree_with_the_sdk_s_playback(sdk_recording, tmp_path, kind):
    path = sdk_recording if kind == "db3" else viewer_bag(tmp_path, kind == "newer bag")
    ours = read(path)[-1].capture
    theirs = [frame.capture for frame in read(f"realsense:{path}") if not frame.no_xyz][-1]
    assert (ours.bgr == theirs.bgr).all()
    # The SDK keeps the depth camera's z, and grows near things by up to a pixel.
    assert (np.abs(ours.depth_m / theirs.depth_m - 1) < 0.025).mean() > 0.97
    our_stem, their_stem = (np.argwhere(capture.depth_m < 1) for capture in (ours, theirs))
    np.testing.assert_allclose(our_stem.mean(axis=0), their_stem.mean(axis=0), atol=0.6)


def test_a_db3_is_paired_and_stamped_by_capture_though_its_depth_arrives_late(tmp_path):
    ros, records = Ros(), []
    lens = "width=160;height=120;fx=96;fy=96;ppx=80;ppy=60"
    for stream, delay in (("/device_0/sensor_0/Depth_0", 0.03), ("/device_0/sensor_1/Color_0", 0)):
        for name, text in (("camera_info", lens), ("tf/0", "rotation=1,0,0,0,1,0,0,0,1;translation=0,0,0")):
            records.append((0, f"{stream}/{name}", ros.make("std_msgs/String", text)))
        for index in range(FRAMES):
            arrival, depth = index / 30 + delay, np.full((120, 160), 500 + index, np.uint16)
            image = ros.image(arrival, depth, "16UC1") if delay else ros.image(arrival, rgb(index), "rgb8")
            metadata = f"Frame number={index};timestamp_domain=Global Time;timestamp={5000 + index * 33:f};"
            records.append((arrival, f"{stream}/image/data", image))
            records.append((arrival, f"{stream}/image/metadata", ros.make("std_msgs/String", metadata)))
    frames = read(ros.write(tmp_path, records))
    assert [frame.timestamp for frame in frames] == [5, 5.033, 5.066, 5.099]
    assert [round(1000 * frame.capture.depth_m[60, 80]) for frame in frames] == [500, 501, 502, 503]


@pytest.mark.parametrize("fastest", [60, 15])
def test_a_live_camera_has_one_rate_and_may_be_unplugged(monkeypatch, fastest):
    rs = MagicMock()

    def rates(config):
        return [call.args[-1] for call in config.enable_stream.call_args_list]

    def new_config():
        config = MagicMock()
        config.can_resolve = lambda _: max(rates(config)) <= fastest
        return config

    rs.config, pipeline = new_config, rs.pipeline()
    profile = pipeline.start()
    profile.get_stream().as_video_stream_profile().get_intrinsics.return_value = LENSES["Color_0"]
    profile.get_device().first_depth_sensor().get_depth_scale.return_value = UNIT_M
    pipeline.try_wait_for_frames.side_effect = pipeline.stop.side_effect = RuntimeError("disconnected")
    monkeypatch.setitem(sys.modules, "pyrealsense2", rs)
    with open_source("realsense", camera=LENSES["Color_0"]) as source:
        assert list(source) == []
    assert rates(pipeline.start.call_args.args[0]) == [min(fastest, 30)] * 2
    assert "Check its cable" in source.first_problem
