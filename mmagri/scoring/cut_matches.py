"""What became of a photo's cuts."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from mmagri.results import Target
from mmagri.roles import MAIN_STEM
from mmagri.scoring.counts import precision_recall_f1, prefixed, share_with_interval
from mmagri.scoring.harm import PARTS

THICK_PX = 12


@dataclass(frozen=True)
class Place:
    """A labelled place that should be cut."""

    xy: tuple[float, float]
    cut: Target | None = None
    """The right cut that it got. None if it was missed."""
    width_px: float | None = None
    """Its stalk's mean width, as it would be in a photo whose long side is 960 px."""
    is_derived: bool = False
    """Whether a rule found it from the masks, since the labels state no junction or truss."""
    has_own_box: bool = False
    """In picking, whether its cut names a box that matches the labelled truss."""


@dataclass(frozen=True)
class CutMatches:
    """One photo's cuts. Each is right, false or harmful, or none of them if an ignore label excuses it."""

    places: list[Place] = field(default_factory=list)
    false: list[Target] = field(default_factory=list)
    """Wrong but harmless to the plant, as is a second cut for one place."""
    harmful: list[tuple[Target, str]] = field(default_factory=list)
    """Each with what it hit: one of `harm.PARTS`."""
    labelled_parts: list[str] = field(default_factory=list)
    """The part of each labelled hazard. Harm to a part that is never labelled cannot be measured."""

    @property
    def right(self) -> list[Target]:
        return [place.cut for place in self.places if place.cut]

    @property
    def wrong(self) -> list[Target]:
        return [*self.false, *(cut for cut, _ in self.harmful)]

    @property
    def missed(self) -> list[tuple[float, float]]:
        return [place.xy for place in self.places if not place.cut]

    @property
    def distances(self) -> list[float]:
        """From each right cut to its place, in pixels."""
        return [math.dist(place.cut.xy, place.xy) for place in self.places if place.cut]

    @property
    def points(self) -> int:
        return len(self.right) + len(self.false) + len(self.harmful)

    @property
    def actual(self) -> int:
        return len(self.places)


def summarise_matches(matches: Sequence[CutMatches]) -> dict[str, float]:
    """Return the cut metrics of docs/scoring.md that all cutting jobs share. A count is an int."""
    right = sum(len(image.right) for image in matches)
    points, actual = sum(image.points for image in matches), sum(image.actual for image in matches)
    harm = Counter(part for image in matches for _, part in image.harmful)
    labelled = Counter(part for image in matches for part in image.labelled_parts)
    return {
        **share_with_interval("success", right, actual),
        **share_with_interval("precision", right, points),
        "f1": precision_recall_f1(right, points, actual)["f1"],
        "right": right,
        "false": sum(len(image.false) for image in matches),
        "harmful": harm.total(),
        "points": points,
        "actual": actual,
        "derived": sum(place.is_derived for image in matches for place in image.places),
        "on_keep_out": harm.total() - harm[MAIN_STEM],
        **{f"on_{part}": harm[part] for part in PARTS},
        **{f"labelled_{part}": labelled[part] for part in PARTS},
    }


def summarise_by_width(matches: Sequence[CutMatches]) -> dict[str, float]:
    """Return the success on stalks under `THICK_PX` wide (`thin/`), and on the others (`thick/`)."""
    places = [place for image in matches for place in image.places]
    metrics: dict[str, float] = {}
    for name, is_thick in (("thin", False), ("thick", True)):
        cuts = [x.cut for x in places if x.width_px is not None and (x.width_px >= THICK_PX) == is_thick]
        right = sum(cut is not None for cut in cuts)
        counts = {"right": right, "actual": len(cuts)}
        metrics |= prefixed(name, share_with_interval("success", right, len(cuts)) | counts)
    return metrics
