"""Hooks that add a job's figures to every validation and test."""

from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.evaluation import CutPointMetric, JobMetric, MaskMergeMetric, ScoreMetric


class ScoreHook(Hook):
    # The evaluator has already run by now; the logger and the checkpoints must still see these figures.
    priority = "HIGHEST"
    metric_type: type[ScoreMetric]

    def __init__(self) -> None:
        self.metric = self.metric_type()

    def _after_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None, mode: str = "train"
    ) -> None:
        if mode != "train":
            assert isinstance(outputs, Sequence)
            self.metric.process(data_batch, outputs)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_figures(runner.val_loop, metrics)

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_figures(runner.test_loop, metrics)

    def _add_figures(self, loop: Any, metrics: dict[str, float] | None) -> None:
        assert metrics is not None
        self.metric.dataset_meta = loop.evaluator.dataset_meta
        metrics.update(self.metric.evaluate(len(loop.dataloader.dataset)))


@HOOKS.register_module()
class JobHook(ScoreHook):
    """Plans what the model's job would do in each photo, and scores that against the labels."""

    metric_type = JobMetric


@HOOKS.register_module()
class MaskMergeHook(ScoreHook):
    """Merges the pieces of each branch, and reports how often a split branch ends as one."""

    metric_type = MaskMergeMetric


@HOOKS.register_module()
class CutPointHook(ScoreHook):
    """Finds the cut points by both rules, and scores them against the labels."""

    metric_type = CutPointMetric
