"""A config's anchors: fitting them to the labels, and taking them from a checkpoint.

Anchors are settings and not weights. So whatever builds a trained model from a config file has to restore
those that were fitted, or its boxes would be silently wrong.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import TASK_UTILS, DefaultScope
from typing_extensions import Self

from mmagri.card import ModelCard, fitted_size
from mmagri.console import say
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.geometry.anchors import TooFewBoxes, measure_fit


@dataclass(frozen=True)
class Anchors:
    """The one setting of a model that clustering replaces."""

    head: str
    key: str
    """`base_sizes` for a YOLO head; `ratios` for an RPN or a RetinaNet, whose pyramid covers the sizes."""
    generator: dict[str, Any]
    """The head's `anchor_generator` itself, and not a copy."""

    @classmethod
    def of(cls, config: Config) -> Self:
        for head in ("rpn_head", "bbox_head"):
            part = config.model.get(head)
            generator = part.get("anchor_generator") if isinstance(part, dict) else None
            if not generator:
                continue
            if str(generator.get("type")).endswith("YOLOAnchorGenerator"):
                return cls(head, "base_sizes", generator)
            ratios = generator.get("ratios")  # SSD's are lists, one for each level
            if ratios and all(isinstance(ratio, int | float) for ratio in ratios):
                return cls(head, "ratios", generator)
        raise InputError(
            f"{config.filename} has no anchors to fit. That takes a YOLO head, or an RPN whose "
            "anchor_generator has a list of ratios."
        )

    @property
    def value(self) -> list[Any]:
        return self.generator[self.key]

    def fitted(self, sizes_wh: np.ndarray, clustering: Any) -> list[Any]:
        """A new value with as many entries. A YOLO head's finest level gets the smallest anchors."""
        if self.key == "ratios":
            ratios = clustering.ratios(sizes_wh, len(self.value))
            return [float(f"{ratio:.3g}") for ratio in ratios]
        levels, each = len(self.value), len(self.value[0])
        sizes = clustering(sizes_wh, levels * each).round().clip(min=1).astype(int)
        ranks = np.argsort(np.argsort([np.max(stride) for stride in self.generator["strides"]]))
        return [list(map(tuple, level)) for level in sizes.reshape(levels, each, 2)[ranks].tolist()]

    def sizes_wh(self, value: list[Any]) -> np.ndarray:
        """(K, 2): the anchors of every level, as upstream would make them from `value`."""
        with DefaultScope.overwrite_default_scope("mmdet"):
            boxes = torch.cat(TASK_UTILS.build({**self.generator, self.key: value}).base_anchors).numpy()
        return (boxes[:, 2:] - boxes[:, :2]).astype(float)


def seen_box_sizes(config: Config, samples: Sequence[Sample]) -> np.ndarray:
    """(N, 2): the labels' widths and heights once each photo is scaled to the config's `preparation`."""
    sides = config.preparation
    sizes = []
    for sample in samples:
        scale = np.divide(fitted_size(sample.size_wh, sides.long_side, sides.short_side), sample.size_wh)
        sizes += [np.subtract(x.box_xyxy[2:], x.box_xyxy[:2]) * scale for x in sample.labels if not x.ignore]
    return np.reshape(sizes, (-1, 2)).clip(min=1)


def asks_for_fitting(config: Config | Mapping[str, Any]) -> bool:
    return config.get("fit_anchors") not in (None, False)


def build_clustering(config: Config, **settings: Any) -> Any:
    """Build the config's `fit_anchors`, with `settings` in place of its own. The default is the paper's."""
    given = config.get("fit_anchors") or {}
    try:
        return TASK_UTILS.build({"type": "GIoUAnchorClustering", **given, **settings})
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{config.filename} has fit_anchors = {given}: {error}. Write None, or "
            'dict(type="GIoUAnchorClustering", distance="giou", seed=0).'
        ) from error


def fit_anchors(config: Config, samples: Sequence[Sample]) -> None:
    """Act on the config's `fit_anchors`, if it has one."""
    if not asks_for_fitting(config):
        return
    clustering = build_clustering(config)
    anchors, sizes = Anchors.of(config), seen_box_sizes(config, samples)
    try:
        value = anchors.fitted(sizes, clustering)
    except TooFewBoxes as error:
        say(f"The config's own anchors are kept: {error}.")
        return
    before, after = (measure_fit(sizes, anchors.sizes_wh(x)).mean_best_iou for x in (anchors.value, value))
    anchors.generator[anchors.key] = value
    say(f"Fitted the anchors' {anchors.key}: {value}. Mean best IoU {after:.2f}, from {before:.2f}.")


def restore_anchors(config: Config, card: ModelCard, path: Path) -> None:
    """Give `config` the anchors of the checkpoint at `path`, if either asks for fitted ones.

    The checkpoint is not trusted, so only numbers are taken from it.
    """
    if not (asks_for_fitting(config) or asks_for_fitting(card.config)):
        return
    anchors = Anchors.of(config)
    try:
        stored = card.config["model"][anchors.head]["anchor_generator"][anchors.key]
        numbers = np.array(stored, float)
    except (KeyError, TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != np.shape(anchors.value) or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(
            f"{path} does not have the anchors that {config.filename} needs. Use the config and options "
            "that it was trained with."
        )
    anchors.generator[anchors.key] = numbers.tolist()
