"""A file of camera poses: a CSV sheet by photo, frame or time, or a TUM trajectory."""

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
    "timestamp": lambda cell: _number(cell),
}
_COLUMNS = ("x", "y", "z", "qx", "qy", "qz", "qw")
_SYNONYMS = {"tx": "x", "ty": "y", "tz": "z", "time": "timestamp", "photo": "source", "image": "source"}


class PoseFile:
    """Each pose takes points from the camera's optical frame to the robot's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.key, rows = _read_rows(path)
        self._poses: dict[Any, Numbers] = {}
        for line, cells in rows:
            try:
                self._add(cells)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from error
        if not self._poses:
            raise InputError(f"{path} holds no poses. Write one on each line.")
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
        if not is_pose(numbers):
            raise InputError("qx, qy, qz and qw are no unit quaternion. Check the order of the columns.")
        if self._poses.setdefault(key, numbers) != numbers:
            raise InputError(f"{self.key} {cells[0]} has another pose above. Keep one.")


def _read_rows(path: Path) -> tuple[str, list[tuple[int, list[str]]]]:
    """What the poses are listed by, and each line's key and seven numbers."""
    table = read_table(path, lambda cells: set(_COLUMNS) <= set(map(_title, cells)))
    header = list(map(_title, table[0][1])) if table else []
    if key := next((key for key in _KEYS if key in header), None):
        places = [header.index(name) for name in (key, *_COLUMNS)]
        return key, [
            (line, cells if any(cells[len(header) :]) else [cells[i] for i in places if i < len(cells)])
            for line, cells in table[1:]
            if cells != table[0][1] and (any(cells[1:]) or not cells[0].startswith("#"))
        ]
    if table or path.suffix.lower() == ".csv":
        raise InputError(
            f"{path} needs a header row with {', '.join(_COLUMNS)}, and one of {', '.join(_KEYS)}."
        )
    return "timestamp", [(line, text.split()) for line, text in read_lines(path)]


def _title(cell: str) -> str:
    name = class_key(cell).lstrip("# ")
    return _SYNONYMS.get(name, name)


def _number(cell: str) -> float:
    """A comma is a decimal mark: no pose is written with thousands."""
    return number(cell.replace(",", "."))
