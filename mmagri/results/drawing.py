"""A result drawn on its frame."""

import textwrap
import zlib
from collections.abc import Collection, Sequence

import cv2
import numpy as np

from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.results.captions import BLACK, WHITE, Bgr, Captions, pen_width

# No greens, which vanish among leaves, and no red, which is kept for refusals and mistakes.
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
REFUSED = (40, 40, 200)
_TINT = 0.45
_BLADE_REACH = 13
"""Half the length of a blade's line, in pen widths."""


def class_colour(name: str, classes: Collection[str] = ()) -> Bgr:
    """Return a colour chosen by the name, so the same in every frame. Up to eight `classes` share none."""
    taken: list[int] = []
    for each in sorted(other for other in {*classes, name} if other <= name):
        choices = [(zlib.crc32(each.encode()) + step) % len(_PALETTE) for step in range(len(_PALETTE))]
        taken.append(min(choices, key=taken.count))
    return _PALETTE[taken[-1]]


def draw_result(bgr: np.ndarray, result: Result) -> np.ndarray:
    """Return a copy of the frame with the instances, the targets and the refused targets.

    Where captions crowd, those of targets and refusals come first, and then the best scores.
    """
    picture = draw_shapes(bgr, result)
    captions, pen_px = Captions(picture), pen_width(picture)
    for target in result.targets:
        captions.reserve(target.xy, _BLADE_REACH * pen_px)
    _caption_refusals(captions, result)
    for target in result.targets:
        if text := _target_text(target, result):
            captions.place(text, _corners_round(target.xy, captions.size_wh(text), pen_px), always=True)
    for instance in sorted(result.instances, key=lambda instance: -instance.score):
        colour = class_colour(instance.label, result.classes)
        captions.place(f"{instance.label} {instance.score:.2f}", _anchors(instance), colour)
    return picture


def draw_shapes(bgr: np.ndarray, result: Result) -> np.ndarray:
    """Return a copy of the frame with the masks (or else the boxes) and the targets, but no text."""
    picture, pen_px = bgr.copy(), pen_width(bgr)
    for instance in sorted(result.instances, key=lambda instance: instance.score):
        draw_shape(picture, instance.mask, instance.box, class_colour(instance.label, result.classes))
    for target in result.targets:
        _draw_target(picture, target, pen_px)
    return picture


def draw_shape(picture: np.ndarray, mask: Mask | None, box_xyxy: Sequence[float], colour: Bgr) -> None:
    """Tint and outline the mask, or outline the box where there is no mask."""
    if mask is None:
        x1, y1, x2, y2 = map(round, box_xyxy)
        cv2.rectangle(picture, (x1, y1), (x2, y2), colour, round(1.5 * pen_width(picture)))
    else:
        _draw_mask(picture, mask, colour, pen_width(picture))


def tinted(bgr: np.ndarray, colour: Bgr, share: float) -> np.ndarray:
    """Return a copy of a non-empty picture with a `share` of the colour mixed in."""
    return cv2.transform(bgr, np.column_stack([(1 - share) * np.eye(3), share * np.array(colour)]))


def _draw_mask(picture: np.ndarray, mask: Mask, colour: Bgr, pen_px: float) -> None:
    x1, y1, x2, y2 = np.clip(mask.box_xyxy, 0, picture.shape[1::-1] * 2).tolist()
    pixels, region = mask.window((x1, y1, x2, y2)), picture[y1:y2, x1:x2]
    if not pixels.any():
        return
    cv2.copyTo(tinted(region, colour, _TINT), pixels.view(np.uint8), region)
    outlines, _ = cv2.findContours(
        pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x1, y1)
    )
    cv2.polylines(picture, outlines, True, colour, round(pen_px), cv2.LINE_AA)


def _draw_target(picture: np.ndarray, target: Target, pen_px: float) -> None:
    """Draw a dot, and the blade's line across the target's direction. White on black shows on any ground."""
    centre = round(target.xy[0]), round(target.xy[1])
    for colour, width in ((BLACK, 4), (WHITE, 2)):
        if target.direction is not None:
            across = _BLADE_REACH * pen_px * np.array([-target.direction[1], target.direction[0]])
            start, end = np.rint([target.xy - across, target.xy + across]).astype(int).tolist()
            cv2.line(picture, tuple(start), tuple(end), colour, round(width * pen_px), cv2.LINE_AA)
        cv2.circle(picture, centre, round((3 + width / 2) * pen_px), colour, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(picture, centre, round(2 * pen_px), BLACK, cv2.FILLED, cv2.LINE_AA)


def _target_text(target: Target, result: Result) -> str:
    """Return its id, with `?` until it is confirmed; its score; and its depth, or its place for the robot."""
    words = [] if target.id is None else [f"#{target.id}{'' if target.confirmed else '?'}"]
    if target.score is not None:
        words.append(f"{target.kind} {target.score:.2f}{',' if target.xyz else ''}")
    if target.xyz:
        words += [*(f"{x:.3f}" for x in target.xyz[0 if result.xyz_frame == "robot" else 2 :]), "m"]
    return " ".join(words)


def _caption_refusals(captions: Captions, result: Result) -> None:
    """Mark each refused target with a code, and spell the codes out in the upper right corner."""
    reasons = [f"no {refusal.kind}: {refusal.reason}" for refusal in result.skipped]
    codes = {reason: f"x{number}" for number, reason in enumerate(dict.fromkeys(reasons), 1)}
    frame_width, bottom = captions.picture.shape[1], 0
    for reason, code in codes.items():
        text = f"{code}  {reason}"
        letters = max(int(0.9 * len(text) * frame_width / captions.size_wh(text)[0]), 20)
        for line in textwrap.wrap(text, letters):
            bottom += captions.size_wh(line)[1]
            captions.place(line, [(frame_width, bottom)], REFUSED, always=True)
    for refusal, reason in zip(result.skipped, reasons, strict=True):
        width, height = captions.size_wh(codes[reason])
        places = [refusal.xy] if refusal.xy else _anchors(result.instances[refusal.instance])
        centred = np.add(places, (-width / 2, height / 2))
        captions.place(codes[reason], centred.tolist(), REFUSED, always=True)


def _anchors(instance: Instance) -> list[tuple[float, float]]:
    """Return places for a caption, best first: along the mask from its middle, or round the box."""
    mask = instance.mask
    if mask is None or not mask.area:
        x1, y1, x2, y2 = instance.box
        return [(x1, y1), (x1, y2), (x1, (y1 + y2) / 2), ((x1 + x2) / 2, y1), ((x1 + x2) / 2, y2)]
    is_tall = mask.pixels.shape[0] > mask.pixels.shape[1]
    slices = mask.pixels if is_tall else mask.pixels.T
    filled = np.flatnonzero(slices.any(axis=1))
    anchors: list[tuple[float, float]] = []
    for share in (0.5, 0.7, 0.3, 0.85, 0.15, 0.99, 0):
        along = int(filled[int(share * len(filled))])
        inside = np.flatnonzero(slices[along])
        across = int(inside[len(inside) // 2])
        anchors.append((mask.x + across, mask.y + along) if is_tall else (mask.x + along, mask.y + across))
    return anchors


def _corners_round(xy: Sequence[float], size_wh: tuple[int, int], pen_px: float) -> list[tuple[float, float]]:
    """Return the lower left corners of a caption to the right of a target, to its left, above and below."""
    (x, y), (width, height), gap = xy, size_wh, (_BLADE_REACH + 1) * pen_px
    return [
        (x + gap, y + height / 2),
        (x - gap - width, y + height / 2),
        (x - width / 2, y - gap),
        (x - width / 2, y + gap + height),
    ]
