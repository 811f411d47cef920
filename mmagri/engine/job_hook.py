"""The hook that adds the job's metrics to every validation and test."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.engine.processes import from_first
from mmagri.scoring import build_scorer

# The pruning job's metrics are those of mask merging and of cut points.
JOB_HOOK_NAMES = ["JobHook", "MaskMergeHook", "CutPointHook"]


@HOOKS.register_module(name=JOB_HOOK_NAMES)
class JobHook(Hook):
    """Adds `Scorer.evaluate`'s metrics. `mmagri test` calls the same method, for bundles too."""

    # The evaluator has already run by now, and all other hooks must see these metrics.
    priority = "HIGHEST"

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_metrics(runner, runner.val_loop, metrics)

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_metrics(runner, runner.test_loop, metrics)

    @staticmethod
    def _add_metrics(runner: Any, loop: Any, metrics: dict[str, float] | None) -> None:
        assert metrics is not None
        scorer = build_scorer(runner.card)
        if scorer.main_metric() not in metrics:  # a config may list this hook under several names
            metrics.update(from_first(lambda: scorer.evaluate(loop.samples, loop.predictions)))
