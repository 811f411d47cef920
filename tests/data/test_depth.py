import os

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from mmagri.data.capture import Capture, read_capture
from mmagri.data.depth import depth_to_metres, find_channel, read_channel
from mmagri.errors import InputError

MM = np.random.default_rng(0).integers(300, 2500, (12, 20)).astype(np.uint16)
BGR = np.random.default_rng(1).integers(0, 255, (12, 20, 3)).astype(np.uint8)
DEPTH = ("rgb", "depth")


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, values)
    else:
        path.write_bytes(cv2.imencode(path.suffix, values)[1].tobytes())
    return path


@pytest.mark.parametrize(
    ("photo", "depth"),
    [
        ("train/images/a.jpg", "train/depth/a.png"),
        ("images/train/a.jpg", "depth/train/a.TIF"),
        ("images/train/row 1/a.jpg", "depth/train/row 1/a.png"),
        ("train/images/a.jpg", "depth/train/a.npy"),
        ("train/a.jpg", "depth/train/a.Png"),
        ("train/a.JPG", "train/Depth/A.PNG"),
        ("train_images/a.jpg", "train_depth/a.tiff"),
        ("left/a.1.jpg", "depth/a.1.png"),
        ("rgb/a_color.jpg", "depth/a_depth.png"),
        ("果/番茄 (1).jpg", "果/depth/番茄 (1).png"),
    ],
)
def test_the_usual_layouts_give_the_same_depth(tmp_path, photo, depth):
    save(tmp_path / depth, MM)
    capture = read_capture(save(tmp_path / photo, BGR), DEPTH)
    np.testing.assert_allclose(capture.depth_m, MM / 1000, rtol=1e-6)
    assert find_channel(tmp_path / photo, "ir") is None


def test_a_photo_gets_its_own_splits_raw_file_and_a_new_one_is_seen(tmp_path):
    photo = save(tmp_path / "val/a.jpg", BGR)
    for name in ("depth/train/a.png", "train/depth/a.png", "val/depth/ab.png"):
        save(tmp_path / name, MM)
    os.utime(tmp_path / "val/depth", (0, 0))
    assert find_channel(photo, "depth") is None
    picture = save(tmp_path / "val/depth/a.png", BGR)
    assert find_channel(photo, "depth") == picture
    raw = save(tmp_path / "val/depth/a.npy", MM)
    assert find_channel(photo, "depth") == raw


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a.png", MM),
        ("a.png", np.dstack([MM] * 3)),
        ("a.tif", MM.astype(np.float32)),
        ("a.npy", MM.astype(">u2")),
        ("a.npy", MM[..., None].astype(np.float64)),
    ],
)
def test_no_format_loses_bits(tmp_path, name, stored):
    values = read_channel(save(tmp_path / name, stored))
    assert values.dtype.isnative and np.array_equal(values, MM)


@pytest.mark.parametrize("turn", range(2, 9))
@pytest.mark.parametrize("depth_is", ["as stored", "tagged", "upright"])
def test_depth_turns_with_its_photo(tmp_path, turn, depth_is):
    exif = Image.Exif()
    exif[0x0112] = turn
    Image.fromarray(BGR).save(tmp_path / "a.jpg", exif=exif)
    path = save(tmp_path / "depth/a.png", MM)
    Image.fromarray(MM).save(path, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    if depth_is != "tagged":
        save(path, MM if depth_is == "as stored" else expected)
    if depth_is != "tagged" and turn < 5:  # turned or not, it has the same size
        with pytest.raises(InputError, match="Save both upright"):
            read_capture(tmp_path / "a.jpg", DEPTH)
        return
    np.testing.assert_allclose(read_capture(tmp_path / "a.jpg", DEPTH).depth_m, expected / 1000, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "stored", "words"),
    [
        ("a.png", (MM // 10).astype(np.uint8), "8-bit.*16-bit PNG"),
        ("a.png", cv2.applyColorMap((MM // 10).astype(np.uint8), cv2.COLORMAP_JET), "colour-mapped.*16-bit"),
        ("a.jpg", (MM // 10).astype(np.uint8), "8-bit"),
        ("a.png", MM[:6, :10], "10x6 and the colour is 20x12.*mmagri register"),
        ("a.npy", MM.astype(np.float32), "not plausible.*--depth-scale"),
        ("a.npy", MM // 300, "not plausible"),
        ("a.npy", np.array([{}]), "not a NumPy array of numbers"),
        ("a.npy", np.array(["x"]), "array of numbers"),
        ("a.npy", np.stack([MM, MM]), "shape"),
    ],
)
def test_what_is_not_aligned_raw_depth_is_refused_by_name(tmp_path, name, stored, words):
    save(tmp_path / "depth" / name, stored)
    with pytest.raises(InputError, match=f"depth/{name}.*{words}"):
        read_capture(save(tmp_path / "a.png", BGR), DEPTH)
    assert read_capture(tmp_path / "a.png").depth_m is None


@pytest.mark.parametrize("name", ["a.npy", "a.png"])
@pytest.mark.parametrize("kept", [0, 20, 200])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = save(tmp_path / name, MM)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=name):
        read_channel(path)


def test_a_needed_channel_must_exist_and_a_camera_takes_depth_where_there_is_some(tmp_path):
    photo, camera = save(tmp_path / "a.png", BGR), dict(fx=200, fy=200, cx=10, cy=6)
    with pytest.raises(InputError, match=r"a\.png: has no infrared"):
        read_capture(photo, ("rgb", "ir"))
    assert read_capture(photo, camera=camera).depth_m is None
    save(tmp_path / "depth/a.png", MM)
    assert read_capture(photo, camera=camera).depth_m.shape == MM.shape


@pytest.mark.parametrize(("raw", "scale"), [(MM, None), (MM * 10, 1e-4), (MM / 1000, None), (MM * 1.0, 1e-3)])
def test_units(raw, scale):
    np.testing.assert_allclose(Capture.from_raw(BGR, raw, depth_scale=scale).depth_m, MM / 1000, rtol=1e-6)


def test_tenths_of_a_millimetre_without_their_scale_get_a_message():
    with pytest.warns(UserWarning, match="--depth-scale"):
        Capture.from_raw(BGR, MM * 10)
    with pytest.raises(InputError, match="depth scale 1000"):
        Capture.from_raw(BGR, MM, depth_scale=1000)


def test_no_reading_is_never_a_distance_and_a_blind_frame_is_no_error():
    assert np.isnan(depth_to_metres(np.array([[0, np.nan, np.inf, -np.inf, -1]]))).all()
    assert np.isnan(depth_to_metres(np.array([[0, 65535]], np.uint16))).all()
    blind = np.zeros_like(MM)
    blind[0, :3] = 1
    assert np.isnan(Capture.from_raw(BGR, blind).depth_m[1:]).all()
