"""A job's scenes as a COCO data set on disk."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from mmagri.data.images import write_image
from mmagri.data.samples import Label
from mmagri.data.synth import impurity, picking, pruning, spraying
from mmagri.errors import InputError
from mmagri.files import atomic_folder, write_json

_GENERATORS = {"pruning": pruning, "picking": picking, "impurity": impurity, "spraying": spraying}
"""Each module has `CLASSES` and `draw_scene(seed, size_wh)`."""
JOBS = tuple(_GENERATORS)
DEFAULT_COUNTS = MappingProxyType({"train": 300, "val": 40, "test": 100})


def scene_seed(seed: int, split: str, index: int) -> tuple[int, int, int]:
    """What `write_scenes` passes to `draw_scene`. No two splits or seeds share a scene."""
    return zlib.crc32(split.encode()), index, seed


def draw_photo(job: str, seed: int, size_wh: tuple[int, int] = (640, 480)) -> np.ndarray:
    return _GENERATORS[job].draw_scene(seed, size_wh).image


def write_scenes(
    job: str,
    out: Path,
    seed: int = 0,
    counts: Mapping[str, int] = DEFAULT_COUNTS,
    on_scene: Callable[[], object] | None = None,
) -> None:
    """Write `out/<split>/annotations.json` with the JPEGs beside it, calling `on_scene()` after each.

    `out` must be new or empty, and appears only once it is complete.
    """
    if job not in _GENERATORS:
        raise InputError(f"There are no synthetic scenes for {job!r}. Choose from: {', '.join(JOBS)}.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number of 0 or more.")
    draw_scene, classes = _GENERATORS[job].draw_scene, _GENERATORS[job].CLASSES
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, start=1)]
    with atomic_folder(out) as folder:
        for split, count in counts.items():
            images: list[dict[str, Any]] = []
            annotations: list[dict[str, Any]] = []
            for index in range(count):
                scene = draw_scene(scene_seed(seed, split, index))
                name = f"{split}_{index:04d}.jpg"
                write_image(folder / split / name, scene.image)
                height, width = scene.image.shape[:2]
                image = {"id": index + 1, "file_name": name, "width": width, "height": height}
                images.append(image | {"condition": scene.condition})
                for label in scene.labels:
                    ids = {"id": len(annotations) + 1, "image_id": index + 1}
                    annotations.append(ids | _annotation(label, classes.index(label.name) + 1))
                if on_scene:
                    on_scene()
            if images:
                content = {"images": images, "annotations": annotations, "categories": categories}
                write_json(folder / split / "annotations.json", content)


def _annotation(label: Label, category_id: int) -> dict[str, Any]:
    x1, y1, x2, y2 = label.box_xyxy
    annotation = {
        "category_id": category_id,
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "area": int(coco_mask.area(label.rle)),
        "iscrowd": 0,
        "segmentation": label.rle,
    }
    return annotation if label.junction_xy is None else annotation | {"junction": list(label.junction_xy)}
