"""One photo's labelme file. Whatever is not edited is written back as it was read."""

import base64
import json
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.formats.labelme import read_shape
from mmagri.data.parsing import class_name, number, read_json
from mmagri.data.problems import Problems
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError
from mmagri.files import write_json
from mmagri.masks import Mask
from mmagri.results import Instance

MODEL_FLAG = "model-labelled"
_LABELME_VERSION = "5.4.1"
"""Mask shapes need labelme 5.4."""

Drawn = dict[str, Any]
"""A shape as labelme stores it."""


@dataclass(frozen=True)
class Labelled:
    """One object, as training sees it."""

    indices: tuple[int, ...]
    """Its shapes in the file. The first is also its id."""
    name: str
    mask: Mask
    by_model: bool


def revision_of(path: Path) -> str:
    """Changes whenever the file does, whoever writes it. Empty if there is no file."""
    return "{0.st_ino}-{0.st_size}-{0.st_mtime_ns}".format(path.stat()) if path.exists() else ""


def read_labelme(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise InputError(f"{path}: not a labelme file. Rename or move it.")
    try:
        json.dumps(content, allow_nan=False)
    except ValueError as error:
        raise InputError(f"{path}: holds NaN or Infinity, which JSON does not allow. Repair it.") from error
    return content


def write_labelme(path: Path, content: dict[str, Any], photo: Path) -> None:
    image_path = Path(os.path.relpath(photo, path.parent)).as_posix()
    mode = path.stat().st_mode if path.exists() else None
    write_json(path, {**content, "imagePath": image_path, "imageData": content.get("imageData")})
    if mode is not None and mode != path.stat().st_mode:
        path.chmod(mode)


class Document:
    """The file as it is on disk now. Raises InputError if any of it is not understood."""

    def __init__(self, path: Path, photo: Path, size_wh: tuple[int, int]) -> None:
        self.path, self.photo, self.size_wh = path, photo, size_wh
        self.revision = revision_of(path)
        sizes = {"imageWidth": size_wh[0], "imageHeight": size_wh[1]}
        blank: dict[str, Any] = {"version": _LABELME_VERSION, "flags": {}, "shapes": [], **sizes}
        self.content = read_labelme(path) if self.revision else blank
        self.shapes: list[Drawn] = self.content["shapes"]
        problems = Problems()
        with problems.reading(path):
            if any(number(self.content.get(key) or side) != side for key, side in sizes.items()):
                raise InputError("was made for a photo of another size. Use that photo, or move this file.")
            check_object_count(len(self.shapes))
            self.objects = self._read_objects()
        if problems:
            raise InputError(f"{path}: {problems[0].message}")

    def _read_objects(self) -> dict[int, Labelled]:
        groups: dict[object, list[tuple[int, Mask]]] = defaultdict(list)
        for index, drawn in enumerate(self.shapes):
            if mask := _mask_of(json.dumps(drawn), self.size_wh, self.path):
                groups[_group_of(drawn) or index].append((index, mask))
        objects = {}
        for pieces in groups.values():
            indices, masks = zip(*pieces, strict=True)
            by_model = any((self.shapes[index].get("flags") or {}).get(MODEL_FLAG) for index in indices)
            name = class_name(self.shapes[indices[0]]["label"])
            objects[indices[0]] = Labelled(indices, name, Mask.union(masks), by_model)
        return objects

    def save(self, shapes: list[Drawn] | None) -> None:
        """None undoes the file's creation, since an empty file says that the photo shows nothing."""
        if shapes is None:
            self.path.unlink()
        else:
            write_labelme(self.path, {**self.content, "shapes": shapes}, self.photo)

    def replaced(self, old: list[Labelled], masks: list[Mask]) -> list[Drawn]:
        """The shapes with `masks` where the earliest of `old` was. They keep its class and other keys."""
        first = min(one.indices[0] for one in old)
        template = self.shapes[first]
        if any(one.by_model for one in old):
            template = {**template, "flags": {**(template.get("flags") or {}), MODEL_FLAG: True}}
        new = [{**template, **_mask_fields(mask)} for mask in masks if mask.area]
        new[1:] = [{**drawn, "group_id": None} for drawn in new[1:]]
        gone = {index for one in old for index in one.indices}
        kept = [drawn for index, drawn in enumerate(self.shapes) if index not in gone]
        return [*kept[:first], *new, *kept[first:]]

    def renamed(self, old: Labelled, name: str) -> list[Drawn]:
        change: Drawn = {"label": name}
        others = {_group_of(drawn) for index, drawn in enumerate(self.shapes) if index not in old.indices}
        # Shapes of one class and group are one object.
        if _group_of(self.shapes[old.indices[0]] | change) in others - {None}:
            groups = [drawn.get("group_id") for drawn in self.shapes]
            change["group_id"] = min(set(range(len(groups) + 1)) - set(groups))
        return [drawn | change if index in old.indices else drawn for index, drawn in enumerate(self.shapes)]


def new_shape(name: str, mask: Mask) -> Drawn:
    """A mask shape, since no polygon holds holes or is filled alike by every reader."""
    return {"label": name, "group_id": None, "description": "", "flags": {}, **_mask_fields(mask)}


def proposed_shape(instance: Instance) -> Drawn:
    x1, y1, x2, y2 = map(float, instance.box)
    box = {"shape_type": "rectangle", "points": [[x1, y1], [x2, y2]], "mask": None}
    return {
        "label": instance.label,
        "group_id": None,
        "description": f"{MODEL_FLAG}, score {instance.score:.2f}",
        "flags": {MODEL_FLAG: True},
        **(box if instance.mask is None else _mask_fields(instance.mask)),
    }


def _mask_fields(mask: Mask) -> Drawn:
    x1, y1, x2, y2 = map(int, mask.box_xyxy)
    png = cv2.imencode(".png", mask.pixels * np.uint8(255), [cv2.IMWRITE_PNG_BILEVEL, 1])[1]
    # labelme's second corner is the last pixel, not the one past it.
    return {
        "shape_type": "mask",
        "points": [[x1, y1], [x2 - 1, y2 - 1]],
        "mask": base64.b64encode(png.tobytes()).decode(),
    }


def _group_of(drawn: Drawn) -> tuple[str, object] | None:
    return None if drawn.get("group_id") is None else (class_key(str(drawn["label"])), drawn["group_id"])


@lru_cache(maxsize=512)
def _mask_of(drawn_json: str, size_wh: tuple[int, int], path: Path) -> Mask | None:
    """None for a point or a line."""
    drawn = json.loads(drawn_json)
    piece = read_shape(drawn, Shape(class_name(drawn["label"]), size_wh, path, "", Problems()))
    return piece.mask() if piece else None
