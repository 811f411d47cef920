"""One photo's labelme file. Whatever is not edited is written back as it was read."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mmagri.data.classes import class_key
from mmagri.data.formats.labelme import has_flag, read_shape
from mmagri.data.formats.labelme_writer import (
    BOX_ONLY,
    IGNORE,
    MODEL_LABELLED,
    PROPOSED,
    LabelmeShape,
    mask_fields,
)
from mmagri.data.parsing import class_name, number, read_json
from mmagri.data.problems import Problems
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.masks import Mask

Content = dict[str, Any]
"""A whole labelme file."""


@dataclass(frozen=True, eq=False)
class LabelledObject:
    """One object, as training sees it."""

    indices: tuple[int, ...]
    """Where its shapes are in the file."""
    shapes: tuple[LabelmeShape, ...]
    name: str
    mask: Mask
    """For a box, the filled rectangle."""

    @property
    def id(self) -> int:
        """What the page calls it. It holds until the next edit."""
        return self.indices[0]

    @property
    def is_box(self) -> bool:
        return len(self.shapes) == 1 and self.shapes[0].get("shape_type") == "rectangle"

    @property
    def is_proposed(self) -> bool:
        return self.has_flag(PROPOSED)

    @property
    def is_ignored(self) -> bool:
        return self.has_flag(IGNORE)

    def has_flag(self, flag: str) -> bool:
        return any(has_flag(shape, flag) for shape in self.shapes)

    def get(self, key: str) -> Any:
        """Return the value of an extra key, such as `junction`, on any of its shapes, or None."""
        return next((shape[key] for shape in self.shapes if shape.get(key) is not None), None)


class Document:
    """The content of a label file, and its objects. It is never changed: an edit makes a new one.

    Raises InputError if any of the content is not understood.
    """

    def __init__(self, content: Content, size_wh: tuple[int, int], path: Path) -> None:
        self.content, self.size_wh, self.path = content, size_wh, path
        self.shapes: list[LabelmeShape] = content["shapes"]
        problems = Problems()
        with problems.reading(path):
            for key, side in zip(("imageWidth", "imageHeight"), size_wh, strict=True):
                if number(content.get(key) or side) != side:
                    raise InputError(
                        "was made for a photo of another size. Use that photo, or move this file."
                    )
            check_object_count(len(self.shapes))
            self.objects = self._read_objects()
        if problems:
            raise InputError(f"{path}: {problems[0].message}")

    def _read_objects(self) -> dict[int, LabelledObject]:
        groups = defaultdict(list)
        for index, shape in enumerate(self.shapes):
            if mask := _mask_of(json.dumps(shape), self.size_wh, self.path):
                groups[_group_of(shape) or index].append((index, shape, mask))
        objects = {}
        for pieces in groups.values():
            indices, shapes, masks = zip(*pieces, strict=True)
            name = class_name(shapes[0]["label"])
            objects[indices[0]] = LabelledObject(indices, shapes, name, Mask.union(masks))
        return objects

    def truss_of(self, peduncle: LabelledObject) -> LabelledObject | None:
        truss_id = peduncle.get("truss_id")
        trusses = [one for one in self.objects.values() if one.get("id") == truss_id]
        return trusses[0] if truss_id is not None and len(trusses) == 1 else None

    def with_shapes(self, shapes: Sequence[LabelmeShape]) -> "Document":
        return Document({**self.content, "shapes": list(shapes)}, self.size_wh, self.path)

    def with_file_flag(self, flag: str, value: bool) -> "Document":
        return Document(with_flags(self.content, {flag: value}), self.size_wh, self.path)

    def replaced(self, old: Sequence[LabelledObject], new: Sequence[LabelmeShape]) -> "Document":
        """Put the `new` shapes where the earliest of `old` was. Links to a truss that is gone are dropped."""
        first = min(one.id for one in old)
        gone = {index for one in old for index in one.indices}
        kept = [shape for index, shape in enumerate(self.shapes) if index not in gone]
        shapes = [*kept[:first], *new, *kept[first:]]
        ids = [None, *(shape.get("id") for shape in shapes)]
        return self.with_shapes([x if x.get("truss_id") in ids else without(x, "truss_id") for x in shapes])

    def updated(self, old: LabelledObject, flags: dict[str, bool] | None = None, **keys: Any) -> "Document":
        """Set flags and keys on each shape of an object. A key that is set to None is removed."""
        removed = [key for key, value in keys.items() if value is None]
        shapes = list(self.shapes)
        for index in old.indices:
            shapes[index] = without(shapes[index] | keys, *removed)
            if flags:
                shapes[index] = with_flags(shapes[index], flags)
        return self.with_shapes(shapes)

    def renamed(self, old: LabelledObject, name: str) -> "Document":
        others = {_group_of(shape) for index, shape in enumerate(self.shapes) if index not in old.indices}
        # Shapes of one class and group are one object.
        if _group_of(old.shapes[0] | {"label": name}) in others - {None}:
            return self.updated(old, label=name, group_id=self.unused_number("group_id"))
        return self.updated(old, label=name)

    def unused_number(self, *keys: str) -> int:
        used = [shape.get(key) for shape in self.shapes for key in keys]
        return next(candidate for candidate in range(1, len(used) + 2) if candidate not in used)


def reshaped(old: Sequence[LabelledObject], masks: Sequence[Mask]) -> list[LabelmeShape]:
    """Return a shape for each mask that is not empty, with the class and other keys of the first of `old`.

    Only one keeps the junction and the links: the nearest to the junction, or else the first.
    """
    masks = [mask for mask in masks if mask.area]
    template = without(old[0].shapes[0], "centre_lines")
    template["flags"] = without(template.get("flags") or {}, BOX_ONLY)
    if any(one.has_flag(MODEL_LABELLED) for one in old):
        template["flags"][MODEL_LABELLED] = True
    relations = ("junction", "id", "truss_id")
    for key in relations:
        if values := [one.get(key) for one in old if one.get(key) is not None]:
            template[key] = values[0]
    if template.get("junction"):
        masks.sort(key=lambda mask: mask.distance_to(template["junction"]))
    shapes = [template | mask_fields(mask) for mask in masks]
    return shapes[:1] + [without(shape, *relations) | {"group_id": None} for shape in shapes[1:]]


def without(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def with_flags(record: dict[str, Any], flags: dict[str, bool]) -> dict[str, Any]:
    return record | {"flags": (record.get("flags") or {}) | flags}


def revision_of(path: Path) -> str:
    """Return a text that changes whenever the file does, whoever writes it. It is empty for no file."""
    return "{0.st_ino}-{0.st_size}-{0.st_mtime_ns}".format(path.stat()) if path.exists() else ""


def read_labelme(path: Path) -> Content:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise InputError(f"{path}: not a labelme file. Rename or move it.")
    try:
        json.dumps(content, allow_nan=False)
    except ValueError as error:
        raise InputError(f"{path}: holds NaN or Infinity, which JSON does not allow. Repair it.") from error
    return content


def _group_of(shape: LabelmeShape) -> tuple[str, object] | None:
    return None if shape.get("group_id") is None else (class_key(str(shape["label"])), shape["group_id"])


@lru_cache(maxsize=512)
def _mask_of(shape_json: str, size_wh: tuple[int, int], path: Path) -> Mask | None:
    """None for a point or a line."""
    shape = json.loads(shape_json)
    label = read_shape(shape, Shape(class_name(shape["label"]), size_wh, path, "", Problems()))
    if label is None:
        return None
    return label.mask() or editing.filled_box(label.box_xyxy)
