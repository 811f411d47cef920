"""Finding, reading and writing photos. Every reader of pixels goes through here, so all see the same."""

import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, IMAGELENGTH, IMAGEWIDTH, TiffImageFile

from mmagri.errors import InputError
from mmagri.files import write_bytes

MAX_PIXELS = 150_000_000
_WRITTEN_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES = frozenset({*_WRITTEN_SUFFIXES, ".jfif", ".jpe", ".heic", ".heif", ".hif"})
PHOTO_FOLDER = re.compile(r"images?|imgs?|img_dir|jpegimages|photos?|rgb|colou?r")
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_JUNK = re.compile(
    r"\..*|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini|lost\+found|\$RECYCLE\.BIN|System Volume Information",
    re.IGNORECASE,
)
_PHOTOS_SAMPLED = 32
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`map` for work that mostly decodes images, which Pillow and OpenCV do without Python's lock."""
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return list(pool.map(work, items))


def fold_name(text: str) -> str:
    """The form in which file names are matched: whatever their case, and however accents are encoded."""
    return unicodedata.normalize("NFC", text).casefold()


def _refuse_folder(error: OSError) -> None:
    raise InputError(
        f"{error.filename}: cannot be listed ({error.strerror}). Check the path and its permissions."
    )


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder`, sorted, without hidden files and what file managers leave behind."""
    found: list[Path] = []
    ancestors = {str(folder): {os.path.realpath(folder)}}
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        above = ancestors.pop(parent)
        real = {name: os.path.realpath(Path(parent, name)) for name in folders if not _JUNK.fullmatch(name)}
        # A link to a folder above would never end.
        folders[:] = [name for name in real if real[name] not in above]
        ancestors |= {os.path.join(parent, name): above | {real[name]} for name in folders}  # noqa: PTH118
        found += [Path(parent, name) for name in names if not _JUNK.fullmatch(name)]
    return sorted(found, key=lambda path: path.parts)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_images(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if is_image(path)]


def _open(source: Path | io.BytesIO) -> Image.Image:
    try:
        return Image.open(source, formats=_FORMATS)
    except UnidentifiedImageError:
        # Imported only here, so that a robot needs no HEIC decoder.
        if not find_spec("pi_heif"):
            raise
        import pi_heif

        pi_heif.register_heif_opener(thumbnails=False, depth_images=False)
        return Image.open(source, formats=("HEIF",))


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open `path` (or `content`, which it holds) without decoding. Faults in the block name the file."""
    too_large = f"{path}: the image has more than {MAX_PIXELS:,} pixels. Scale it down or cut it into tiles."
    try:
        with _open(path if content is None else io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        formats = "JPEG, PNG, BMP, TIFF, WebP or HEIC"
        fix = "Replace or remove it." if find_spec("pi_heif") else "For HEIC, run `pip install pi-heif`."
        raise InputError(f"{path}: not a {formats} image that can be read. {fix}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: the image is damaged ({error}). Copy it again or remove it.") from error


def orientation(image: Image.Image) -> int:
    """The EXIF turn, 2 to 8, that is still to be applied to an opened image, or 1 for none."""
    # Pillow turns TIFFs itself, and would decode a whole PNG to look for EXIF behind its pixels.
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    value = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(value) if value in range(2, 9) else 1


def upright(image: Image.Image) -> Image.Image:
    """Decode an opened image and turn it as a viewer would."""
    if orientation(image) != 1:
        del image.info["exif"]  # Pillow would encode it again, and fails on some cameras' tags
        ImageOps.exif_transpose(image, in_place=True)
    image.load()
    return image


def turn_pixels(values: np.ndarray, exif_orientation: int) -> np.ndarray:
    """What `upright` does, for an array (height, width, ...) of any type."""
    if exif_orientation >= 5:
        values = values.swapaxes(0, 1)
    rows = -1 if exif_orientation in (3, 4, 7, 8) else 1
    columns = -1 if exif_orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(values[::rows, ::columns])


def upright_size_wh(image: Image.Image) -> tuple[int, int]:
    if isinstance(image, TiffImageFile):  # older Pillow turns its size only when it decodes
        width, height = image.tag_v2[IMAGEWIDTH], image.tag_v2[IMAGELENGTH]
        is_turned = image.tag_v2.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (height, width) if is_turned else (width, height)
    return (image.height, image.width) if orientation(image) >= 5 else image.size


def bit_depth(values: np.ndarray) -> int:
    """Return how many bits of 16-bit `values` are in use, which no common file format states.

    Cameras store 10, 12 or 14 bits as they are, so it is the fewest bits that hold the brightest value.
    Values that were scaled up to 16 bits, by a shift or from 8 bits, count as 16 however dark they are.
    """
    brightest = int(values.max(initial=0))
    some = values.ravel()[:: 1 + values.size // 10_000]
    steps = (16, 257) if brightest >= 4096 else (256, 257)  # 8 bits shifted up to 12 are not 16
    if some.any() and not all((some % step).any() for step in steps):
        return 16
    return next(bits for bits in (8, 10, 12, 14, 16) if brightest < 1 << bits)


def camera_bit_depth(path: Path, values: np.ndarray) -> int:
    """Return the bit depth of the 16-bit photo at `path`, which holds `values`.

    A dark frame uses fewer bits than its camera has, so the photos of the same size beside it count too.
    """
    beside = _bit_depths_in(path.absolute().parent, path.suffix)
    return max(bit_depth(values), beside.get(values.shape, 0))


@lru_cache(maxsize=1024)
def _bit_depths_in(folder: Path, suffix: str) -> dict[tuple[int, ...], int]:
    """Return the highest bit depth for each shape of array, among some of a folder's 16-bit photos."""
    paths = sorted(path for path in folder.glob(f"*{suffix}") if is_image(path))
    depths: dict[tuple[int, ...], int] = {}
    for path in paths[:: 1 + len(paths) // _PHOTOS_SAMPLED]:
        with suppress(InputError), open_image(path) as image:  # whoever reads the file names any damage
            if (values := deep_values(image)) is not None:
                depths[values.shape] = max(bit_depth(values), depths.get(values.shape, 0))
    return depths


def to_8_bit(values: np.ndarray, bits: int) -> np.ndarray:
    """Return the highest 8 of the `bits` that a uint16 image uses, as uint8."""
    return (values >> bits - 8).astype(np.uint8)


def deep_values(image: Image.Image) -> np.ndarray | None:
    """Return the upright uint16 grey or BGR of an image that is open and not decoded; None if it is 8-bit."""
    if image.mode.startswith("I"):
        return np.asarray(upright(image)).clip(0, 65535).astype(np.uint16)
    assert isinstance(image, ImageFile)
    # Pillow would keep only the high byte of a colour image, so OpenCV decodes it.
    is_deep_png = image.format == "PNG" and any(";16" in str(tile[3]) for tile in image.tile)
    is_deep_tiff = isinstance(image, TiffImageFile) and 16 in image.tag_v2.get(BITSPERSAMPLE, ())
    if not (is_deep_png or is_deep_tiff):
        return None
    assert image.fp
    image.fp.seek(0)
    values = cv2.imdecode(np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixels cannot be decoded")
    return turn_pixels(values[..., :3] if values.ndim == 3 else values, orientation(image))


def to_rgb(image: Image.Image) -> Image.Image:
    """Return any decoded photo as 8-bit RGB. Alpha is dropped."""
    if image.mode == "F":
        raise ValueError("it holds floating-point values, not a photo")
    if image.mode.startswith("I"):
        values = np.asarray(image).clip(0, 65535).astype(np.uint16)
        image = Image.fromarray(to_8_bit(values, bit_depth(values)))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def read_image(path: Path, content: bytes | None = None) -> np.ndarray:
    """Return the upright photo as uint8 BGR (height, width, 3), whatever its format, mode and bit depth."""
    with open_image(path, content) as image:
        if (values := deep_values(image)) is None:
            return cv2.cvtColor(np.asarray(to_rgb(upright(image))), cv2.COLOR_RGB2BGR)
    pixels = to_8_bit(values, camera_bit_depth(path, values))
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def write_image(path: Path, bgr: np.ndarray) -> None:
    """Write atomically, in the format that the suffix names."""
    if path.suffix.lower() not in _WRITTEN_SUFFIXES:
        raise InputError(f"{path}: unknown image format. End the name with .jpg or .png.")
    encoded, content = cv2.imencode(path.suffix, bgr)
    if not encoded:
        raise InputError(f"{path}: this format cannot hold an image of shape {bgr.shape}. Use .png.")
    write_bytes(path, content.tobytes())
