import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mmagri import open_source
from mmagri.card import Preparation
from mmagri.data.cameras import as_camera, read_camera
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera

K = [600, 0, 321.5, 0, 605, 238, 0, 0, 1]
D = [-0.1, 0.05, 1e-05, 0.002, 0]
CAMERA = Camera(600, 605, 321.5, 238, tuple(D), (640, 480))
OURS = {"fx": 600, "fy": 605, "cx": 321.5, "cy": 238}
SIZE = {"width": 640, "height": 480}
ROS_CALIBRATION = f"""image_width: 640
image_height: 480
camera_name: 左
camera_matrix: {{rows: 3, cols: 3, data: {K}}}
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: {D}
projection_matrix: {{rows: 3, cols: 4, data: [590, 0, 320, 0, 0, 590, 240, 0, 0, 0, 1, 0]}}
"""
TOPIC_ECHO = f"header:\n  frame_id: cam\nheight: 480\nwidth: 640\nd: {D}\nk: {K}\n---\n"


@pytest.mark.parametrize(
    "given",
    [
        CAMERA.to_json(),
        {"K": np.reshape(K, (3, 3)), "D": np.array([D]), **SIZE},
        OURS | SIZE | dict(zip(("k1", "k2", "p1", "p2"), D, strict=False)),
        OURS | {"radial_distortion": D[:2], "tangential_distortion": D[2:4], "resolution": [640, 480]},
        OURS | {"K": K, "dist": D, "resolution": "640x480", "serial_number": 12, "by": "Ann", "_mast": 2},
        {"K": np.multiply(K, [2, 1, 2, 1, 2, 2, 1, 1, 1]), "D": D, "size_wh": (1280, 960)}
        | {"binning_x": 2, "binning_y": 2, "roi": {"x_offset": 0, "width": 0}},
        OURS | SIZE | {"coeffs": D, "model": "Inverse Brown Conrady"},
        SimpleNamespace(k=K, d=D, distortion_model="plumb_bob", **SIZE),
        SimpleNamespace(
            fx=600, fy=605, ppx=321.5, ppy=238, coeffs=D, model="distortion.brown_conrady", **SIZE
        ),
    ],
)
def test_every_form_gives_the_same_camera(given):
    camera = as_camera(given)
    assert (camera.matrix.ravel().tolist(), camera.size_wh) == (K, (640, 480))
    assert list(camera.distortion[:5]) == D and not any(camera.distortion[5:])


def test_a_bare_matrix_has_no_distortion():
    assert as_camera(np.reshape(K, (3, 3))) == Camera(**OURS)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", json.dumps(CAMERA.to_json())), ("b.yaml", ROS_CALIBRATION), ("c.txt", TOPIC_ECHO)],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert as_camera(str(tmp_path / name)) == CAMERA


@pytest.mark.parametrize("name", ["camera.yml", "camera.json"])
def test_files_that_opencv_wrote(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", CAMERA.matrix)
    storage.write("distortion_coefficients", np.array([D]))
    storage.release()
    assert read_camera(tmp_path / name) == CAMERA


def test_a_pose_survives_a_file(tmp_path):
    pose = [[0, 0, 1, 0.2], [-1, 0, 0, 0], [0, -1, 0, 1.1], [0, 0, 0, 1]]
    (tmp_path / "camera.json").write_text(json.dumps(Camera(**OURS, pose=pose).to_json()))
    assert read_camera(tmp_path / "camera.json").pose.tolist() == pose


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fx": 600}, "needs fx, fy, cx and cy"),
        (3, "needs fx, fy, cx and cy"),
        (OURS | {"fx": 1.93, "fy": 1.93}, "in pixels"),
        (OURS | {"cx": float("nan")}, "cx must be a number"),
        (OURS | {"distortion": [0.1, 0.2]}, "distortion must be"),
        (OURS | {"distorsion": D}, "'distorsion' is not understood"),
        (OURS | {"size_wh": (640, 0)}, "whole pixels"),
        (OURS | {"pose": np.diag([1, 1, -1, 1])}, "not a rigid motion"),
        (OURS | {"pose": np.eye(4) + np.eye(4, k=-3)}, "not a rigid motion"),
        (OURS | {"pose": np.eye(3)}, "16 numbers"),
        ({"K": K, "D": [0] * 4, "distortion_model": "equidistant"}, "'equidistant' in `distortion_model`"),
        ({"K": K, "D": D, "model": "division"}, "is not supported"),
        (OURS | {"camera_model": "OPENCV_FISHEYE", "k1": 0.02}, "OPENCV_FISHEYE"),
        (OURS | {"is_fisheye": True}, "fisheye"),
        (OURS | {"lens": "Fish-eye"}, "'lens' is not understood"),
        (OURS | {"camera_pose": np.eye(4).tolist()}, "'camera_pose' is not understood. Name it `pose`"),
        (OURS | {"T_base_cam": np.eye(4).tolist()}, "'T_base_cam' is not understood"),
        (OURS | {"xi": "0.9"}, "'xi' is not understood"),
        (OURS | {"K": K, "fx": 300}, "fx twice"),
        (OURS | {"D": D, "k1": 0.3}, "k1 twice"),
        (OURS | SIZE | {"resolution": [480, 640]}, "size twice"),
        (OURS | {"width": 640}, "only one of"),
        (OURS | {"depth_scale": 10}, "depth scale"),
        ({"K": [0] * 9}, "uncalibrated"),
        (np.reshape(K, (3, 3)).T, "row by row"),
        ([600, 605, 321.5, 238], "3x3"),
        ("nowhere.yaml", "nowhere.yaml does not exist"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(InputError, match=message):
        as_camera(given)


@pytest.mark.parametrize("text", ["", "fx: [", "a: &a [1]\nK: [*a, *a]", "fx: 600\nfy: wide\ncx: 1\ncy: 1"])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match=r"camera\.yaml: "):
        read_camera(tmp_path / "camera.yaml")


def test_a_file_s_pose_in_millimetres_is_refused(tmp_path):
    pose = np.eye(4)
    pose[:3, 3] = 100, 0, 500
    (tmp_path / "camera.json").write_text(json.dumps(OURS | {"pose": pose.tolist()}))
    with pytest.raises(InputError, match=r"\(100, 0, 500\) looks like millimetres"):
        read_camera(tmp_path / "camera.json")


@pytest.mark.parametrize("stated", [0.0001, 10000])
def test_a_camera_s_depth_scale_yields_only_to_the_option(tmp_path, stated):
    (tmp_path / "depth").mkdir()
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((480, 640, 3), np.uint8))
    cv2.imwrite(str(tmp_path / "depth/a.png"), depth := np.full((480, 640), 2500, np.uint16))
    (tmp_path / "camera.json").write_text(json.dumps(OURS | {"depth_scale": stated}))
    trained_on_mm = Preparation(64, 64, (0,) * 3, (1,) * 3, True, depth_scale=0.001)
    captures = [
        next(iter(open_source(tmp_path, trained_on_mm, depth_scale=x))).capture for x in (None, 0.0002)
    ]
    captures.append(Capture.from_raw(captures[0].bgr, depth, None, tmp_path / "camera.json", 0.001))
    assert [capture.depth_m[0, 0] for capture in captures] == pytest.approx([0.25, 0.5, 0.25])


def test_a_frame_of_another_size_is_refused():
    for camera in (CAMERA, Camera(**OURS)):
        camera.check_frame((640, 480))
        with pytest.raises(InputError, match="The frame is 1280x720"):
            camera.check_frame((1280, 720))


def test_a_pose_in_millimetres_is_refused_from_python_too():
    pose, bgr = np.eye(4), np.zeros((480, 640, 3), np.uint8)
    pose[:3, 3] = 520, -250, 1130
    for camera in (OURS | {"pose": pose}, Camera(**OURS, pose=pose)):
        with pytest.raises(InputError, match="looks like millimetres"):
            Capture.from_raw(bgr, camera=camera)
    pose[:3, 3] /= 1000
    assert Capture.from_raw(bgr, camera=OURS | {"pose": pose}).camera.pose[2, 3] == 1.13
