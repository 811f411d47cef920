"""The report of `train` and `test`: a job's results on one split, gathered for the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmagri.data.samples import Sample
from mmagri.results import SCORE_FLOOR, Predictions, Result
from mmagri.scoring import Scorer
from mmagri.scoring.cut_matches import CutMatches, summarise_matches
from mmagri.scoring.cut_scorer import CutScorer
from mmagri.scoring.matching import match_instances
from mmagri.scoring.outcomes import Outcomes
from mmagri.scoring.tables import breakdown_tables, headline_cells, metric_cell
from mmagri.visualization.charts import Chart, precision_recall_charts, threshold_chart, training_charts
from mmagri.visualization.mistakes import cut_mistakes, object_mistakes
from mmagri.visualization.report import Report, ScoredPhoto
from mmagri.visualization.summary import (
    Provenance,
    Summary,
    summarise_areas,
    summarise_cuts,
    summarise_objects,
)

_TABLE_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_OBJECT_METRICS = ("mask/ap", "mask/ap50", "box/ap", "box/ap50")


@dataclass(frozen=True)
class Subject:
    """What was tested."""

    model: Path
    data: Path
    split: str
    provenance: Provenance


@dataclass(frozen=True)
class _Findings:
    """The parts of a report that differ between the jobs that cut and the others."""

    summary: Summary
    photos: list[ScoredPhoto]
    outcomes: Outcomes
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
    data_name = subject.data.resolve().name
    intro = (
        f"The {scorer.card.job or 'instance'} model {subject.model} was tested on {len(samples):,} "
        f"photo{'' if len(samples) == 1 else 's'} of {data_name} (split: {subject.split})."
    )
    results, cuts = list(scorer.results(samples, predictions)), []
    if isinstance(scorer, CutScorer):
        threshold = scorer.card.cut_threshold
        cuts = [scorer.matcher_for(sample)(result) for sample, result in zip(samples, results, strict=True)]
        found = _cut_findings(intro, subject.provenance, scorer, samples, predictions, results, cuts)
    else:
        threshold = scorer.card.score_threshold
        found = _object_findings(intro, subject.provenance, scorer, samples, predictions, results, metrics)
    names = ("Success" if cuts else "Recall", "Precision")
    return Report(
        title=f"{scorer.card.job or 'instances'}: {data_name}, {subject.split}",
        summary=found.summary,
        headlines=headline_cells(metrics, scorer.headlines),
        photos=found.photos,
        draw_job=scorer.job.draw,
        is_cutting=bool(cuts),
        shows_harm=any(photo.labelled_parts for photo in cuts),
        threshold_chart=threshold_chart(found.outcomes, names, threshold, min(SCORE_FLOOR, threshold)),
        threshold_counts={x: found.outcomes.at(x) for x in sorted({threshold, *_TABLE_THRESHOLDS})},
        tables=scorer.tables(metrics),
        wide_tables=breakdown_tables(metrics, scorer.headlines),
        charts=[*training_charts(history), *found.charts],
        facts={
            "model": str(subject.model),
            "data": str(subject.data),
            "score threshold of cuts" if cuts else "score threshold": f"{threshold:g}",
            "metric that chooses the checkpoint": scorer.main_metric(),
        },
    )


def _cut_findings(
    intro: str,
    provenance: Provenance,
    scorer: CutScorer,
    samples: Sequence[Sample],
    predictions: Predictions,
    results: Sequence[Result],
    cuts: Sequence[CutMatches],
) -> _Findings:
    threshold = scorer.card.cut_threshold
    without_threshold = scorer.with_card(cut_threshold=0.0).match_all(samples, predictions)
    photos = [
        ScoredPhoto(sample, result, cut_mistakes(sample, result, made, weak), [x.xy for x in made.places])
        for sample, result, made, weak in zip(samples, results, cuts, without_threshold, strict=True)
    ]
    outcomes = Outcomes.of_cuts(cuts)
    # Only cuts under the threshold are added, so the chart extends left and agrees with the counts.
    below = [scored for scored in Outcomes.of_cuts(without_threshold).scored if scored[0] < threshold]
    refusals = [result.refused for result in results if result.refused]
    summary = summarise_cuts(intro, summarise_matches(cuts), outcomes, provenance, refusals)
    return _Findings(summary, photos, replace(outcomes, scored=outcomes.scored + below))


def _object_findings(
    intro: str,
    provenance: Provenance,
    scorer: Scorer,
    samples: Sequence[Sample],
    predictions: Predictions,
    results: Sequence[Result],
    metrics: Mapping[str, float],
) -> _Findings:
    threshold, masks = scorer.card.score_threshold, scorer.card.has_masks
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
    if scorer.main_metric() in _OBJECT_METRICS:
        summary = summarise_objects(intro, outcomes.at(threshold), own, provenance)
    else:
        own = own or {"Pixel IoU": metric_cell(metrics, "pixel/iou")}
        summary = summarise_areas(intro, own, metrics.get(scorer.main_metric(), 0), provenance)
    return _Findings(summary, photos, outcomes, precision_recall_charts(matches))
