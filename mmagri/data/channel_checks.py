"""Checks on the depth and infrared files of a whole set."""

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

_VALUES_KEPT = 1024

Survey = dict[str, np.ndarray]
"""By sample name, values spread over its file: metres or the sensor's infrared, and NaN for no reading."""


@dataclass(frozen=True)
class ChannelReport:
    data: LabelledSet
    """With the problems that were found."""
    surveys: dict[str, Survey]

    def readings(self, channel: str, samples: Sequence[Sample]) -> np.ndarray:
        values = np.concatenate([self.surveys[channel][sample.name] for sample in samples])
        return values[np.isfinite(values)]

    def summary(self) -> dict[str, Any]:
        """Plain JSON data, for each channel that has usable files."""
        return {channel: _summarise(survey) for channel, survey in self.surveys.items() if survey}


def inspect_channels(
    data: LabelledSet, needed: Collection[str] | None = None, depth_scale: float | None = None
) -> ChannelReport:
    """Read the channels that a model has `needed` of every photo, or else whichever the set has."""
    check_depth_scale(depth_scale)
    problems, surveys = Problems(data.problems), {}
    damaged = {problem.path for problem in problems if problem.kind == "bad-image"}
    samples = [one for members in data.splits.values() for one in members if one.path not in damaged]
    for channel in CHANNEL_TITLES:
        if needed is None or channel in needed:
            files = _find_files(samples, channel, needed is not None, problems)
            if files and channel == "depth" and depth_scale is None:
                with problems.reading(data.root, kind="bad-channel"):
                    depth_scale = stated_depth_scale(data.root)
            surveys[channel] = _survey(files, channel, depth_scale, problems)
    depths = list(surveys.get("depth", {}).values())
    if depths and depth_scale is None and looks_too_far(np.concatenate(depths)[None]):
        problems.warn("depth-range", data.root, f"the depth has nothing within {FAR_M:g} m. {SCALE_FIX}")
    return ChannelReport(replace(data, problems=in_order(problems)), surveys)


def _find_files(
    samples: Sequence[Sample], channel: str, needed: bool, problems: Problems
) -> list[tuple[Sample, Path]]:
    found = [(sample, find_channel(sample.path, channel)) for sample in samples]
    report, any_has = problems.error if needed else problems.warn, any(path for _, path in found)
    owners: dict[Path, Path] = {}
    for sample, path in found:
        if path is None and (needed or any_has):
            report("missing-channel", sample.path, missing_message(sample.path, channel))
        elif path and (first := owners.setdefault(path, sample.path)) != sample.path:
            problems.error("bad-channel", path, f"could belong to {first} or to {sample.path}. Rename one.")
    return [(sample, path) for sample, path in found if path]


def _survey(
    files: list[tuple[Sample, Path]], channel: str, depth_scale: float | None, problems: Problems
) -> Survey:
    def examine(pair: tuple[Sample, Path]) -> np.ndarray | None:
        sample, path = pair
        blank = Capture(np.broadcast_to(np.uint8(0), (*sample.size_wh[::-1], 3)))
        with problems.reading(path, kind="bad-channel"):
            stored = read_beside(sample.path, path, sample.embedded())
            capture = with_channel(blank, channel, path, stored, depth_scale)
            plane = capture.depth_m if channel == "depth" else capture.ir
            assert plane is not None
            if not (plane > 0).any():
                problems.warn("empty-channel", path, "has no reading at all. Check how it was saved.")
            values = thinned(plane).astype(np.float32)
            values = values[:: -(-len(values) // _VALUES_KEPT)]
            return np.where(values > 0, values, np.float32(np.nan))
        return None

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the range is checked once, for the whole set
        found = zip(files, in_threads(examine, files), strict=True)
    return {sample.name: values for (sample, _), values in found if values is not None}


def _summarise(survey: Survey) -> dict[str, Any]:
    values = np.concatenate(list(survey.values()))
    known = values[np.isfinite(values)].astype(float)
    spread = np.percentile(known, (5, 50, 95)).round(3).tolist() if len(known) else [0.0] * 3
    return {
        "files": len(survey),
        "no_reading": round(1 - len(known) / len(values), 3),
        **dict(zip(("p5", "median", "p95"), spread, strict=True)),
    }
