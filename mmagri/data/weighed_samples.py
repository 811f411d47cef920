"""The CSV file of weighed impurity samples that `mmagri calibrate` reads. No unit is guessed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmagri.data.classes import class_key
from mmagri.data.parsing import number, read_table
from mmagri.errors import InputError

_WHOLES = {"percent": 100, "pct": 100, "fraction": 1}
_RATE_TITLE = re.compile(r"(?:impurity_)?(area|mass)(?:_rate)?(?:_(percent|pct|fraction))?")
_WEIGHTS = ("impurity_g", "total_g")
_PHOTO_TITLES = ("photo", "photos", "image", "images", "source")
_SUMMARY_ROWS = ("total", "totals", "sum", "mean", "average", "合计", "平均")
_DECIMALS_OR_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3} ?g?")


@dataclass(frozen=True)
class WeighedSample:
    """Rates are fractions, from 0 to 1."""

    line: int
    mass_rate: float
    area_rate: float | None
    photo: Path | None
    """A photo of the sample, or a folder or a video of it."""


def read_weighed_samples(path: Path, prefer_photos: bool) -> list[WeighedSample]:
    """Each sample has a `photo` if `prefer_photos` and the file names some, and otherwise an `area_rate`."""
    table = read_table(path, lambda cells: sum(_meaning(cell) is not None for cell in cells) > 1)
    header = table[0][1] if table else []
    titles = _find_columns(path, header)
    by_photo = prefer_photos and "photo" in titles
    if not by_photo and "area" not in titles:
        raise InputError(f"{path} has no column area_percent. Add it, or measure its photos with --model.")
    rows = {}
    for line, cells in table[1:]:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line} has more cells than the header. Write decimals as in 2.5.")
        if class_key(cells[0]).rstrip(":") not in _SUMMARY_ROWS:
            by_title = dict(zip(header, cells, strict=False))
            row = {name: by_title.get(title, "") for name, title in titles.items()}
            rows[line] = {name: text if name == "photo" else class_key(text) for name, text in row.items()}
    mark = _decimal_mark(rows.values())
    samples = []
    needed = ["photo" if by_photo else "area", *(["mass"] if "mass" in titles else _WEIGHTS)]
    for line, row in rows.items():
        try:
            if empty := [titles[name] for name in needed if not row[name]]:
                raise InputError(f"{empty[0]!r} is empty. Fill it in, or delete the row.")
            mass = _rate(row, "mass", titles) if "mass" in row else _weighed_rate(row, mark)
            if by_photo:
                samples.append(WeighedSample(line, mass, None, path.parent / row["photo"].replace("\\", "/")))
            else:
                samples.append(WeighedSample(line, mass, _rate(row, "area", titles), None))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return samples


def _meaning(title: str) -> tuple[str, int | None] | None:
    """`Mass rate (%)` is ("mass", 100). None for a column that is not read."""
    name = "_".join(re.findall(r"[^\W_]+", class_key(title).replace("%", " percent ")))
    if rate := _RATE_TITLE.fullmatch(name):
        return rate[1], _WHOLES.get(rate[2])
    if name in _PHOTO_TITLES:
        return "photo", None
    return (name, None) if name in _WEIGHTS else None


def _find_columns(path: Path, header: list[str]) -> dict[str, str]:
    """Map "area", "mass", "photo" and the weights' names to the titles that the header gives them."""
    titles: dict[str, str] = {}
    for title in header:
        if meaning := _meaning(title):
            if meaning[0] in titles:
                raise InputError(f"{path}: the columns {titles[meaning[0]]!r} and {title!r} clash. Keep one.")
            titles[meaning[0]] = title
    if "mass" not in titles and not titles.keys() >= set(_WEIGHTS):
        raise InputError(
            f"{path} needs a header row that names the column area_percent (or photo), and the column "
            "mass_percent (or impurity_g and total_g)."
        )
    return titles


def _decimal_mark(rows: Iterable[dict[str, str]]) -> str | None:
    """The point or comma that the file's unambiguous numbers agree on, if any."""
    marks = set()
    for row in rows:
        for name, text in row.items():
            is_ambiguous = name in _WEIGHTS and _DECIMALS_OR_THOUSANDS.fullmatch(text)
            if name != "photo" and not is_ambiguous:
                marks.update(re.findall("[.,]", text)[-1:])
    return marks.pop() if len(marks) == 1 else None


def _rate(row: dict[str, str], name: str, titles: dict[str, str]) -> float:
    text, title = row[name], titles[name]
    _, whole = _meaning(title) or (name, None)
    whole = 100 if text.endswith("%") else whole
    value = number(text.removesuffix("%").replace(",", "."))
    if whole is None:
        raise InputError(
            f"{text!r} under {title!r} may be percent or a fraction. Name the column {name}_percent or "
            f"{name}_fraction."
        )
    if not 0 <= value <= whole:
        raise InputError(f"{text!r} under {title!r} is not from 0 to {whole}. Check its unit.")
    return value / whole


def _weighed_rate(row: dict[str, str], mark: str | None) -> float:
    texts = [row[name] for name in _WEIGHTS]
    ambiguous = [text for text in texts if _DECIMALS_OR_THOUSANDS.fullmatch(text)]
    if mark is None and len(ambiguous) == 1:  # with two, either reading gives the same rate
        raise InputError(f"{ambiguous[0]!r} may have decimals or thousands. Write 1234, or 1.2340.")
    thousands = {".": r"[,'\s]", ",": r"[.'\s]", None: r"['\s]"}[mark]
    impurity, total = (
        number(re.sub(thousands, "", text).removesuffix("g").replace(",", ".")) for text in texts
    )
    if total <= 0 or not 0 <= impurity <= total:
        raise InputError("total_g must be more than 0, and include impurity_g.")
    return impurity / total
