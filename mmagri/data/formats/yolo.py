"""YOLO: one text file per photo, with a class id and a box or a polygon, as fractions, on each line."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.data.folder import NAMES_FILES, Entry, Folder, only_photo, portable, split_named
from mmagri.data.parsing import class_name, number, read_lines, read_yaml
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError

_LARGEST_FRACTION = 2.0
"""A shape may reach past the border, but a value above this is in pixels."""


def label_files(folder: Folder) -> list[Path]:
    return [
        path
        for path in folder.with_suffix(".txt")
        if folder.photos_paired_with(path)
        or ("labels" in path.relative_to(folder.root).parts and path.name not in NAMES_FILES)
    ]


def entries(folder: Folder) -> Iterator[Entry]:
    settings_file, settings = _settings(folder)
    stated_splits: dict[Path, str] = {}
    stated_names = None
    with folder.problems.reading(settings_file):
        if "kpt_shape" in settings:
            raise InputError("these are pose labels, which mmagri does not read. Export boxes or polygons.")
        stated_names = _stated_names(settings) if settings else None
        if settings_file.is_relative_to(folder.root):
            stated_splits = _stated_splits(folder, settings_file, settings)

    @cache
    def names_near(label_folder: Path) -> dict[int, str] | None:
        names = stated_names
        if names is None and (path := folder.names_file(label_folder)):
            names = {index: name for index, (_, name) in enumerate(read_lines(path))} or None
        if names is None:
            message = "no data.yaml or classes.txt names the classes, so they are class_0, class_1 and so on."
            folder.problems.warn("unnamed-classes", label_folder, f"{message} Add one, or use --rename.")
        folder.declared_classes.update((names or {}).values())
        return names

    def split_of(photo: Path) -> str | None:
        stated = (stated_splits[path] for path in (photo, *photo.parents) if path in stated_splits)
        return next(stated, None) or folder.split_of(photo)

    def read(path: Path) -> Iterator[Sample]:
        folder.mentioned.update(folder.photos_paired_with(path))
        if (photo := only_photo(folder.photos_paired_with(path))) is None:
            folder.report_missing(path, path.stem)
        elif sample := folder.open_sample(photo, path):
            yield replace(sample, labels=_labels(folder, path, sample.size_wh, names_near(path.parent)))

    labelled = set()
    for path in label_files(folder):
        photos = folder.photos_paired_with(path)
        labelled.update(photos)
        yield Entry(split_of(photos[0] if photos else path), path, partial(read, path))
    # Pictures elsewhere, such as plots of a training run, are not background photos.
    photo_folders = {photo.parent for photo in labelled}
    for photo in folder.photos:
        if photo not in labelled and photo.parent in photo_folders:
            yield Entry(split_of(photo), photo, partial(_background, folder, photo))


def _background(folder: Folder, photo: Path) -> Iterator[Sample]:
    message = "has no label file, which in YOLO means no objects. Add an empty .txt file to confirm that."
    folder.problems.warn("unlabelled-image", photo, message)
    if sample := folder.open_sample(photo, None):
        yield sample


def _settings(folder: Folder) -> tuple[Path, dict[str, Any]]:
    """The nearest YAML file that names classes, `data.yaml` before others."""
    outside = [path for above in folder.above(folder.root)[1:] for path in sorted(above.glob("[!.]*.y*ml"))]
    inside = sorted(
        folder.with_suffix(".yaml", ".yml"), key=lambda path: (len(path.parts), path.stem != "data")
    )
    for path in inside + sorted(outside, key=lambda path: path.stem != "data"):
        with folder.problems.reading(path):
            settings = read_yaml(path)
            if isinstance(settings, dict) and "names" in settings:
                return path, settings
    return folder.root, {}


def _stated_names(settings: dict[str, Any]) -> dict[int, str]:
    names = settings["names"]
    if not isinstance(names, list | dict):
        raise InputError("`names` is neither a list nor a map. Write it as names: [stem, leaf].")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number(index)): class_name(name) for index, name in pairs}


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
                listed = [_locate(found.parent, line) for _, line in read_lines(found)]
            if any([splits.setdefault(place, split) != split for place in listed if place]):
                message = f"`{key}` repeats photos of another split, and they are used only there."
                folder.problems.warn("leak", path, f"{message} Give each split its own photos.")
    return splits


def _labels(
    folder: Folder, path: Path, size_wh: tuple[int, int], names: dict[int, str] | None
) -> tuple[Label, ...]:
    lines = read_lines(path)
    check_object_count(len(lines))
    labels = []
    for line_number, line in lines:
        where = f"line {line_number}"
        with folder.problems.reading(path, where):
            class_id, *values = map(number, line.split())
            if class_id < 0 or class_id % 1 or (names is not None and class_id not in names):
                known = f"one of the {len(names)} named classes" if names else "a whole number from 0"
                raise InputError(f"the class id {class_id:g} is not {known}. Correct it, or add its name.")
            if len(values) % 2:
                raise InputError(
                    f"{len(values)} numbers follow the class, but a box has 4 and a polygon has x, y pairs. "
                    "Remove any confidence column."
                )
            if max(map(abs, values), default=0) > _LARGEST_FRACTION:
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
