"""What a rule gives for one stalk: a `Cut`, or `NoCut` with the reason that `Skipped.reason` shows."""

from dataclasses import dataclass

UNKNOWN_ROLE = "cannot tell whether it is a main stem or a lateral"
NO_STEM = "no main stem in view"
DETACHED = "does not reach a main stem"
CONTINUES_STEM = "continues a main stem along its axis"
BASE_ELSEWHERE = "only passes or touches a main stem; its base is not in view"
TWO_BASES = "touches several main stems, and its base cannot be told from its tip"
NO_ROOM = "too short, or too close along the main stem, to cut clear of it"
BLOCKED = "a keep-out mask or another stem is in the way"
NO_END_NEAR_STEM = "neither end is beside a main stem's box"
ON_OBSTACLE = "it lies on a main stem or a keep-out mask"
AT_EDGE = "too near the frame's edge to tell what the stalk is"
CROSSES_STEM = "it goes on in line on the stem's other side, so it may only cross the stem"
NO_TRUSS = "no truss in view hangs where this peduncle leads"
SECOND_CUT = "its truss has a better cut"
NOT_MARKED = "the network marks no place to cut on it"


class NoCut(Exception):
    """There is no safe place to cut. The message is the reason."""


@dataclass(frozen=True)
class Cut:
    xy: tuple[float, float]
    direction: tuple[float, float]
    """Along the stalk, away from the plant."""
