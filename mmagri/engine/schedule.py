"""Learning rates that follow the run's progress, whether steps or the clock set its pace."""

from itertools import pairwise
from typing import Any

from mmengine.hooks import Hook
from mmengine.optim import _ParamScheduler
from mmengine.optim.scheduler.lr_scheduler import LRSchedulerMixin
from mmengine.registry import HOOKS, PARAM_SCHEDULERS

from mmagri.engine.loops import TrainingState
from mmagri.errors import InputError


@HOOKS.register_module()
class ScheduleHook(Hook):
    """Keeps every scheduler at the step that the progress stands for.

    So any upstream schedule shrinks into a time budget, and resuming needs no scheduler state.
    """

    priority = "HIGHEST"

    def before_train(self, runner: Any) -> None:
        self._schedulers = runner.param_schedulers or []
        self._steps = {True: 0, False: 0}
        self._validations_seen = 0

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        loop = runner.train_loop
        plateaus = [scheduler for scheduler in self._schedulers if isinstance(scheduler, PlateauLR)]
        for plateau in reversed(plateaus):
            plateau.lift()
        for values in loop.state.monitored[self._validations_seen :]:
            self._step_to(TrainingState(progress=values["progress"]), loop)
            for scheduler in filter(_watches_validation, self._schedulers):
                scheduler.step(values)
        self._validations_seen = len(loop.state.monitored)
        self._step_to(loop.state, loop)
        for plateau in plateaus:
            plateau.lower(loop.state, loop.max_iters)

    def _step_to(self, state: TrainingState, loop: Any) -> None:
        for by_epoch, length in ((True, loop.max_epochs), (False, loop.max_iters)):
            while self._steps[by_epoch] < state.position(length):
                self._steps[by_epoch] += 1
                for scheduler in self._schedulers:
                    if scheduler.by_epoch == by_epoch:
                        scheduler.step()


def _watches_validation(scheduler: Any) -> bool:
    return getattr(scheduler, "need_val_args", False)


@HOOKS.register_module()
class MonitorHook(Hook):
    """Records the metrics that schedulers watch, and refuses a watched name that no metric has.

    A scheduler may also watch `loss`, which is the training loss.
    """

    # After best.pth is saved, and before upstream's hooks fail on a wrong name, or pass over it.
    priority = "ABOVE_NORMAL"

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        assert metrics is not None
        state = runner.train_loop.state
        for hook in runner.hooks:
            for name in (getattr(hook, "monitor", "auto"), *getattr(hook, "key_indicators", ())):
                if type(hook).__module__.startswith("mmengine") and name != "auto":
                    _require_metric(name, metrics, hook)
        if schedulers := list(filter(_watches_validation, runner.param_schedulers or [])):
            values = {"loss": state.recent_loss, **metrics}
            record = {"progress": state.progress}
            for scheduler in schedulers:
                _require_metric(scheduler.monitor, values, scheduler)
                record[scheduler.monitor] = values[scheduler.monitor]
            state.monitored.append(record)


def _require_metric(name: str, metrics: dict[str, float], watcher: object) -> None:
    if name not in metrics:
        main_names = [known for known in metrics if known.count("/") < 2]
        raise InputError(
            f"The config's {type(watcher).__name__} watches {name!r}, which no validation gives. Choose from "
            f"{', '.join(main_names)}, and add --resume."
        )


def trapezoid(done: float, rise: float, fall: float) -> float:
    """Return the share of the peak rate, when the share `done` of the steps is done."""
    return max(0.01, min(1.0, done / rise, (1 - done) / fall))


@PARAM_SCHEDULERS.register_module()
class TrapezoidLR(LRSchedulerMixin, _ParamScheduler):
    """Rises from near zero over the first `rise` of the run, and falls to near zero over the last `fall`."""

    def __init__(self, optimizer: Any, rise: float, fall: float, **span: Any) -> None:
        self.rise, self.fall = rise, fall
        super().__init__(optimizer, **span)

    def _get_value(self) -> list[float]:
        share = trapezoid(self.last_step / (self.end - self.begin), self.rise, self.fall)
        return [share * value for value in self.base_values]


@PARAM_SCHEDULERS.register_module()
class PlateauLR(LRSchedulerMixin, _ParamScheduler):
    """Multiplies the rate by `factor` whenever two passes over the photos differ in mean loss by too little.

    It scales whatever the other schedulers give, and follows from the run's saved state alone. A run that
    the clock cuts short may reach no plateau, so there the rate also falls over the last `budget_fall`.
    """

    def __init__(
        self,
        optimizer: Any,
        factor: float = 0.2,
        min_change: float = 1e-3,
        min_lr: float = 1e-6,
        budget_fall: float = 0.3,
        **span: Any,
    ) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"PlateauLR's factor must be above 0 and at most 1, not {factor}")
        self.factor, self.min_change, self.min_lr, self.budget_fall = factor, min_change, min_lr, budget_fall
        self._given: list[float] = []
        super().__init__(optimizer, **span)

    def _get_value(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def lift(self) -> None:
        """Give the other schedulers their own rates back, since most compute the next from the last."""
        for group, rate in zip(self.optimizer.param_groups, self._given, strict=False):
            group["lr"] = rate

    def lower(self, state: TrainingState, max_iters: int) -> None:
        share = self.factor ** sum(abs(b - a) < self.min_change for a, b in pairwise(state.pass_losses))
        if self.budget_fall and state.progress > state.step / max_iters:
            share *= min(1.0, (1 - state.progress) / self.budget_fall)
        self._given = self._get_value()
        for group, rate in zip(self.optimizer.param_groups, self._given, strict=True):
            group["lr"] = max(share * rate, min(rate, self.min_lr))
