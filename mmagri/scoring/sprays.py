"""How well a spray plan wets the labelled canopy, and how well the crowns' forms are told apart."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from mmagri.data.samples import Sample
from mmagri.geometry.spraying import Boom, plan_spray
from mmagri.jobs.spraying import Spraying
from mmagri.results import Instance, Predictions
from mmagri.scoring.areas import LabelledArea, united
from mmagri.scoring.average_precision import average_precision
from mmagri.scoring.counts import indices_by_condition, overall_and_by_condition, ratio
from mmagri.scoring.glossary import titles_of
from mmagri.scoring.matching import match_instances
from mmagri.scoring.scorer import Scorer, register_scorer
from mmagri.scoring.tables import Table, metric_table, names_between
from mmagri.scoring.thresholds import FINE_THRESHOLDS, sweep_thresholds

MISSED_CANOPY_WEIGHT = 4
"""An unsprayed point of canopy shelters pests, so it costs as much as this many points of the saving."""
NO_CROWN = "(none)"

SprayCounts = Mapping[str, float]


@register_scorer(Spraying)
class SprayScorer(Scorer):
    job: Spraying
    headlines = {
        "spray/covered": "Canopy covered",
        "spray/saved": "Spray saved",
        "spray/saving_ratio": "Share of the labels' saving",
        "crown/accuracy": "Crown pixel accuracy",
        "form/accuracy": "Forms right",
        "mask/ap50": "Mask AP50",
    }

    def main_metric(self) -> str:
        """The plan's score is blind to forms, so AP leads where a model has some to tell apart."""
        has_forms = len(self.job.forms) > 1 and self.card.output != "semantic"
        return super().main_metric() if has_forms else "spray/score"

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions) -> float:
        """Return the threshold with the best `spray/score`."""
        counters = (_SprayCounter(sample, self.job.forms, self.job.settings) for sample in samples)
        return sweep_thresholds(
            FINE_THRESHOLDS, predictions, counters, lambda counts: _summarise_plans(counts)["score"]
        )

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        kept, forms, masks = self.above_threshold(predictions), self.job.forms, self.card.has_masks
        metrics = score_sprays(samples, kept, forms, self.job.settings)
        if len(forms) > 1:
            metrics |= score_forms(samples, kept, forms, masks)
        return metrics | ap_by_condition(samples, predictions, self.card.classes, masks)

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        return [
            *metric_table("The spray plan", metrics, titles_of("spray"), {"spray/": "All photos"}),
            *metric_table("Crown against background", metrics, titles_of("crown"), {"crown/": "All photos"}),
            *confusion_table(metrics),
        ]


class _SprayCounter:
    """Counts for one photo, which add up over many."""

    def __init__(self, sample: Sample, names: Collection[str], boom: Boom) -> None:
        self.size_wh, self.boom, self.truth = sample.size_wh, boom, LabelledArea(sample, names)
        ideal = plan_spray(self.truth.regions, self.size_wh, boom)
        self.own = {
            "pixels": self.truth.scored_pixels,
            "canopy": self.truth.mask.area,
            "wetted_by_labels": ideal.wetted(self.truth.mask),
            "saved_by_labels": ideal.saved,
        }

    def __call__(self, instances: Sequence[Instance]) -> SprayCounts:
        crowns = self.truth.scored(instances)
        plan, found = plan_spray(crowns, self.size_wh, self.boom), united(crowns)
        return self.own | {
            "wetted": plan.wetted(self.truth.mask),
            "saved": plan.saved,
            "found": found.area,
            "shared": found.overlap(self.truth.mask),
        }


def score_sprays(
    samples: Sequence[Sample], kept: Predictions, names: Collection[str], boom: Boom
) -> dict[str, float]:
    """Compute the plans' metrics under `spray/`, and the canopy's pixel metrics under `crown/`."""
    counts = [_SprayCounter(sample, names, boom)(found) for sample, found in zip(samples, kept, strict=True)]
    metrics = overall_and_by_condition("spray", samples, counts, _summarise_plans)
    metrics |= overall_and_by_condition("crown", samples, counts, _summarise_pixels)
    forms = [{x.name for x in sample.labels if x.name in names and not x.ignore} for sample in samples]
    photos = list(zip(forms, counts, strict=True))
    return metrics | overall_and_by_condition("crown", samples, photos, _summarise_by_form)


def score_forms(
    samples: Sequence[Sample], kept: Predictions, forms: Sequence[str], masks: bool
) -> dict[str, float]:
    """`form/accuracy`, and the confusion matrix as `form/found/<form>/labelled/<form>`."""

    def summarise(photos: Sequence[list[tuple[str, str]]]) -> dict[str, float]:
        pairs = Counter(pair for photo in photos for pair in photo)
        matched = sum(count for pair, count in pairs.items() if NO_CROWN not in pair)
        right = sum(pairs[form, form] for form in forms)
        return {"accuracy": ratio(right, matched), "right": right, "matched": matched} | {
            f"found/{found}/labelled/{labelled}": pairs[found, labelled]
            for found in (*forms, NO_CROWN)
            for labelled in (*forms, NO_CROWN)
            if not found == labelled == NO_CROWN
        }

    pairs = [_form_pairs(sample, found, forms, masks) for sample, found in zip(samples, kept, strict=True)]
    return overall_and_by_condition("form", samples, pairs, summarise)


def ap_by_condition(
    samples: Sequence[Sample], predictions: Predictions, classes: Sequence[str], masks: bool
) -> dict[str, float]:
    """`mask/condition/<tag>/ap50` and `ap`, or `box/...` without masks."""
    metrics = {}
    for tag, indices in indices_by_condition(samples).items():
        by_class = average_precision(
            [samples[index] for index in indices], [predictions[index] for index in indices], classes, masks
        )
        for key in ("ap", "ap50"):
            mean = ratio(sum(ap[key] for ap in by_class.values()), len(by_class))
            metrics[f"{'mask' if masks else 'box'}/condition/{tag}/{key}"] = mean
    return metrics


def confusion_table(metrics: Mapping[str, float]) -> list[Table]:
    forms = names_between(metrics, "form/found/", f"/labelled/{NO_CROWN}")
    rows = {form: form for form in forms} | {NO_CROWN: "No labelled crown"}
    columns = {f"form/found/{form}/labelled/": form for form in forms}
    columns[f"form/found/{NO_CROWN}/labelled/"] = "Missed"
    return metric_table("Forms: labelled (rows) and found (columns)", metrics, rows, columns)


def _form_pairs(
    sample: Sample, instances: Sequence[Instance], forms: Sequence[str], masks: bool
) -> list[tuple[str, str]]:
    """(found, labelled) for each crown, matched whatever its form."""
    labels = [label for label in sample.labels if label.name in ("", *forms)]
    matches = match_instances(
        replace(sample, labels=tuple(replace(label, name="") for label in labels)),
        [replace(x, label="", details={"form": x.label}) for x in instances if x.label in forms],
        masks,
    )
    labelled = [label.name for label in labels if not label.ignore]
    return [
        (instance.details["form"], NO_CROWN if partner is None else labelled[partner])
        for instance, partner in zip(matches.instances, matches.label_indices, strict=True)
    ] + [(NO_CROWN, form) for index, form in enumerate(labelled) if index not in matches.label_indices]


def _totals(photos: Sequence[SprayCounts], *keys: str) -> list[float]:
    return [sum(photo[key] for photo in photos) for key in keys]


def _summarise_plans(photos: Sequence[SprayCounts]) -> dict[str, float]:
    canopy, wetted, ideal_wetted = _totals(photos, "canopy", "wetted", "wetted_by_labels")
    saved, ideal_saved = _totals(photos, "saved", "saved_by_labels")
    # Where the labels' plan saves nothing, no plan falls short of it.
    covered, saving_ratio = ratio(wetted, canopy), saved / ideal_saved if ideal_saved > 0 else 1.0
    return {
        "covered": covered,
        "saved": ratio(saved, len(photos)),
        "covered_by_labels": ratio(ideal_wetted, canopy),
        "saved_by_labels": ratio(ideal_saved, len(photos)),
        "saving_ratio": saving_ratio,
        "score": covered**MISSED_CANOPY_WEIGHT * min(max(saving_ratio, 0.0), 1.0),
        "canopy": int(canopy),
        "wetted": int(wetted),
        "wetted_by_labels": int(ideal_wetted),
    }


def _summarise_pixels(photos: Sequence[SprayCounts]) -> dict[str, float]:
    pixels, canopy, found, shared = _totals(photos, "pixels", "canopy", "found", "shared")
    union = canopy + found - shared
    right = pixels - union + shared
    counts = {"pixels": int(pixels), "right": int(right), "shared": int(shared), "union": int(union)}
    return {"accuracy": ratio(right, pixels), "iou": ratio(shared, union), **counts}


def _summarise_by_form(photos: Sequence[tuple[set[str], SprayCounts]]) -> dict[str, float]:
    """The spraying paper's mAcc. A form's accuracy is counted on the photos in which it is labelled."""
    photos_by_form: dict[str, list[SprayCounts]] = {}
    for forms, counts in photos:
        for form in forms:
            photos_by_form.setdefault(form, []).append(counts)
    accuracies = {
        f"form/{form}/accuracy": _summarise_pixels(photos_by_form[form])["accuracy"]
        for form in sorted(photos_by_form)
    }
    return {"mean_accuracy": ratio(sum(accuracies.values()), len(accuracies))} | accuracies
