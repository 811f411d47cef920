"""Writing labelme files. What mmagri adds to the format is flags and extra keys, which labelme keeps."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmagri.files import write_json
from mmagri.masks import Mask
from mmagri.results import Instance

UNFINISHED = "unfinished"
"""A file's flag: some of the photo's objects may have no label yet, so it is not trained on."""
PROPOSED = "proposed"
"""A shape's flag: nobody has accepted it yet."""
MODEL_LABELLED = "model-labelled"
"""A shape's flag: a model drew it. It stays when the shape is accepted or edited."""
IGNORE = "ignore"
"""A shape's flag: COCO's `iscrowd`."""
BOX_ONLY = "box-only"
"""A rectangle's flag: it is the object's box, and not its outline."""

_VERSION = "5.4.1"  # the first with mask shapes

LabelmeShape = dict[str, Any]


def new_file(size_wh: Sequence[int], shapes: Sequence[LabelmeShape] = ()) -> dict[str, Any]:
    """Return the content of an unfinished label file."""
    return {
        "version": _VERSION,
        "flags": {UNFINISHED: True},
        "shapes": list(shapes),
        "imageWidth": int(size_wh[0]),
        "imageHeight": int(size_wh[1]),
    }


def write_labelme(path: Path, content: dict[str, Any], photo: Path) -> None:
    """Write `content` atomically, pointing to `photo` by a relative path. A file keeps its permissions."""
    image_path = Path(os.path.relpath(photo, path.parent)).as_posix()
    mode = path.stat().st_mode if path.exists() else None
    write_json(path, {**content, "imagePath": image_path, "imageData": content.get("imageData")})
    if mode is not None and mode != path.stat().st_mode:
        path.chmod(mode)


def mask_fields(mask: Mask) -> LabelmeShape:
    """Return the keys of a `mask` shape. No polygon holds holes, or is filled alike by every reader."""
    x1, y1, x2, y2 = map(int, mask.box_xyxy)
    png = cv2.imencode(".png", mask.pixels * np.uint8(255), [cv2.IMWRITE_PNG_BILEVEL, 1])[1]
    # labelme's second corner is the last pixel, not the one past it.
    return {
        "shape_type": "mask",
        "points": [[x1, y1], [x2 - 1, y2 - 1]],
        "mask": base64.b64encode(png.tobytes()).decode(),
    }


def mask_shape(name: str, mask: Mask) -> LabelmeShape:
    return {"label": name, "group_id": None, "description": "", "flags": {}, **mask_fields(mask)}


def box_shape(name: str, box_xyxy: Sequence[float]) -> LabelmeShape:
    x1, y1, x2, y2 = map(float, box_xyxy)
    rectangle = {"shape_type": "rectangle", "points": [[x1, y1], [x2, y2]], "mask": None}
    return {"label": name, "group_id": None, "description": "", "flags": {BOX_ONLY: True}, **rectangle}


def proposed_shape(instance: Instance) -> LabelmeShape:
    """Return a model's instance as a shape that is not trained on until a person accepts it."""
    if instance.mask is not None and instance.mask.area:
        shape = mask_shape(instance.label, instance.mask)
    else:
        shape = box_shape(instance.label, instance.box)
    return shape | {
        "description": f"{MODEL_LABELLED}, score {instance.score:.2f}",
        "flags": shape["flags"] | {PROPOSED: True, MODEL_LABELLED: True},
        "score": round(float(instance.score), 4),
    }
