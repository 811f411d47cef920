"""A result drawn on its frame. Line widths follow the frame's size, so that it reads at any resolution."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target

Bgr = tuple[int, int, int]

# No greens, which vanish among leaves, and no red, which reports keep for errors.
_PALETTE: tuple[Bgr, ...] = (
    (230, 90, 225),
    (235, 230, 60),
    (60, 235, 250),
    (255, 120, 150),
    (190, 175, 255),
    (40, 165, 255),
    (255, 215, 190),
    (255, 140, 60),
)
_WHITE, _BLACK = (255, 255, 255), (20, 20, 20)
_SPRAY = (255, 150, 30)
_TINT = 0.45


def class_colour(name: str, classes: Collection[str] = ()) -> Bgr:
    """Chosen by the name, so the same in every frame. Up to eight `classes` are kept from sharing one."""
    taken: list[int] = []
    for each in sorted(other for other in {*classes, name} if other <= name):
        choices = [(zlib.crc32(each.encode()) + step) % len(_PALETTE) for step in range(len(_PALETTE))]
        taken.append(min(choices, key=taken.count))
    return _PALETTE[taken[-1]]


def draw_result(bgr: np.ndarray, result: Result, classes: Collection[str] = ()) -> np.ndarray:
    """A copy of the frame with tinted masks, captioned boxes where there is no mask, and the targets."""
    picture = bgr.copy()
    pen_px = _pen_px(picture)
    for instance in sorted(result.instances, key=lambda instance: instance.score):
        colour = class_colour(instance.label, classes)
        if instance.mask is None:
            _draw_box(picture, instance, colour, pen_px)
        else:
            _draw_mask(picture, instance.mask, colour, pen_px)
    for target in result.targets:
        _draw_target(picture, target, pen_px)
        if text := _target_text(target, result):
            draw_caption(picture, text, np.add(target.xy, (8 * pen_px, -8 * pen_px)).tolist())
    return picture


def draw_caption(picture: np.ndarray, text: str, corner_xy: Sequence[float], colour: Bgr = _WHITE) -> None:
    """Text on a plate whose lower left corner is at `corner_xy`, or as near as keeps its top in view."""
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.45 * _pen_px(picture)
    (width, height), below = cv2.getTextSize(text, *font, 1)
    left, baseline = round(corner_xy[0]), max(round(corner_xy[1]) - below, height)
    cv2.rectangle(picture, (left, baseline - height), (left + width, baseline + below), colour, cv2.FILLED)
    cv2.putText(picture, text, (left, baseline), *font, _BLACK, 1, cv2.LINE_AA)


def draw_nozzles(picture: np.ndarray, nozzles: Sequence[Mapping[str, Any]]) -> None:
    """A spray plan's `summary["nozzles"]`: each band's edges, and a blue box where it is open."""
    pen_px = _pen_px(picture)
    for number, nozzle in enumerate(nozzles):
        top, bottom = nozzle["rows"]
        for row in (top, bottom):
            picture[row : row + round(pen_px), :: round(4 * pen_px)] = _WHITE
        for opening in nozzle["openings"]:
            left, right = opening["columns"]
            region = picture[top:bottom, left:right]
            region[:] = 0.7 * region + 0.3 * np.array(_SPRAY)
            cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _SPRAY, round(2 * pen_px))
        draw_caption(picture, str(number), (0, (top + bottom) / 2))


def _pen_px(picture: np.ndarray) -> float:
    return max(max(picture.shape[:2]) / 640, 1)


def _draw_mask(picture: np.ndarray, mask: Mask, colour: Bgr, pen_px: float) -> None:
    x1, y1, x2, y2 = np.clip(mask.box_xyxy, 0, picture.shape[1::-1] * 2).tolist()
    pixels, region = mask.window((x1, y1, x2, y2)), picture[y1:y2, x1:x2]
    if not pixels.any():
        return
    region[pixels] = (1 - _TINT) * region[pixels] + _TINT * np.array(colour)
    outlines, _ = cv2.findContours(
        pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x1, y1)
    )
    cv2.polylines(picture, outlines, True, colour, round(pen_px), cv2.LINE_AA)


def _draw_box(picture: np.ndarray, instance: Instance, colour: Bgr, pen_px: float) -> None:
    x1, y1, x2, y2 = map(round, instance.box)
    cv2.rectangle(picture, (x1, y1), (x2, y2), colour, round(2 * pen_px))
    # OpenCV's font has ASCII only. The box's colour, and the report's legend, tell the other classes.
    name = f"{instance.label} " if instance.label.isascii() else ""
    draw_caption(picture, f"{name}{instance.score:.2f}", (x1, y1), colour)


def _target_text(target: Target, result: Result) -> str:
    """Its id, with `?` until it is confirmed; then its depth, or its place in the robot's frame."""
    words = [] if target.id is None else [f"#{target.id}{'' if target.confirmed else '?'}"]
    if target.xyz:
        words += [*(f"{x:.3f}" for x in target.xyz[0 if result.xyz_frame == "robot" else 2 :]), "m"]
    return " ".join(words)


def _draw_target(picture: np.ndarray, target: Target, pen_px: float) -> None:
    """A dot, and the blade's line across the target's direction; white on black shows on any ground."""
    centre = round(target.xy[0]), round(target.xy[1])
    for colour, width in ((_BLACK, 4), (_WHITE, 2)):
        if target.direction is not None:
            across = 13 * pen_px * np.array([-target.direction[1], target.direction[0]])
            start, end = np.rint([target.xy - across, target.xy + across]).astype(int).tolist()
            cv2.line(picture, start, end, colour, round(width * pen_px), cv2.LINE_AA)
        cv2.circle(picture, centre, round((3 + width / 2) * pen_px), colour, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(picture, centre, round(2 * pen_px), _BLACK, cv2.FILLED, cv2.LINE_AA)
