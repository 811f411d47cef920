"""Which of two models is better on the same photos, by a paired bootstrap over the photos."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from mmagri.scoring.bootstrap import LEAST_PHOTOS, Estimate, Resamples
from mmagri.scoring.outcomes import OutcomeCounts

PhotoCounts = Mapping[str, OutcomeCounts]
"""By the photos' names."""
Winner = Literal["model", "other"]

MOST_PHOTOS_LISTED = 6


@dataclass(frozen=True)
class Comparison:
    """Each model acts at its own threshold. A difference is the model's value less the other's."""

    photos: int
    f1: float
    other_f1: float
    f1_difference: Estimate
    harmful_difference: Estimate
    better: Winner | None
    """The one that is clearly ahead in F1 or in harm, and not clearly behind in the other."""
    differing_photos: Mapping[str, tuple[OutcomeCounts, OutcomeCounts]]
    """The model's counts and the other's, on the photos where they differ most."""

    def __str__(self) -> str:
        if self.photos < LEAST_PHOTOS:
            return f"F1 {self.f1:.1%} against {self.other_f1:.1%}. It takes {LEAST_PHOTOS} photos to compare."
        f1, harm = self.f1_difference, self.harmful_difference
        if self.better:
            conclusion = f"{'This' if self.better == 'model' else 'The other'} model is better"
        elif f1.low > 0 or f1.high < 0:
            conclusion = (
                f"{'This' if f1.low > 0 else 'The other'} model has the better F1, but does more harm"
            )
        else:
            conclusion = "Neither model is clearly better"
        text = (
            f"{conclusion}: F1 {self.f1:.1%} against {self.other_f1:.1%} (the difference lies from "
            f"{100 * f1.low:+.1f} to {100 * f1.high:+.1f} points)"
        )
        if harm.low or harm.high:
            text += f", and {harm.value:+.0f} harmful cuts (from {harm.low:+.0f} to {harm.high:+.0f})"
        return f"{text}."


def compare_models(model: PhotoCounts, other: PhotoCounts) -> Comparison:
    """Compare the counts of two models on the same photos."""
    pairs = {name: (counts, other[name]) for name, counts in model.items()}
    ours, theirs = (Resamples(photos) for photos in zip(*pairs.values(), strict=True))
    f1, harm = Estimate.of(ours.f1 - theirs.f1), Estimate.of(ours.harmful - theirs.harmful)
    is_ahead, is_behind = f1.low > 0 or harm.high < 0, f1.high < 0 or harm.low > 0
    better: Winner | None = None
    if is_ahead != is_behind and len(pairs) >= LEAST_PHOTOS:
        better = "model" if is_ahead else "other"

    differing = [name for name, (one, another) in pairs.items() if one != another]
    differing.sort(key=lambda name: _difference(*pairs[name]), reverse=True)
    listed = {name: pairs[name] for name in differing[:MOST_PHOTOS_LISTED]}
    return Comparison(len(pairs), float(ours.f1[0]), float(theirs.f1[0]), f1, harm, better, listed)


def _difference(one: OutcomeCounts, other: OutcomeCounts) -> tuple[int, int]:
    """Harm ranks first."""
    return abs(one.harmful - other.harmful), abs(one.right - other.right) + abs(one.wrong - other.wrong)
