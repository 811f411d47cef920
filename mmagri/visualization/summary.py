"""The sentences of the report's opening paragraph: what came of a test, and what flatters it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mmagri.scoring.counts import wilson_interval
from mmagri.scoring.harm import PARTS
from mmagri.scoring.outcomes import OutcomeCounts
from mmagri.scoring.tables import Cell, interval_text
from mmagri.scoring.verdict import Provenance, cuts_to_show
from mmagri.visualization.mistakes import PART_NAMES


def describe_cuts(cuts: Mapping[str, float], refusals: Sequence[str | None], sees_all_harm: bool) -> str:
    """`cuts` is from `summarise_matches`. `refusals` says for each photo why it was refused, or is None."""
    right, made, actual, harmful = (int(cuts[key]) for key in ("right", "points", "actual", "harmful"))
    labelled_parts = [PART_NAMES[part] for part in PARTS if cuts[f"labelled_{part}"]]
    refused = Counter(filter(None, refusals))
    sentences = [f"It refused {_plural(count, 'photo')}: {reason}." for reason, count in refused.items()]
    sentences.append(_cuts_made(cuts, labelled_parts, sees_all_harm) if made else "It made no cut.")
    if actual:
        sentences.append(
            f"It cut {right} of the {_plural(actual, 'labelled place')} ({_share(right, actual)})."
        )
    else:
        sentences.append("No place to cut is labelled, so success could not be measured.")
    if cuts["derived"]:
        sentences.append(
            f"The labels state no junction or truss for {cuts['derived']} of those places, so a rule derived "
            "them from the masks, and may be wrong."
        )
    if not labelled_parts:
        sentences.append("Harm could not be measured, since no scored label shows what must stay whole.")
    elif (lacking := cuts_to_show(0.01, harmful) - made) > 0:
        sentences.append(
            f"It would take {_plural(lacking, 'more cut')} without harm to show that under 1% are harmful."
        )
    return " ".join(sentences)


def describe_objects(counts: OutcomeCounts) -> str:
    if counts.actual:
        labelled = _plural(counts.actual, "labelled object")
        text = f"It found {counts.right} of the {labelled} ({_share(counts.right, counts.actual)})."
    else:
        text = "No object is labelled, so recall could not be measured."
    if counts.made:
        made = _plural(counts.made, "prediction")
        text += f" Of its {made}, {counts.right} matched a label ({_share(counts.right, counts.made)})."
    return text


def describe_metrics(cells: Mapping[str, Cell]) -> str:
    """Give each metric, by its title, a sentence."""
    sentences = []
    for title, cell in cells.items():
        sentences.append(f"{title}: {cell.text}" + (f" ({cell.note})." if cell.note else "."))
    return " ".join(sentences)


def describe_caveats(source: Provenance) -> str:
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
            "These photos also chose the checkpoint or its threshold, which flatters it a little."
        )
    return " ".join(sentences)


def _cuts_made(cuts: Mapping[str, float], labelled_parts: Sequence[str], sees_all_harm: bool) -> str:
    right, wrong, harmful, made = (int(cuts[key]) for key in ("right", "false", "harmful", "points"))
    text = f"It made {_plural(made, 'cut')}: {right} right ({_share(right, made)})"
    if not labelled_parts:
        return f"{text} and {wrong} wrong ({_share(wrong, made)})."
    text += f", {wrong} wrong{' but harmless' if sees_all_harm else ''} ({_share(wrong, made)}), "
    text += f"and {harmful} harmful ({_share(harmful, made)})"
    if harmful:
        hits = [f"{cuts[f'on_{part}']} on {PART_NAMES[part]}" for part in PARTS if cuts[f"on_{part}"]]
        return f"{text}: {', '.join(hits)}."
    return f"{text}, where harmful means on {' or '.join(labelled_parts)}."


def _share(hits: int, trials: int) -> str:
    return f"{hits / trials:.0%}; interval {interval_text(*wilson_interval(hits, trials))}"


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
