"""Learning rates that follow the run's progress, whether steps or the clock set its pace."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.optim import _ParamScheduler
from mmengine.optim.scheduler.lr_scheduler import LRSchedulerMixin
from mmengine.registry import HOOKS, PARAM_SCHEDULERS


@HOOKS.register_module()
class ScheduleHook(Hook):
    """Keeps every scheduler at the step that the progress stands for.

    So any upstream schedule shrinks into a time budget, and resuming needs no scheduler state.
    """

    priority = "HIGHEST"

    def before_train(self, runner: Any) -> None:
        self._steps = {True: 0, False: 0}

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        loop = runner.train_loop
        for by_epoch, length in ((True, loop.max_epochs), (False, loop.max_iters)):
            schedulers = [item for item in runner.param_schedulers or [] if item.by_epoch == by_epoch]
            while self._steps[by_epoch] < int(loop.state.progress * length + 1e-6):
                self._steps[by_epoch] += 1
                for scheduler in schedulers:
                    scheduler.step()


@PARAM_SCHEDULERS.register_module()
class TrapezoidLR(LRSchedulerMixin, _ParamScheduler):
    """Rises from near zero over the first `rise` of the run, and falls to near zero over the last `fall`."""

    FLOOR = 0.01

    def __init__(self, optimizer: Any, rise: float, fall: float, **span: Any) -> None:
        self.rise, self.fall = rise, fall
        super().__init__(optimizer, **span)

    def _get_value(self) -> list[float]:
        done = self.last_step / (self.end - self.begin)
        share = max(self.FLOOR, min(1.0, done / self.rise, (1 - done) / self.fall))
        return [share * value for value in self.base_values]
