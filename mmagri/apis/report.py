"""The report of `train` and `test`: a job's results on one split, gathered for the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmagri.data.samples import Sample
from mmagri.results import SCORE_FLOOR, Predictions, Result
from mmagri.roles import MAIN_STEM, PEDUNCLE
from mmagri.scoring import Scorer
from mmagri.scoring.cut_matches import summarise_matches
from mmagri.scoring.cut_scorer import CutScorer
from mmagri.scoring.matching import match_instances
from mmagri.scoring.outcomes import Outcomes
from mmagri.scoring.tables import breakdown_tables, headline_cells, metric_cell
from mmagri.scoring.verdict import (
    Objection,
    Provenance,
    Verdict,
    object_to_cuts,
    object_to_finds,
    object_to_photos,
    object_to_refusals,
)
from mmagri.visualization.charts import Chart, precision_recall_charts, threshold_chart, training_charts
from mmagri.visualization.mistakes import cut_mistakes, object_mistakes
from mmagri.visualization.report import Report, ScoredPhoto, ThresholdRow
from mmagri.visualization.summary import describe_caveats, describe_cuts, describe_metrics, describe_objects

PRECISIONS = (0.85, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Subject:
    """What was tested."""

    model: Path
    data: Path
    split: str
    provenance: Provenance
    facts: Mapping[str, object] = field(default_factory=dict)
    """How the run was made, by the keys of `metrics.json`."""


@dataclass(frozen=True)
class _Findings:
    """The parts of a report that differ between the jobs that cut and the others."""

    outcome: str
    objections: list[Objection]
    photos: list[ScoredPhoto]
    outcomes: Outcomes
    """Those under the threshold too."""
    shows_harm: bool = False
    charts: Sequence[Chart] = ()


def build_report(
    subject: Subject,
    scorer: Scorer,
    samples: Sequence[Sample],
    predictions: Predictions,
    metrics: Mapping[str, float],
    history: Sequence[Mapping[str, float]] = (),
) -> Report:
    """Gather the report. Rows of `history` hold "minutes", with "loss" and "lr" or a validation's metrics."""
    card, threshold, data_name = scorer.card, scorer.threshold, subject.data.resolve().name
    results = list(scorer.results(samples, predictions))
    if isinstance(scorer, CutScorer):
        found = _cut_findings(scorer, samples, predictions, results)
    else:
        found = _object_findings(scorer, samples, predictions, results, metrics)
    objections = [
        *object_to_refusals([result.refused for result in results]),
        *found.objections,
        *object_to_photos(samples, card.classes, subject.provenance),
    ]
    tested = (
        f"The {card.job or 'instance'} model {subject.model} was tested on {len(samples):,} "
        f"photo{'' if len(samples) == 1 else 's'} of {data_name} (split: {subject.split})."
    )
    is_cutting = isinstance(scorer, CutScorer)
    names = ("Success" if is_cutting else "Recall", "Precision")
    return Report(
        title=f"{card.job or 'instances'}: {data_name}, {subject.split}",
        verdict=Verdict(objections),
        summary=f"{tested} {found.outcome}",
        caveats=describe_caveats(subject.provenance),
        headlines=headline_cells(metrics, scorer.headlines),
        photos=found.photos,
        draw_job=scorer.job.draw,
        is_cutting=is_cutting,
        shows_harm=found.shows_harm,
        threshold_chart=threshold_chart(found.outcomes, names, threshold, min(SCORE_FLOOR, threshold)),
        threshold_rows=_threshold_rows(found.outcomes, threshold),
        tables=scorer.tables(metrics),
        wide_tables=breakdown_tables(metrics, scorer.headlines),
        charts=[*training_charts(history), *found.charts],
        facts={key.replace("_", " "): _as_text(value) for key, value in subject.facts.items() if value},
    )


def _as_text(fact: object) -> str:
    if isinstance(fact, Mapping):
        return ", ".join(f"{key}={value}" for key, value in fact.items())
    return ", ".join(fact) if isinstance(fact, list | tuple) else str(fact)


def _threshold_rows(outcomes: Outcomes, own_threshold: float) -> list[ThresholdRow]:
    rows = [ThresholdRow("This test's", own_threshold, outcomes.at(own_threshold))]
    for precision in PRECISIONS:
        threshold = outcomes.lowest_threshold(precision)
        counts = None if threshold is None else outcomes.at(threshold)
        rows.append(ThresholdRow(f"For {precision:.0%} precision", threshold, counts))
    return rows


def _cut_findings(
    scorer: CutScorer, samples: Sequence[Sample], predictions: Predictions, results: Sequence[Result]
) -> _Findings:
    cuts = [scorer.matcher_for(sample)(result) for sample, result in zip(samples, results, strict=True)]
    without_threshold = scorer.with_card(cut_threshold=0.0).match_all(samples, predictions)
    photos = [
        ScoredPhoto(sample, result, cut_mistakes(sample, result, made, weak), [x.xy for x in made.places])
        for sample, result, made, weak in zip(samples, results, cuts, without_threshold, strict=True)
    ]
    # Only cuts under the threshold are added, so the chart extends left and agrees with the counts.
    below = [scored for scored in Outcomes.of_cuts(without_threshold).scored if scored[0] < scorer.threshold]
    outcomes = Outcomes.of_cuts(cuts)
    outcomes = replace(outcomes, scored=outcomes.scored + below)

    # Where no peduncle is labelled, a wrong cut may lie on one.
    parts = {part for photo in cuts for part in photo.labelled_parts}
    sees_all_harm = MAIN_STEM in parts and PEDUNCLE in (*parts, *scorer.job.roles.values())
    outcome = describe_cuts(summarise_matches(cuts), [result.refused for result in results], sees_all_harm)
    objections = list(object_to_cuts(outcomes, scorer.threshold, sees_all_harm))
    return _Findings(outcome, objections, photos, outcomes, shows_harm=bool(parts))


def _object_findings(
    scorer: Scorer,
    samples: Sequence[Sample],
    predictions: Predictions,
    results: Sequence[Result],
    metrics: Mapping[str, float],
) -> _Findings:
    threshold, masks = scorer.threshold, scorer.card.has_masks
    matches = [
        match_instances(sample, found, masks) for sample, found in zip(samples, predictions, strict=True)
    ]
    photos = [
        ScoredPhoto(sample, result, object_mistakes(matched, threshold, masks))
        for sample, result, matched in zip(samples, results, matches, strict=True)
    ]
    outcomes = Outcomes.of_objects(matches)
    own = {
        title: metric_cell(metrics, key)
        for key, title in list(scorer.headlines.items())[:3]
        if key in metrics
    }
    if scorer.unit == "objects":
        outcome = f"{describe_objects(outcomes.at(threshold))} {describe_metrics(own)}".rstrip()
    else:
        outcome = describe_metrics(own or {"Pixel IoU": metric_cell(metrics, "pixel/iou")})
    objections = list(object_to_finds(list(map(scorer.count_photo, samples, predictions))))
    if scorer.job.gives_cuts:
        objections.append(Objection("its cuts were not scored", "Register a CutScorer for this job."))
    return _Findings(outcome, objections, photos, outcomes, charts=precision_recall_charts(matches))
