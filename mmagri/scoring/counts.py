"""The arithmetic that all scores share."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from mmagri.data.samples import Sample

T = TypeVar("T")


def ratio(part: float, whole: float) -> float:
    """0 where there is nothing to divide by."""
    return float(part / whole) if whole else 0.0


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of the share `hits / trials`, or (0, 1) without trials."""
    from scipy.stats import binomtest  # slow to import, and a robot never needs it

    if not trials:
        return 0.0, 1.0
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def share_with_interval(name: str, hits: int, trials: int) -> dict[str, float]:
    """Return the share as `name`, and the ends of its interval as `name_low` and `name_high`."""
    low, high = wilson_interval(hits, trials)
    return {name: ratio(hits, trials), f"{name}_low": low, f"{name}_high": high}


def precision_recall_f1(hits: float, predicted: float, actual: float) -> dict[str, float]:
    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, actual),
        "f1": ratio(2 * hits, predicted + actual),
    }


def prefixed(prefix: str, metrics: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


def overall_and_by_condition(
    prefix: str,
    samples: Sequence[Sample],
    per_image: Sequence[T],
    summarise: Callable[[Sequence[T]], dict[str, float]],
) -> dict[str, float]:
    """`<prefix>/...` for all images, and `<prefix>/condition/<tag>/...` for those with each tag."""
    metrics = prefixed(prefix, summarise(per_image) | {"photos": len(per_image)})
    for tag, indices in indices_by_condition(samples).items():
        tagged = [per_image[index] for index in indices]
        metrics |= prefixed(f"{prefix}/condition/{tag}", summarise(tagged) | {"photos": len(tagged)})
    return metrics


def indices_by_condition(samples: Sequence[Sample]) -> dict[str, list[int]]:
    """A condition may join several tags, as `weak light+far row` does. The sample counts under each."""
    indices: dict[str, list[int]] = {}
    for index, sample in enumerate(samples):
        for tag in {part.strip() for part in (sample.condition or "").split("+")} - {""}:
            indices.setdefault(tag, []).append(index)
    return dict(sorted(indices.items()))
