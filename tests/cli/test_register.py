"""`mmagri register`, on chessboards drawn through two known cameras."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.hand_eye import draw_board
from mmagri.data import load_data
from mmagri.data.registration import load_registration
from mmagri.data.registration.boards import Board, find_pairs, match_order
from mmagri.data.registration.fitting import calibrate_pairs
from mmagri.errors import InputError

BOARD = Board(5, 7, 0.04)
LENSES = {
    "color": (np.array([[600, 0, 322], [0, 600, 236], [0, 0, 1.0]]), (640, 480), np.array([-0.05, 0, 0])),
    "ir": (np.array([[280, 0, 158], [0, 280, 121], [0, 0, 1.0]]), (320, 240), np.zeros(3)),
}
OPTIONS = ("--board", "5x7", "--square-mm", 40)
BY_HAND = {
    "format_version": 1,
    "colour_camera": {"fx": 60, "fy": 60, "cx": 31.5, "cy": 23.5, "size_wh": [64, 48]},
    "depth_camera": {"fx": 30, "fy": 30, "cx": 15.5, "cy": 11.5, "size_wh": [32, 24]},
    "depth_to_colour": [[1, 0, 0, -0.05], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]],
    "homography": [[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]],
}


def write_pair(folder, name, seed):
    random = np.random.default_rng(seed)
    rotation = cv2.Rodrigues(random.uniform(-0.5, 0.5, 3))[0]
    distance = 0.6 + 0.05 * (seed % 12)
    centre = np.array([*random.uniform(-0.1, 0.1, 2), 1]) * distance
    frames = {
        channel: draw_board(BOARD, np.c_[rotation, centre + shift], matrix, size_wh)
        for channel, (matrix, size_wh, shift) in LENSES.items()
    }
    rays = np.dstack([*np.meshgrid(np.arange(320), np.arange(240)), np.ones((240, 320))])
    depth = centre @ rotation[:, 2] / (rays @ np.linalg.inv(LENSES["ir"][0]).T @ rotation[:, 2])
    for channel, frame in {
        "color": (20 + 200 * frames["color"]).astype(np.uint8),
        "ir": ((300 + 3000 * frames["ir"]) / distance**2).astype(np.uint16),
        "depth": np.rint(1000 * depth).clip(0, 5000).astype(np.uint16),
    }.items():
        (folder / channel).mkdir(exist_ok=True)
        cv2.imwrite(str(folder / channel / f"{name}.png"), frame)


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    for seed, name in enumerate([*range(12), "moved", "blank", "alone", "unread"]):
        write_pair(folder, name, seed)
    shutil.copy(folder / "color/3.png", folder / "color/moved.png")
    cv2.imwrite(str(folder / "ir/blank.png"), np.full((240, 320), 900, np.uint16))
    (folder / "ir/alone.png").unlink()
    cv2.imwrite(str(folder / "depth/unread.png"), np.zeros((240, 320), np.uint16))
    return folder


@pytest.fixture(scope="module")
def pairs(boards):
    return [pair for pair in find_pairs(boards, BOARD, None)[0] if "moved" not in pair.name]


def test_calibration_recovers_the_cameras_and_names_bad_pairs(boards, tmp_path, command, capsys):
    assert command("register", "calibrate", boards, *OPTIONS, "--out", tmp_path / "rig.json") == 0
    printed = capsys.readouterr().out
    reasons = {"moved": "its frames are", "blank": "the board was not found in the infrared"}
    for name, reason in {**reasons, "alone": "no file of its name in ir/", "unread": "most of"}.items():
        assert f"Left out color/{name}.png: {reason}" in printed

    registration = load_registration(tmp_path / "rig.json")
    np.testing.assert_allclose(registration.camera.matrix, LENSES["color"][0], atol=6)
    np.testing.assert_allclose(registration.depth_to_colour[:3, 3], [-0.05, 0, 0], atol=0.005)
    for z in (0.4, 2.0):
        landed = registration.map_points(np.array([[158.0, 121]]), np.array([z]))
        np.testing.assert_allclose(landed, [[322 - 30 / z, 236]], atol=1)
    overall = json.loads((tmp_path / "rig.json").read_text())["held_out"][-1]
    assert overall["pairs"] == 12
    assert overall["depth"]["mean_px"] < 0.5 < 4 < overall["homography"]["mean_px"]
    assert cv2.imread(str(tmp_path / "rig-overlay.png")).shape == (480, 1280, 3)


def test_a_pair_takes_no_part_in_the_fit_that_measures_it(pairs):
    nudged = replace(pairs[0], colour_xy=pairs[0].colour_xy + np.float32([3, 0]))
    fit = calibrate_pairs([nudged, *pairs[1:]], BOARD, None, {})
    assert fit.errors_px["depth"][fit.pairs.index(nudged)].mean() == pytest.approx(3, abs=0.25)


@pytest.mark.parametrize(
    ("change", "board", "message"),
    [
        (lambda pairs: pairs[:7], BOARD, "7 pair"),
        (list, Board(5, 7, 0.025), r"a square is (40|39\.\d|40\.\d) mm, not 25"),
        (lambda pairs: [replace(p, depth_m=10 * p.depth_m) for p in pairs], BOARD, "--depth-scale"),
        (lambda pairs: [pairs[0]] * 9, BOARD, "Tilt it|varied poses|disagree"),
        (
            lambda pairs: [
                replace(p, colour_xy=q.colour_xy) for p, q in zip(pairs, pairs[::-1], strict=True)
            ],
            BOARD,
            "most pairs disagree",
        ),
    ],
)
def test_pairs_that_cannot_support_a_calibration_are_refused(pairs, change, board, message):
    with pytest.raises(InputError, match=message):
        calibrate_pairs(change(pairs), board, None, {})


@pytest.mark.parametrize("turns", range(4))
def test_corners_are_counted_from_the_same_one(turns):
    board = Board(5, 5, 0.03)
    xy = board.points[:, :2] @ np.array([[900, 500], [-400, 1000]]) + 300
    reordered = np.rot90(xy.reshape(5, 5, 2), turns).reshape(-1, 2)
    np.testing.assert_array_equal(match_order(reordered, 3 * xy - 70, board), xy)


@pytest.fixture
def unaligned(tmp_path):
    """A wall at 1.5 m, which parallax moves 2 px to the left."""
    for name, frame in {
        "images/a.jpg": np.full((48, 64, 3), 90, np.uint8),
        "depth/a.tif": np.full((24, 32), 1500, np.uint16),
        "ir/a.png": np.tile(np.arange(1000, 1032, dtype=np.uint16), (24, 1)),
    }.items():
        (path := tmp_path / "data/train" / name).parent.mkdir(parents=True)
        cv2.imwrite(str(path), frame)
    shape = {"label": "fruit", "shape_type": "rectangle", "points": [[4, 4], [20, 30]]}
    (tmp_path / "data/train/images/a.json").write_text(json.dumps({"shapes": [shape]}))
    (tmp_path / "rig.json").write_text(json.dumps(BY_HAND))
    return tmp_path / "data"


@pytest.mark.parametrize(("method", "shift"), [("depth", 2), ("homography", 0), ("table", 4)])
def test_a_data_set_is_copied_with_aligned_frames(unaligned, tmp_path, command, method, shift):
    (unaligned / "train/mapping").mkdir()
    np.save(unaligned / "train/mapping/a.npy", np.dstack(np.meshgrid(range(32), range(24))) * 2 + (-3.5, 0.5))
    options = ["--method", method, *([] if method == "table" else ["--calibration", tmp_path / "rig.json"])]
    out = tmp_path / "out"
    assert (
        command("register", "align", unaligned, "--out", out, *options, "--overlay", tmp_path / "o.png") == 0
    )

    files = sorted(path.relative_to(out / "train").as_posix() for path in out.glob("train/*/*"))
    assert files == ["depth/a.png", "images/a.jpg", "images/a.json", "ir/a.png"]
    depth, ir = (cv2.imread(str(out / "train" / name / "a.png"), -1) for name in ("depth", "ir"))
    assert depth[10].tolist() == [1500] * (64 - shift) + [0] * shift
    assert ir[10].tolist() == [1000 + x // 2 for x in range(shift, 64)] + [0] * shift
    assert load_data(out).splits["train"][0].labels[0].box_xyxy == (4, 4, 20, 30)
    assert (tmp_path / "o.png").exists()
    if method != "table":
        assert json.loads((out / "camera.json").read_text()) == {**BY_HAND["colour_camera"], "distortion": []}


def test_a_photo_of_another_size_leaves_no_half_written_set(unaligned, tmp_path, command, capsys):
    cv2.imwrite(str(unaligned / "train/images/a.jpg"), np.zeros((24, 32, 3), np.uint8))
    options = ("--out", tmp_path / "out", "--calibration", tmp_path / "rig.json")
    assert command("register", "align", unaligned, *options) == 2
    assert "a.jpg is 32x24, but the calibration is for 64x48" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "rig.json"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((24, 32)), "depth height, depth width, 2"),
        (np.full((24, 32, 2), 0.5), "shares of the frame"),
        (np.array([{}]), "not a NumPy array"),
        (np.full((48, 64, 2), 9), "depth is 32x24, but the registration is for 64x48"),
    ],
)
def test_wrong_tables_are_refused(unaligned, tmp_path, command, capsys, table, message):
    np.save(tmp_path / "table.npy", table)
    assert (
        command("register", "align", unaligned, "--out", tmp_path / "out", "--table", tmp_path / "table.npy")
        == 2
    )
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade mmagri"),
        ({"depth_camera": {"fx": 30}}, "depth_camera: The camera needs fx"),
        ({"depth_camera": [1]}, "Correct it"),
        ({"colour_camera": {**BY_HAND["colour_camera"], "fx": float("nan")}}, "fx must be a number"),
        ({"colour_camera": {**BY_HAND["colour_camera"], "size_wh": [10**6] * 2}}, "more than"),
        ({"depth_to_colour": np.transpose(BY_HAND["depth_to_colour"]).tolist()}, "row by row"),
        ({"depth_to_colour": [[1, 0, 0, -50], *BY_HAND["depth_to_colour"][1:]]}, "in metres"),
        ({"homography": [[0] * 3] * 3}, "no inverse"),
        ({"depth_scale": 0}, "metres per unit"),
    ],
)
def test_a_damaged_calibration_is_named(tmp_path, change, message):
    (tmp_path / "rig.json").write_text(json.dumps(BY_HAND | change))
    with pytest.raises(InputError, match=f"rig.json: .*{message}"):
        load_registration(tmp_path / "rig.json")
