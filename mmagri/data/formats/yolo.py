"""YOLO: one text file per photo, with a class id and a box or a polygon, as fractions, on each line."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.data.folder import NAMES_FILES, Entry, Folder, portable
from mmagri.data.parsing import class_name, number, read_lines, read_names, read_yaml
from mmagri.data.photos import split_named
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError

_PIXELS_FROM = 2.0
"""A shape may reach past the border, but a value this high is not a fraction."""
_ROWS_SAMPLED = 200
_ROW = re.compile(r"\d+(\.0*)?(\s+[-+.\deE]+){4,}")


def label_files(folder: Folder) -> list[Path]:
    """Text files in `labels/` or beside their photos, and elsewhere if they hold YOLO's rows."""
    by_folder: dict[str, list[Path]] = {}
    for path in folder.with_suffix(".txt"):
        if path.name not in NAMES_FILES:
            by_folder.setdefault(folder.location(path).folder, []).append(path)
    found = []
    for paths in by_folder.values():
        paired = [path for path in paths if folder.photos_paired_with(path)]
        in_labels = "labels" in map(str.lower, paths[0].parts[len(folder.root.parts) : -1])
        if in_labels or (paths[0].parent in folder.layout.labels and not paired):
            found += [path for path in paths if folder.photos_paired_with(path) or not split_named(path.stem)]
        elif paired and (_is_beside_its_photo(folder, paired[0]) or _hold_rows(paired)):
            found += paired
    return found


def _is_beside_its_photo(folder: Folder, path: Path) -> bool:
    return folder.location(folder.photos_paired_with(path)[0]).names == folder.location(path).names


def _hold_rows(paths: Sequence[Path]) -> bool:
    with suppress(InputError):
        first_lines = next(filter(None, map(read_lines, paths)), None)
        return first_lines is None or bool(_ROW.fullmatch(first_lines[0][1]))
    return False


def entries(folder: Folder) -> Iterator[Entry]:
    paths = label_files(folder)
    settings_file, settings = _settings(folder)
    stated_splits: dict[Path, str] = {}
    stated_names = None
    with folder.problems.reading(settings_file):
        stated_names = _stated_names(settings_file, settings) if "names" in settings else None
        if settings_file.is_relative_to(folder.root):
            stated_splits = _stated_splits(folder, settings_file, settings)
    is_pose = "kpt_shape" in settings
    if is_pose:
        folder.problems.note(
            "pose", settings_file, "these are pose labels, of which only the boxes are read."
        )
    elif settings.get("task") not in ("segment", "obb") and (found := _keypoint_shape(paths)):
        path, shape = found
        message = (
            f"these look like pose labels: a box and {shape[0]} keypoint(s). Add `kpt_shape: {shape}` to a "
            "data.yaml to read the boxes, or `task: segment` if they are polygons."
        )
        folder.problems.error("bad-label", path, message)
        is_pose = True

    @cache
    def names_near(label_folder: Path) -> dict[int, str] | None:
        names = stated_names
        if names is None and (path := folder.names_file(label_folder)):
            names = dict(enumerate(read_names(path))) or None
        if names is None:
            message = "no data.yaml or classes.txt names the classes, so they are class_0, class_1 and so on."
            folder.problems.warn("unnamed-classes", label_folder, f"{message} Add one, or use --rename.")
        folder.declared_classes.update((names or {}).values())
        return names

    def stated_split(photo: Path) -> str | None:
        places = (photo, *photo.parents) if stated_splits else ()
        return next(filter(None, map(stated_splits.get, places)), None)

    def read(path: Path, photo: Path) -> Sample | None:
        if sample := folder.open_sample(photo, path):
            names = names_near(path.parent)
            return replace(sample, labels=_labels(folder, path, sample.size_wh, names, is_pose))
        return None

    for path in paths:
        entry = folder.entry(path, partial(folder.own_photo, path), partial(read, path))
        yield replace(entry, split=stated_split(entry.photo or path) or entry.split)
    # Ultralytics learns a photo without a label file as background, with any objects that it shows.
    labelled = {photo for path in paths for photo in folder.photos_paired_with(path)}
    for photo in folder.photos:
        if photo not in labelled and (split := stated_split(photo)):
            # It is left out, but has an entry so that it keeps its split if `mmagri label` labels it.
            yield Entry(split, photo, photo, partial(folder.report_unlabelled, photo))


def _settings(folder: Folder) -> tuple[Path, dict[str, Any]]:
    """The nearest YAML file that describes the set, `data.yaml` before others."""
    outside = [path for above in folder.above(folder.root)[1:] for path in sorted(above.glob("[!.]*.y*ml"))]
    named = folder.with_suffix(".yaml") + folder.with_suffix(".yml")
    inside = {path for path in folder.files if path.name.lower().endswith((".yaml", ".yml"))}.union(named)
    nearest = sorted(inside, key=lambda path: (path not in named, len(path.parts), path.stem != "data", path))
    for path in nearest + sorted(outside, key=lambda path: path.stem != "data"):
        with folder.problems.reading(path):
            settings = read_yaml(path)
            keys = {"names", "kpt_shape", "task"} if path.stem == "data" else {"names"}
            if isinstance(settings, dict) and keys & settings.keys():
                return path, settings
    return folder.root, {}


def _stated_names(path: Path, settings: dict[str, Any]) -> dict[int, str]:
    names = settings["names"]
    if not isinstance(names, list | dict):
        raise InputError("`names` is neither a list nor a map. Write it as names: [stem, leaf].")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    found = {int(number(index)): class_name(name) for index, name in pairs}
    # YAML would read `grade #1` and `grade #2` as `grade` twice, each with a comment.
    for _, line in read_lines(path):
        before, _, after = line.partition(" #")
        if after[:1].isdigit() and sum(before.rstrip().endswith(name) for name in found.values()) > 1:
            raise InputError(f"YAML takes the `#` in {line!r} for a comment. Put the name in quotes.")
    return found


def _locate(base: Path, stated: str) -> Path | None:
    """The longest end of `stated` that exists in `base`: exports start with `../` or their author's disk."""
    parts = [part for part in portable(stated).parts if part not in ("..", "/", "//")]
    return next(filter(Path.exists, (base.joinpath(*parts[start:]) for start in range(len(parts)))), None)


def _stated_splits(folder: Folder, path: Path, settings: dict[str, Any]) -> dict[Path, str]:
    """The split of each folder or photo that the YAML file names."""
    base = _locate(path.parent, settings.get("path", "")) or path.parent
    splits: dict[Path, str] = {}
    for split, key in product(("train", "val", "test"), settings):
        if split_named(key) != split:
            continue
        for stated in settings[key] if isinstance(settings[key], list) else [settings[key]]:
            found = _locate(base, stated) or _locate(path.parent, stated)
            listed = [found]
            if found and found.is_file():
                listed = [_locate(found.parent, line) for line in read_names(found)]
            if any([splits.setdefault(place, split) != split for place in listed if place]):
                message = f"`{key}` repeats photos of another split, and they are used only there."
                folder.problems.warn("leak", path, f"{message} Give each split its own photos.")
    return splits


def _labels(
    folder: Folder, path: Path, size_wh: tuple[int, int], names: dict[int, str] | None, is_pose: bool
) -> tuple[Label, ...]:
    lines = read_lines(path)
    check_object_count(len(lines))
    labels = []
    for line_number, line in lines:
        where = f"line {line_number}"
        with folder.problems.reading(path, where):
            class_id, *values = map(number, line.split())
            values = values[:4] if is_pose else values
            if class_id < 0 or class_id % 1 or (names is not None and class_id not in names):
                known = f"one of the {len(names)} named classes" if names else "a whole number from 0"
                raise InputError(f"the class id {class_id:g} is not {known}. Correct it, or add its name.")
            if len(values) % 2:
                raise InputError(
                    f"{len(values)} numbers follow the class, but a box has 4 and a polygon has x, y pairs. "
                    "Remove any confidence column."
                )
            if max(map(abs, values), default=0) >= _PIXELS_FROM:
                raise InputError(
                    "the coordinates are in pixels. Divide them by the photo's width and height."
                )
            name = f"class_{class_id:.0f}" if names is None else names[int(class_id)]
            shape = Shape(name, size_wh, path, where, folder.problems)
            points = np.reshape(values, (-1, 2)) * size_wh
            if len(points) == 2:
                centre, sides = points
                labels.append(shape.box([*(centre - sides / 2), *(centre + sides / 2)]))
            else:
                labels.append(shape.polygon(points))
    return tuple(filter(None, labels))


def _keypoint_shape(label_files: Sequence[Path]) -> tuple[Path, list[int]] | None:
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
    # A model's saved predictions may end with the box's confidence.
    for count, dimensions in product((values.shape[1] - 4, values.shape[1] - 5), (3, 2)):
        if count >= dimensions and count % dimensions == 0:
            keypoints = values[:, 4 : 4 + count].reshape(len(values), -1, dimensions)
            if _are_keypoints(keypoints, values[:, :4]):
                return example, [keypoints.shape[1], dimensions]
    return None


def _are_keypoints(keypoints: np.ndarray, boxes_cxcywh: np.ndarray) -> bool:
    """`keypoints` is (rows, n, 2), or (rows, n, 3) with a visibility or a confidence."""
    centres, sides = boxes_cxcywh[:, None, :2], boxes_cxcywh[:, None, 2:]

    def is_within(points: np.ndarray) -> np.ndarray:
        return (np.abs(points - centres) <= 0.6 * sides).all(axis=2)

    is_absent = (keypoints[..., :2] == 0).all(axis=2)
    fits = (is_within(keypoints[..., :2]) | is_absent).all(axis=1)
    if fits.mean() < 0.7:
        return False
    if keypoints.shape[2] == 3 and np.isin(keypoints[..., 2], (0, 1, 2)).all():
        return True
    # A small polygon also lies within the box that its first two corners spell, but so does the second
    # corner itself. A box's width and height, taken as a point, seldom do.
    return bool((fits & ~is_within(sides)[:, 0]).mean() >= 0.3)
