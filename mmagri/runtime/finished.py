"""The targets that a robot has done or has failed at, so that the tracker does not offer them again."""

import math
from dataclasses import dataclass

from mmagri.jobs.placing import Xyz

DONE = "the robot has done it"
FAILED = "the robot has failed at it"
_SAME_PLACE_M = 0.02
"""A new target so near to a finished one is that one, seen from another side."""
_REMEMBERED_PLACES = 1000


@dataclass(frozen=True)
class Place:
    """Where a confirmed target was last seen, in the robot's frame. It outlasts the target's track."""

    kind: str
    xyz: Xyz
    next_id: int
    """Lower ids were other targets at that time. This one and higher ones may be the target, found anew."""


class FinishedTargets:
    """Knows a finished target again by its id, or where the camera has poses, by its place."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}
        """By id, why a target is no longer offered."""
        self.last_places: dict[int, Place] = {}
        self._finished_places: list[tuple[Place, str]] = []

    def remember(self, target_id: int, place: Place) -> None:
        """A robot may report on a target long after its arm has hidden it, and its track has ended."""
        self.last_places.pop(target_id, None)  # so that the dictionary is in the order of last detection
        self.last_places[target_id] = place
        if len(self.last_places) > _REMEMBERED_PLACES:
            del self.last_places[next(iter(self.last_places))]

    def add(self, target_id: int, reason: str) -> None:
        self.reasons[target_id] = reason
        if target_id in self.last_places:
            self._finished_places.append((self.last_places[target_id], reason))

    def reason_for(self, target_id: int | None, kind: str, xyz: Xyz | None) -> str | None:
        """Return why a target is finished, or None if it is not."""
        if target_id in self.reasons:
            return self.reasons[target_id]
        if target_id is None or xyz is None:
            return None
        for place, reason in self._finished_places:
            may_be_it = place.kind == kind and target_id >= place.next_id
            if may_be_it and math.dist(place.xyz, xyz) <= _SAME_PLACE_M:
                self.reasons[target_id] = reason
                return reason
        return None
