"""Training against a time budget."""

import math
import signal
import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.dist import get_world_size
from mmengine.registry import LOOPS
from mmengine.runner import BaseLoop, set_random_seed

from mmagri.console import say
from mmagri.engine.processes import first_value, means
from mmagri.engine.state import TrainingState
from mmagri.engine.validation_schedule import ValidationSchedule, affordable_photos
from mmagri.errors import InputError
from mmagri.runtime.trial_frames import evenly
from mmagri.signals import handling_stop_signals
from mmagri.upstream.distributed import share_gradients

MAX_CLOSING_SHARE = 0.4
"""Of a time budget, for the last validation and the report. A late run is better than an untrained one."""
MIN_VAL_PHOTOS = 20
REPORT_SECONDS = 3.0


@LOOPS.register_module()
class BudgetLoop(BaseLoop):
    """Trains until the schedule or the time is used up, whichever is first, and ends with a validation.

    The schedule is `max_iters` steps, or else `max_epochs` but at least `min_iters` steps. The other
    settings are `ValidationSchedule`'s, and count epochs if `counts_epochs` or without `max_iters`.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int | None = None,
        max_iters: int | None = None,
        min_iters: int = 1,
        minutes: float | None = None,
        counts_epochs: bool = False,
        **validation: Any,
    ) -> None:
        super().__init__(runner, dataloader)
        if not (max_iters or max_epochs):
            raise InputError("The config's train_cfg needs max_epochs or max_iters.")
        # Every process's InfiniteSampler states the whole set's length.
        sharing = get_world_size() if isinstance(self.dataloader.sampler, InfiniteSampler) else 1
        self.steps_per_pass = math.ceil(len(self.dataloader) / sharing)
        self.max_iters = int(max_iters or max((max_epochs or 0) * self.steps_per_pass, min_iters))
        self.max_epochs = max_epochs or math.ceil(self.max_iters / self.steps_per_pass)
        self.counts_epochs = counts_epochs
        length = self.max_epochs if counts_epochs or not max_iters else self.max_iters
        self._validations = ValidationSchedule(length, **validation)
        self.state = TrainingState(budget_minutes=minutes)
        self.epoch = 0
        """By the schedule, so that hooks that switch at an epoch do so within a time budget too."""
        self.stop_training = False
        """Set by upstream's `EarlyStoppingHook`."""
        self._interrupted = False
        self._batches = self._endless_batches()

    @property
    def iter(self) -> int:
        return self.state.step

    def run(self) -> Any:
        runner, state = self.runner, self.state
        self._started = runner.started - state.seconds
        self._stepper = share_gradients(runner.model, runner.cfg.get("model_wrapper_cfg"))
        self.epoch = state.position(self.max_epochs)
        runner.call_hook("before_train")
        self._plan_validation()
        with handling_stop_signals(self._defer_interrupt):
            while state.progress < 1:
                self._run_epoch()
            if not self.stop_training:
                self._validate()
        runner.call_hook("after_train")
        return runner.model

    def _run_epoch(self) -> None:
        runner, state, epoch = self.runner, self.state, self.epoch
        runner.call_hook("before_train_epoch")
        while self.epoch == epoch and state.progress < 1:
            self._step()
            if (epochs_done := state.position(self.max_epochs)) > epoch:
                self.epoch = epochs_done - 1  # under a time budget, one step can end several
                runner.call_hook("after_train_epoch")
                self.epoch = epochs_done
            if self._validations.is_due(
                state, is_pressed_for_time=state.progress > state.step / self.max_iters
            ):
                self._stop_if_interrupted()
                self._validate()
            if self.stop_training:
                say(f"A hook stopped the training at step {state.step}.")
                state.progress = 1.0
                if self._validations.last_step != state.step:
                    self._validate()
                runner.save_last()

    def _stop_if_interrupted(self) -> None:
        if any(means(self._interrupted)):
            self.runner.save_last()
            say(f"Saved at step {self.iter}. To go on, add --resume.")
            raise KeyboardInterrupt

    def _endless_batches(self) -> Iterator[Any]:
        sampler = self.dataloader.sampler
        if self.iter:  # or each resumption would replay the run's first batches
            set_random_seed((self.runner.seed + 1000 * self.iter) % 2**32)
            if hasattr(sampler, "seed"):
                sampler.seed += self.iter
        for epoch in count():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
            yield from self.dataloader

    def _step(self) -> None:
        runner, state = self.runner, self.state
        began = self._tick()
        try:
            batch = next(self._batches)
        except Exception:
            if not self._interrupted:  # a signal to the whole process group ends the loader's workers
                raise
        self._stop_if_interrupted()
        index = state.step % self.steps_per_pass if self.counts_epochs else state.step
        if not runner.model.training:
            runner.model.train()
        runner.call_hook("before_train_iter", batch_idx=index, data_batch=batch)
        losses = self._stepper.train_step(batch, optim_wrapper=runner.optim_wrapper)
        (loss,) = means(losses["loss"].item())
        if not math.isfinite(loss):
            raise self.divergence(f"The loss became {loss}")
        runner.call_hook("after_train_iter", batch_idx=index, data_batch=batch, outputs=losses)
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
            closing = min(1.2 * self._validations.duration + REPORT_SECONDS, self._max_closing_seconds)
            left = 60 * state.budget_minutes - state.seconds - closing
            # What is left of the schedule is spread over what is left of the time.
            by_clock += (1 - by_clock) * step_seconds / (step_seconds + left) if left > step_seconds else 1
        state.progress = min(1.0, max(by_clock, state.step / self.max_iters))

    def _plan_validation(self) -> None:
        state, val_loop = self.state, self.runner.val_loop
        photo_seconds, photo_count = first_value(val_loop.rehearse()), len(val_loop.samples)
        self._tick()
        if state.budget_minutes:
            left = 60 * state.budget_minutes - state.seconds
            self._max_closing_seconds = MAX_CLOSING_SHARE * max(left, 0)
            if state.step == 0 and (affordable := affordable_photos(left, photo_seconds)) < photo_count:
                state.val_photos = affordable
        if state.val_photos:
            val_loop.use_samples(evenly(val_loop.samples, state.val_photos))
            say(
                f"The time allows validating on {len(val_loop.samples)} of the {photo_count} val photos. "
                "`mmagri test --split val` evaluates them all."
            )
        self._validations.restart(state, photo_seconds * len(val_loop.samples))

    def _validate(self) -> None:
        began = self._tick()
        self.runner.save_last()  # so that there is never a best.pth without a run to resume
        self.runner.val_loop.run()
        self.runner.save_last()
        self._validations.restart(self.state, self._tick() - began)

    def _tick(self) -> float:
        self.state.seconds = first_value(time.monotonic() - self._started)
        return self.state.seconds

    def _defer_interrupt(self, *_: object) -> None:
        """Ctrl-C or SIGTERM lets the step end and the run be saved; a second Ctrl-C stops at once."""
        self._interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if hasattr(signal, "SIGCHLD"):  # torch's handler raises, wherever we are, when a worker dies
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
