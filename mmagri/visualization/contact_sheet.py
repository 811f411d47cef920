"""A contact sheet of labels over their photos: the quickest way to see that they are read as meant."""

import colorsys
from collections.abc import Container, Mapping, Sequence
from functools import cache
from itertools import zip_longest

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_erosion

from mmagri.data.depth import as_plane, find_channel, read_beside
from mmagri.data.formats.mask_legend import COLOURS_BY_NAME
from mmagri.data.problems import printable
from mmagri.data.samples import LabelledSet, Sample

_TILE_PX = 440
_LINE_PX = 24
_COLUMNS = 4
_IGNORED = (150, 150, 150)
_HUES = (305, 58, 180, 0, 230, 120, 30, 270)
_PAPER = (24, 24, 24)
_FONT_FAMILIES = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "DejaVu Sans")
Colour = tuple[int, int, int]


def _colour(index: int) -> Colour:
    """RGB hues far apart, starting at magenta, which plants lack. Each later round is paler."""
    turn, place = divmod(index, len(_HUES))
    rgb = colorsys.hsv_to_rgb(_HUES[place] / 360, 0.9 * 0.55**turn, 1)
    red, green, blue = (round(255 * part) for part in rgb)
    return red, green, blue


@cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(
        font_manager.findfont(font_manager.FontProperties(family=list(_FONT_FAMILIES))), 14
    )


def choose_samples(data: LabelledSet, count: int) -> list[tuple[str, Sample]]:
    """Up to `count` (split, sample): an example of each class first, then photos spread over every split."""
    damaged = {problem.path for problem in data.problems if problem.kind == "bad-image"}
    usable = [
        [(split, s) for s in samples if s.path not in damaged] for split, samples in data.splits.items()
    ]
    examples: dict[str, tuple[str, Sample]] = {}
    for split, sample in (pair for pairs in usable for pair in pairs):
        for label in sample.labels:
            examples.setdefault(label.name, (split, sample))
    spread = [pairs[:: max(1, len(pairs) * len(usable) // count)] for pairs in usable]
    in_turn = [pair for row in zip_longest(*spread) for pair in row if pair]
    return list({pair[1].name: pair for pair in (*examples.values(), *in_turn)}.values())[:count]


def _channel_picture(sample: Sample, channel: str) -> np.ndarray:
    """Grey BGR, brighter for nearer or stronger, and black for no reading."""
    path = find_channel(sample.path, channel)
    assert path is not None
    values = as_plane(read_beside(sample.path, path, sample.embedded()), channel)
    known = np.isfinite(values) & (values > 0)
    grey = np.zeros(values.shape, np.uint8)
    if known.any():
        greys = np.linspace(255, 50, 16) if channel == "depth" else np.linspace(50, 255, 16)
        grey[known] = np.interp(values[known], np.percentile(values[known], np.linspace(1, 99, 16)), greys)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def _tile(sample: Sample, bgr: np.ndarray, colours: dict[str, Colour]) -> np.ndarray:
    scale = _TILE_PX / max(sample.size_wh)
    size_wh = [max(1, round(side * scale)) for side in sample.size_wh]
    rgb = cv2.cvtColor(cv2.resize(bgr, size_wh, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)
    for label in sorted(sample.labels, key=lambda label: not label.ignore):
        colour = _IGNORED if label.ignore else colours[label.name]
        mask = label.mask()
        x1, y1, x2, y2 = (int(side * scale) for side in label.box_xyxy)
        if mask is None:
            cv2.rectangle(rgb, (x1, y1), (x2, y2), colour, 2)
            continue
        window = rgb[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
        if window.size:
            cover = cv2.resize(
                mask.pixels.astype(np.float32), window.shape[1::-1], interpolation=cv2.INTER_AREA
            )
            inside = cover > 0.25
            window[inside] = 0.6 * window[inside] + 0.4 * np.array(colour)
            window[inside & ~binary_erosion(inside)] = colour
        if label.junction_xy:
            cv2.circle(
                rgb, [int(v) for v in np.clip(label.junction_xy, -9, 1e6) * scale], 3, (255, 255, 255), -1
            )
    return rgb


def draw_sheet(
    data: LabelledSet,
    chosen: Sequence[tuple[str, Sample]],
    channels: Mapping[str, Container[str]] | None = None,
) -> np.ndarray:
    """The sheet as uint8 BGR: a legend, then the `chosen` photos with their split and name.

    `channels` names the samples with a usable file of each. A few are drawn, to show that they are aligned.
    """
    colours = {name: _colour(index) for index, name in enumerate(data.classes)}
    if all(name in COLOURS_BY_NAME for name in data.classes):
        colours = {name: COLOURS_BY_NAME[name] for name in data.classes}
    legend = list(colours.items())
    if any(label.ignore for _, sample in chosen for label in sample.labels):
        legend.append(("(ignored)", _IGNORED))
    tiles, captioned = [_tile(sample, sample.read(), colours) for _, sample in chosen], list(chosen)
    for channel, usable in (channels or {}).items():
        for sample in [sample for _, sample in chosen if sample.name in usable][:_COLUMNS]:
            tiles.append(_tile(sample, _channel_picture(sample, channel), colours))
            captioned.append((channel, sample))
    cell_width, cell_height = _TILE_PX + 6, max(len(tile) for tile in tiles) + _LINE_PX
    top = _LINE_PX * (1 + (len(legend) - 1) // _COLUMNS) + 8
    sheet = Image.new(
        "RGB", (_COLUMNS * cell_width, top + cell_height * (1 + (len(tiles) - 1) // _COLUMNS)), _PAPER
    )
    pen = ImageDraw.Draw(sheet)
    for index, (name, colour) in enumerate(legend):
        x, y = index % _COLUMNS * cell_width + 3, index // _COLUMNS * _LINE_PX + 6
        pen.rectangle((x, y, x + 28, y + 16), colour)
        pen.text((x + 36, y), printable(name)[:48], font=_font())
    for index, (tile, (split, sample)) in enumerate(zip(tiles, captioned, strict=True)):
        x, y = index % _COLUMNS * cell_width + 3, top + index // _COLUMNS * cell_height
        pen.text((x, y + 4), printable(f"{split}: {sample.path.name[-44:]}"), font=_font())
        sheet.paste(Image.fromarray(tile), (x, y + _LINE_PX))
    return cv2.cvtColor(np.asarray(sheet), cv2.COLOR_RGB2BGR)
