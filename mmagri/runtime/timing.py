"""`mmagri benchmark`: where a frame's time goes."""

import copy
import time
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from mmagri.data.capture import Capture
from mmagri.runtime.predictor import Predictor

STAGES = ("preparation", "network", "masks", "geometry")
WARM_UP_FRAMES = 3


def stage_times(predictor: Predictor, frames: Sequence[Capture], count: int) -> dict[str, np.ndarray]:
    """The milliseconds of each stage and of the whole, for each of `count` frames."""
    spans = np.zeros((WARM_UP_FRAMES + count, len(STAGES)))
    row, last = 0, 0.0

    def record(stage: str) -> None:
        nonlocal last
        began, last = last, time.perf_counter()
        spans[row, STAGES.index(stage)] += 1000 * (last - began)

    timed = copy.copy(predictor)
    timed.on_stage = record
    for capture in islice(cycle(frames), len(spans)):
        last = time.perf_counter()
        timed.predict(capture)
        row += 1
    kept = spans[WARM_UP_FRAMES:]
    return dict(zip(STAGES, kept.T, strict=True)) | {"total": kept.sum(axis=1)}
