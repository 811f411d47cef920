"""COCO: one JSON file per split, with boxes, polygons or run-length masks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmagri.data.folder import Entry, Folder, split_named
from mmagri.data.parsing import class_name, number, read_json
from mmagri.data.rle import checked_rle
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError

_OTHER_TASKS = ("captions_", "person_keypoints_")


def label_files(folder: Folder) -> list[Path]:
    return [path for path in folder.json_files("coco") if not path.name.startswith(_OTHER_TASKS)]


def entries(folder: Folder) -> Iterator[Entry]:
    for path in label_files(folder) + folder.json_files("broken"):
        in_name = next(filter(None, map(split_named, re.split(r"[\W_]+", path.stem))), None)
        split = folder.split_of(path) or in_name
        yield Entry(split, path, partial(_read, folder, path, split))


def _id(value: Any) -> str:
    """Exporters write the same id as 7, 7.0 or "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _by_id(records: list[dict[str, Any]], what: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for record in records:
        if found.setdefault(_id(record["id"]), record) != record:
            raise InputError(f"two {what} have the id {record['id']!r}. Give each its own.")
    return found


def _read(folder: Folder, path: Path, split: str | None) -> Iterator[Sample]:
    content = read_json(path)
    images = _by_id(content["images"], "images")
    names = {
        key: class_name(kind["name"]) for key, kind in _by_id(content["categories"], "categories").items()
    }
    folder.declared_classes.update(names.values())
    annotations = defaultdict(list)
    for annotation in content.get("annotations") or ():
        annotations[_id(annotation["image_id"])].append(annotation)
    for key in sorted(annotations.keys() - images.keys()):
        folder.report_missing(path, f"id {key}")

    for key, image in images.items():
        with folder.problems.reading(path, f"image {key}"):
            photo = folder.find_photo(path, image["file_name"], split)
            if photo is None:
                folder.report_missing(path, image["file_name"])
                continue
            stated_wh = number(image.get("width") or 0), number(image.get("height") or 0)
            sample = folder.open_sample(photo, path, stated_wh)
            if sample is None:
                continue
            check_object_count(len(annotations[key]))
            labels = _labels(folder, path, sample, annotations[key], names)
            condition = str(image["condition"]) if image.get("condition") else None
            yield replace(sample, labels=labels, condition=condition)


def _labels(
    folder: Folder, path: Path, sample: Sample, annotations: list[dict[str, Any]], names: dict[str, str]
) -> tuple[Label, ...]:
    found: list[tuple[dict[str, Any], Label]] = []
    for index, annotation in enumerate(annotations, 1):
        where = f"annotation {_id(annotation.get('id', index))} of {sample.path.name}"
        with folder.problems.reading(path, where):
            name = names.get(_id(annotation["category_id"]))
            if name is None:
                raise InputError(f"category {annotation['category_id']!r} is not listed. Add it.")
            if label := _label(annotation, Shape(name, sample.size_wh, path, where, folder.problems)):
                found.append((annotation, label))

    labels = []
    for annotation, label in found:
        if (truss_id := annotation.get("truss_id")) is None:
            labels.append(label)
            continue
        boxes = [truss.box_xyxy for other, truss in found if _id(other.get("id")) == _id(truss_id)]
        if len(boxes) != 1:
            message = f"the truss_id {truss_id!r} fits {len(boxes)} annotations of {sample.path.name}"
            folder.problems.warn("broken-link", path, f"{message}, so the link is left out. Correct it.")
        labels.append(replace(label, truss_box_xyxy=boxes[0]) if len(boxes) == 1 else label)
    return tuple(labels)


def _label(annotation: dict[str, Any], shape: Shape) -> Label | None:
    segmentation = annotation.get("segmentation")
    if not segmentation or segmentation == [[]]:
        x, y, width, height = map(number, annotation["bbox"])
        label = shape.box((x, y, x + width, y + height))
    elif isinstance(segmentation, dict):
        label = shape.mask(checked_rle(segmentation, shape.size_wh))
    else:
        label = shape.polygons(segmentation if isinstance(segmentation[0], list) else [segmentation])
    if label is None:
        return None
    if annotation.get("junction") is not None:
        x, y = map(number, annotation["junction"])
        label = replace(label, junction_xy=(x, y))
    return replace(label, ignore=any(number(annotation.get(key) or 0) for key in ("iscrowd", "ignore")))
