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

MAX_LOSS = 0.01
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


def measure(model: Predictor, val: Sequence[Sample]) -> Measurement:
    scorer, predictions = build_scorer(model.card), model.find_in_samples(val)
    score = scorer.evaluate(val, predictions)[scorer.main_metric()]
    times = stage_times(model, [val[0].capture(model.card.preparation)], _TIMED_FRAMES)
    return Measurement(score, round(float(np.median(times["network"])), 1), predictions)


def check_drift(full: Measurement, accepted: Measurement, other: Measurement) -> None:
    """Raise if an `other` back end's int8 strays further from float32 than the `accepted` one's does.

    The main metric cannot judge that. On a small `val`, rounding alone moves it by half a point.
    """
    usual, found = (drift(full.predictions, int8.predictions) for int8 in (accepted, other))
    if not found <= _MAX_DRIFT_RATIO * usual + _HARMLESS_DRIFT:
        raise Disagreement(f"its instances differ from float32's by {found:.1%}, against {usual:.1%}")


def check_loss(metric: str, before: float, after: float, photos: int) -> None:
    """Raise InputError if int8 loses more than a point."""
    if before <= MAX_LOSS:
        raise InputError(
            f"The model's {metric} on val is {100 * before:.1f}%, so what int8 loses cannot be measured. "
            "Name the data that it was trained for, or train it for longer."
        )
    if not after >= before - MAX_LOSS - 1e-9:
        raise InputError(
            f"int8 is refused: it takes {metric} on val ({photos} photos) from {100 * before:.1f}% to "
            f"{100 * after:.1f}%, and may lose {100 * MAX_LOSS:g} point. Export without --int8."
        )
