"""How many cuts or objects are right, wrong and harmful at any score threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import Self

from mmagri.scoring.cut_matches import CutMatches
from mmagri.scoring.matching import Matches

RIGHT, WRONG, HARMFUL = "right", "wrong", "harmful"


@dataclass(frozen=True)
class Counts:
    right: int
    wrong: int
    harmful: int
    actual: int
    """The labelled places or objects."""

    @property
    def made(self) -> int:
        return self.right + self.wrong + self.harmful


@dataclass(frozen=True)
class Outcomes:
    scored: list[tuple[float, str]]
    """The score of each cut or object, and whether it is `RIGHT`, `WRONG` or `HARMFUL`."""
    actual: int

    @classmethod
    def of_cuts(cls, photos: Sequence[CutMatches]) -> Self:
        """Collect cuts that all have a score."""
        cuts = []
        for photo in photos:
            cuts += [(cut, RIGHT) for cut in photo.right] + [(cut, WRONG) for cut in photo.false]
            cuts += [(cut, HARMFUL) for cut, _ in photo.harmful]
        return cls([(cut.score or 0, outcome) for cut, outcome in cuts], sum(x.actual for x in photos))

    @classmethod
    def of_objects(cls, photos: Sequence[Matches]) -> Self:
        scored = []
        for photo in photos:
            for instance, partner in zip(photo.instances, photo.partners, strict=True):
                scored.append((instance.score, WRONG if partner is None else RIGHT))
        return cls(scored, sum(len(photo.labels) for photo in photos))

    def at(self, threshold: float) -> Counts:
        kept = [outcome for score, outcome in self.scored if score >= threshold]
        return Counts(kept.count(RIGHT), kept.count(WRONG), kept.count(HARMFUL), self.actual)

    def harmful_scores(self) -> list[float]:
        return [score for score, outcome in self.scored if outcome == HARMFUL]
