"""The writer of COCO files, in the plain form that every COCO reader takes the same way."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from mmagri.data.samples import Label, Sample
from mmagri.files import write_bytes


class CocoWriter:
    """Collects images and their labels for one COCO file. All ids count from 1, in the order of adding."""

    def __init__(self, classes: Sequence[str], description: str = "") -> None:
        self.description = description
        self.category_ids = {name: index for index, name in enumerate(classes, 1)}
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def add_image(self, file_name: str, size_wh: Sequence[int], **extra: Any) -> int:
        """Add an image, with any `extra` keys, and return its id."""
        image_id = len(self.images) + 1
        width, height = size_wh
        self.images.append({"id": image_id, "file_name": file_name, "width": width, "height": height} | extra)
        return self.images[-1]["id"]

    def add_label(self, image_id: int, label: Label, **extra: Any) -> dict[str, Any]:
        """Add an annotation, with any `extra` keys such as `score`, and return it."""
        x1, y1, x2, y2 = map(float, label.box_xyxy)
        annotation: dict[str, Any] = {
            "id": len(self.annotations) + 1,
            "image_id": image_id,
            "category_id": self.category_ids[label.name] if label.name else None,
            "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
            "area": int(coco_mask.area(label.rle)) if label.rle else round((x2 - x1) * (y2 - y1), 3),
            "iscrowd": int(label.ignore),
        }
        if label.polygons and not label.ignore:
            annotation["segmentation"] = [polygon.ravel().tolist() for polygon in label.polygons]
        elif label.rle:
            annotation["segmentation"] = label.rle
        if label.junction_xy:
            annotation["junction"] = list(label.junction_xy)
        if label.centre_lines:
            annotation["centre_lines"] = [line.tolist() for line in label.centre_lines]
        self.annotations.append(annotation | extra)
        return self.annotations[-1]

    def add_sample(self, file_name: str, sample: Sample) -> None:
        """Add a photo with its condition, its labels and the links between them."""
        extra = {"condition": sample.condition} if sample.condition else {}
        image_id = self.add_image(file_name, sample.size_wh, **extra)
        annotations = {}
        for label in sample.labels:
            if label.name:
                annotations[id(label)] = self.add_label(image_id, label)
                continue
            # COCO has no region that is ignored for all classes, so each class gets a crowd.
            for category_id in self.category_ids.values():
                annotations[id(label)] = self.add_label(image_id, label, category_id=category_id)
        for label in sample.labels:
            if label.truss_box_xyxy and (truss := sample.truss_of(label)):
                annotations[id(label)]["truss_id"] = annotations[id(truss)]["id"]

    def content(self) -> dict[str, Any]:
        """Return the whole file as plain data, which pycocotools also takes as `COCO().dataset`."""
        categories = [{"id": i, "name": name, "supercategory": ""} for name, i in self.category_ids.items()]
        return {
            "info": {"description": self.description},
            "licenses": [],
            "categories": categories,
            "images": self.images,
            "annotations": self.annotations,
        }

    def write(self, path: Path) -> None:
        """Write the file atomically, in ASCII, because pycocotools opens it in the system's encoding."""
        write_bytes(path, json.dumps(self.content()).encode())
