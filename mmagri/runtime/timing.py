"""`mmagri benchmark`: where a frame's time goes."""

import copy
import time
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from mmagri.runtime.predictor import Predictor

STAGES = ("preparation", "network", "masks", "geometry")
WARM_UP_FRAMES = 3


def stage_times(predictor: Predictor, frames: Sequence[np.ndarray], count: int) -> dict[str, np.ndarray]:
    """The milliseconds of each stage and of the whole, for each of `count` frames."""
    spans: list[dict[str, float]] = []
    last = 0.0

    def record(stage: str) -> None:
        nonlocal last
        began, last = last, time.perf_counter()
        spans[-1][stage] += 1000 * (last - began)

    timed = copy.copy(predictor)
    timed.on_stage = record
    for bgr in islice(cycle(frames), WARM_UP_FRAMES + count):
        spans.append(dict.fromkeys(STAGES, 0.0))
        last = time.perf_counter()
        timed(bgr)
    times = {stage: np.array([frame[stage] for frame in spans[WARM_UP_FRAMES:]]) for stage in STAGES}
    return times | {"total": np.sum(list(times.values()), axis=0)}
