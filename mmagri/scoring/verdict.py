"""Whether a test's results justify a supervised trial on a robot, and if not, what stands in the way.

Each bar is applied to the worse end of a 95% interval, so that a small test cannot pass by luck.
"""

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mmagri.data.samples import Sample
from mmagri.scoring.bootstrap import LEAST_PHOTOS, Estimate, Resamples
from mmagri.scoring.counts import wilson_interval
from mmagri.scoring.outcomes import OutcomeCounts, Outcomes

MOST_REFUSED = 0.1
MOST_HARM, LEAST_CUT_PRECISION, LEAST_SUCCESS = 0.05, 0.8, 0.25
LEAST_PRECISION_AND_RECALL = 0.7
"""For the jobs that do not cut."""

_TEST_MORE = "Test on more labelled photos."
_TRAIN_MORE = "Look at the worst photos below, label more like them, and train again."
_LABEL_HAZARDS = "Test on labels of all that must stay whole, such as main stems, peduncles and fruit."


@dataclass(frozen=True)
class Provenance:
    """What makes a split's metrics better than those to expect on new photos."""

    is_synthetic: bool = False
    chose_model: bool = False
    """The same photos chose the checkpoint or its thresholds."""
    is_training_split: bool = False
    leaked: tuple[str, ...] = ()
    """The names of the photos that are also in `train`, or are copies of one that is."""


@dataclass(frozen=True)
class Objection:
    reason: str
    advice: str


@dataclass(frozen=True)
class Verdict:
    objections: Sequence[Objection]
    """The most urgent comes first."""

    @property
    def is_ready(self) -> bool:
        return not self.objections

    @property
    def next_step(self) -> str:
        if self.is_ready:
            return "Export the model, and try it on the robot with a person at the stop button."
        return self.objections[0].advice

    def __str__(self) -> str:
        if self.is_ready:
            return "Ready for a supervised trial."
        return f"Not ready: {'; '.join(objection.reason for objection in self.objections)}."


def object_to_refusals(reasons: Sequence[str | None]) -> Iterator[Objection]:
    """`reasons` says for each photo why it was refused whole, or is None."""
    refused = Counter(filter(None, reasons))
    if refused.total() > MOST_REFUSED * len(reasons):
        [(commonest, _)] = refused.most_common(1)
        yield Objection(
            f"it refused {refused.total()} of the {len(reasons)} photos, since {commonest}",
            "Fine-tune it on photos like these, with mmagri train --from.",
        )


def object_to_cuts(cuts: Outcomes, threshold: float, sees_all_harm: bool) -> Iterator[Objection]:
    """`cuts` includes those under the `threshold`. Unless `sees_all_harm`, any wrong one may be harmful."""
    counts = cuts.at(threshold)
    if not counts.actual:
        yield Objection("no place to cut is labelled", "Test on photos in which they are labelled.")
    elif not counts.made:
        below = cuts.at(0)
        under = f", and {below.harmful} of the {below.made} cuts under its threshold are harmful"
        yield Objection("it made no cut" + (under if below.harmful else ""), _TRAIN_MORE)
    else:
        yield from _object_to_harm(counts, sees_all_harm)
        precision, success = _share(counts.right, counts.made), _share(counts.right, counts.actual)
        yield from _object_if_under(LEAST_CUT_PRECISION, "precision", precision)
        yield from _object_if_under(LEAST_SUCCESS, "success", success)


def object_to_finds(photos: Sequence[OutcomeCounts]) -> Iterator[Objection]:
    """Judge a job that does not cut, from each photo's counts of objects or of pixels."""
    resamples = Resamples(photos)
    yield from _object_if_under(LEAST_PRECISION_AND_RECALL, "precision", Estimate.of(resamples.precision))
    yield from _object_if_under(LEAST_PRECISION_AND_RECALL, "recall", Estimate.of(resamples.recall))


def object_to_photos(
    samples: Sequence[Sample], classes: Sequence[str], source: Provenance
) -> Iterator[Objection]:
    """Yield what makes these photos unfit to show that a model with these classes is ready."""
    if source.is_training_split or source.leaked:
        yield Objection("it was trained on photos of this test", "Test on photos that it has never seen.")
    if source.is_synthetic:
        yield Objection("the photos are synthetic", "Label photos of your own crop, and train on those.")
    labelled = {label.name for sample in samples for label in sample.labels if not label.ignore}
    if absent := [name for name in classes if name not in labelled]:
        yield Objection(f"no {' or '.join(absent)} is labelled", "Test on photos that show every class.")
    if len(samples) < LEAST_PHOTOS:
        yield Objection(f"the test has under {LEAST_PHOTOS} photos", _TEST_MORE)
    if source.chose_model:
        yield Objection(
            "these photos chose the model or its threshold",
            "Confirm this with mmagri test on photos that played no part in the training.",
        )


def cuts_to_show(harm_share: float, harmful: int) -> int:
    """Return how many cuts in all, with so many harmful ones, bring the interval under `harm_share`."""
    fewest, ample = max(harmful, 1), round(2 * (harmful + 4) / harm_share)
    return bisect.bisect_left(
        range(ample), True, lo=fewest, key=lambda cuts: wilson_interval(harmful, cuts)[1] < harm_share
    )


def _object_to_harm(counts: OutcomeCounts, sees_all_harm: bool) -> Iterator[Objection]:
    suspect = counts.harmful if sees_all_harm else counts.harmful + counts.wrong
    harm = _share(suspect, counts.made)
    if harm.high < MOST_HARM:
        return
    bound = f"up to {harm.high:.1%} may be, and the bar is {MOST_HARM:.0%}"
    if counts.harmful:
        found = f"{counts.harmful} of its {counts.made} cuts {'is' if counts.harmful == 1 else 'are'} harmful"
        if suspect > counts.harmful:
            found += f", and the labels cannot clear {counts.wrong} wrong ones"
        advice = "Do not let this model move a blade. Train on more photos like those of the harmful cuts."
        yield Objection(f"{found}, so {bound}", advice)
    elif suspect:
        reason = f"the labels cannot show whether its {suspect} wrong cuts are harmful, so {bound}"
        yield Objection(reason, _LABEL_HAZARDS)
    else:
        yield Objection(f"{counts.made} cuts are too few to rule out harm: {bound}", _TEST_MORE)


def _object_if_under(bar: float, name: str, share: Estimate) -> Iterator[Objection]:
    if share.value < bar:
        yield Objection(f"its {name} is {share.value:.1%}, under the bar of {bar:.0%}", _TRAIN_MORE)
    elif share.low < bar:
        yield Objection(
            f"its {name} may be as low as {share.low:.1%}, under the bar of {bar:.0%}", _TEST_MORE
        )


def _share(hits: int, trials: int) -> Estimate:
    return Estimate(hits / trials, *wilson_interval(hits, trials))
