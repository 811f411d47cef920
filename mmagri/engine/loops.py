"""Training against a time budget: how far a run has come, when it validates, and the loop itself."""

import math
import signal
import time
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.dist import get_world_size
from mmengine.registry import LOOPS
from mmengine.runner import BaseLoop, set_random_seed
from mmengine.runner.utils import calc_dynamic_intervals

from mmagri.console import say
from mmagri.engine.processes import first_value, means
from mmagri.errors import InputError
from mmagri.runtime.trial_frames import evenly
from mmagri.signals import handling_stop_signals
from mmagri.upstream.distributed import share_gradients

MAX_VALIDATION_SHARE = 0.08
"""Of the time, for the validations before the last."""
LAST_VALIDATION_SHARE = 0.25
"""Of a time budget. Where all of `val` would take more, a part of it is used."""
MIN_VAL_PHOTOS = 20
MAX_CLOSING_SHARE = 0.4
"""Of a time budget, for the last validation and the report. A late run is better than an untrained one."""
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
    monitored: list[dict[str, float]] = field(default_factory=list)
    """Each validation's `progress`, with the values that schedulers watch."""
    val_photos: int | None = None
    """How many of `val` the time allows, or None for all. A resumed run keeps it, so that scores compare."""
    max_iters: int | None = None
    """The schedule's length in steps. Older checkpoints do not state it."""

    @property
    def recent_loss(self) -> float:
        steps, total = self.open_pass
        return self.pass_losses[-1] if self.pass_losses else total / max(steps, 1)

    def position(self, length: int) -> int:
        """Return how many of the schedule's `length` steps or epochs are done."""
        return int(self.progress * length + 1e-6)

    def lengthen(self, max_iters: int) -> None:
        """Go on in a schedule of `max_iters` steps, if that is longer than the one that was begun."""
        if self.max_iters and self.progress and max_iters > self.max_iters:
            # A finished run may have ended early, by the clock or by a hook.
            steps_done = self.step if self.progress >= 1 else self.progress * self.max_iters
            progress = steps_done / max_iters
            for values in self.monitored:
                values["progress"] *= progress / self.progress
            self.progress = progress
        self.max_iters = max_iters

    def count_step(self, loss: float, steps_per_pass: int) -> None:
        self.step += 1
        steps, total = self.open_pass = (self.open_pass[0] + 1, self.open_pass[1] + loss)
        if steps >= steps_per_pass:
            self.pass_losses.append(total / steps)
            self.open_pass = (0, 0.0)


def affordable_photos(seconds_left: float, photo_seconds: float) -> int:
    """Return how many photos a validation may take, so that most of a time budget goes to the training."""
    return max(MIN_VAL_PHOTOS, int(LAST_VALIDATION_SHARE * seconds_left / photo_seconds))


class ValidationSchedule:
    """The validations before the last, on a schedule of `length` epochs or steps.

    `val_interval`, `val_begin` and `dynamic_intervals` are upstream's. Without them, up to `validations` are
    spread over the schedule, as far as they take little time.
    """

    def __init__(
        self,
        length: int,
        validations: int = 8,
        val_interval: int | None = None,
        val_begin: int = 1,
        dynamic_intervals: list[tuple[int, int]] | None = None,
    ) -> None:
        if dynamic_intervals and not val_interval:
            raise InputError("The config's train_cfg.dynamic_intervals needs a val_interval to start with.")
        self._length, self._count, self._begin = length, max(1, validations), val_begin
        self._has_interval = bool(val_interval)
        self._milestones, self._intervals = calc_dynamic_intervals(val_interval, dynamic_intervals)
        self._has_warned = False

    def restart(self, state: TrainingState, duration: float) -> None:
        """Begin the wait for the next validation, which is expected to take `duration` seconds."""
        self.duration, self.last_step, self._last_seconds = duration, state.step, state.seconds
        self._position, self._part = state.position(self._length), state.position(self._count)
        self._is_owed = False

    def is_due(self, state: TrainingState, is_pressed_for_time: bool) -> bool:
        """Call it after each step."""
        position = state.position(self._length)
        reached = range(max(self._position + 1, self._begin), position + 1)
        self._position = position
        if state.progress >= 1 or position < self._begin:
            return False
        is_affordable = self.duration <= MAX_VALIDATION_SHARE * (state.seconds - self._last_seconds)
        if not self._has_interval:
            is_near_the_last = state.progress >= 1 - 0.5 / self._count
            return is_affordable and state.position(self._count) > self._part and not is_near_the_last

        self._is_owed |= any(point % self._interval_at(point) == 0 for point in reached)
        is_put_off = self._is_owed and is_pressed_for_time and not is_affordable
        if is_put_off and not self._has_warned:
            say("Note: --minutes leaves time for fewer validations than train_cfg.val_interval asks for.")
            self._has_warned = True
        return self._is_owed and not is_put_off

    def _interval_at(self, point: int) -> int:
        return self._intervals[bisect(self._milestones, point + 1) - 1]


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
        self.state = TrainingState(budget_minutes=minutes, max_iters=self.max_iters)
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
        photo_seconds, photo_count = first_value(val_loop.dry_run()), len(val_loop.samples)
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
