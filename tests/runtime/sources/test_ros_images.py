import array
import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mmagri.errors import InputError
from mmagri.runtime.sources.ros_images import ColourDecoder, decode_plane
from tests.streams import raw_image

BGR = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
MM = np.random.default_rng(1).integers(300, 3000, (5, 7), np.uint16)


def decode_colour(message):
    return ColourDecoder()(message)


def compressed(pixels, form, header=b""):
    content = header + cv2.imencode(".png", pixels)[1].tobytes()
    return SimpleNamespace(format=form, data=np.frombuffer(content, np.uint8))


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("bgr8", BGR),
        ("8UC3", BGR),
        ("rgb8", BGR[..., ::-1]),
        ("bgra8", np.dstack([BGR, BGR[..., 0]])),
        ("rgba8", np.dstack([BGR[..., ::-1], BGR[..., 0]])),
        ("rgb16", (BGR[..., ::-1].astype(int) * 256 + 9).astype(">u2")),
    ],
)
def test_colour_encodings(encoding, pixels, padding):
    assert np.array_equal(decode_colour(raw_image(pixels, encoding, padding)), BGR)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_raw_and_compressed(pattern):
    levels = {"b": 10, "g": 100, "r": 200}
    mosaic = np.tile(np.array([levels[x] for x in pattern], np.uint8).reshape(2, 2), (3, 3))
    encoding = f"bayer_{pattern}8"
    for message in (raw_image(mosaic, encoding), compressed(mosaic, f"{encoding}; png compressed ")):
        assert (decode_colour(message) == (10, 100, 200)).all()


@pytest.mark.parametrize(("encoding", "order"), [("yuv422", [1, 0, 2, 0]), ("yuv422_yuy2", [0, 1, 0, 2])])
def test_yuv_red_is_red(encoding, order):
    pixels = np.array([81, 90, 240], np.uint8)[order].reshape(1, 2, 2)  # red in BT.601
    np.testing.assert_allclose(decode_colour(raw_image(pixels, encoding))[0], [[0, 0, 255]] * 2, atol=2)


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("encoding", "number"), [("16UC1", "u2"), ("mono16", "u2"), ("32FC1", "f4")])
def test_depth_in_either_byte_order(encoding, number, order, padding):
    plane = decode_plane(raw_image(MM.astype(order + number), encoding, padding))
    assert plane.dtype == number and np.array_equal(plane, MM)


def test_compressed_colour():
    assert np.array_equal(decode_colour(compressed(BGR, "png")), BGR)
    assert np.array_equal(decode_colour(compressed(BGR, "rgb8; png compressed bgr8")), BGR)
    assert np.array_equal(decode_colour(compressed(BGR[..., ::-1], "rgb8; png compressed rgb8")), BGR)


def test_compressed_depth():
    assert np.array_equal(decode_plane(compressed(MM, "16UC1; compressedDepth png", bytes(12))), MM)
    assert np.array_equal(decode_plane(compressed(MM, "16UC1; png compressed ")), MM)
    gain, offset = 10100, -1009  # image_transport's defaults: quantisation 100, up to 10 m
    inverse = np.array([[gain / 0.5 + offset, gain / 2 + offset, 0]], np.uint16)
    message = compressed(inverse, "32FC1; compressedDepth", struct.pack("<iff", 0, gain, offset))
    np.testing.assert_allclose(decode_plane(message), [[0.5, 2, np.nan]])


@pytest.mark.parametrize(
    ("decode", "message", "named"),
    [
        (decode_colour, raw_image(BGR, "nv99"), "nv99"),
        (decode_colour, raw_image(BGR, "bgra8"), "no 7x5 bgra8"),
        (decode_colour, raw_image(BGR[..., :2], "yuyv"), "shape"),
        (decode_colour, raw_image(MM.astype("f4"), "32FC1"), "no colour"),
        (decode_colour, SimpleNamespace(format="h264", data=np.zeros(40, np.uint8)), "not a JPEG"),
        (decode_plane, raw_image(BGR, "rgb8"), "raw values"),
        (decode_plane, compressed(MM, "16UC1; compressedDepth rvl"), "RVL"),
    ],
)
def test_refusals(decode, message, named):
    with pytest.raises(InputError, match=named):
        decode(message)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_stream_is_scaled_by_its_sensor_s_bits_and_a_dark_frame_stays_dark(bits):
    decode = ColourDecoder()
    for bgr in ((60, 190, 70), (3, 11, 4)):
        mosaic = np.tile(np.array([bgr[:0:-1], bgr[1::-1]], np.uint16), (3, 3)) << (bits - 8)
        assert decode(raw_image(mosaic, "bayer_rggb16"))[2, 2].tolist() == list(bgr)


@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", (90, 240)), ("nv21", (240, 90))])
def test_half_size_chroma_planes(encoding, chroma):
    """Red is Y 81, U 90, V 240 in BT.601."""
    message = raw_image(np.array([[81] * 4] * 4 + [chroma * 2] * 2, np.uint8), encoding, padding=4)
    message.height = 4
    np.testing.assert_allclose(decode_colour(message), np.full((4, 4, 3), (0, 0, 255)), atol=2)


def test_rclpy_s_arrays_are_read():
    message = raw_image(BGR, "bgr8")
    message.data = array.array("B", message.data)
    assert (decode_colour(message) == BGR).all()


@pytest.mark.parametrize("encoding", ["bayer_rggb8", "yuv422"])
def test_colour_that_was_compressed_as_grey_is_refused(encoding):
    grey = np.full((6, 6), 90, np.uint8)
    with pytest.raises(InputError, match="its colour is gone"):
        decode_colour(compressed(grey, f"{encoding}; jpeg compressed mono8"))
    assert (decode_colour(compressed(grey, "mono8; jpeg compressed mono8")) == 90).all()
