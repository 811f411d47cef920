"""Which class each colour of a set's masks stands for, by a names file or by the usual conventions."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mmagri.data.classes import class_key
from mmagri.data.formats.mask_colours import (
    BLACK,
    DARK,
    JPEG_TOLERANCE,
    TOLERANCE,
    WHITE,
    Colour,
    MaskStatistics,
    grey,
    nearby,
)
from mmagri.data.parsing import class_name, number, read_names, read_table
from mmagri.data.problems import Problems
from mmagri.errors import InputError

IGNORE = ""
_IGNORE_INDEX = 255
_SPECIAL_NAMES = {"background": None, "bg": None, "ignore": IGNORE, "void": IGNORE}
_COLOUR_NAMES: dict[Colour, str] = {
    (255, 0, 0): "red",
    (0, 255, 0): "green",
    (0, 0, 255): "blue",
    (255, 255, 0): "yellow",
    (0, 255, 255): "cyan",
    (255, 0, 255): "magenta",
    WHITE: "white",
}
COLOURS_BY_NAME = {name: colour for colour, name in _COLOUR_NAMES.items()}
_VALUE = r"(?P<value>\d+[ ,]+\d+[ ,]+\d+|\d+)"
_STATED = re.compile(rf"{_VALUE}[\s:=,]+(?P<name>.+)"), re.compile(rf"(?P<name>[^:]+):\s*{_VALUE}(:.*)?")


def _voc_colour(index: int) -> Colour:
    """The palette of Pascal VOC and labelme deals an index's bits out to the channels, highest first."""
    red, green, blue = (sum((index >> 3 * bit + c & 1) << 7 - bit for bit in range(3)) for c in range(3))
    return red, green, blue


_VOC_COLOURS = {_voc_colour(index): index for index in (*range(21), _IGNORE_INDEX)}
_VOC_GREYS = {grey(value): index for index, value in enumerate((0, 38, 75, 113))}


@dataclass(frozen=True)
class Legend:
    names: dict[Colour, str | None]
    """For every colour in the set: a class, `IGNORE`, or None for the background."""
    by_index: bool
    """Palette files are read by their indices, not their colours."""
    is_binary: bool


def _colours_of(statistics: MaskStatistics, by_index: bool) -> Counter[Colour]:
    if by_index or not statistics.palette:
        return statistics.colours
    colours: Counter[Colour] = Counter()
    for index, shown in statistics.palette.items():
        colours[shown] += statistics.colours[grey(index)]
    return colours


def spell(colour: Colour) -> str:
    return str(colour[0]) if len(set(colour)) == 1 else "{},{},{}".format(*colour)


def _palettes_are_indices(all_statistics: Collection[MaskStatistics]) -> bool:
    """Editors that shrink a PNG number its colours anew in every file."""
    pairs = {pair for statistics in all_statistics for pair in statistics.palette.items()}
    by_index = dict(pairs)
    black_moved = by_index.get(0) != BLACK and BLACK in by_index.values()
    has_colour = any(len(set(colour)) > 1 for statistics in all_statistics for colour in statistics.colours)
    return len(by_index) == len(pairs) and not black_moved and not has_colour


def _read_roboflow_names(path: Path) -> dict[Colour, str]:
    table = read_table(path, lambda cells: {"pixel value", "class"} <= set(map(class_key, cells)))
    if len(table) < 2:
        raise InputError("it needs the header `Pixel Value, Class` and a row per class. Export it again.")
    titles = list(map(class_key, table[0][1]))
    value, name = titles.index("pixel value"), titles.index("class")
    return {grey(int(number(cells[value]))): class_name(cells[name]) for _, cells in table[1:]}


def read_mask_names(path: Path) -> tuple[dict[Colour, str], list[str]]:
    """The file as names by colour, if every line states one, or else as a plain list."""
    if path.suffix == ".csv":
        return _read_roboflow_names(path), []
    lines = read_names(path)
    stated = {}
    for line in lines:
        match = next(filter(None, (pattern.fullmatch(line.expandtabs(1)) for pattern in _STATED)), None)
        if match is None:
            return {}, [line for line in lines if line != "__ignore__"]
        red, green, blue = (list(map(int, re.findall(r"\d+", match["value"]))) * 3)[:3]
        stated[red, green, blue] = match["name"].strip()
    return stated, []


def _meaning(name: str) -> str | None:
    return _SPECIAL_NAMES.get(class_key(name).strip("_"), name)


def _merge_near(counts: Counter[Colour], tolerance: int) -> dict[Colour, Colour]:
    """Each colour's representative. Well-known colours come first, so that it is the same in every split."""
    is_index_range = sum(max(colour) < DARK for colour in counts) >= DARK // 2
    merged: dict[Colour, Colour] = {}
    for colour, _ in counts.most_common():
        known = nearby(colour, (*_COLOUR_NAMES, *_VOC_COLOURS, *_VOC_GREYS), TOLERANCE)
        is_index = is_index_range or max(colour) < DARK
        merged[colour] = colour if is_index else known or nearby(colour, merged.values(), tolerance) or colour
    return merged


def _indices(colours: set[Colour], is_binary: bool) -> dict[Colour, int] | None:
    """The class index of each colour, or None if the colours are not indices."""
    if is_binary:
        return {colour: colour[0] if max(colour) < DARK else 1 for colour in colours}
    for convention in (_VOC_GREYS | {WHITE: _IGNORE_INDEX}, _VOC_COLOURS):
        if colours <= convention.keys():
            return {colour: convention[colour] for colour in colours}
    if all(len(set(colour)) == 1 for colour in colours) and any(0 < colour[0] < DARK for colour in colours):
        return {colour: colour[0] for colour in colours}
    return None


def _default_name(colour: Colour, index: int | None) -> str | None:
    if index is not None:
        return {0: None, _IGNORE_INDEX: IGNORE}.get(index, f"class_{index}")
    if colour == BLACK or colour in _COLOUR_NAMES:
        return _COLOUR_NAMES.get(colour)
    return f"class_{colour[0]}" if len(set(colour)) == 1 else "color_{:02x}{:02x}{:02x}".format(*colour)


def _listed_names(listed: list[str], indices: dict[Colour, int] | None) -> dict[Colour, str | None]:
    fix = "Write each line as VALUE NAME, such as `2 stem` or `255,0,0 pole`."
    if indices is None:
        raise InputError(f"the masks hold colours or grey levels, which a plain list cannot name. {fix}")
    highest = max(set(indices.values()) - {_IGNORE_INDEX}, default=0)
    if _meaning(listed[0]) is not None:
        if 0 < highest < len(listed):
            raise InputError(f"{listed[0]!r} could be the mask value 0 or 1. {fix}")
        listed = ["background", *listed]
    if highest >= len(listed):
        raise InputError(f"the masks hold the value {highest}, which has no name here. Add it.")
    return {colour: IGNORE if i == _IGNORE_INDEX else _meaning(listed[i]) for colour, i in indices.items()}


def _stated_name(colour: Colour, index: int | None, stated: dict[Colour, str], tolerance: int) -> str | None:
    match = nearby(colour, stated, tolerance if max(colour) >= DARK else 0)
    if match is None and index is not None:
        match = next((key for key in (grey(index), _voc_colour(index)) if key in stated), None)
    if match:
        return _meaning(stated[match])
    if colour in (BLACK, WHITE) and (colour == BLACK or index == _IGNORE_INDEX):
        return None if colour == BLACK else IGNORE
    raise InputError(f"the masks hold the value {spell(colour)}, which has no name here. Add it.")


def make_legend(
    all_statistics: dict[Path, MaskStatistics], names_file: Path | None, root: Path, problems: Problems
) -> Legend:
    """One reading for the whole set, since a single mask seldom shows every class."""
    stated, listed = read_mask_names(names_file) if names_file else ({}, [])
    by_index = _palettes_are_indices(all_statistics.values()) and all(
        len(set(colour)) == 1 for colour in stated
    )
    per_file = {path: _colours_of(statistics, by_index) for path, statistics in all_statistics.items()}
    tolerance = (
        JPEG_TOLERANCE if any(statistics.is_jpeg for statistics in all_statistics.values()) else TOLERANCE
    )
    merged = _merge_near(sum(per_file.values(), Counter()), tolerance)
    colours = set(merged.values())
    painted = {path: {merged[colour] for colour in found} - {BLACK} for path, found in per_file.items()}
    is_binary = len(colours - {BLACK}) == 1 or (
        colours <= {BLACK, grey(1), grey(38), (128, 0, 0), WHITE}
        and all(len(t) <= 1 for t in painted.values())
    )
    indices = _indices(colours, is_binary)

    if stated:
        names = {
            colour: _stated_name(colour, (indices or {}).get(colour), stated, tolerance) for colour in colours
        }
    elif listed:
        names = _listed_names(listed, indices)
    else:
        names = {colour: _default_name(colour, (indices or {}).get(colour)) for colour in colours}
    reading = ", ".join(
        f"{spell(colour)} = {'background' if name is None else name or 'ignored'}"
        for colour, name in sorted(names.items())
    )
    is_mixed = is_binary and len(colours - {BLACK}) > 1
    white_alone = names.get(WHITE) == IGNORE and {WHITE} in painted.values()
    white_among_greys = (
        indices is None and WHITE in colours and all(len(set(colour)) == 1 for colour in colours)
    )
    fix = "To name them otherwise, use --rename, or write lines such as `2 stem` in classes.txt."
    if not stated and (is_mixed or white_alone or white_among_greys or BLACK not in colours):
        problems.warn("ambiguous-mask", root, f"the mask values are ambiguous, and read as {reading}. {fix}")
    else:
        problems.note("mask-values", root, f"the mask values are read as {reading}. {fix}")
    return Legend({colour: names[merged[colour]] for colour in merged}, by_index, is_binary)
