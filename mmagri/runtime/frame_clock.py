"""How many frames a stream has missed, by its capture times."""

import math
import sys
from collections import deque
from statistics import median_low

_LONGEST_INTERVAL_S = 2.5
"""The most that is taken for a stream's usual interval, and what is assumed until it has shown one."""


class FrameClock:
    """Counts in the stream's usual interval, so that a slow computer's steady frames leave no gaps.

    A fast camera counts as one of `shortest_interval_s`: a few dropped frames are then no gap either.

    >>> clock = FrameClock()
    >>> [clock.tick(seconds, is_measured=True) for seconds in (0.0, 0.1, 0.2, 0.7, 0.8)]
    [0, 0, 0, 4, 0]
    """

    def __init__(self, shortest_interval_s: float = 0.1) -> None:
        self._shortest_s = shortest_interval_s
        self._intervals: deque[float] = deque(maxlen=5)
        self._last_s: float | None = None
        self._missed = 0.0

    def tick(self, seconds: float | None, is_measured: bool) -> int:
        """Note the next frame. If it is a measurement, return how many were missed since the last one."""
        self._missed += self._intervals_until(seconds)
        if not is_measured:
            return 0
        missed, self._missed = self._missed, 0.0
        return max(round(min(missed, sys.maxsize)) - 1, 0)

    def _intervals_until(self, seconds: float | None) -> float:
        last_s, self._last_s = self._last_s, seconds
        if seconds is None or last_s is None:
            return 1
        interval_s = seconds - last_s
        usual_s = median_low(self._intervals) if self._intervals else _LONGEST_INTERVAL_S
        usual_s = min(max(usual_s, self._shortest_s), _LONGEST_INTERVAL_S)
        if not interval_s > -self._shortest_s:  # the clock was set back, or a recording began again
            return math.inf
        self._intervals.append(interval_s)
        return max(interval_s, 0) / usual_s
