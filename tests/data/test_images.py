import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from mmagri.data import load_data
from mmagri.data.images import list_images, read_image, write_image
from mmagri.errors import InputError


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
