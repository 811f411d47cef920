"""Upstream's datasets, such as `CocoDataset` and `BaseSegDataset`, read as samples.

The dataset itself finds and filters the photos, so its paths, `metainfo`, `filter_cfg` and `indices` mean
what they mean upstream.
"""

import io
import os
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import CocoDataset
from mmengine.registry import DATASETS
from mmseg.datasets import LoadAnnotations

from mmagri.data.images import open_image, upright_size_wh
from mmagri.data.parsing import read_json
from mmagri.data.problems import Problems
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, checked_rle, mask_label
from mmagri.errors import InputError
from mmagri.masks import Mask


@dataclass(frozen=True)
class Converted:
    classes: Sequence[str]
    samples: list[Sample]
    image_ids: list[Any]
    """Each sample's id in its annotation file, or None."""
    background_class: str | None = None
    """A semantic dataset's first class, which is not among `classes`."""


def convert_dataset(settings: Mapping[str, Any], problems: Problems) -> Converted:
    """Build the dataset that `settings` describes, in the current scope, and read its labels."""
    dataset, names = _build(settings, problems)
    classes = list(dataset.metainfo["classes"])
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    is_semantic = bool(infos) and "instances" not in infos[0]
    samples, image_ids = [], []
    for info in infos:
        photo = Path(info["img_path"])
        label_path = Path(info["seg_map_path"] if is_semantic else dataset.ann_file)
        with problems.reading(photo):
            with open_image(photo) as image:
                name = Path(os.path.relpath(photo, dataset.data_root or ".")).as_posix()
                sample = Sample(name, photo, upright_size_wh(image), label_path=label_path)
            if is_semantic:
                labels = _pieces(info, sample, names, dataset.ignore_index)
            else:
                labels = _objects(info, sample, names, problems)
            samples.append(replace(sample, labels=tuple(labels)))
            image_ids.append(info.get("img_id"))
    if is_semantic:
        return Converted(classes[1:], samples, image_ids, background_class=classes[0])
    return Converted(classes, samples, image_ids)


def open_dataset(settings: Mapping[str, Any]) -> Any:
    """Build a dataset, in the current scope, without its pipeline and without loading its labels yet."""
    lazy = {**settings, "pipeline": [], "lazy_init": True}
    dataset, metainfo = DATASETS.build(lazy), settings.get("metainfo") or {}
    if type(dataset) is CocoDataset and "classes" not in metainfo:
        # The file's classes, and not COCO's own 80.
        return DATASETS.build(lazy | {"metainfo": {**metainfo, "classes": tuple(_categories(dataset))}})
    return dataset


def label_names(dataset: Any) -> list[str]:
    """Return the class that each of a dataset's label numbers stands for."""
    if hasattr(dataset, "datasets"):
        return label_names(dataset.datasets[0])
    if hasattr(dataset, "dataset"):
        return label_names(dataset.dataset)
    classes = list(dataset.metainfo["classes"])
    if not isinstance(dataset, CocoDataset):
        return classes
    # Upstream numbers the classes in the file's order, whatever the order in `metainfo`.
    return [name for name in _categories(dataset) if name in classes]


def _categories(dataset: CocoDataset) -> list[str]:
    return [category["name"] for category in read_json(Path(dataset.ann_file))["categories"]]


def _build(settings: Mapping[str, Any], problems: Problems) -> tuple[Any, list[str]]:
    """Return the dataset with its labels loaded, and its `label_names`."""
    dataset = open_dataset(settings)
    names = label_names(dataset)
    if isinstance(dataset, CocoDataset) and (left_out := sorted(set(_categories(dataset)) - set(names))):
        message = f"the dataset's metainfo leaves out: {', '.join(left_out)}."
        problems.note("unused-class", Path(dataset.ann_file), message)
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        dataset.full_init()
    return dataset, names


def _objects(info: dict[str, Any], sample: Sample, names: Sequence[str], problems: Problems) -> list[Label]:
    _require_size((info.get("width"), info.get("height")), sample)
    labels = []
    for number, instance in enumerate(info["instances"], 1):
        shape = Shape(
            names[instance["bbox_label"]], sample.size_wh, sample.path, f"object {number}", problems
        )
        label, outline = shape.box(instance["bbox"]), instance.get("mask")
        if label and outline:
            is_rle = isinstance(outline, dict)
            masked = shape.mask(checked_rle(outline, sample.size_wh)) if is_rle else shape.polygons(outline)
            label = masked and replace(masked, box_xyxy=label.box_xyxy)
        if label:
            labels.append(replace(label, ignore=bool(instance.get("ignore_flag"))))
    return labels


def _pieces(info: dict[str, Any], sample: Sample, names: Sequence[str], ignore_index: int) -> list[Label]:
    """Return a label for each connected piece of each class but the first, and one for the ignored pixels."""
    class_map = LoadAnnotations()(info)["gt_seg_map"]
    if class_map.ndim != 2:
        raise InputError(
            f"{sample.label_path} has colours. Save class numbers, or name its folder with --data."
        )
    _require_size(class_map.shape[::-1], sample)
    labels = []
    for value in np.unique(class_map[class_map > 0]):
        pixels = Mask.crop(class_map == value)
        if value == ignore_index:
            labels.append(replace(mask_label("", pixels.to_rle(sample.size_wh)), ignore=True))
        elif value < len(names):
            labels += [mask_label(names[value], piece.to_rle(sample.size_wh)) for piece in pixels.pieces()]
        else:
            raise InputError(
                f"{sample.label_path} has the value {value}, and there are {len(names)} classes."
            )
    return labels


def _require_size(stated_wh: Sequence[int | None], sample: Sample) -> None:
    if all(stated_wh) and tuple(stated_wh) != sample.size_wh:
        sizes = "{}x{}, and it is {}x{}".format(*stated_wh, *sample.size_wh)
        raise InputError(f"{sample.label_path} states that it is {sizes}. Use the photo that was labelled.")
