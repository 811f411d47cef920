"""How well instances were found: AP, one-to-one precision and recall, and pixel overlap."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.masks import Mask
from mmagri.results import Instance, Predictions
from mmagri.scoring.average_precision import average_precision
from mmagri.scoring.counts import overall_and_by_condition, precision_recall_f1, prefixed, ratio
from mmagri.scoring.matching import Matches, ignores, instance_region, label_region, match_instances
from mmagri.scoring.outcomes import OutcomeCounts, Outcomes
from mmagri.scoring.thresholds import DEFAULT_THRESHOLD, FINE_THRESHOLDS, sweep_thresholds

PAPER_THRESHOLD = 0.5


def score_instances(
    samples: Sequence[Sample],
    predictions: Predictions,
    classes: Sequence[str],
    threshold: float,
    masks: bool = True,
) -> dict[str, float]:
    """The metrics of docs/scoring.md, overall and again under `class/<name>/`. Only AP uses low scores.

    With `masks` false, boxes stand in for masks and the `mask/` keys are left out.
    """
    photos = list(zip(samples, predictions, strict=True))
    matches = [match_instances(sample, instances, masks) for sample, instances in photos]
    pixels = np.zeros((1 + len(classes), 3), np.int64)
    for sample, instances in photos:
        kept = [instance for instance in instances if instance.score >= threshold]
        pixels += _count_pixels(_regions(sample, masks), kept, classes, masks)
    pixels_of_all, *pixels_by_class = pixels

    metrics = _average_precisions(samples, predictions, classes, masks)
    count_all = partial(_count_objects, classes=classes, threshold=threshold)
    metrics |= overall_and_by_condition("instance", samples, matches, count_all)
    metrics |= _pixel_metrics(*pixels_of_all)
    metrics |= _mean_pixel_metrics(pixels, total=sum(map(_scored_pixels, samples)))
    for name, own_pixels in zip(classes, pixels_by_class, strict=True):
        metrics |= prefixed(f"class/{name}/instance", _count_objects(matches, [name], threshold))
        metrics |= prefixed(f"class/{name}", _pixel_metrics(*own_pixels))
    return metrics


def _average_precisions(
    samples: Sequence[Sample], predictions: Predictions, classes: Sequence[str], masks: bool
) -> dict[str, float]:
    """Return COCO's AP of the boxes and of any masks: for each class, and the mean of the labelled ones."""
    metrics = {}
    for kind in ("mask", "box") if masks else ("box",):
        by_class = average_precision(samples, predictions, classes, masks=kind == "mask")
        for key in ("ap", "ap50"):
            values = {name: own[key] for name, own in by_class.items()}
            metrics[f"{kind}/{key}"] = ratio(sum(values.values()), len(values))
            for name in classes:
                metrics[f"class/{name}/{kind}/{key}"] = values.get(name, 0.0)
    return metrics


def choose_instance_threshold(
    samples: Sequence[Sample], predictions: Predictions, masks: bool = True
) -> float:
    """The threshold with the best instance F1, midway between two scores; 0.5 if nothing matches."""
    matches = [
        match_instances(sample, found, masks) for sample, found in zip(samples, predictions, strict=True)
    ]
    scores, precision, recall = Outcomes.of_objects(matches).curve()
    if not recall.any():
        return DEFAULT_THRESHOLD
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    next_scores = np.append(scores[1:], 0)
    return float(scores[f1.argmax()] + next_scores[f1.argmax()]) / 2


def choose_pixel_threshold(
    samples: Sequence[Sample], predictions: Predictions, classes: Sequence[str], masks: bool
) -> float:
    """Return the threshold with the best pixel F1, of all classes as one."""

    def counter_of(sample: Sample) -> Callable[[list[Instance]], np.ndarray]:
        regions = _regions(sample, masks)
        return lambda kept: _count_pixels(regions, kept, classes, masks)[0]

    def pixel_f1(counts: Sequence[np.ndarray]) -> float:
        return precision_recall_f1(*sum(counts, np.zeros(3)))["f1"]

    return sweep_thresholds(FINE_THRESHOLDS, predictions, map(counter_of, samples), pixel_f1)


def count_pixels(
    sample: Sample, kept: Sequence[Instance], classes: Sequence[str], masks: bool
) -> OutcomeCounts:
    """Count a photo's right, wrong and labelled pixels, of all classes as one."""
    shared, predicted, labelled = _count_pixels(_regions(sample, masks), kept, classes, masks)[0].tolist()
    return OutcomeCounts(shared, predicted - shared, 0, labelled)


def _count_objects(matches: Sequence[Matches], classes: Sequence[str], threshold: float) -> dict[str, float]:
    """Return the precision and recall of these classes at `threshold`, and again at the papers' 0.5."""
    outcomes = Outcomes.of_objects(matches, classes)
    counts, at_half = outcomes.at(threshold), outcomes.at(PAPER_THRESHOLD)
    metrics = precision_recall_f1(counts.right, counts.made, counts.actual)
    for key, value in precision_recall_f1(at_half.right, at_half.made, at_half.actual).items():
        metrics[f"{key}_at_{PAPER_THRESHOLD}"] = value
    return metrics | {"labels": counts.actual, "right": counts.right, "predicted": counts.made}


def _regions(sample: Sample, masks: bool) -> list[tuple[Label, Mask]]:
    return [(label, label_region(label, masks)) for label in sample.labels]


def _scored_pixels(sample: Sample) -> int:
    """Count the photo's pixels, less the unlabelled ones in a region that is ignored for every class."""
    ignored = Mask.union([label_region(label) for label in sample.labels if ignores(label, "")])
    if ignored.area:
        labelled = Mask.union([label_region(label) for label in sample.labels if not label.ignore])
        return math.prod(sample.size_wh) - ignored.area + ignored.overlap(labelled)
    return math.prod(sample.size_wh)


def _count_pixels(
    regions: Sequence[tuple[Label, Mask]], instances: Sequence[Instance], classes: Sequence[str], masks: bool
) -> np.ndarray:
    """Return the numbers of shared, predicted and labelled pixels, as an array (1 + classes, 3).

    The first row takes all classes as one. A predicted pixel that only an ignore label covers is left out.
    """
    layers = []
    for name in classes:
        truth = Mask.union([region for label, region in regions if label.name == name and not label.ignore])
        found = Mask.union([instance_region(one, masks) for one in instances if one.label == name])
        ignored = Mask.union([region for label, region in regions if ignores(label, name)])
        if ignored.area:
            excused = ignored.window(found.box_xyxy) & ~truth.window(found.box_xyxy)
            found = Mask.crop(found.pixels & ~excused, found.x, found.y)
        layers.append((found, truth))
    foreground = Mask.union([found for found, _ in layers]), Mask.union([truth for _, truth in layers])
    return np.array(
        [(found.overlap(truth), found.area, truth.area) for found, truth in [foreground, *layers]]
    )


def _pixel_metrics(shared: int, predicted: int, actual: int) -> dict[str, float]:
    union = predicted + actual - shared
    counts = {"shared": shared, "predicted": predicted, "labelled": actual, "union": union}
    shares = precision_recall_f1(shared, predicted, actual) | {"iou": ratio(shared, union)}
    return prefixed("pixel", shares | {name: int(count) for name, count in counts.items()})


def _mean_pixel_metrics(pixels: np.ndarray, total: int) -> dict[str, float]:
    """Average over the labelled classes and the background. `pixels` is what `_count_pixels` returns."""
    shared, predicted, actual = pixels[0]
    background = (total - predicted - actual + shared, total - predicted, total - actual)
    present = [counts for counts in (background, *pixels[1:]) if counts[2]]
    return {
        "pixel/miou": ratio(sum(_pixel_metrics(*counts)["pixel/iou"] for counts in present), len(present)),
        "pixel/mpa": ratio(sum(counts[0] / counts[2] for counts in present), len(present)),
        "pixel/accuracy": ratio(background[0] + shared, total),
    }
