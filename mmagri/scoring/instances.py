"""How well instances were found: AP, one-to-one precision and recall, and pixel overlap."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.average_precision import average_precision
from mmagri.scoring.counts import overall_and_by_condition, precision_recall_f1, prefixed, ratio
from mmagri.scoring.matching import Matches, ignores, instance_region, label_region, match_instances
from mmagri.scoring.thresholds import DEFAULT_THRESHOLD, FINE_THRESHOLDS, sweep_thresholds

PAPER_THRESHOLD = 0.5


def score_instances(
    samples: Sequence[Sample],
    predictions: Sequence[Sequence[Instance]],
    classes: Sequence[str],
    threshold: float,
    masks: bool = True,
) -> dict[str, float]:
    """The metrics of docs/scoring.md, overall and again under `class/<name>/`. Only AP uses low scores.

    With `masks` false, boxes stand in for masks and the `mask/` keys are left out.
    """
    pairs = list(zip(samples, predictions, strict=True))
    matches = [match_instances(sample, instances, masks) for sample, instances in pairs]
    metrics: dict[str, float] = {}
    for kind in ("mask", "box") if masks else ("box",):
        by_class = average_precision(samples, predictions, classes, masks=kind == "mask")
        for key in ("ap", "ap50"):
            metrics[f"{kind}/{key}"] = ratio(sum(ap[key] for ap in by_class.values()), len(by_class))
            for name in classes:
                metrics[f"class/{name}/{kind}/{key}"] = by_class.get(name, {}).get(key, 0.0)
    metrics |= overall_and_by_condition(
        "instance", samples, matches, lambda some: _count(some, classes, threshold)
    )
    pixels = np.zeros((1 + len(classes), 3), np.int64)
    for sample, instances in pairs:
        kept = [one for one in instances if one.score >= threshold]
        pixels += _count_pixels(_regions(sample, masks), kept, classes, masks)
    metrics |= _pixel_metrics(*pixels[0]) | _mean_pixel_metrics(pixels, sum(map(_scored_pixels, samples)))
    for name, counts in zip(classes, pixels[1:], strict=True):
        own = prefixed("instance", _count(matches, [name], threshold)) | _pixel_metrics(*counts)
        metrics |= prefixed(f"class/{name}", own)
    return metrics


def choose_instance_threshold(
    samples: Sequence[Sample], predictions: Sequence[Sequence[Instance]], masks: bool = True
) -> float:
    """The threshold with the best instance F1, midway between two scores; 0.5 if nothing matches."""
    matches = [
        match_instances(sample, found, masks) for sample, found in zip(samples, predictions, strict=True)
    ]
    scores, precision, recall = precision_recall_curve(matches)
    if not recall.any():
        return DEFAULT_THRESHOLD
    best = int(np.argmax(precision * recall / np.maximum(precision + recall, 1e-12)))
    return float(scores[best] + np.append(scores, 0)[best + 1]) / 2


def choose_pixel_threshold(
    samples: Sequence[Sample], predictions: Sequence[Sequence[Instance]], classes: Sequence[str], masks: bool
) -> float:
    """Return the threshold with the best pixel F1, of all classes as one."""

    def counter_of(sample: Sample) -> Callable[[list[Instance]], np.ndarray]:
        regions = _regions(sample, masks)
        return lambda kept: _count_pixels(regions, kept, classes, masks)[0]

    def pixel_f1(counts: Sequence[np.ndarray]) -> float:
        return precision_recall_f1(*sum(counts, np.zeros(3)))["f1"]

    return sweep_thresholds(FINE_THRESHOLDS, predictions, map(counter_of, samples), pixel_f1)


def precision_recall_curve(matches: Sequence[Matches]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, descending, with the precision and the recall of keeping all down to it."""
    scores = np.array([instance.score for image in matches for instance in image.instances])
    hits = np.array([partner is not None for image in matches for partner in image.partners])
    negated, rank, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    found = np.bincount(rank, hits).cumsum()
    return -negated, found / counts.cumsum(), found / max(sum(len(image.labels) for image in matches), 1)


def _count(matches: Sequence[Matches], classes: Sequence[str], threshold: float) -> dict[str, float]:
    actual = sum(label.name in classes for image in matches for label in image.labels)
    metrics: dict[str, float] = {"labels": actual}
    for suffix, lowest in (("", threshold), (f"_at_{PAPER_THRESHOLD}", PAPER_THRESHOLD)):
        hits = [
            partner is not None
            for image in matches
            for instance, partner in zip(image.instances, image.partners, strict=True)
            if instance.score >= lowest and instance.label in classes
        ]
        metrics |= {
            key + suffix: value for key, value in precision_recall_f1(sum(hits), len(hits), actual).items()
        }
        if not suffix:
            metrics |= {"right": sum(hits), "predicted": len(hits)}
    return metrics


def _regions(sample: Sample, masks: bool) -> list[tuple[Label, Mask]]:
    return [(label, label_region(label, masks)) for label in sample.labels]


def _scored_pixels(sample: Sample) -> int:
    """All but those that only a region ignored for every class covers."""
    ignored = Mask.union([label_region(label) for label in sample.labels if ignores(label, "")])
    if ignored.area:
        labelled = Mask.union([label_region(label) for label in sample.labels if not label.ignore])
        return math.prod(sample.size_wh) - ignored.area + ignored.overlap(labelled)
    return math.prod(sample.size_wh)


def _count_pixels(
    regions: Sequence[tuple[Label, Mask]], instances: Sequence[Instance], classes: Sequence[str], masks: bool
) -> np.ndarray:
    """(1 + classes, 3): shared, predicted and labelled pixels, of all classes as one and then of each."""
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
    """From `_count_pixels`. The means are over the labelled classes and the background."""
    shared, predicted, actual = pixels[0]
    background = (total - predicted - actual + shared, total - predicted, total - actual)
    present = [counts for counts in (background, *pixels[1:]) if counts[2]]
    return {
        "pixel/miou": ratio(sum(_pixel_metrics(*counts)["pixel/iou"] for counts in present), len(present)),
        "pixel/mpa": ratio(sum(counts[0] / counts[2] for counts in present), len(present)),
        "pixel/accuracy": ratio(background[0] + shared, total),
    }
