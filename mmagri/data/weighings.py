"""A sheet of weighed samples, as spreadsheets save it. No unit and no decimal mark is guessed."""

import re
from dataclasses import dataclass
from pathlib import Path

from mmagri.data.classes import class_key
from mmagri.data.parsing import read_table
from mmagri.errors import InputError

_WHOLES = {"percent": 100, "pct": 100, "fraction": 1}
_RATE = re.compile(r"(?:impurity_)?(area|mass)(?:_rate)?(?:_(percent|pct|fraction))?")
_PLAIN = ("photo", "impurity_g", "total_g")
_SYNONYMS = {"photos": "photo", "image": "photo", "images": "photo", "source": "photo"}
_NUMBER = re.compile(r"\+?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([., '])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?")
_SUMMARY_ROWS = ("total", "totals", "sum", "mean", "average", "合计", "平均")


@dataclass(frozen=True)
class Weighing:
    """Rates are fractions, from 0 to 1."""

    line: int
    mass_rate: float
    area_rate: float | None
    photo: Path | None
    """A photo of the sample, or a folder or a video of it."""


@dataclass(frozen=True)
class _Column:
    index: int
    title: str
    whole: int | None
    """100 for percent and 1 for fractions, if the title says which."""


def read_weighings(path: Path, by_photo: bool) -> list[Weighing]:
    """Each has a `photo` if `by_photo`, and an `area_rate` if not."""
    rows = read_table(path, lambda cells: sum(_meaning(cell) is not None for cell in cells) > 1)
    sheet = _Sheet(path, rows[0][1] if rows else [], [cells for _, cells in rows[1:]])
    if "mass" not in sheet.columns and not {"impurity_g", "total_g"} <= sheet.columns.keys():
        raise InputError(
            f"{path} needs a header row that names the column area_percent (or photo), and the column "
            "mass_percent (or impurity_g and total_g)."
        )
    if by_photo and "photo" not in sheet.columns:
        raise InputError(
            f"{path} has no column `photo` for --model to measure. Add it, or leave out --model."
        )
    if not by_photo and "area" not in sheet.columns:
        raise InputError(f"{path} has no column area_percent. Add it, or measure its photos with --model.")
    weighings = []
    for line, cells in rows[1:]:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if is_comment or cells == rows[0][1] or class_key(cells[0]).rstrip(":") in _SUMMARY_ROWS:
            continue
        try:
            weighings.append(sheet.weighing(line, cells, by_photo))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return weighings


def _meaning(title: str) -> tuple[str, int | None] | None:
    """`Mass rate (%)` is ("mass", 100). None for a column that is not read."""
    name = "_".join(re.findall(r"[^\W_]+", class_key(title).replace("%", " percent ")))
    if rate := _RATE.fullmatch(name):
        return rate[1], _WHOLES.get(rate[2])
    name = _SYNONYMS.get(name, name)
    return (name, None) if name in _PLAIN else None


class _Sheet:
    def __init__(self, path: Path, header: list[str], rows: list[list[str]]) -> None:
        self.path, self.width = path, len(header)
        self.columns: dict[str, _Column] = {}
        for index, title in enumerate(header):
            if meaning := _meaning(title):
                if other := self.columns.get(meaning[0]):
                    raise InputError(f"{path}: the columns {other.title!r} and {title!r} clash. Keep one.")
                self.columns[meaning[0]] = _Column(index, title, meaning[1])
        numeric = [column.index for name, column in self.columns.items() if name != "photo"]
        numbers = [_plain_grams(cells[index]) for cells in rows for index in numeric if index < len(cells)]
        sure = [text for text in numbers if _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text)]
        self.decimal_marks = {mark for mark in ".," if any(mark in text for text in sure)}

    def weighing(self, line: int, cells: list[str], by_photo: bool) -> Weighing:
        if any(cells[self.width :]):
            raise ValueError("it has more cells than the header. Write decimals with a point, as in 2.5.")
        mass = self._rate("mass", cells) if "mass" in self.columns else self._weighed_rate(cells)
        if by_photo:
            return Weighing(
                line, mass, None, self.path.parent / self._cell("photo", cells).replace("\\", "/")
            )
        return Weighing(line, mass, self._rate("area", cells), None)

    def _cell(self, name: str, cells: list[str]) -> str:
        column = self.columns[name]
        if column.index >= len(cells) or not cells[column.index]:
            raise ValueError(f"{column.title!r} is empty. Fill it in, or delete the row.")
        return cells[column.index]

    def _rate(self, name: str, cells: list[str]) -> float:
        column, text = self.columns[name], self._cell(name, cells)
        whole = 100 if text.endswith("%") else column.whole
        if whole is None:
            raise ValueError(
                f"{text!r} under {column.title!r} may be percent or a fraction. Name the column "
                f"{name}_percent or {name}_fraction."
            )
        if (value := _number(text.removesuffix("%").strip() or text)) > whole:
            raise ValueError(f"{text!r} under {column.title!r} is more than {whole}. Check its unit.")
        return value / whole

    def _weighed_rate(self, cells: list[str]) -> float:
        texts = [_plain_grams(self._cell(name, cells)) for name in ("impurity_g", "total_g")]
        impurity, total = map(_number, texts)
        unsure = [bool(_MAYBE_THOUSANDS.fullmatch(x)) and self.decimal_marks != {x[-4]} for x in texts]
        # It does not matter where both weights are alike, nor where thousands would outweigh the total.
        if unsure == [False, True] or (unsure == [True, False] and 1000 * impurity <= total):
            raise ValueError(f"{texts[unsure[1]]!r} may have decimals or thousands. Write 1234, or 1.2340.")
        if not total or impurity > total:
            raise ValueError("total_g must be more than 0, and include impurity_g.")
        return impurity / total


def _plain_grams(text: str) -> str:
    """Without its unit, and without separators that can only be those of thousands, as in `1,002.5 g`."""
    text = class_key(text).removesuffix("g").strip() or text
    grouped = None if _MAYBE_THOUSANDS.fullmatch(text) else _GROUPED.fullmatch(text)
    return text.replace(grouped[1], "") if grouped else text


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text) or (value := float(text.replace(",", "."))) == float("inf"):
        raise ValueError(f"{text!r:.40} is not a number of 0 or more. Write numbers like 1250 or 2.5.")
    return value
