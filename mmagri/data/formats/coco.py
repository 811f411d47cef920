"""COCO: one JSON file per split, with boxes, polygons or run-length masks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmagri.data.folder import Entry, Folder, MissingPhotoError
from mmagri.data.formats.pieces import BACKGROUND, Piece, as_id, assemble
from mmagri.data.parsing import class_name, number, read_json
from mmagri.data.photos import split_named
from mmagri.data.problems import Problems
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, check_object_count, checked_rle
from mmagri.errors import InputError

PREDICTED = "Predicted by an mmagri model, and not reviewed"
"""The description of the file that `predict --format coco` writes."""


def label_files(folder: Folder) -> list[Path]:
    """Return the COCO files that hold objects. Keypoint files repeat them, so they count only if alone."""
    paths = [path for path in folder.json_files("coco") if not path.name.startswith("captions_")]
    paths = [path for path in paths if not is_prediction(folder, path)]
    return [path for path in paths if not path.name.startswith("person_keypoints_")] or paths


def is_prediction(folder: Folder, path: Path) -> bool:
    """Return whether `predict` left this file in a subfolder, where it must not replace the set's labels."""
    if folder.layout.labels or path.parent == folder.root or path.parent.name != "coco":
        return False
    info = read_json(path).get("info")
    return isinstance(info, dict) and info.get("description") == PREDICTED


def entries(folder: Folder) -> Iterator[Entry]:
    broken = [path for path in folder.json_files("broken") if not folder.photos_paired_with(path)]
    for path in label_files(folder) + broken:
        in_name = next(filter(None, map(split_named, re.split(r"[\W_]+", path.stem))), None)
        split = folder.split_of(path) or in_name
        faults = Problems()
        with faults.reading(path):
            yield from _file_entries(folder, path, split)
        if faults:
            yield folder.faulty_entry(path, split, faults)


def _by_id(records: list[dict[str, Any]], what: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for record in records:
        if found.setdefault(as_id(record["id"]), record) != record:
            raise InputError(f"two {what} have the id {record['id']!r}. Give each its own.")
    return found


def _file_entries(folder: Folder, path: Path, split: str | None) -> Iterator[Entry]:
    content = read_json(path)
    images = _by_id(content["images"], "images")
    categories = _by_id(content["categories"], "categories")
    names = {key: class_name(category["name"]) for key, category in categories.items()}
    folder.declared_classes.update(name for name in names.values() if name != BACKGROUND)
    annotations = defaultdict(list)
    # supervision gives this to every category, and sets `iscrowd` on each mask that no one polygon holds.
    is_from_supervision = all(one.get("supercategory") == "common-objects" for one in categories.values())
    for annotation in content.get("annotations") or ():
        annotations[as_id(annotation["image_id"])].append(annotation)

    def find_photo(key: str) -> Path:
        if key not in images:
            raise MissingPhotoError(f"id {key}")
        return folder.find_photo(path, images[key]["file_name"], split)

    def read(key: str, photo: Path) -> Sample | None:
        with folder.problems.reading(path, f"image {key}"):
            return _read(
                folder, path, photo, images[key], annotations.pop(key, []), names, is_from_supervision
            )
        return None

    for key in {**images, **annotations}:
        yield folder.entry(path, partial(find_photo, key), partial(read, key), split)


def _read(
    folder: Folder,
    path: Path,
    photo: Path,
    image: dict[str, Any],
    annotations: list[dict[str, Any]],
    names: dict[str, str],
    is_from_supervision: bool,
) -> Sample | None:
    stated_wh = number(image.get("width") or 0), number(image.get("height") or 0)
    sample = folder.open_sample(photo, path, stated_wh)
    if sample is None:
        return None
    check_object_count(len(annotations))
    pieces = []
    for index, annotation in enumerate(annotations, 1):
        where = f"annotation {as_id(annotation.get('id', index))} of {photo.name}"
        with folder.problems.reading(path, where):
            name = names.get(as_id(annotation["category_id"]))
            if name is None:
                raise InputError(f"category {annotation['category_id']!r} is not listed. Add it.")
            if label := _label(annotation, Shape(name, sample.size_wh, path, where, folder.problems)):
                label = replace(label, ignore=_is_crowd(annotation, label, is_from_supervision))
                pieces.append(Piece.read(annotation, label, index))
    condition = str(image["condition"]) if image.get("condition") else None
    return replace(sample, labels=assemble(pieces, sample, folder.problems), condition=condition)


def _cvat_attributes(annotation: dict[str, Any]) -> dict[str, Any]:
    """Empty unless CVAT wrote the annotation: it gives every shape the attribute `occluded`."""
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) and attributes.keys() & {"occluded", "rotation"} else {}


def _is_crowd(annotation: dict[str, Any], label: Label, is_from_supervision: bool) -> bool:
    """Two tools set `iscrowd` on ordinary objects, to say only that their masks are run-length encoded."""
    if number(annotation.get("ignore") or 0):
        return True
    if not number(annotation.get("iscrowd") or 0):
        return False
    if not isinstance(annotation.get("segmentation"), dict):
        return True
    if is_from_supervision and (mask := label.mask()):
        # Pieces and holes each have an outline. supervision takes pixels that touch at a corner for pieces.
        pixels = mask.pixels.astype(np.uint8)
        outlines, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        pieces = cv2.connectedComponents(pixels, connectivity=4)[0] - 1
        return len(outlines) == pieces == 1 and min(pixels.shape) > 1
    return not _cvat_attributes(annotation)  # CVAT sets it on every brush mask


def _label(annotation: dict[str, Any], shape: Shape) -> Label | None:
    segmentation = annotation.get("segmentation")
    if not segmentation or segmentation == [[]]:
        x, y, width, height = map(number, annotation["bbox"])
        degrees = number(_cvat_attributes(annotation).get("rotation") or 0)
        return shape.turned_box((x, y, x + width, y + height), degrees)
    if isinstance(segmentation, dict):
        return shape.mask(checked_rle(segmentation, shape.size_wh))
    return shape.polygons(segmentation if isinstance(segmentation[0], list) else [segmentation])
