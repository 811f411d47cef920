"""The report's opening paragraph: what was tested, what came of it, and what to do next."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mmagri.scoring.counts import wilson_interval
from mmagri.scoring.harm import PARTS
from mmagri.scoring.outcomes import OutcomeCounts, Outcomes
from mmagri.scoring.tables import Cell, interval_text
from mmagri.visualization.mistakes import PART_NAMES

CUTS_FOR_ONE_PERCENT = 381
"""The fewest cuts whose Wilson interval ends under 1% when none of them is harmful."""
_WEAK_SHARE = 0.5
_USE_OR_IMPROVE = (
    "Look at the worst photos below, and label more like them if their mistakes matter to you. "
    "Otherwise export the model and try it on the robot."
)


@dataclass(frozen=True)
class Provenance:
    """What makes a split's metrics better than those to expect on new photos."""

    is_synthetic: bool = False
    chose_model: bool = False
    """The same photos chose the checkpoint and the score threshold."""
    is_training_split: bool = False
    leaked: tuple[str, ...] = ()
    """The names of the photos that are also in `train`, or are copies of one that is."""

    @property
    def was_trained_on(self) -> bool:
        return self.is_training_split or bool(self.leaked)


@dataclass(frozen=True)
class Summary:
    """The paragraph's sentences, in order."""

    tested: str
    outcome: str
    caveats: str
    next_step: str
    is_alarming: bool


def summarise_cuts(
    tested: str,
    cuts: Mapping[str, float],
    outcomes: Outcomes,
    source: Provenance,
    refusals: Sequence[str] = (),
) -> Summary:
    """Sum up a cutting job. `cuts` is from `summarise_matches`, and `outcomes` holds the same cuts.

    `refusals` has the reason for each photo that was refused whole.
    """
    counts = outcomes.at(0)
    can_see_harm = any(cuts[f"labelled_{part}"] for part in PARTS)
    sentences = [f"It refused {_plural(n, 'photo')}: {reason}." for reason, n in Counter(refusals).items()]
    sentences.append(_cuts_made(counts, cuts, can_see_harm))
    if counts.actual:
        places = _plural(counts.actual, "labelled place")
        sentences.append(f"It cut {counts.right} of the {places} ({_share(counts.right, counts.actual)}).")
    else:
        sentences.append("No place to cut is labelled, so success could not be measured.")
    if cuts["derived"]:
        sentences.append(
            f"The labels state no junction or truss for {cuts['derived']} of those places, so a rule derived "
            "them from the masks, and may be wrong."
        )
    if not can_see_harm:
        sentences.append("Harm could not be measured, since no scored label shows what must stay whole.")
    if counts.harmful:
        next_step = _after_harm(outcomes)
    else:
        next_step = _after_doubt(_least_share(counts), source) or _after_no_harm(counts, can_see_harm)
    is_alarming = bool(counts.harmful) or source.was_trained_on
    return Summary(tested, " ".join(sentences), _caveats(source), next_step, is_alarming)


def summarise_objects(
    tested: str, counts: OutcomeCounts, headlines: Mapping[str, Cell], source: Provenance
) -> Summary:
    """Sum up a job that finds single objects. `headlines` are its own metrics, by their titles."""
    if counts.actual:
        labelled = _plural(counts.actual, "labelled object")
        outcome = f"It found {counts.right} of the {labelled} ({_share(counts.right, counts.actual)})."
    else:
        outcome = "No object is labelled, so recall could not be measured."
    if counts.made:
        made = _plural(counts.made, "prediction")
        outcome += f" Of its {made}, {counts.right} matched a label ({_share(counts.right, counts.made)})."
    outcome = f"{outcome} {_as_sentences(headlines)}".rstrip()
    next_step = _after_doubt(_least_share(counts), source) or _USE_OR_IMPROVE
    return Summary(tested, outcome, _caveats(source), next_step, source.was_trained_on)


def summarise_areas(
    tested: str, headlines: Mapping[str, Cell], main_share: float, source: Provenance
) -> Summary:
    """Sum up a job that measures areas. `main_share` is its main metric, from 0 to 1."""
    next_step = _after_doubt(main_share, source) or _USE_OR_IMPROVE
    return Summary(tested, _as_sentences(headlines), _caveats(source), next_step, source.was_trained_on)


def _as_sentences(headlines: Mapping[str, Cell]) -> str:
    sentences = []
    for title, cell in headlines.items():
        sentences.append(f"{title}: {cell.text}" + (f" ({cell.note})." if cell.note else "."))
    return " ".join(sentences)


def _cuts_made(counts: OutcomeCounts, cuts: Mapping[str, float], can_see_harm: bool) -> str:
    if not counts.made:
        return "It made no cut."
    text = (
        f"It made {_plural(counts.made, 'cut')}: {counts.right} right ({_share(counts.right, counts.made)})"
    )
    wrong_share = _share(counts.wrong, counts.made)
    if not can_see_harm:
        return f"{text} and {counts.wrong} wrong ({wrong_share})."
    text += f", {counts.wrong} wrong but harmless ({wrong_share}), "
    text += f"and {counts.harmful} harmful ({_share(counts.harmful, counts.made)})"
    if counts.harmful:
        hits = [f"{cuts[f'on_{part}']} on {PART_NAMES[part]}" for part in PARTS if cuts[f"on_{part}"]]
        return f"{text}: {', '.join(hits)}."
    labelled = [PART_NAMES[part] for part in PARTS if cuts[f"labelled_{part}"]]
    return f"{text}, where harmful means on {' or '.join(labelled)}."


def _caveats(source: Provenance) -> str:
    sentences = []
    if source.is_training_split:
        sentences.append("The model was trained on these photos, so the numbers say nothing about new ones.")
    elif source.leaked:
        names = ", ".join(source.leaked[:3]) + (", ..." if len(source.leaked) > 3 else "")
        sentences.append(
            f"The split leaks from train: the model has seen {len(source.leaked)} of these photos, or copies "
            f"of them ({names}), so the numbers are too good."
        )
    if source.is_synthetic:
        sentences.append("The photos are synthetic, so the numbers say little about real plants.")
    if source.chose_model:
        sentences.append(
            "These photos also chose the checkpoint and its threshold, which flatters it a little."
        )
    return " ".join(sentences)


def _after_harm(outcomes: Outcomes) -> str:
    text = (
        "Do not let this model move a blade. Look at the harmful cuts below, and train on more such photos."
    )
    clear = (math.floor(100 * max(outcomes.harmful_scores())) + 1) / 100
    right = outcomes.at(clear).right
    if right > _WEAK_SHARE * outcomes.at(0).right:
        text += (
            f" A threshold of {clear:.2f} would remove them here and keep {_plural(right, 'right cut')}, "
            "which only new photos can confirm."
        )
    return text


def _least_share(counts: OutcomeCounts) -> float | None:
    """Return the lower of success and precision, or None without labels."""
    return counts.right / max(counts.actual, counts.made) if counts.actual else None


def _after_doubt(share: float | None, source: Provenance) -> str | None:
    """Return what must be done before the numbers can be relied on, if anything."""
    if source.was_trained_on:
        return "Test on photos that the model has never seen."
    if share is None:
        return "Test on photos in which the model's classes are labelled."
    if share < _WEAK_SHARE:
        return (
            "The model is weak. Look at the worst photos below, label more like them, and train for longer."
        )
    if source.is_synthetic:
        return "Label photos of your own crop, and train and test on those."
    if source.chose_model:
        return "Confirm this with mmagri test on photos that played no part in the training."
    return None


def _after_no_harm(counts: OutcomeCounts, can_see_harm: bool) -> str:
    if not can_see_harm:
        return "Before a blade moves, test on labels of what must stay whole, such as main stems or fruit."
    if counts.made < CUTS_FOR_ONE_PERCENT:
        return (
            f"Test on more photos, or try the robot with its blade off: it takes {CUTS_FOR_ONE_PERCENT} cuts "
            "without harm to show that under 1% are harmful."
        )
    return "Export the model, and try it on the robot with a person at the stop button."


def _share(hits: int, trials: int) -> str:
    return f"{hits / trials:.0%}; interval {interval_text(*wilson_interval(hits, trials))}"


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
