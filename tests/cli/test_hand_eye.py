"""`mmagri register hand-eye`, on an arm whose camera sits at a known place."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.hand_eye import (
    CAMERA,
    TRUE_MOUNTS,
    hand_eye_poses,
    mount_error,
    transform,
    with_arm_noise,
    write_hand_eye_set,
)
from mmagri.data.registration import HandEye, load_hand_eye
from mmagri.data.registration.boards import Board
from mmagri.data.registration.hand_eye_fitting import View, fit_hand_eye
from mmagri.errors import InputError
from mmagri.ros.pipeline import Pipeline
from mmagri.ros.settings import NodeSettings
from tests.streams import painted_model

BOARD = Board(5, 7, 0.03)


def arguments(folder, mount="arm"):
    (folder / "camera.json").write_text(json.dumps(CAMERA.to_json()))
    files = "--poses", folder / "poses.csv", "--camera", folder / "camera.json", "--out", folder / "eye.json"
    return (
        "register",
        "hand-eye",
        folder / "photos",
        *files,
        "--mount",
        mount,
        "--board=5x7",
        "--square-mm=30",
    )


def views_of(seed=0, **options):
    random = np.random.default_rng(seed)
    poses = hand_eye_poses("arm", seed, **options)
    return [View(str(n), with_arm_noise(arm, random), seen) for n, (arm, seen) in enumerate(poses)]


@pytest.mark.parametrize("mount", ["arm", "fixed"])
def test_rendered_boards_give_the_true_transform_and_bad_photos_are_named(mount, tmp_path, command, capsys):
    write_hand_eye_set(tmp_path, BOARD, mount, seed=1)
    (tmp_path / "photos/unlisted.jpg").write_bytes((tmp_path / "photos/0.jpg").read_bytes())
    (tmp_path / "photos/1.jpg").write_bytes((tmp_path / "photos/0.jpg").read_bytes())
    cv2.imwrite(str(tmp_path / "photos/2.jpg"), np.zeros((240, 320), np.uint8))
    assert command(*arguments(tmp_path, mount), *["--mount-frame=tool0"] * (mount == "arm")) == 0

    hand_eye = load_hand_eye(tmp_path / "eye.json")
    millimetres, degrees = mount_error(hand_eye.camera_to_mount, mount)
    assert hand_eye.on_arm == (mount == "arm") and millimetres < 2 and degrees < 0.3
    assert hand_eye.mount_frame == ("tool0" if mount == "arm" else "")
    stored, printed = json.loads((tmp_path / "eye.json").read_text()), capsys.readouterr().out
    assert list(stored["left_out"]) == ["1.jpg", "2.jpg", "unlisted.jpg"]
    assert "1.jpg: it is" in printed and "calibrated at 640x480" in printed and "has no row" in printed
    assert 0.1 < stored["residual_mm"]["mean"] < 1.5 and f"{stored['residual_mm']['mean']:.2f} mm" in printed


@pytest.mark.parametrize("seed", range(3))
def test_the_corners_of_a_square_board_may_be_numbered_from_any_side(seed):
    random, views = np.random.default_rng(seed), []
    for view in views_of(seed):
        quarter_turns = transform([0, 0, random.integers(4) * np.pi / 2], np.zeros(3))
        views.append(replace(view, board_to_camera=view.board_to_camera @ quarter_turns))
    fit = fit_hand_eye(views, Board(6, 6, 0.03), True, {})
    assert not fit.left_out and mount_error(fit.hand_eye.camera_to_mount, "arm")[0] < 2


def changed_arms(change):
    return [replace(view, mount_to_holder=change(view.mount_to_holder)) for view in views_of()]


def scaled(pose, factor):
    return np.block([[pose[:3, :3], factor * pose[:3, 3:]], [pose[3:]]])


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (views_of(count=7), "7 photo"),
        (views_of(tilt=0), "one axis at most"),
        (views_of(count=1) * 10, "one axis at most"),
        (changed_arms(np.linalg.inv), "Check --mount"),
        (changed_arms(lambda pose: scaled(pose, 1000)), "in metres"),
        (changed_arms(lambda pose: scaled(pose, 0.96)), r"a square is 28\.[789] mm, not 30"),
        (
            [
                replace(a, board_to_camera=b.board_to_camera)
                for a, b in zip(views_of(), views_of(1), strict=True)
            ],
            "does not turn as the photos show",
        ),
    ],
    ids=["few", "one axis", "still", "other mount", "millimetres", "shrunk print", "other photos"],
)
def test_poses_that_do_not_determine_the_answer_are_refused(views, message):
    with pytest.raises(InputError, match=message):
        fit_hand_eye(views, BOARD, True, {})


def test_a_refusal_writes_nothing_and_no_other_file_is_replaced(tmp_path, command, capsys):
    (tmp_path / "photos").mkdir()
    (tmp_path / "poses.csv").write_text("frame,x,y,z,qx,qy,qz,qw\n0,0,0,0,0,0,0,1\n")
    assert command(*arguments(tmp_path)) == 2 and not (tmp_path / "eye.json").exists()
    assert "column `photo`" in capsys.readouterr().err
    (tmp_path / "eye.json").write_text("{}")
    assert command(*arguments(tmp_path)) == 2 and "did not write it" in capsys.readouterr().err


def test_the_camera_s_pose_follows_the_arm_only_if_it_is_on_the_arm():
    mount, arm = transform([0, 0, 0], [0.1, 0, 0]), transform([0, 0, np.pi / 2], [0, 0, 1])
    np.testing.assert_allclose(HandEye(True, mount).camera_pose(arm)[:3, 3], [0, 0.1, 1], atol=1e-9)
    assert HandEye(True, mount).camera_pose(None) is None
    assert HandEye(False, mount).camera_pose(arm) is mount


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade mmagri"),
        ({"mount": "wrist"}, "arm or fixed"),
        ({"camera_to_mount": TRUE_MOUNTS["arm"].T.tolist()}, "row by row"),
        ({"camera_to_mount": scaled(TRUE_MOUNTS["arm"], 1000).tolist()}, "in metres"),
        ({"camera_to_mount": transform([0, 0, 0], [3, -6, 6]).tolist()}, "in metres"),
        ({"mount_frame": 3}, "name of a tf frame"),
    ],
)
def test_a_damaged_file_is_refused(change, message, tmp_path):
    (tmp_path / "eye.json").write_text(json.dumps(HandEye(True, np.eye(4)).to_json() | change))
    with pytest.raises(InputError, match=message):
        load_hand_eye(tmp_path / "eye.json")


def test_a_file_of_the_first_release_opens_and_suits_any_frame(tmp_path):
    (tmp_path / "eye.json").write_text(
        """{"format_version": 1, "mount": "arm",
        "camera_to_mount": [[1, 0, 0, 0.03], [0, 1, 0, -0.06], [0, 0, 1, 0.1], [0, 0, 0, 1]],
        "photos": 16, "residual_mm": {"mean": 0.6, "max": 1.1}, "position_error_mm": 1.3, "left_out": {}}"""
    )
    hand_eye = load_hand_eye(tmp_path / "eye.json")
    hand_eye.check_mount_frame("tool0")
    assert hand_eye.on_arm and hand_eye.camera_to_mount[:3, 3].tolist() == [0.03, -0.06, 0.1]


@pytest.mark.parametrize(
    ("stored", "given", "outcome"),
    [
        ("base", "", "base"),
        ("base", "/base", "base"),
        (None, "base_link", "base_link"),
        ("base", "base_link", InputError("for the frame base, not base_link")),
        ("", "base_link", InputError("does not name its tf frame")),
    ],
)
def test_the_node_takes_the_file_s_frame_and_no_other(tmp_path, stored, given, outcome):
    (tmp_path / "eye.json").write_text(json.dumps(HandEye(False, np.eye(4), stored).to_json()))
    settings = NodeSettings(hand_eye=str(tmp_path / "eye.json"), mount_frame=given)
    if isinstance(outcome, InputError):
        with pytest.raises(InputError, match=str(outcome)):
            Pipeline([painted_model()], settings, {}, None)
    else:
        assert Pipeline([painted_model()], settings, {}, None).target_frame == outcome


def test_easy_handeye_s_file_is_named(tmp_path):
    (tmp_path / "eye_on_base.yaml").write_text(
        "parameters: {eye_on_hand: false, robot_base_frame: base_link}\n"
        "transformation: {qw: 1, qx: 0, qy: 0, qz: 0, x: 0.2, y: 0, z: 0.9}\n"
    )
    with pytest.raises(InputError, match=r"easy_handeye's, is not read\. --hand-eye takes the JSON"):
        load_hand_eye(tmp_path / "eye_on_base.yaml")
