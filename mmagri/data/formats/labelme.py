"""labelme: one JSON file per photo, which may also hold the photo."""

import base64
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.folder import Entry, Folder, MissingPhotoError, portable
from mmagri.data.formats.labelme_writer import BOX_ONLY, IGNORE, PROPOSED, UNFINISHED
from mmagri.data.formats.pieces import Piece, assemble
from mmagri.data.images import open_image
from mmagri.data.parsing import class_name, number, read_json
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, as_points, check_object_count
from mmagri.errors import InputError
from mmagri.masks import Mask

KINDS_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)


def label_files(folder: Folder) -> list[Path]:
    return folder.json_files("labelme")


def entries(folder: Folder, is_alone: bool = True) -> Iterator[Entry]:
    """A broken JSON file counts as labelme's if it has a photo's name, or if the set has no other format."""
    broken = [path for path in folder.json_files("broken") if is_alone or folder.photos_paired_with(path)]
    for path in label_files(folder) + broken:
        yield folder.entry(path, partial(_photo, folder, path), partial(_read, folder, path))


def _photo(folder: Folder, path: Path) -> Path:
    """The photo of the same name wins over a stated name, since files get renamed in pairs."""
    paired = folder.photos_paired_with(path)
    is_near = bool(paired) and folder.location(paired[0]).names == folder.location(path).names
    if len(paired) == 1 and (is_near or folder.layout.images):
        return paired[0]
    content = read_json(path)
    stated = content.get("imagePath") or path.stem
    if is_near:
        return folder.own_photo(path, stated)
    if content.get("imageData") and Path(os.path.normpath(path.parent / portable(stated))) not in paired:
        return path
    try:
        return folder.find_photo(path, stated, folder.split_of(path))
    except MissingPhotoError:
        return folder.own_photo(path, stated)


def has_flag(record: dict[str, Any], flag: str) -> bool:
    return (record.get("flags") or {}).get(flag) is True


def is_unfinished(content: dict[str, Any]) -> bool:
    """A half-labelled photo would teach that its other objects are background."""
    if UNFINISHED in (content.get("flags") or {}):
        return has_flag(content, UNFINISHED)
    return bool(content["shapes"]) and all(has_flag(drawn, PROPOSED) for drawn in content["shapes"])


def is_correction(path: Path) -> bool:
    """Whether `mmagri label` made the file, and so began it with all of its photo's other labels."""
    try:
        return UNFINISHED in read_json(path)["flags"]
    except (InputError, KeyError, TypeError):
        return False


def _read(folder: Folder, path: Path, photo: Path) -> Sample | None:
    content = read_json(path)
    if is_unfinished(content):
        message = "is not finished, so it is left out. Finish it in `mmagri label`."
        folder.problems.warn("unfinished", path, message)
        return None
    stated_wh = number(content.get("imageWidth") or 0), number(content.get("imageHeight") or 0)
    sample = folder.open_sample(photo, path, stated_wh)
    if sample is None:
        return None

    check_object_count(len(content["shapes"]))
    pieces = []
    for index, drawn in enumerate(content["shapes"], 1):
        with folder.problems.reading(path, f"shape {index}"):
            shape = Shape(class_name(drawn["label"]), sample.size_wh, path, f"shape {index}", folder.problems)
            if not has_flag(drawn, PROPOSED) and (label := read_shape(drawn, shape)):
                group = drawn.get("group_id")
                key = index if group is None else (class_key(shape.name), group)
                pieces.append(Piece.read(drawn, replace(label, ignore=has_flag(drawn, IGNORE)), key))
    flags = sorted(flag for flag in content.get("flags") or () if has_flag(content, flag))
    condition = str(content.get("condition") or "+".join(flags)) or None
    return replace(sample, labels=assemble(pieces, sample, folder.problems), condition=condition)


def read_shape(drawn: dict[str, Any], shape: Shape) -> Label | None:
    """Return the label of one of a file's `shapes`, or else record why it has none and return None."""
    kind = class_key(drawn.get("shape_type") or "polygon")
    points = as_points(drawn["points"])
    if kind in ("polygon", "oriented_rectangle", "rotation", "quadrilateral"):
        return shape.polygon(points)
    if kind == "rectangle" and len(points) >= 2:
        box = shape.box([*points.min(axis=0), *points.max(axis=0)])
        if box is None or has_flag(drawn, BOX_ONLY):
            return box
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
    if kind in (*KINDS_WITHOUT_AREA, "rectangle", "circle"):
        shape.skip(f"is a {kind!r} with {len(points)} point(s), which has no area")
    else:
        # Skipping it would teach that its object is background.
        message = f"{shape.where} is a {kind!r}, a kind of shape that is not read. Draw it as a polygon."
        shape.problems.error("unsupported-format", shape.path, message)
    return None
