"""When a training validates, and on how many photos."""

from bisect import bisect

from mmengine.runner.utils import calc_dynamic_intervals

from mmagri.console import say
from mmagri.engine.state import TrainingState
from mmagri.errors import InputError

MAX_VALIDATION_SHARE = 0.08
"""Of the time, for the validations before the last."""
LAST_VALIDATION_SHARE = 0.25
"""Of a time budget. Where all of `val` would take more, a part of it is used."""
MIN_VAL_PHOTOS = 20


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
