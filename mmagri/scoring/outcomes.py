"""How many cuts or objects are right, wrong and harmful at any score threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from mmagri.scoring.counts import ratio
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

    def average_precision(self) -> float:
        """Return the area under the curve of precision over success, as Pascal VOC interpolates it."""
        rights, precisions = self._ranked()
        best_beyond = np.maximum.accumulate(precisions[::-1])[::-1]
        return ratio(best_beyond @ np.diff(rights, prepend=0), self.actual)

    def success_at(self, precision: float) -> float:
        """Return the greatest success of any threshold that gives this precision."""
        rights, precisions = self._ranked()
        return ratio(rights[precisions >= precision].max(initial=0), self.actual)

    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the number that are right and the precision, at each distinct score from the highest."""
        scores = np.array([score for score, _ in self.scored])
        is_right = np.array([outcome == RIGHT for _, outcome in self.scored])
        _, ranks = np.unique(-scores, return_inverse=True)
        rights = np.bincount(ranks, is_right).cumsum()
        return rights, rights / np.bincount(ranks).cumsum()
