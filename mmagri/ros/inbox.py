"""Where the subscriptions leave images, and the worker takes the newest whole frame."""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mmagri.runtime.sources.ros_messages import RecentMessages

_WAITING_COLOURS = 30
_SAME_EXPOSURE_S = 0.005
"""Up to 100 frames a second, no later image can be nearer in time than one that is this near."""


@dataclass
class Arrival:
    """A colour message, and the depth and infrared messages of its time."""

    index: int
    seconds: float
    colour: Any
    planes: dict[str, Any] = field(default_factory=dict)


class Inbox:
    """Holds one whole frame, which a newer one replaces, so that a slow model never falls behind.

    `add` is for one thread and `take` for another.
    """

    def __init__(self, planes: Iterable[str], sync_s: float) -> None:
        self.sync_s = sync_s
        self.received = 0
        """Colour messages."""
        self._planes = {channel: RecentMessages() for channel in planes}
        self._waiting: deque[Arrival] = deque(maxlen=_WAITING_COLOURS)
        self._last_seconds: dict[str, float] = {}
        self._newest: Arrival | None = None
        self._changed = threading.Condition()

    def add(self, channel: str, seconds: float, message: Any) -> None:
        if seconds < self._last_seconds.get(channel, seconds):  # as when a bag starts again
            self._planes = {name: RecentMessages() for name in self._planes}
            self._waiting.clear()
            self._last_seconds.clear()
        self._last_seconds[channel] = seconds
        if channel == "colour":
            self._waiting.append(Arrival(self.received, seconds, message))
            self.received += 1
        else:
            self._planes[channel].add(seconds, message)
        self._match()

    def take(self, timeout_s: float) -> Arrival | None:
        """Return the newest whole frame that has not been taken, waiting for one for up to `timeout_s`."""
        with self._changed:
            arrival, self._newest = self._changed.wait_for(lambda: self._newest, timeout_s), None
        return arrival

    def _match(self) -> None:
        """A colour image whose partner was lost is dropped: the next whole frame is soon there."""
        early_s = min(self.sync_s, _SAME_EXPOSURE_S)
        while self._waiting:
            seconds = self._waiting[0].seconds
            if not all(recent.reaches(seconds - early_s) for recent in self._planes.values()):
                return
            arrival = self._waiting.popleft()
            arrival.planes = {name: x.nearest(seconds, self.sync_s) for name, x in self._planes.items()}
            if all(message is not None for message in arrival.planes.values()):
                with self._changed:
                    self._newest = arrival
                    self._changed.notify()
