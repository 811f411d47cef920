"""When checkpoints are written."""

import time
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.engine.checkpoint import BEST_FILE, Checkpoint, read_checkpoint, write_checkpoint
from mmagri.results import Instance
from mmagri.scoring import build_scorer


@HOOKS.register_module()
class SaveHook(Hook):
    """Writes `last.pth` every `interval_minutes`, and `best.pth` on a new best."""

    # After the hooks that score, and before EMAHook swaps the scored weights out again.
    priority = "HIGH"

    def __init__(self, interval_minutes: float = 1.0) -> None:
        self.interval_seconds = 60 * interval_minutes
        self.best_predictions: list[list[Instance]] | None = None

    def before_train(self, runner: Any) -> None:
        self._saved_at = time.monotonic()
        self._best_path = Path(runner.work_dir) / BEST_FILE
        # best.pth may be newer than the last.pth that a run resumes from, so it speaks for itself.
        self._best = read_checkpoint(self._best_path).metrics if self._best_path.exists() else None

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if time.monotonic() - self._saved_at >= self.interval_seconds:
            runner.save_last()
            self._saved_at = time.monotonic()

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        assert metrics is not None
        name = build_scorer(runner.card).main_metric()
        if self._best is None or metrics[name] >= self._best.get(name, 0):
            self._best, self.best_predictions = dict(metrics), runner.val_loop.predictions
            write_checkpoint(self._best_path, Checkpoint(runner.card, runner.model.state_dict(), self._best))
