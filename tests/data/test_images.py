import base64
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from mmagri.data import load_data
from mmagri.data.convert import write_coco
from mmagri.data.images import list_images, read_image, write_image
from mmagri.errors import InputError

# 96x64 and black, with a red top left quarter, stored with a quarter turn clockwise as a phone does.
# The decoder that mmagri uses cannot encode.
HEIC = """
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9j
AAAAAERAAAIAAQAAAAABxQABAAAAAAAAAF4AAgAAAAACIwABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAA
ABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNg
AAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAH
RAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABgAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAA
AAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAIptZGF0AAAAWigBrxOAVMiLkX//7EqP/2588Pu6aeRMf/8LfPvE
bb/tE2U8HqTYHRelPKwJyDxNIL8wNzUisoPT6/AmuPD3NZz6Tgvg2S5/J/eoP//1DqUebFP/uKBNJ9KzzAAAAAZFeGlmAABNTQAqAAAACAAB
ARIAAwAAAAEABgAAAAAAAA==
"""


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_a_turned_photo_is_read_and_labelled_upright(write, boxes_of, suffix, orientation, turns):
    rgb = write.pixels()
    write.photo(
        f"a{suffix}", np.rot90(rgb, turns), exif=exif(orientation), quality=100, subsampling=0, lossless=True
    )
    write.labelme(photo=False, imageWidth=80, imageHeight=60)
    (sample,) = load_data(write.root).splits["train"]
    assert boxes_of(sample) == write.boxes
    assert np.abs(sample.read().astype(int) - rgb[..., ::-1]).max() <= 5


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_agrees_with_opencv(write, orientation):
    write.photo("a.jpg", exif=exif(orientation))
    assert (
        np.abs(read_image(write.root / "a.jpg").astype(int) - cv2.imread(str(write.root / "a.jpg"))).max()
        <= 2
    )


def test_grey_rgba_and_16_bit_photos_become_bgr(write):
    rgb = write.pixels()
    grey = rgb[..., 0]
    write.photo("grey.png", grey)
    write.photo("deep grey.png", grey.astype(np.uint16) * 257)
    write.photo("rgba.png", np.dstack([rgb, grey]))
    cv2.imwrite(str(write.root / "deep.png"), rgb[..., ::-1].astype(np.uint16) * 257)
    for name in ("grey.png", "deep grey.png"):
        assert np.array_equal(read_image(write.root / name), np.dstack([grey] * 3))
    for name in ("rgba.png", "deep.png"):
        assert np.array_equal(read_image(write.root / name), rgb[..., ::-1])


def test_odd_names_are_listed_and_junk_is_not(write):
    names = ["a (1) [x].JPG", "b.jpeg", "c.png", "番茄/茎.jpg"]
    rgb = write.pixels()
    for name in names:
        write.photo(name, rgb, format="JPEG")
    for junk in (".DS_Store", "._b.jpeg", "Thumbs.db", "__MACOSX/b.jpeg", ".cache/b.jpeg"):
        write.text(junk, "junk")
    (write.root / "番茄" / "loop").symlink_to(write.root)
    paths = list_images(write.root)
    assert paths == [write.root / name for name in names]
    assert all(np.array_equal(read_image(path), read_image(paths[0])) for path in paths)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.8])
def test_a_truncated_photo_is_refused_by_name(write, suffix, kept):
    write.photo(f"cut{suffix}")
    path = write.root / f"cut{suffix}"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 60_000])
def test_too_many_pixels_are_refused_from_the_header(write, side):
    write.photo("big.png")
    content = bytearray((write.root / "big.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (write.root / "big.png").write_bytes(content)
    with pytest.raises(InputError, match="more than 150,000,000 pixels"):
        read_image(write.root / "big.png")


def test_a_written_image_reads_back(write):
    bgr = write.pixels()
    write_image(write.root / "果" / "实.png", bgr)
    assert np.array_equal(read_image(write.root / "果" / "实.png"), bgr)


def test_heic_and_jfif_are_photos_and_other_pictures_are_named(write, found):
    pytest.importorskip("pi_heif")
    write.path("a.HEIC").write_bytes(base64.b64decode(HEIC))
    write.photo("b.jfif", format="JPEG")
    write.photo("c.gif")
    write.text("d.CR2", "raw")
    for stem in "abcd":
        write.text(f"{stem}.txt", "0 .5 .5 .2 .2")
    data = load_data(write.root)
    heic, jfif = data.splits["train"]
    assert (heic.size_wh, jfif.size_wh) == ((64, 96), (80, 60))
    assert heic.read()[20, 50].tolist() == pytest.approx([40, 40, 200], abs=8)
    assert heic.read()[20, 10].max() < 8
    gif, raw = found(data, "unread-image")
    assert "c.gif: is a GIF picture" in gif and "d.CR2: is a CR2 picture" in raw


def test_a_truncated_heic_is_refused_by_name(write):
    write.path("cut.heic").write_bytes(base64.b64decode(HEIC)[:-40])
    with pytest.raises(InputError, match=r"cut\.heic"):
        read_image(write.root / "cut.heic")


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_16_bit_file_is_scaled_by_the_bits_that_it_uses(write, bits, suffix, channels):
    bgr = write.pixels()
    stored = np.dstack([bgr, bgr[..., 0]])[..., :channels] / 255 * (2**bits - 1)
    cv2.imwrite(str(write.path(f"a{suffix}")), stored.round().astype(np.uint16))
    expected = bgr[..., :1] if channels == 1 else bgr
    assert np.abs(read_image(write.root / f"a{suffix}").astype(int) - expected).max() <= 1


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_photo_that_was_scaled_up_to_16_bits_stays_dark(write, factor):
    dark = write.pixels() // 16
    cv2.imwrite(str(write.path("a.png")), dark.astype(np.uint16) * factor)
    assert np.array_equal(read_image(write.root / "a.png"), dark)


def test_8_bits_that_were_shifted_up_to_12_are_restored(write):
    bgr = write.pixels()
    cv2.imwrite(str(write.path("a.png")), bgr.astype(np.uint16) * 16)
    assert np.array_equal(read_image(write.root / "a.png"), bgr)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_16_bit_tiff_is_turned_once(write, orientation):
    rgb = write.pixels()
    tags = [(0x0112, "H", 1, orientation, True)]
    tifffile.imwrite(write.path("deep.tif"), rgb.astype(np.uint16) * 257, extratags=tags)
    write.photo("plain.png", rgb, exif=exif(orientation))
    assert np.array_equal(read_image(write.root / "deep.tif"), read_image(write.root / "plain.png"))


def test_check_names_the_bit_depth_and_convert_writes_8_bits(write, found, tmp_path):
    bgr = write.pixels()
    cv2.imwrite(str(write.path("a.png")), bgr.astype(np.uint16) * 16 + 1)
    cv2.imwrite(str(write.path("other/b.png")), write.pixels().astype(np.uint16) * 4 + 1)
    for stem in ("a", "other/b"):
        write.labelme(stem, photo=False)
    data = load_data(write.root)
    warning, note = found(data, "bit-depth")
    assert "b.png: 1 16-bit photo(s) like this one hold values below 1024" in warning and "4096" in note
    write_coco(data, tmp_path / "out")
    assert np.array_equal(cv2.imread(str(tmp_path / "out/train/a.png")), bgr)


def test_a_dark_frame_is_scaled_as_the_others_of_its_camera(write):
    bright, dark = write.pixels(), write.pixels() // 8
    for name, bgr in (("bright.png", bright), ("dark.png", dark)):
        cv2.imwrite(str(write.path(name)), bgr.astype(np.uint16) * 16 + 1)
    assert np.array_equal(read_image(write.root / "dark.png"), dark)
    assert np.array_equal(read_image(write.root / "bright.png"), bright)
