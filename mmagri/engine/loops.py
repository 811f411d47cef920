"""Training against a time budget."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.dist import get_world_size
from mmengine.registry import LOOPS
from mmengine.runner import BaseLoop, set_random_seed

from mmagri.console import say
from mmagri.engine.processes import first_value, means
from mmagri.errors import InputError
from mmagri.upstream.distributed import share_gradients

MAX_VALIDATION_SHARE = 0.08
REPORT_SECONDS = 3.0


@dataclass
class TrainingState:
    """All that a run needs to continue, beside the weights and the optimiser."""

    step: int = 0
    progress: float = 0.0
    """The share of the schedule that is done, 0 to 1."""
    seconds: float = 0.0
    budget_minutes: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    pass_losses: list[float] = field(default_factory=list)
    """The mean loss of each whole pass over the photos. A time budget shortens epochs, and not these."""
    open_pass: tuple[int, float] = (0, 0.0)
    """The steps of the pass under way, and the sum of their losses."""

    def count_step(self, loss: float, steps_per_pass: int) -> None:
        self.step += 1
        steps, total = self.open_pass = (self.open_pass[0] + 1, self.open_pass[1] + loss)
        if steps >= steps_per_pass:
            self.pass_losses.append(total / steps)
            self.open_pass = (0, 0.0)


@LOOPS.register_module()
class BudgetLoop(BaseLoop):
    """Trains until the schedule or the time is used up, whichever is first, and ends with a validation.

    The schedule is `max_iters` steps, or else `max_epochs` but at least `min_iters` steps. Up to
    `validations` (or one each `val_interval`) are spread over it, as far as they take little time.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int | None = None,
        max_iters: int | None = None,
        min_iters: int = 1,
        minutes: float | None = None,
        validations: int = 8,
        val_interval: int | None = None,
    ) -> None:
        super().__init__(runner, dataloader)
        if not (max_iters or max_epochs):
            raise InputError("The config's train_cfg needs max_epochs or max_iters.")
        # Every process's InfiniteSampler states the whole set's length.
        sharing = get_world_size() if isinstance(self.dataloader.sampler, InfiniteSampler) else 1
        self.steps_per_pass = math.ceil(len(self.dataloader) / sharing)
        self.max_iters = int(max_iters or max((max_epochs or 0) * self.steps_per_pass, min_iters))
        self.max_epochs = max_epochs or math.ceil(self.max_iters / self.steps_per_pass)
        length = self.max_iters if max_iters else self.max_epochs
        self.validations = math.ceil(length / val_interval) if val_interval else max(1, validations)
        self.state = TrainingState(budget_minutes=minutes)
        self._interrupted = False

    @property
    def iter(self) -> int:
        return self.state.step

    @property
    def epoch(self) -> int:
        """By the schedule, so that hooks that switch at an epoch do so within a time budget too."""
        return min(int(self.state.progress * self.max_epochs), self.max_epochs - 1)

    def run(self) -> Any:
        runner, state = self.runner, self.state
        self._started = runner.started - state.seconds
        self._stepper = share_gradients(runner.model, runner.cfg.get("model_wrapper_cfg"))
        runner.call_hook("before_train")
        self._validation_seconds = first_value(runner.val_loop.estimate_seconds())
        self._validated_at = (state.progress, self._tick())
        batches = self._batches()
        with self._deferred_interrupt():
            while state.progress < 1:
                epoch = self.epoch
                runner.call_hook("before_train_epoch")
                while state.progress < 1 and self.epoch == epoch:
                    self._step(batches)
                    if any(means(self._interrupted)):
                        runner.save_last()
                        say(f"Saved at step {state.step}. To go on, add --resume.")
                        raise KeyboardInterrupt
                    if self._validation_is_due():
                        self._validate()
                runner.call_hook("after_train_epoch")
            self._validate()
        runner.call_hook("after_train")
        return runner.model

    def _batches(self) -> Iterator[Any]:
        sampler = self.dataloader.sampler
        if self.iter:  # or each resumption would replay the run's first batches
            set_random_seed((self.runner.seed + 1000 * self.iter) % 2**32)
            if hasattr(sampler, "seed"):
                sampler.seed += self.iter
        for epoch in count():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
            yield from self.dataloader

    def _step(self, batches: Iterator[Any]) -> None:
        runner, state = self.runner, self.state
        began, batch = self._tick(), next(batches)
        if not runner.model.training:
            runner.model.train()
        runner.call_hook("before_train_iter", batch_idx=state.step, data_batch=batch)
        losses = self._stepper.train_step(batch, optim_wrapper=runner.optim_wrapper)
        (loss,) = means(losses["loss"].item())
        if not math.isfinite(loss):
            raise self.divergence(f"The loss became {loss}")
        runner.call_hook("after_train_iter", batch_idx=state.step, data_batch=batch, outputs=losses)
        state.count_step(loss, self.steps_per_pass)
        self._advance(self._tick() - began)

    def divergence(self, sign: str) -> InputError:
        return InputError(
            f"{sign} after {self.iter} steps. The checkpoints in {self.runner.work_dir} are from before "
            "that. Lower the learning rate with --cfg-options optim_wrapper.optimizer.lr=VALUE."
        )

    def _advance(self, step_seconds: float) -> None:
        state = self.state
        by_clock = state.progress
        if state.budget_minutes:
            closing = 1.2 * self._validation_seconds + REPORT_SECONDS
            left = 60 * state.budget_minutes - state.seconds - closing
            # What is left of the schedule is spread over what is left of the time.
            by_clock += (1 - by_clock) * step_seconds / (step_seconds + left) if left > step_seconds else 1
        state.progress = min(1.0, max(by_clock, state.step / self.max_iters))

    def _validation_is_due(self) -> bool:
        progress, seconds = self._validated_at
        state = self.state
        if state.progress >= 1 or int(state.progress * self.validations) == int(progress * self.validations):
            return False
        affordable = self._validation_seconds <= MAX_VALIDATION_SHARE * (state.seconds - seconds)
        return affordable and state.progress < 1 - 0.5 / self.validations

    def _validate(self) -> None:
        began = self._tick()
        self.runner.save_last()  # so that there is never a best.pth without a run to resume
        self.runner.val_loop.run()
        self.runner.save_last()
        self._validation_seconds = self._tick() - began
        self._validated_at = (self.state.progress, self.state.seconds)

    def _tick(self) -> float:
        self.state.seconds = first_value(time.monotonic() - self._started)
        return self.state.seconds

    @contextmanager
    def _deferred_interrupt(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM lets the step end and the run be saved; a second Ctrl-C stops at once."""

        def remember(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = {number: signal.signal(number, remember) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
