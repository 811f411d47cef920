"""`mmagri benchmark`: where a frame's time goes."""

import time
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from mmagri.runtime.decoding import Frame, decode
from mmagri.runtime.predictor import Predictor, plan
from mmagri.runtime.preparation import prepare

STAGES = ("preparation", "network", "masks", "geometry")
WARM_UP_FRAMES = 3


def stage_times(predictor: Predictor, frames: Sequence[np.ndarray], count: int) -> dict[str, np.ndarray]:
    """The milliseconds of each stage and of the whole, for each of `count` frames."""
    marks = [_marks(predictor, bgr) for bgr in islice(cycle(frames), WARM_UP_FRAMES + count)]
    spans = 1000 * np.diff(marks[WARM_UP_FRAMES:], axis=1)
    return dict(zip(STAGES, spans.T, strict=True)) | {"total": spans.sum(axis=1)}


def _marks(predictor: Predictor, bgr: np.ndarray) -> list[float]:
    card, size_wh, threshold = predictor.card, (bgr.shape[1], bgr.shape[0]), predictor.score_threshold
    marks = [time.perf_counter()]
    batch, input_wh = prepare(bgr, card.preparation)
    marks.append(time.perf_counter())
    outputs = predictor.network(batch)
    marks.append(time.perf_counter())
    instances = decode(outputs, card, Frame(size_wh, input_wh), threshold)
    marks.append(time.perf_counter())
    plan(card, instances, size_wh, threshold)
    return [*marks, time.perf_counter()]
