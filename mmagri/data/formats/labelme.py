"""labelme: one JSON file per photo, which may also hold the photo."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.folder import Entry, Folder
from mmagri.data.images import open_image
from mmagri.data.parsing import class_name, number, read_json
from mmagri.data.problems import Problems
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, as_points, check_object_count, join
from mmagri.masks import Mask

_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)


def label_files(folder: Folder) -> list[Path]:
    return folder.json_files("labelme")


def entries(folder: Folder) -> Iterator[Entry]:
    for path in folder.json_files("labelme", "broken"):
        yield Entry(folder.split_of(path), path, partial(_read, folder, path))


def _read(folder: Folder, path: Path) -> Iterator[Sample]:
    folder.mentioned.update(folder.photos_paired_with(path))
    content = read_json(path)
    stated = content.get("imagePath") or path.stem
    photo = folder.own_photo(path, stated)
    if photo is None:
        photo = path if content.get("imageData") else folder.find_photo(path, stated, folder.split_of(path))
    if photo is None:
        folder.report_missing(path, stated)
        return
    stated_wh = number(content.get("imageWidth") or 0), number(content.get("imageHeight") or 0)
    sample = folder.open_sample(photo, path, stated_wh)
    if sample is None:
        return

    labels = read_shapes(content["shapes"], sample.size_wh, path, folder.problems)
    flags = sorted(flag for flag, is_set in (content.get("flags") or {}).items() if is_set is True)
    yield replace(sample, labels=labels, condition=str(content.get("condition") or "+".join(flags)) or None)


def read_shapes(
    shapes: list[dict[str, Any]], size_wh: tuple[int, int], path: Path, problems: Problems
) -> tuple[Label, ...]:
    """Turn the `shapes` of the labelme file at `path` into labels, and record their faults in `problems`.

    Within one `group_id`, the shapes of a class are one object, a point named `junction` is the junction,
    and a rectangle is the truss that the other objects are linked to.
    """
    check_object_count(len(shapes))
    objects: dict[tuple[Any, str | int], list[Label]] = defaultdict(list)
    junctions: dict[Any, tuple[float, float]] = {}
    rectangles: dict[Any, list[Label]] = defaultdict(list)
    for index, drawn in enumerate(shapes, 1):
        with problems.reading(path, f"shape {index}"):
            name, group, kind = class_name(drawn["label"]), drawn.get("group_id"), drawn.get("shape_type")
            if kind == "point" and class_key(name) == "junction" and group is not None:
                [[x, y]] = as_points(drawn["points"]).tolist()
                junctions[group] = x, y
            elif piece := read_shape(drawn, Shape(name, size_wh, path, f"shape {index}", problems)):
                piece = replace(piece, ignore=(drawn.get("flags") or {}).get("iscrowd") is True)
                objects[group, index if group is None else class_key(name)].append(piece)
                if kind == "rectangle" and group is not None:
                    rectangles[group].append(piece)

    labels = []
    for (group, _), pieces in objects.items():
        label = replace(join(pieces), ignore=any(piece.ignore for piece in pieces))
        boxes = rectangles[group]
        is_linked = len(boxes) == 1 and class_key(boxes[0].name) != class_key(label.name)
        if is_linked:
            label = replace(label, truss_box_xyxy=boxes[0].box_xyxy)
        if is_linked or not boxes:
            label = replace(label, junction_xy=junctions.get(group))
        labels.append(replace(label, name="", ignore=True) if label.name == "__ignore__" else label)
    return tuple(labels)


def read_shape(drawn: dict[str, Any], shape: Shape) -> Label | None:
    kind = drawn.get("shape_type") or "polygon"
    points = as_points(drawn["points"])
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        return shape.polygon(points)
    if kind == "rectangle" and len(points) >= 2:
        box = shape.box([*points.min(axis=0), *points.max(axis=0)])
        if box is None:
            return None
        x1, y1, x2, y2 = box.box_xyxy
        filled = shape.polygon([x1, y1, x2, y1, x2, y2, x1, y2])
        return replace(filled, box_xyxy=box.box_xyxy) if filled else None
    if kind == "circle" and len(points) == 2:
        radius = np.linalg.norm(points[1] - points[0])
        return shape.polygon(points[0] + radius * np.c_[np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])
    if kind == "mask":
        with open_image(shape.path, base64.b64decode(drawn["mask"])) as patch:
            pixels = np.asarray(patch.convert("L"))
        return shape.mask(Mask.crop(pixels, *points.min(axis=0).astype(int)).to_rle(shape.size_wh))
    shape.skip(f"is a {kind!r} with {len(points)} point(s), which has no area")
    return None
