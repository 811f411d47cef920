"""What a cut must not land on, read from a photo's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mmagri.data.samples import Label
from mmagri.jobs.base import role_named
from mmagri.masks import Mask
from mmagri.roles import FRUIT, KEEP_OUT, MAIN_STEM, PEDUNCLE, RACHIS, TRUSS_ROLES

OTHER = "other"
PARTS = (MAIN_STEM, PEDUNCLE, RACHIS, OTHER)
"""What harmful cuts are counted by. Where labels overlap, the first of these counts."""


@dataclass(frozen=True)
class Hazard:
    """A labelled region in which a cut is harmful."""

    part: str
    mask: Mask


def find_hazards(
    labels: Sequence[Label], roles: Mapping[str, str], parts: Sequence[str] = PARTS
) -> list[Hazard]:
    """Return the labelled masks of `parts`, crowds included. A box does not say what lies under a point."""
    hazards = []
    for label in labels:
        part = _part_of(label.name, roles.get(label.name))
        if part and part in parts and (mask := label.mask()):
            hazards.append(Hazard(part, mask))
    return hazards


def part_at(xy: Sequence[float], hazards: Sequence[Hazard]) -> str | None:
    """Return the part that a cut at `xy` would harm, or None."""
    hit = [hazard.part for hazard in hazards if hazard.mask.contains(xy)]
    return min(hit, key=PARTS.index, default=None)


def _part_of(name: str, role: str | None) -> str | None:
    if role in PARTS:
        return role
    # The name counts too, so that a model which knows no peduncles is still blamed for cutting one.
    by_name = role_named(name)
    if role in (None, KEEP_OUT) and by_name in (MAIN_STEM, PEDUNCLE, RACHIS):
        return by_name
    return OTHER if role in (KEEP_OUT, FRUIT, *TRUSS_ROLES) else None
