"""Text on pictures. Sizes follow the picture's, so that it reads at any resolution."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Bgr = tuple[int, int, int]
Box = tuple[int, int, int, int]

WHITE, BLACK = (255, 255, 255), (20, 20, 20)
_FONT_FILES = ("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "DejaVuSans.ttf")


def pen_width(picture: np.ndarray) -> float:
    """Return the unit of line widths and text sizes in pixels: 1 up to a long side of 640."""
    return max(max(picture.shape[:2]) / 640, 1)


def draw_caption(picture: np.ndarray, text: str, corner_xy: Sequence[float], colour: Bgr = WHITE) -> None:
    """Draw text on a plate whose lower left corner is at `corner_xy`, or as near as keeps it in view."""
    Captions(picture).place(text, [corner_xy], colour)


class Captions:
    """Places captions on one picture so that none covers another, or a box that was reserved."""

    def __init__(self, picture: np.ndarray) -> None:
        self.picture = picture
        self._taken: list[Box] = []

    def reserve(self, centre_xy: Sequence[float], radius_px: float) -> None:
        x, y, radius = round(centre_xy[0]), round(centre_xy[1]), round(radius_px)
        self._taken.append((x - radius, y - radius, x + radius, y + radius))

    def size_wh(self, text: str) -> tuple[int, int]:
        height, width = _render(text, pen_width(self.picture)).shape
        return width, height

    def place(
        self, text: str, corners_xy: Iterable[Sequence[float]], colour: Bgr = WHITE, always: bool = False
    ) -> None:
        """Draw `text` with its lower left corner at the first of `corners_xy` where there is room.

        Without room it is left out, or with `always` drawn at the first corner.
        """
        ink = _render(text, pen_width(self.picture))
        boxes = [self._box_in_view(corner, ink.shape) for corner in corners_xy]
        box = next(filter(self._is_free, boxes), boxes[0] if always else None)
        if box is None:
            return
        self._taken.append(box)
        x1, y1, x2, y2 = box
        blue, green, red = colour
        is_dark = 0.11 * blue + 0.59 * green + 0.30 * red < 110
        shades = _shades(colour, WHITE if is_dark else BLACK)
        self.picture[y1:y2, x1:x2] = shades.take(ink[: y2 - y1, : x2 - x1], axis=0)

    def _box_in_view(self, corner_xy: Sequence[float], shape: Sequence[int]) -> Box:
        rows, columns = self.picture.shape[:2]
        height, width = min(shape[0], rows), min(shape[1], columns)
        left = min(max(round(corner_xy[0]), 0), columns - width)
        top = min(max(round(corner_xy[1]) - height, 0), rows - height)
        return left, top, left + width, top + height

    def _is_free(self, box: Box) -> bool:
        left, top, right, bottom = box
        return not any(
            left < x2 and x1 < right and top < y2 and y1 < bottom for x1, y1, x2, y2 in self._taken
        )


@lru_cache
def _shades(plate: Bgr, text: Bgr) -> np.ndarray:
    """Return the colour for each opacity of the text, uint8 (256, 3)."""
    return np.linspace(plate, text, 256).astype(np.uint8)


@lru_cache(maxsize=512)
def _render(text: str, pen_px: float) -> np.ndarray:
    """Return the text's opacity, uint8 (height, width), with a margin."""
    margin, height, baseline = round(2 * pen_px), round(14 * pen_px), round(11 * pen_px)
    # OpenCV's font has ASCII only, and class names may be in any script.
    if not text.isascii() and (font := _installed_font(round(11 * pen_px))):
        image = Image.new("L", (round(font.getlength(text)) + 2 * margin, height))
        ImageDraw.Draw(image).text((margin, baseline), text, 255, font, anchor="ls")
        return np.asarray(image)
    text = text.encode("ascii", errors="replace").decode()
    style = cv2.FONT_HERSHEY_SIMPLEX, 0.4 * pen_px
    (width, _), _ = cv2.getTextSize(text, *style, 1)
    ink = np.zeros((height, width + 2 * margin), np.uint8)
    cv2.putText(ink, text, (margin, baseline), *style, 255, 1, cv2.LINE_AA)
    return ink


@lru_cache
def _installed_font(size_px: int) -> ImageFont.FreeTypeFont | None:
    for name in _FONT_FILES:
        with suppress(OSError):
            return ImageFont.truetype(name, size_px)
    return None
