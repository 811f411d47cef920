"""A look at a config before it is trained: its resolved form, its training samples, and its model's cost."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mmagri.apis.data import DataFolder, choose_source, load_for_job, with_plain_boxes
from mmagri.data.classes import ClassMap
from mmagri.data.split import ensure_val
from mmagri.datasets.labelled import IGNORED_PIXEL
from mmagri.engine.channels import keep_channels
from mmagri.engine.config import (
    bare_name,
    config_for_labels,
    dicts_in,
    job_of,
    learns_boxes_too,
    predicts_masks,
    preparation_of,
    read_config,
)
from mmagri.engine.config_data import train_loader_on
from mmagri.engine.networks import TorchNetwork, output_kind
from mmagri.engine.resolve import resolve_for_training, resolve_model
from mmagri.engine.restore import build_model
from mmagri.jobs import job_class
from mmagri.masks import Mask
from mmagri.results import Instance, Result


def resolve_with_data(
    name: str, folder: Path | None, roles: Sequence[str], options: Mapping[str, Any]
) -> tuple[Config, dict[str, Any], tuple[str, ...]]:
    """Return the config as a training would resolve it, a loader of its photos, and the classes."""
    config = read_config(config_for_labels(name, folder, None, ClassMap(), roles), options)
    source, job = choose_source(folder, None, config), job_class(job_of(config)[0])
    only_masks = predicts_masks(config) and not learns_boxes_too(config)
    data, _, played = load_for_job(source, job, ClassMap(), roles, only_masks)
    if learns_boxes_too(config):
        data = with_plain_boxes(data, played)
    with tempfile.TemporaryDirectory() as scratch:
        data = ensure_val(data, Path(scratch, "split.json"))
    resolve_for_training(config, data, from_folder=isinstance(source, DataFolder))
    metainfo = {"classes": data.classes, "roles": played}
    return config, train_loader_on(config, data.splits["train"], source.origins, metainfo), data.classes


def training_pictures(
    name: str, folder: Path | None, roles: Sequence[str], options: Mapping[str, Any], count: int
) -> Iterator[np.ndarray]:
    """Yield `count` augmented training samples with their labels drawn on, as uint8 BGR pictures."""
    config, loader, classes = resolve_with_data(name, folder, roles, options)
    for dataset in dicts_in(loader):
        if "pipeline" in dataset:  # its last steps would turn the picture and the labels into tensors
            dataset["pipeline"] = [step for step in dataset["pipeline"] if not _packs(step)]
    with DefaultScope.overwrite_default_scope(config.default_scope):
        samples = DATASETS.build(loader["dataset"])
        for number in range(count):
            results = samples[number % len(samples)]
            bgr = np.ascontiguousarray(results["img"].clip(0, 255), np.uint8)
            labels = [
                Instance(classes[index], 1.0, mask.box_xyxy, mask if is_outlined else None)
                for index, mask, is_outlined in _labels_in(results)
                if mask.area
            ]
            yield Result((bgr.shape[1], bgr.shape[0]), labels, classes=classes).plot(bgr)


def _packs(step: Mapping[str, Any]) -> bool:
    return bare_name(step["type"]).startswith(("Pack", "StackChannels"))


def _labels_in(results: Mapping[str, Any]) -> Iterator[tuple[int, Mask, bool]]:
    """Yield each label's class, its region, and whether that is a mask and not a filled box."""
    if "ids" in results:  # FieldNet's pipelines hold all masks in one map
        for number, index in enumerate(results["id_labels"][1:], 1):
            mask = Mask.crop(results["ids"] == number)
            box_in_view = results["id_boxes"][number].clip(0, results["ids"].shape[::-1] * 2)
            yield index, (mask if mask.area else Mask.of_box(box_in_view)), bool(mask.area)
    elif "gt_seg_map" in results:
        for value in set(np.unique(results["gt_seg_map"]).tolist()) - {0, IGNORED_PIXEL}:
            yield value - 1, Mask.crop(results["gt_seg_map"] == value), True
    else:
        masks = results["gt_masks"].to_ndarray() if "gt_masks" in results else None
        for number in np.flatnonzero(~results["gt_ignore_flags"].astype(bool)).tolist():
            box = results["gt_bboxes"].tensor[number].tolist()
            region = Mask.of_box(box) if masks is None else Mask.crop(masks[number])
            yield results["gt_bboxes_labels"][number], region, masks is not None


def model_cost(
    name: str, options: Mapping[str, Any], class_count: int, size_wh: tuple[int, int] | None
) -> tuple[tuple[int, ...], int, int]:
    """Return the input's shape (1, C, H, W), the model's parameters, and its multiply-adds on that input.

    Only convolutions and matrix products count. The size is by default the largest that the config allows.
    """
    config = read_config(name, options)
    resolve_model(config, class_count, [size_wh or (640, 640)])
    preparation = preparation_of(config)
    keep_channels(config, preparation)
    model = build_model(config.model, config.default_scope, Path(config.filename))
    sides = size_wh or (preparation.long_side, preparation.short_side)
    width, height = (side + -side % preparation.size_divisor for side in sides)
    shape = (1, preparation.input_channels, height, width)
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    # The counter cannot see inside the fused attention kernels.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        TorchNetwork(model, output_kind(model))(image)
    return shape, sum(weight.numel() for weight in model.parameters()), counter.get_total_flops() // 2
