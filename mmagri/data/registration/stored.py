"""The checks that the files of `mmagri register` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mmagri.data.parsing import is_number, number, read_json
from mmagri.errors import InputError

Parsed = TypeVar("Parsed")


def read_stored(path: Path, parse: Callable[[Any], Parsed], command: str) -> Parsed:
    """Parse a JSON file that `command` wrote. Any fault in it becomes an InputError that names the file."""
    stored = read_json(path)
    try:
        return parse(stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: {cause}. Correct it, or run `{command}` again.") from error


def check_version(stored: Any, version: int, title: str, command: str) -> None:
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise InputError(f"not a {title}. Name the file that `{command}` wrote.")
    if number(stored["format_version"]) != version:
        raise InputError(
            f"the {title} has format version {stored['format_version']!r:.20}, and this mmagri reads "
            f"version {version}. Upgrade mmagri."
        )


def square_matrix(stored: dict[str, Any], key: str, side: int) -> np.ndarray:
    values = np.array(stored[key], object)
    if values.shape != (side, side) or not all(map(is_number, values.ravel())):
        raise ValueError(f"{key} must be {side} rows of {side} numbers")
    return values.astype(float)


def rigid_motion(stored: dict[str, Any], key: str) -> np.ndarray:
    transform = square_matrix(stored, key, 4)
    rotation = transform[:3, :3]
    is_rotation = np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) and np.linalg.det(rotation) > 0
    if not is_rotation or transform[3].tolist() != [0, 0, 0, 1]:
        raise ValueError(f"{key} must be a rotation and a translation, row by row")
    return transform
