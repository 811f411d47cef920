"""The hooks that every training has: one shows its progress, and one writes its checkpoints."""

import time
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.console import progress_bar, say
from mmagri.engine.checkpoint import BEST_FILE, Checkpoint, read_checkpoint, write_checkpoint
from mmagri.results import Instance
from mmagri.scoring import build_scorer

CURVE_POINTS = 200
FEW_STEPS = 30


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows a bar and a line for each validation, and records the history behind the report's curves."""

    priority = "LOW"

    def __init__(self) -> None:
        self._bar = progress_bar()
        self._losses: list[float] = []
        self._point = -1

    def before_train(self, runner: Any) -> None:
        self._task = self._bar.add_task("Training", total=1.0, completed=runner.train_loop.state.progress)
        self._bar.start()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        state = runner.train_loop.state
        self._losses.append(outputs["loss"].item())
        if (point := int(state.progress * CURVE_POINTS)) == self._point:
            return
        loss = fmean(self._losses)
        self._record(runner, {"loss": loss, "lr": max(runner.optim_wrapper.get_lr()["lr"])})
        description = f"Training: step {state.step + 1}, loss {loss:.3f}"
        self._bar.update(self._task, completed=state.progress, description=description)
        if self._bar.disable and point * 10 // CURVE_POINTS != self._point * 10 // CURVE_POINTS:
            say(f"{state.progress:4.0%}  {description}")
        self._point, self._losses = point, []

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        assert metrics is not None
        self._record(runner, metrics)
        state, name = runner.train_loop.state, build_scorer(runner.card).main_metric()
        say(f"{state.progress:4.0%}  val {name} {metrics[name]:.3f} after {state.seconds / 60:.1f} min")

    def after_train(self, runner: Any) -> None:
        loop = runner.train_loop
        ran_out_of_time = loop.state.budget_minutes and not loop.stop_training
        if ran_out_of_time and loop.iter < min(FEW_STEPS, loop.max_iters):
            say(f"The time allowed only {loop.iter} steps, too few to learn from. Give more --minutes.")

    def close(self) -> None:
        self._bar.stop()

    @staticmethod
    def _record(runner: Any, values: dict[str, float]) -> None:
        state = runner.train_loop.state
        state.history.append({"step": state.step, "minutes": state.seconds / 60, **values})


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
