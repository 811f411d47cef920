"""How many cuts or objects are right, wrong and harmful at any score threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from mmagri.scoring.cut_matches import CutMatches
from mmagri.scoring.matching import Matches

RIGHT, WRONG, HARMFUL = "right", "wrong", "harmful"


@dataclass(frozen=True)
class OutcomeCounts:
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
    def of_objects(cls, photos: Sequence[Matches], classes: Sequence[str] | None = None) -> Self:
        """Collect the objects of `classes`, by default of all."""
        scored, actual = [], 0
        for photo in photos:
            actual += sum(classes is None or label.name in classes for label in photo.labels)
            for instance, partner in zip(photo.instances, photo.label_indices, strict=True):
                if classes is None or instance.label in classes:
                    scored.append((instance.score, WRONG if partner is None else RIGHT))
        return cls(scored, actual)

    def at(self, threshold: float) -> OutcomeCounts:
        kept = [outcome for score, outcome in self.scored if score >= threshold]
        return OutcomeCounts(kept.count(RIGHT), kept.count(WRONG), kept.count(HARMFUL), self.actual)

    def right_and_wrong_scores(self) -> tuple[list[float], list[float]]:
        """The harmful ones are among the wrong."""
        right = [score for score, outcome in self.scored if outcome == RIGHT]
        return right, [score for score, outcome in self.scored if outcome != RIGHT]

    def harmful_scores(self) -> list[float]:
        return [score for score, outcome in self.scored if outcome == HARMFUL]

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each distinct score from the highest, with the precision and the recall down to it."""
        scores = np.array([score for score, _ in self.scored])
        is_right = np.array([outcome == RIGHT for _, outcome in self.scored])
        negated, ranks, counts = np.unique(-scores, return_inverse=True, return_counts=True)
        rights = np.bincount(ranks, is_right).cumsum()
        return -negated, rights / counts.cumsum(), rights / max(self.actual, 1)

    def average_precision(self) -> float:
        """Return the area under the curve of precision over recall, as Pascal VOC interpolates it."""
        _, precisions, recalls = self.curve()
        best_beyond = np.maximum.accumulate(precisions[::-1])[::-1]
        return float(best_beyond @ np.diff(recalls, prepend=0))

    def lowest_threshold(self, precision: float) -> float | None:
        """Return the lowest threshold, in thousandths, that gives this precision, or None if none does."""
        scores, precisions, _ = self.curve()
        for score in scores[precisions >= precision][::-1]:
            threshold = math.floor(1000 * score) / 1000
            counts = self.at(threshold)  # rounding down may let another in
            if counts.right / counts.made >= precision:
                return threshold
        return None

    def success_at(self, precision: float) -> float:
        """Return the greatest recall of any threshold that gives this precision."""
        _, precisions, recalls = self.curve()
        return float(recalls[precisions >= precision].max(initial=0))
