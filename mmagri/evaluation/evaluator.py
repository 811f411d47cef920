"""MMEngine's evaluator, with the repairs that upstream's metrics need."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from mmdet.evaluation import CocoMetric
from mmengine.evaluator import Evaluator
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement

from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.errors import InputError
from mmagri.upstream.data_samples import dataset_meta
from mmagri.upstream.internals import annotations_of, forget_annotations

_COCO_ITEMS = ("mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l")


class ConfigEvaluator:
    """One evaluation by the metrics that a config lists under `key`.

    `image_ids` are the photos' ids in their annotation file, or None if they have none.
    """

    def __init__(self, runner: Runner, key: str, card: ModelCard, image_ids: Sequence[Any] | None) -> None:
        self._name = f"{runner.cfg.filename}: {key}"
        with self._running():
            self._evaluator: Evaluator = runner.build_evaluator(runner.cfg[key])
        self._evaluator.dataset_meta = dataset_meta(card)
        self._coco_metrics = [metric for metric in self._evaluator.metrics if isinstance(metric, CocoMetric)]
        for metric in self._coco_metrics:
            if annotations_of(metric) is not None:
                self._match_annotation_file(metric, card.classes, image_ids)

    @property
    def is_empty(self) -> bool:
        return not self._evaluator.metrics

    def process(self, data_sample: BaseDataElement, data_batch: Any) -> None:
        with self._running():
            self._evaluator.process([data_sample], data_batch)

    def evaluate(self, photo_count: int) -> dict[str, float]:
        """Return the metrics that are finite numbers."""
        with self._running():
            found = self._evaluator.evaluate(photo_count)
        metrics = {}
        for metric in self._coco_metrics:  # it gives nothing at all where nothing was detected
            for kind in {"bbox", "segm"}.intersection(() if metric.format_only else metric.metrics):
                for item in metric.metric_items or _COCO_ITEMS:
                    metrics[f"{metric.prefix}/{kind}_{item}".lstrip("/")] = 0.0
        for name, value in found.items():
            if hasattr(value, "__float__") and getattr(value, "ndim", 0) == 0 and math.isfinite(value):
                metrics[name] = float(value)
        return metrics

    def _match_annotation_file(
        self, metric: CocoMetric, classes: Sequence[str], image_ids: Sequence[Any] | None
    ) -> None:
        """Upstream numbers the classes in the file's order, whatever the model's is."""
        coco = annotations_of(metric)
        category_ids = {category["name"]: category["id"] for category in coco.dataset["categories"]}
        if image_ids and set(image_ids) <= set(coco.imgs) and set(classes) <= set(category_ids):
            metric.cat_ids, metric.img_ids = [category_ids[name] for name in classes], list(image_ids)
        else:
            say(
                f"Note: {self._name}.ann_file is not used, since its photos or classes are not the dataset's."
            )
            forget_annotations(metric)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with redirect_stdout(io.StringIO()):  # pycocotools prints its tables
                yield
        except Exception as error:  # a metric may be the user's own, and can fail in any way
            raise InputError(
                f"{self._name} cannot evaluate this model on this data ({type(error).__name__}: {error}). "
                "Correct it, or set it to None: mmagri's own metrics are always given."
            ) from error
