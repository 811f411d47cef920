"""Checks that a data set's depth and infrared files are there and usable, and statistics of their values."""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.card import check_depth_scale
from mmagri.data.cameras import stated_depth_scale
from mmagri.data.capture import Capture, with_channel
from mmagri.data.depth import (
    CHANNEL_TITLES,
    FAR_M,
    SCALE_FIX,
    find_channel,
    looks_too_far,
    missing_message,
    read_beside,
    thinned,
)
from mmagri.data.images import in_threads
from mmagri.data.problems import Problems, in_order
from mmagri.data.samples import LabelledSet, Sample

_VALUES_PER_FILE = 1024


@dataclass(frozen=True)
class ChannelReport:
    data: LabelledSet
    """The data set, with the problems of its depth and infrared files added."""
    values: dict[str, dict[str, np.ndarray]]
    """By channel and then by sample name, some pixels of each usable file.

    Depth is in metres and infrared in the sensor's units. NaN means that the pixel has no reading.
    """

    def readings(self, channel: str, samples: Sequence[Sample]) -> np.ndarray:
        """Return these samples' values of one channel as a flat array, without NaN."""
        values = np.concatenate([self.values[channel][sample.name] for sample in samples])
        return values[np.isfinite(values)]

    def summary(self) -> dict[str, Any]:
        """Return the statistics of each channel that has usable files, as plain JSON data."""
        return {channel: _statistics(by_name) for channel, by_name in self.values.items() if by_name}


def inspect_channels(
    data: LabelledSet, needed: Collection[str] | None = None, depth_scale: float | None = None
) -> ChannelReport:
    """Read every photo's depth and infrared, and record what is wrong with them.

    `needed` are the channels that a model reads, so a photo without one of them is an error. By default
    whichever channels the set has are read. `depth_scale` is in metres per unit.
    """
    check_depth_scale(depth_scale)
    problems = Problems(data.problems)
    damaged = {problem.path for problem in problems if problem.kind == "bad-image"}
    samples = [one for members in data.splits.values() for one in members if one.path not in damaged]

    values = {}
    for channel in CHANNEL_TITLES:
        if needed is not None and channel not in needed:
            continue
        files = _find_files(samples, channel, needed is not None, problems)
        if files and channel == "depth" and depth_scale is None:
            with problems.reading(data.root, kind="bad-channel"):
                depth_scale = stated_depth_scale(data.root)
        values[channel] = _read_files(files, channel, depth_scale, problems)

    depths = list(values.get("depth", {}).values())
    if depths and depth_scale is None and looks_too_far(np.concatenate(depths)[None]):
        problems.warn("depth-range", data.root, f"the depth has nothing within {FAR_M:g} m. {SCALE_FIX}")
    return ChannelReport(replace(data, problems=in_order(problems)), values)


def _find_files(
    samples: Sequence[Sample], channel: str, is_needed: bool, problems: Problems
) -> list[tuple[Sample, Path]]:
    """Return each sample that has a file of this channel, with that file."""
    found, photos_without = [], []
    first_photos: dict[Path, Path] = {}
    for sample in samples:
        path = find_channel(sample.path, channel)
        if path is None:
            photos_without.append(sample.path)
            continue
        found.append((sample, path))
        first = first_photos.setdefault(path, sample.path)
        if first != sample.path:
            problems.error("bad-channel", path, f"could belong to {first} or to {sample.path}. Rename one.")

    for photo in photos_without:
        if is_needed:
            problems.error("missing-channel", photo, missing_message(photo, channel))
        elif found:
            problems.warn("missing-channel", photo, missing_message(photo, channel))
    return found


def _read_files(
    files: list[tuple[Sample, Path]], channel: str, depth_scale: float | None, problems: Problems
) -> dict[str, np.ndarray]:
    """Return some pixels of each file that can be read, by its sample's name."""

    def read(sample_and_path: tuple[Sample, Path]) -> np.ndarray | None:
        sample, path = sample_and_path
        with problems.reading(path, kind="bad-channel"):
            plane = _read_plane(sample, path, channel, depth_scale)
            if not (plane > 0).any():
                problems.warn("empty-channel", path, "has no reading at all. Check how it was saved.")
            pixels = thinned(plane).astype(np.float32)
            step = math.ceil(len(pixels) / _VALUES_PER_FILE)
            return np.where(pixels > 0, pixels, np.float32(np.nan))[::step].copy()
        return None

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the range is checked once, for the whole set
        results = zip(files, in_threads(read, files), strict=True)
    return {sample.name: pixels for (sample, _), pixels in results if pixels is not None}


def _read_plane(sample: Sample, path: Path, channel: str, depth_scale: float | None) -> np.ndarray:
    """Return the channel (height, width) as training gets it, or raise the InputError that training would."""
    width, height = sample.size_wh
    # Only the photo's size is needed, so a black frame saves decoding it.
    capture = Capture(np.broadcast_to(np.uint8(0), (height, width, 3)))
    stored = read_beside(sample.path, path, sample.embedded())
    capture = with_channel(capture, channel, path, stored, depth_scale)
    plane = capture.depth_m if channel == "depth" else capture.ir
    assert plane is not None
    return plane


def _statistics(values_by_name: dict[str, np.ndarray]) -> dict[str, Any]:
    values = np.concatenate(list(values_by_name.values()))
    readings = values[np.isfinite(values)].astype(float)
    p5 = median = p95 = 0.0
    if len(readings):
        p5, median, p95 = np.percentile(readings, (5, 50, 95)).round(3).tolist()
    no_reading = round(1 - len(readings) / len(values), 3)
    return {"files": len(values_by_name), "no_reading": no_reading, "p5": p5, "median": median, "p95": p95}
