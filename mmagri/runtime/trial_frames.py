"""Frames on which to compare or time a model, with every channel that it reads, and the timing itself."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from mmagri.card import Preparation
from mmagri.data.capture import Capture, read_capture
from mmagri.errors import InputError
from mmagri.jobs.cutting import RULES_IN_METRES
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources import find_photos, open_source
from mmagri.synth import draw_scene

STAGES = ("preparation", "network", "masks", "geometry")
WARM_UP_FRAMES = 3

Item = TypeVar("Item")


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """Spread over all of them, since neighbouring photos are much alike."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def synthetic_frame(scenes: str, seed: int, size_wh: tuple[int, int], depth: bool) -> Capture:
    """With `depth`, it also has infrared and a camera."""
    scene = draw_scene(scenes, seed, size_wh, depth)
    if scene.sensed is None:
        return Capture(scene.image)
    return Capture.from_raw(scene.image, scene.sensed.depth_mm, scene.sensed.ir, scene.sensed.camera, 0.001)


def empty_frame() -> Capture:
    """A grey wall. It has faint noise, since a frame of one colour never reaches the network."""
    random = np.random.default_rng(0)
    depth_mm, ir = random.integers(1480, 1520, (2, 240, 320), np.uint16)
    return Capture.from_raw(random.integers(110, 140, (240, 320, 3), np.uint8), depth_mm, ir)


def as_bright_as_learnt(capture: Capture, preparation: Preparation) -> Capture:
    """Made-up infrared has no units, so it takes those of the model's own sensor."""
    if capture.ir is None or "ir" not in preparation.channels:
        return capture
    gain = preparation.ir_mean_std[0] ** 2 / max(float(np.median(capture.ir)), 1)
    return replace(capture, ir=capture.ir * np.float32(gain))


def photo_frames(source: Path, preparation: Preparation, most: int) -> dict[str, Callable[[], Capture]]:
    """By name, each read only when called."""
    return {
        name: partial(read_capture, path, preparation.channels, preparation.depth_scale)
        for name, path in evenly(list(find_photos(source).items()), most)
    }


def timed_frames(model: Predictor, source: Path | None, most: int, depth: bool = False) -> list[Capture]:
    """The first frames of `source`, or synthetic scenes: with depth if asked, or if the model needs it."""
    preparation = model.card.preparation
    if source is None:
        depth = (
            depth or preparation.input_channels > 3 or any(map(model.card.job_settings.get, RULES_IN_METRES))
        )
        scenes = (synthetic_frame(model.job.scenes, seed, (640, 480), depth) for seed in range(most))
        return [as_bright_as_learnt(scene, preparation) for scene in scenes]
    with open_source(source, preparation) as frames:
        captures = [frame.capture for frame in islice(frames, most)]
    if frames.first_problem or not captures:
        raise InputError(frames.first_problem or f"{source} has no frames. Name another source.")
    return captures


def stage_times(predictor: Predictor, frames: Sequence[Capture], count: int) -> dict[str, np.ndarray]:
    """Return the milliseconds of each stage and of the whole, for each of `count` frames."""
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
