"""Telling YOLO's pose rows from its polygons, where no `kpt_shape` does. Both are a row of fractions."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmagri.data.parsing import number, read_lines
from mmagri.errors import InputError

_ROWS_SAMPLED = 200


def keypoint_shape(label_files: Sequence[Path]) -> tuple[Path, list[int]] | None:
    """Return a file with pose rows and their `kpt_shape`, or None if the rows are boxes or polygons.

    Pose rows all have one length, and hold a box and then keypoints within it.
    """
    rows: list[list[float]] = []
    for path in label_files[:: 1 + len(label_files) // _ROWS_SAMPLED]:
        with suppress(InputError):  # the file's own reading names the fault
            for _, line in read_lines(path)[:_ROWS_SAMPLED]:
                rows.append([number(value) for value in line.split()[1:]])
                example = path
        if len(rows) >= _ROWS_SAMPLED:
            break
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 6:
        return None

    values = np.array(rows)
    centres, sides = values[:, None, :2], values[:, None, 2:4]

    def is_within(points: np.ndarray) -> np.ndarray:
        return (np.abs(points - centres) <= 0.6 * sides).all(axis=2)

    for dimensions in (3, 2):
        if (values.shape[1] - 4) % dimensions:
            continue
        keypoints = values[:, 4:].reshape(len(values), -1, dimensions)
        is_absent = (keypoints[..., :2] == 0).all(axis=2)
        fits = (is_within(keypoints[..., :2]) | is_absent).all(axis=1)
        if dimensions == 3:
            is_pose = np.isin(keypoints[..., 2], (0, 1, 2)).all()
        else:
            # A small polygon also lies within the box that its first two corners spell, but so does the
            # second corner itself. A box's width and height, taken as a point, seldom do.
            is_pose = (fits & ~is_within(sides)[:, 0]).mean() >= 0.3
        if is_pose and fits.mean() >= 0.7:
            return example, [keypoints.shape[1], dimensions]
    return None
