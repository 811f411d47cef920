import json
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmagri import open_source
from mmagri.card import Preparation
from mmagri.data.registration import HandEye
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.runtime.sources import Topics
from mmagri.runtime.sources.base import NO_POSE
from tests.streams import COLOUR, DEPTH, INFO, OPTICAL, START_S, Ros

SMALL = Camera(60, 60, 32, 24, size_wh=(64, 48))
BENT = replace(SMALL, distortion=(-0.4, 0, 0, 0, 0))
FIVE_CHANNELS = Preparation(64, 64, (0,) * 3, (1,) * 3, True, channels=("rgb", "depth", "ir"))
ROS = Ros()


def colours(count, topic=COLOUR, ros=ROS, **keywords):
    """Frame i is filled with i, and taken at i / 10 s."""
    return [
        (i / 10 + 0.3, topic, ros.image(i / 10, np.full((48, 64, 3), i % 256, np.uint8), **keywords))
        for i in range(count)
    ]


def depths(indices, topic=DEPTH, ros=ROS, delay=0.0, shape=(48, 64), **keywords):
    """Frame i is at 500 + i mm."""
    return [
        (
            i / 10 + delay,
            topic,
            ros.image(i / 10 + 0.005, np.full(shape, 500 + i, np.uint16), "16UC1", **keywords),
        )
        for i in indices
    ]


def info(camera=SMALL, topic=INFO, ros=ROS, **keywords):
    return [(0.5, topic, ros.info(0, camera, **keywords))]


def read(path, preparation=None, **topics):
    with open_source(path, preparation, topics=Topics(**topics)) as source:
        return list(source), source


def millimetres(frames):
    return [None if x.capture.depth_m is None else round(1000 * x.capture.depth_m[24, 32]) for x in frames]


@pytest.mark.parametrize("delay", [0, 1.5])
@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_images_match_by_header_time_however_they_were_recorded(tmp_path, storage, delay):
    ros = Ros(storage)
    path = ros.write(
        tmp_path, colours(6, ros=ros) + depths([0, 1, 2, 4, 5], ros=ros, delay=delay) + info(ros=ros)
    )
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    frames, source = read(path)
    assert [(x.index, x.capture.bgr[0, 0, 0]) for x in frames] == [(i, i) for i in range(6)]
    assert [x.timestamp - START_S for x in frames] == pytest.approx(np.arange(6) / 10, abs=1e-6)
    assert millimetres(frames) == [500, 501, 502, None, 504, 505]
    assert "20 ms" in frames[3].no_xyz and not source.problem_count
    assert all(x.capture.camera == SMALL for x in frames)
    assert millimetres(read(path, sync_ms=4)[0]) == [None] * 6
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_a_storage_file_is_read_without_its_folder(tmp_path, storage):
    path = Ros(storage).write(tmp_path, colours(2))
    (path / "metadata.yaml").unlink()
    assert len(read(next(path.iterdir()))[0]) == 2


def test_a_bag_s_units_are_ros_s_unless_the_user_gives_others(tmp_path):
    path = ROS.write(tmp_path, colours(1) + depths([0]))
    trained_on_tenths = Preparation(64, 64, (0,) * 3, (1,) * 3, True, depth_scale=1e-4)
    assert millimetres(read(path, trained_on_tenths)[0]) == [500]
    with open_source(path, depth_scale=0.002) as source:
        assert millimetres(source) == [1000]


def test_a_depth_camera_s_usual_topics_are_told_apart(tmp_path):
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
    records = colours(2) + depths([0, 1]) + info()
    records += [(0, f"{COLOUR}/compressed", ROS.compressed(0, jpeg, "jpeg"))]
    records += depths([7], "/camera/depth/image_rect_raw", frame="depth_frame")
    records += info(BENT, "/camera/depth/camera_info", frame="depth_frame")
    records += [
        (0, "/camera/infra1/image", ROS.image(0, np.zeros((48, 64), np.uint8), "mono8", "depth_frame"))
    ]
    frames, _ = read(ROS.write(tmp_path, records))
    assert millimetres(frames) == [500, 501] and frames[0].capture.camera == SMALL


def test_two_cameras_must_be_told_apart_by_the_user(tmp_path):
    path = ROS.write(tmp_path, colours(1, "/left/image") + colours(2, "/right/image"))
    with pytest.raises(
        InputError, match=r"/left/image.*/right/image.*--colour-topic|/right/image.*/left/image"
    ):
        read(path)
    assert len(read(path, colour="right/image")[0]) == 2
    with pytest.raises(InputError, match=r"no readable images on /middle.*/left/image"):
        read(path, colour="/middle")


@pytest.mark.parametrize(
    "unaligned",
    [
        depths([0], frame="depth_frame"),
        depths([0], shape=(24, 32)),
        depths([0]) + info(replace(SMALL, fx=80, fy=80), "/camera/aligned_depth/camera_info"),
        depths([0], "/registered/depth_rect") + info(BENT, "/registered/camera_info"),
    ],
    ids=["frame", "size", "intrinsics", "rectified"],
)
def test_unaligned_depth_is_refused(tmp_path, unaligned):
    path = ROS.write(tmp_path, colours(1) + info(BENT) + unaligned)
    for named in (None, unaligned[0][1]):
        with pytest.raises(InputError, match=r"not aligned.*mmagri register"):
            read(path, depth=named)
    assert millimetres(read(path, depth="none")[0]) == [None]


def test_a_rectified_image_takes_the_projection_and_no_distortion(tmp_path):
    rectified, topic = replace(SMALL, fx=55, fy=55), "/camera/color/image_rect_color"
    path = ROS.write(tmp_path, colours(1) + colours(1, topic) + info(BENT, rectified=rectified))
    assert read(path, colour=COLOUR)[0][0].capture.camera == BENT
    assert read(path, colour=topic)[0][0].capture.camera == rectified


@pytest.mark.parametrize("wrong", [info(model="equidistant"), info(replace(SMALL, size_wh=(128, 96)))])
def test_camera_info_that_cannot_serve_is_refused_and_can_be_replaced(tmp_path, wrong):
    path = ROS.write(tmp_path, colours(1) + wrong)
    with pytest.raises(InputError, match="--camera"):
        read(path)
    with open_source(path, camera=BENT) as source:
        assert next(iter(source)).capture.camera == BENT


def test_a_five_channel_model_gets_infrared_and_skips_frames_without(tmp_path):
    path = ROS.write(tmp_path, colours(3) + depths(range(3)) + depths([0, 2], "/camera/ir/image"))
    frames, source = read(path, FIVE_CHANNELS)
    assert [(x.index, x.capture.ir[0, 0]) for x in frames] == [(0, 500), (2, 502)]
    assert "frame 1: no ir image" in source.first_problem
    with pytest.raises(InputError, match="--ir-topic"):
        read(path, FIVE_CHANNELS, ir="none")


def test_bad_messages_cost_their_own_frames_only(tmp_path):
    records = colours(6) + depths([0, 1, 2, 4, 5]) + depths([3], frame="another_camera")
    records[0][2].data = records[0][2].data[:100]
    records[2] = (*records[2][:2], ("sensor_msgs/msg/Image", b"\x00\x01\x00\x00junk"))
    frames, source = read(ROS.write(tmp_path, records))
    assert [x.index for x in frames] == [1, 4, 5] and source.problem_count == 3


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_a_bag_that_is_cut_short_is_named(tmp_path, storage):
    ros = Ros(storage)
    path = ros.write(tmp_path, colours(20, ros=ros))
    file = max(tmp_path.rglob("*.*"), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=r"row.*the bag"):
        read(path)


@pytest.mark.parametrize("storage", ["ros1", "mcap"])
def test_tf_is_chained_and_interpolated_to_the_frame_s_time(tmp_path, storage):
    ros = Ros(storage)
    records = colours(4, ros=ros) + info(ros=ros)
    records += [(0.9, "/tf_static", ros.tf(0, "wrist", OPTICAL, (0.1, 0, 0)))]
    quarter_turn = (0, 0, 0.5**0.5, 0.5**0.5)
    records += [
        (t + 0.6, "/tf", ros.tf(t, "/odom", "wrist", (t, 0, 1), quarter_turn)) for t in (-0.03, 0.13, 0.27)
    ]
    path = ros.write(tmp_path, records)
    frames, source = read(path, robot_frame="odom")
    places = [x.capture.camera.pose[:3, 3] for x in frames[:3]]
    np.testing.assert_allclose(places, [(0, 0.1, 1), (0.1, 0.1, 1), (0.2, 0.1, 1)], atol=1e-5)
    assert (frames[3].capture.camera, source.lacks) == (None, {NO_POSE: 1})
    assert read(path)[0][0].capture.camera.pose is None
    with pytest.raises(InputError, match=r"nothing joins.*odom, wrist"):
        read(path, robot_frame="map")


def test_a_pose_topic_gives_the_optical_frame_s_pose(tmp_path):
    poses = [(t, "/pose", ROS.pose(t, "world", (0, 2 * t, 0))) for t in (0, 0.25)]
    path = ROS.write(tmp_path, colours(3) + info() + poses)
    heights = [x.capture.camera.pose[1, 3] for x in read(path, pose="/pose", pose_frame=OPTICAL)[0]]
    assert heights == pytest.approx([0, 0.2, 0.4], abs=1e-5)
    with pytest.raises(InputError, match="Its pose topics: /pose"):
        read(path, pose="/goal")


@pytest.mark.parametrize(
    ("binning", "roi", "expected"),
    [
        (2, (100, 40, 96, 128), (120, 120, 30, 40)),
        (5, (0, 0, 0, 0), (48, 48, 32, 24)),
        (0, (130, 90, 48, 64), (240, 240, 30, 30)),
    ],
)
def test_camera_info_is_cropped_and_binned(tmp_path, binning, roi, expected):
    records = info(Camera(240, 240, 160, 120, size_wh=(320, 240)), "/elsewhere/info")
    message = records[0][2]
    message.binning_x = message.binning_y = binning
    message.roi = ROS.make("sensor_msgs/RegionOfInterest", *roi, False)
    frames, _ = read(ROS.write(tmp_path, colours(1) + records))
    assert frames[0].capture.camera == Camera(*expected, size_wh=(64, 48))


def test_grey_is_not_taken_in_place_of_colour_that_cannot_be_read(tmp_path):
    grey = [(0, "/camera/image_mono", ROS.image(0, np.zeros((48, 64), np.uint8), "mono8"))]
    path = ROS.write(tmp_path, colours(1, encoding="nv24") + grey)
    with pytest.raises(InputError, match=f"{COLOUR}: the encoding 'nv24'"):
        read(path)
    assert len(read(path, colour="/camera/image_mono")[0]) == 1


@pytest.mark.parametrize(
    ("topic", "encoding", "frame", "expected"),
    [
        ("/oak/stereo/image_raw", "16UC1", OPTICAL, 500),
        ("/oak/stereo/image_raw", "16UC1", "right_camera", None),
        ("/oak/stereo/disparity", "16UC1", OPTICAL, None),
        ("/flir/image_raw", "mono16", OPTICAL, None),
    ],
)
def test_depth_by_another_name_is_found_or_else_mentioned(tmp_path, topic, encoding, frame, expected):
    image = ROS.image(0, np.full((48, 64), 500, np.uint16), encoding, frame)
    frames, source = read(ROS.write(tmp_path, [*colours(1), (0, topic, image)]))
    assert millimetres(frames) == [expected] and topic in " ".join(source.remarks)


def tf_path(topic, parent, child, xyz, times=(0, 0.2, 0.4), late=0):
    return [(t + late, topic, ROS.tf(t, parent, child, xyz)) for t in times]


def places(frames):
    return [x.capture.camera and x.capture.camera.pose[:3, 3].round(6).tolist() for x in frames]


def test_a_map_may_appear_late(tmp_path):
    images = [(t, COLOUR, ROS.image(t, np.zeros((48, 64, 3), np.uint8))) for t in (1, 40.1)]
    records = images + info() + tf_path("/tf", "odom", OPTICAL, (1, 0, 0), np.arange(0, 41, 0.5))
    records += tf_path("/tf", "map", "odom", (0, 2, 0), (40, 40.5))
    assert places(read(ROS.write(tmp_path, records), robot_frame="map")[0]) == [None, [1, 2, 0]]


@pytest.mark.parametrize(
    ("camera", "first", "named", "expected"),
    [
        ("/camera", "/tf", None, [1, 0, 0]),
        ("/robot2/camera", "/tf", None, [5, 3, 0]),
        ("/robot2/camera", "/robot1/tf", None, [5, 3, 0]),
        ("/camera", "/tf", "/robot2/tf", [5, 3, 0]),
        ("/camera", "/robot1/tf", "robot1/tf", [1, 0, 0]),
        ("/camera", "/robot1/tf", None, "/robot1/tf, /robot2/tf.*--tf-topic"),
        ("/camera", "/tf", "/robot3/tf", "no tf on /robot3/tf"),
    ],
)
def test_another_robot_s_tf_is_kept_apart(tmp_path, camera, first, named, expected):
    records = colours(3, f"{camera}/image") + info(topic=f"{camera}/camera_info")
    records += tf_path("/tf_static", "base", OPTICAL, (0, 0, 0), [0])
    records += tf_path(first, "odom", "base", (1, 0, 0))
    records += tf_path("/robot2/tf", "odom", "base", (5, 3, 0), (-0.02, 0.1, 0.3), late=0.05)
    path = ROS.write(tmp_path, records)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read(path, robot_frame="odom", tf=named)
    else:
        assert places(read(path, robot_frame="odom", tf=named)[0]) == [expected] * 3


@pytest.mark.parametrize("stamp", [0.15, 0])
def test_a_fixed_link_holds_until_it_is_published_anew(tmp_path, stamp):
    mounts = [(0, "/tf_static", ROS.tf(0, "base", OPTICAL, (0, 0, 0.5)))]
    mounts += [(0.15, "/tf_static", ROS.tf(stamp, "base", OPTICAL, (0, 0, 0.8)))]
    frames, _ = read(ROS.write(tmp_path, colours(4) + info() + mounts), robot_frame="base")
    assert [place[2] for place in places(frames)] == [0.5, 0.5, 0.8, 0.8]


def test_a_pose_topic_of_the_camera_s_body_is_told_by_tf_or_by_the_user(tmp_path):
    records = colours(2) + info() + [(t, "/pose", ROS.pose(t, "map", (1, 0, 0.5))) for t in (0, 0.2)]
    records += [(0, "/tf_static", ROS.tf(0, "body", OPTICAL, (0, 0.06, 0), (-0.5, 0.5, -0.5, 0.5)))]
    expected = [[0, 0, 1, 1], [-1, 0, 0, 0.06], [0, -1, 0, 0.5], [0, 0, 0, 1]]
    with_tf = ROS.write(tmp_path / "a", records + tf_path("/tf", "map", "body", (1, 0, 0.5)))
    without = ROS.write(tmp_path / "b", records)
    for path, frame in ((with_tf, None), (without, "body")):
        frames, _ = read(path, pose="/pose", pose_frame=frame)
        np.testing.assert_allclose(frames[1].capture.camera.pose, expected, atol=1e-9)
    with pytest.raises(InputError, match=f"--pose-frame .{OPTICAL}, body.*--robot-frame map"):
        read(without, pose="/pose")


@pytest.mark.parametrize("topic", ["/camera/pose", "/slam/pose"])
def test_a_pose_of_an_unknown_frame_is_refused(tmp_path, topic):
    path = ROS.write(tmp_path, colours(1) + info() + [(0, topic, ROS.pose(0, "map", (1, 0, 0)))])
    with pytest.raises(InputError, match="--pose-frame"):
        read(path, pose=topic)
    assert places(read(path, pose=topic, pose_frame=OPTICAL)[0]) == [[1, 0, 0]]


@pytest.mark.parametrize("topics", [Topics(pose="/flange"), Topics(robot_frame="base", pose_frame="tool0")])
def test_a_hand_eye_calibration_leads_from_the_flange_to_the_camera(tmp_path, topics):
    quarter_turn, offset = (0, 0, 0.5**0.5, 0.5**0.5), np.eye(4)
    offset[0, 3] = 0.1
    (tmp_path / "eye.json").write_text(json.dumps(HandEye(True, offset).to_json()))
    records = colours(1) + info() + [(0, "/flange", ROS.pose(0, "base", (1, 0, 0), quarter_turn))]
    records += [(0, "/tf", ROS.tf(0, "base", "tool0", (1, 0, 0), quarter_turn))]
    with open_source(ROS.write(tmp_path, records), hand_eye=tmp_path / "eye.json", topics=topics) as source:
        assert places(source) == [[1, 0.1, 0]]


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_memory_is_flat_even_when_depth_stops(tmp_path, storage):
    path = Ros(storage).write(tmp_path, colours(900) + depths(range(450)))
    with open_source(path) as source:
        tracemalloc.start()
        count = sum(1 for _ in source)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert count == 900 and peak < 6e6  # the images are 11 MB, in chunks of 1 MB


def test_a_hand_eye_file_for_another_frame_is_refused(tmp_path):
    (tmp_path / "eye.json").write_text(json.dumps(HandEye(True, np.eye(4), "flange").to_json()))
    path = ROS.write(tmp_path, colours(1) + info() + [(0, "/tf", ROS.tf(0, "base", "tool0", (1, 0, 0)))])
    with pytest.raises(InputError, match="for the frame flange, not tool0"):
        open_source(
            path, hand_eye=tmp_path / "eye.json", topics=Topics(robot_frame="base", pose_frame="tool0")
        )


@pytest.mark.parametrize(("name", "camera"), [("image_rect_raw", BENT), ("image_undistorted", SMALL)])
def test_a_d405_s_colour_is_distorted_and_orbbec_s_undistorted_one_is_not(tmp_path, name, camera):
    records = colours(1, f"/camera/color/{name}") + info(BENT)
    records += depths([0]) + info(camera, "/camera/aligned_depth/camera_info")
    frames, _ = read(ROS.write(tmp_path, records))
    assert frames[0].capture.camera == camera and millimetres(frames) == [500]


def test_a_camera_file_gives_its_projection_for_a_rectified_topic(tmp_path):
    stated = BENT.to_json() | {"P": [55, 0, 31, 0, 0, 55, 23, 0, 0, 0, 1, 0]}
    (tmp_path / "lens.json").write_text(json.dumps(stated))
    rectified = "/camera/color/image_rect_color"
    path = ROS.write(tmp_path, colours(1) + colours(1, rectified))
    for topic, camera in ((COLOUR, BENT), (rectified, Camera(55, 55, 31, 23, size_wh=(64, 48)))):
        with open_source(path, camera=tmp_path / "lens.json", topics=Topics(colour=topic)) as source:
            assert next(iter(source)).capture.camera == camera
