import json

import cv2
import numpy as np
import pytest
from PIL import Image

from mmagri.data.capture import read_capture
from mmagri.data.load import labelled_classes

ALL = ("rgb", "depth", "ir")


@pytest.fixture
def root(tmp_path):
    """YOLO boxes on five photos, of which `0` is turned by EXIF. The upper half of the depth is a hole."""
    root = tmp_path / "set"
    for folder in ("images", "labels", "depth", "IR"):
        (root / folder / "train").mkdir(parents=True)
    for index in range(5):
        random, exif = np.random.default_rng(index), Image.Exif()
        exif[0x0112] = 1 if index else 6
        photo = Image.fromarray(random.integers(0, 255, (40, 60, 3), np.uint8))
        photo.save(root / f"images/train/{index}.jpg", exif=exif)
        (root / f"labels/train/{index}.txt").write_text("0 0.5 0.5 0.4 0.4\n")
        depth = random.integers(790, 811, (40, 60), np.uint16)
        depth[:20] = 0
        cv2.imwrite(str(root / f"depth/train/{index}.png"), depth)
        cv2.imwrite(str(root / f"IR/train/{index}.png"), random.integers(1, 255, (40, 60), np.uint8))
    (root / "classes.txt").write_text("fruit\n")
    return root


@pytest.fixture
def check(root, command, capsys, tmp_path):
    def run(*options):
        status = command("check", root, "--json", "--out", tmp_path / "sheet", *options)
        return status, json.loads(capsys.readouterr().out)

    return run


def test_check_takes_the_depth_unit_from_the_camera_file(root, check):
    camera = {"fx": 50, "fy": 50, "cx": 30, "cy": 20, "depth_scale": 0.00025}
    (root / "camera.json").write_text(json.dumps(camera))
    assert check()[1]["channels"]["depth"]["median"] == pytest.approx(0.2, abs=0.002)


def test_check_counts_the_channels(check):
    status, report = check()
    assert (status, report["problem_counts"]) == (0, {})
    depth = report["channels"]["depth"]
    assert (depth["files"], report["channels"]["ir"]["files"]) == (5, 5)
    assert (depth["no_reading"], depth["median"]) == pytest.approx((0.5, 0.8), abs=0.01)


def test_check_names_every_fault_at_once(root, check):
    depth = root / "depth/train"
    cv2.imwrite(str(depth / "0.png"), np.full((20, 30), 800, np.uint16))
    cv2.imwrite(str(depth / "1.png"), np.full((40, 60), 80, np.uint8))
    cv2.imwrite(str(depth / "2.png"), np.zeros((40, 60), np.uint16))
    (depth / "3.png").write_bytes((depth / "3.png").read_bytes()[:500])
    (depth / "4.png").unlink()
    status, report = check()
    assert (status, report["problem_counts"]) == (
        1,
        {"bad-channel": 3, "empty-channel": 1, "missing-channel": 1},
    )
    assert [problem["file"][-5:] for problem in report["errors"]] == ["0.png", "1.png", "3.png"]


def test_tenths_of_a_millimetre_are_noticed_until_the_scale_is_given(root, check):
    for path in root.glob("depth/train/*"):
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED) * 10)
    assert check()[1]["problem_counts"] == {"depth-range": 1}
    assert check("--depth-scale", "0.0001")[1]["problem_counts"] == {}


def test_one_file_cannot_serve_two_photos(root, check):
    for folder, suffix in (("images", "jpg"), ("labels", "txt")):
        (root / folder / f"train/1_rgb.{suffix}").write_bytes(
            (root / folder / f"train/1.{suffix}").read_bytes()
        )
    assert check()[1]["problem_counts"] == {"bad-channel": 2}


def test_convert_carries_the_channels_upright(root, command, tmp_path):
    assert command("convert", root, "--out", tmp_path / "coco") == 0
    for index, suffix in ((0, "png"), (1, "jpg")):
        old = read_capture(root / f"images/train/{index}.jpg", ALL)
        new = read_capture(tmp_path / f"coco/train/{index}.{suffix}", ALL)
        assert new.depth_m.shape == ((40, 60) if index else (60, 40))
        np.testing.assert_array_equal(new.depth_m, old.depth_m)
        np.testing.assert_array_equal(new.ir, old.ir)


def test_one_outline_makes_a_set_more_than_boxes(root):
    assert not labelled_classes(root)[0]
    (root / "labels/train/2.txt").write_text("0 0.2 0.2 0.8 0.3 0.5 0.9\n")
    assert labelled_classes(root)[0]
