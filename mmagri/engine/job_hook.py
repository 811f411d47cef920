"""The hook that adds the job's metrics to every validation and test."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.engine.processes import from_first
from mmagri.jobs import build_job

# The pruning job's metrics are those of mask merging and of cut points.
JOB_HOOK_NAMES = ["JobHook", "MaskMergeHook", "CutPointHook"]


@HOOKS.register_module(name=JOB_HOOK_NAMES)
class JobHook(Hook):
    """Adds `Job.evaluate`'s metrics. `mmagri test` calls the same method, for bundles too."""

    # The evaluator has already run by now, and all other hooks must see these metrics.
    priority = "HIGHEST"

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_metrics(runner, runner.val_loop, metrics)

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_metrics(runner, runner.test_loop, metrics)

    @staticmethod
    def _add_metrics(runner: Any, loop: Any, metrics: dict[str, float] | None) -> None:
        assert metrics is not None
        job = build_job(runner.card)
        if job.main_metric() not in metrics:  # a config may list this hook under several names
            metrics.update(from_first(lambda: job.evaluate(loop.samples, loop.predictions)))
