"""int8: what a graph is calibrated on, and what quantising it costs on `val`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Sample
from mmagri.deploy.compare import Disagreement, Recorder
from mmagri.errors import InputError
from mmagri.results import Predictions
from mmagri.runtime.agreement import drift
from mmagri.runtime.predictor import Opened, Predictor
from mmagri.runtime.trial_frames import stage_times
from mmagri.runtime.truss_and_stem import predictor_of
from mmagri.scoring import build_scorer
from mmagri.scoring.scorer import Scorer

MAX_LOSS, MAX_MEASURED_LOSS = 0.01, 0.03
"""Of the main metric. The noise of `val` is added to the first, and never to the second."""
_NOISE_GROUPS = 5
CALIBRATION_PHOTOS = 64
_TIMED_FRAMES = 5
_MAX_DRIFT_RATIO, _HARMLESS_DRIFT = 1.25, 0.005


@dataclass(frozen=True)
class Int8Data:
    train: Sequence[Sample]
    val: Sequence[Sample]


def inputs_seen(models: list[Opened], index: int, samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    """What the network at `index` is given for these photos. A stem model gets the regions of trusses."""
    card, recorder = models[index][0], Recorder(models[index][1])
    predictor = predictor_of([*models[:index], (card, recorder)])
    seen = 0
    for sample in samples:
        predictor.find_in_sample(sample)
        for batch, _ in recorder.take():
            seen += 1
            yield batch
    if not seen:
        raise InputError(
            f"The training photos give the {card.job} model nothing to calibrate on. Add others."
        )


@dataclass(frozen=True)
class Measurement:
    """Of a model on `val`."""

    score: float
    """Its job's main metric."""
    network_ms: float
    predictions: Predictions
    group_scores: Sequence[float] = ()
    """The same metric on each of a few groups of the photos."""
    harmful_cuts: float = 0


def measure(model: Predictor, val: Sequence[Sample]) -> Measurement:
    scorer, predictions = build_scorer(model.card), model.find_in_samples(val)
    metric, metrics = scorer.main_metric(), scorer.evaluate(val, predictions)
    groups = [slice(first, None, _NOISE_GROUPS) for first in range(min(_NOISE_GROUPS, len(val)))]
    group_scores = [_score_of(scorer, val[group], predictions[group]) for group in groups]
    times = stage_times(model, [val[0].capture(model.card.preparation)], _TIMED_FRAMES)
    network_ms = round(float(np.median(times["network"])), 1)
    return Measurement(metrics[metric], network_ms, predictions, group_scores, metrics.get("cut/harmful", 0))


def _score_of(scorer: Scorer, samples: Sequence[Sample], predictions: Predictions) -> float:
    try:
        return scorer.evaluate(samples, predictions)[scorer.main_metric()]
    except InputError:  # these few photos lack a class that the metric needs
        return np.nan


def check_drift(full: Measurement, accepted: Measurement, other: Measurement) -> None:
    """Raise if an `other` back end's int8 strays further from float32 than the `accepted` one's does.

    The main metric judges only a large loss, since on a small `val` rounding alone moves it by half a point.
    """
    usual, found = (drift(full.predictions, int8.predictions) for int8 in (accepted, other))
    if not found <= _MAX_DRIFT_RATIO * usual + _HARMLESS_DRIFT:
        raise Disagreement(f"its instances differ from float32's by {found:.1%}, against {usual:.1%}")
    if not other.score >= full.score - MAX_MEASURED_LOSS:
        raise Disagreement(f"it scores {other.score:.1%} on val, against {full.score:.1%} in float32")
    if other.harmful_cuts > full.harmful_cuts:
        raise Disagreement("it makes more harmful cuts on val than float32 does")


def check_loss(metric: str, full: Measurement, int8: Measurement) -> None:
    """Raise InputError if int8 does more harm, or loses more than a point beyond the standard error."""
    if full.score <= MAX_LOSS:
        raise InputError(
            f"The model's {metric} on val is {100 * full.score:.1f}%, so what int8 loses cannot be measured. "
            "Name the data that it was trained for, or train it for longer."
        )
    losses = np.subtract(full.group_scores, int8.group_scores)
    losses = losses[np.isfinite(losses)]
    noise = losses.std(ddof=1) / np.sqrt(len(losses)) if len(losses) > 1 else 0
    allowed = min(MAX_LOSS + noise, MAX_MEASURED_LOSS)
    if not int8.score >= full.score - allowed - 1e-9:
        raise InputError(
            f"int8 is refused: it takes {metric} on val ({len(full.predictions)} photos) from "
            f"{100 * full.score:.1f}% to {100 * int8.score:.1f}%, and may lose {100 * allowed:.1f} points. "
            "Export without --int8."
        )
    if int8.harmful_cuts > full.harmful_cuts:
        raise InputError(
            f"int8 is refused: its harmful cuts on val are {int8.harmful_cuts:.0f}, against "
            f"{full.harmful_cuts:.0f} in float32. Export without --int8."
        )
