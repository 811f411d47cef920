"""A file of camera poses: a CSV sheet by photo, frame or time, or a TUM trajectory."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.parsing import number, read_lines, read_table
from mmagri.errors import InputError
from mmagri.geometry.trajectory import Numbers, Trajectory, is_pose, pose_matrix

_KEYS: dict[str, Callable[[str], Any]] = {
    "source": lambda cell: str(PurePosixPath(cell.replace("\\", "/"))),
    "frame": lambda cell: _number(cell),
    "timestamp": lambda cell: _seconds(cell),
}
_COLUMNS = ("x", "y", "z", "qx", "qy", "qz", "qw")
_SYNONYMS = {"tx": "x", "ty": "y", "tz": "z", "time": "timestamp", "photo": "source", "image": "source"}
_WITH_UNIT = re.compile(r"(?P<name>.*?)(?:[ _]*[ _(\[](?P<unit>mm|cm|m|s)[)\]]?)?", re.DOTALL)
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_MAX_HEIGHT_M, _MAX_OFFSET_M, _MAX_STEP_M, _MAX_SPEED_M_S = 20, 200, 20, 15
_GEOREFERENCED_M = 1e5
_LATEST_UNIX_S = 1e11
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def looks_like_millimetres(positions: np.ndarray, seconds: np.ndarray | None = None) -> bool:
    """Whether no crop robot could be at these (N, 3) positions, in order, if they were metres."""
    nearest = np.linalg.norm(positions, axis=1).min()
    if nearest < _GEOREFERENCED_M and (
        nearest > _MAX_OFFSET_M or np.abs(positions[:, 2]).min() > _MAX_HEIGHT_M
    ):
        return True
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    moves = steps > 0
    if not moves.any():
        return False
    if seconds is None:
        return bool(np.median(steps[moves]) > _MAX_STEP_M)
    return bool(np.median((steps / np.diff(seconds))[moves]) > _MAX_SPEED_M_S)


class PoseFile:
    """Each pose takes points from the camera's optical frame, or an arm's flange, to the robot's frame."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.key, self._unit_m, rows = _read_rows(path)
        _check_decimal_marks(path, rows, self._unit_m)
        self._poses: dict[Any, Numbers] = {}
        for line, cells in rows:
            try:
                self._add(cells)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from error
        if not self._poses:
            raise InputError(f"{path} holds no poses. Write one on each line.")
        if self._unit_m is None:
            self._check_metres()
        self._trajectory = Trajectory(list(self._poses.items()) if self.key == "timestamp" else ())

    def at(self, source: str, frame: int, timestamp: float | None) -> np.ndarray | None:
        if self.key == "timestamp":
            return None if timestamp is None else self._trajectory.at(timestamp)
        keys = [frame] if self.key == "frame" else [source, str(PurePosixPath(source).with_suffix(""))]
        return next((pose_matrix(self._poses[key]) for key in keys if key in self._poses), None)

    def _add(self, cells: list[str]) -> None:
        if len(cells) != 1 + len(_COLUMNS):
            raise InputError(f"a pose has {self.key} and {' '.join(_COLUMNS)}, not {len(cells)} values.")
        key, numbers = _KEYS[self.key](cells[0]), tuple(map(_number, cells[1:]))
        if self._unit_m:
            numbers = (*np.multiply(numbers[:3], self._unit_m).tolist(), *numbers[3:])
        if not is_pose(numbers):
            raise InputError("qx, qy, qz and qw are no unit quaternion. Check the order of the columns.")
        if self._poses.setdefault(key, numbers) != numbers:
            raise InputError(f"{self.key} {cells[0]} has another pose above. Keep one.")

    def _check_metres(self) -> None:
        keys = list(self._poses) if self.key == "source" else sorted(self._poses)
        positions = np.array([self._poses[key][:3] for key in keys])
        if looks_like_millimetres(positions, np.array(keys) if self.key == "timestamp" else None):
            farthest = positions[np.linalg.norm(positions, axis=1).argmax()]
            given, meant = (", ".join(f"{value:g}" for value in xyz) for xyz in (farthest, farthest / 1000))
            raise InputError(
                f"{self.path}: ({given}) looks like millimetres, where metres are wanted: ({meant}). "
                "State the unit in a CSV file's header, as x_mm, y_mm, z_mm or as x_m, y_m, z_m."
            )


def _read_rows(path: Path) -> tuple[str, float | None, list[tuple[int, list[str]]]]:
    """What the poses are listed by, the metres per unit if the header states it, and each line's cells."""
    table = read_table(path, lambda cells: set(_COLUMNS) <= set(map(_title, cells)))
    header = list(map(_title, table[0][1])) if table else []
    if key := next((key for key in _KEYS if key in header), None):
        places = [header.index(name) for name in (key, *_COLUMNS)]
        units = [_name_and_unit(table[0][1][place])[1] for place in places[1:4]]
        if len(set(units)) > 1:
            raise InputError(f"{path}: the header gives x, y and z different units. Give all three the same.")
        return (
            key,
            _METRES.get(units[0]),
            [
                (line, cells if any(cells[len(header) :]) else [cells[i] for i in places if i < len(cells)])
                for line, cells in table[1:]
                if cells != table[0][1] and (any(cells[1:]) or not cells[0].startswith("#"))
            ],
        )
    if table or path.suffix.lower() == ".csv":
        raise InputError(
            f"{path} needs a header row with {', '.join(_COLUMNS)}, and one of {', '.join(_KEYS)}."
        )
    return "timestamp", None, [(line, text.split()) for line, text in read_lines(path)]


def _title(cell: str) -> str:
    return _name_and_unit(cell)[0]


def _name_and_unit(cell: str) -> tuple[str, str]:
    """A column's title may end in its unit: `x_mm`, `X (mm)` or `time [s]`."""
    title = _WITH_UNIT.fullmatch(class_key(cell).lstrip("# "))
    assert title
    return _SYNONYMS.get(title["name"], title["name"]), title["unit"] or ""


def _check_decimal_marks(path: Path, rows: list[tuple[int, list[str]]], unit_m: float | None) -> None:
    """A comma is taken for a decimal mark, so refuse a file in which a mark may group thousands."""
    cells = [(line, cell) for line, row in rows for cell in row[1:]]
    marks = {mark for _, cell in cells for mark in ".," if mark in cell}
    marked = [(line, cell) for line, cell in cells if "." in cell or "," in cell]
    unclear = [(line, cell) for line, cell in marked if _THOUSANDS.fullmatch(cell)]
    is_all_unclear = unit_m == _METRES["mm"] and marks == {","} and unclear == marked
    if unclear and (len(marks) > 1 or is_all_unclear):
        line, cell = unclear[0]
        raise InputError(
            f"{path}, line {line}: {cell} may have a thousands separator. Write numbers like 1130.5."
        )


def _seconds(cell: str) -> float:
    """Unix times also come in milliseconds, microseconds and nanoseconds, which their size gives away."""
    value, divisor = _number(cell), 1
    while value / divisor >= _LATEST_UNIX_S:
        divisor *= 1000
    return value / divisor


def _number(cell: str) -> float:
    return number(cell.replace(",", "."))
