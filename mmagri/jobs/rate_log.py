"""The impurity rate over a video or a sequence: smoothed, as a CSV file and as a plot, in flat memory."""

import csv
import math
import shutil
import tempfile
from collections import deque
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from mmagri.files import atomic_file
from mmagri.jobs.base import Run
from mmagri.jobs.calibration import Calibration
from mmagri.results import Result

TABLE_FILE = "impurity.csv"
PLOT_FILE = "impurity.result.png"  # so named that a later run does not take it for a photo
_MOST_POINTS = 4000
_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "replace", "newline": ""}
_FORMULA_STARTS = tuple("=+-@\t\r")


class RateLog(Run):
    """The smoothed rate is the mean of the last `seconds`, or of the last `frames` without timestamps."""

    files = (TABLE_FILE, PLOT_FILE)

    def __init__(self, seconds: float, frames: int, calibration: Calibration | None) -> None:
        self.seconds, self.frames, self.calibration = seconds, frames, calibration
        self._keys = ["area_rate", "smoothed_area_rate"]
        self._keys += ["mass_rate", "smoothed_mass_rate"] if calibration else []
        self._recent: deque[tuple[float, float]] = deque()
        self._rows = tempfile.SpooledTemporaryFile(2**20, "w+", **_TEXT)  # noqa: SIM115
        self._table = csv.writer(self._rows)
        self._table.writerow(
            ["source", "frame", "time_s", *(x.replace("rate", "percent") for x in self._keys)]
        )
        self._points: list[list[float]] = []
        self._count, self._stride, self._is_timed = 0, 1, False

    def add(self, result: Result) -> Result:
        self._is_timed = result.timestamp is not None
        now, span = (
            (result.frame, self.frames) if result.timestamp is None else (result.timestamp, self.seconds)
        )
        while self._recent and not 0 <= now - self._recent[0][0] < span - 1e-9:
            self._recent.popleft()
        summary: dict[str, Any] = dict.fromkeys(self._keys) | result.summary
        if summary["area_rate"] is not None:
            self._recent.append((now, result.summary["area_rate"]))
            smoothed = fmean(rate for _, rate in self._recent)
            summary["smoothed_area_rate"] = smoothed
            if self.calibration:
                summary["smoothed_mass_rate"] = self.calibration.mass_rate(smoothed)
        if self.keeps_history:
            percents = [math.nan if summary[key] is None else 100 * summary[key] for key in self._keys]
            self._record(result, now, percents)
        return replace(result, summary=summary)

    def write(self, out: Path) -> list[Path]:
        with self._rows:
            if self._count < 2:
                return []
            self._rows.seek(0)
            # With a byte order mark, without which Excel garbles names that are not ASCII.
            with (
                atomic_file(out / TABLE_FILE) as path,
                path.open("w", encoding="utf-8-sig", newline="") as file,
            ):
                shutil.copyfileobj(self._rows, file)
        if find_spec("matplotlib") is None:  # it would add 90 MB to a robot's install
            return [out / TABLE_FILE]
        self._plot(out / PLOT_FILE)
        return [out / TABLE_FILE, out / PLOT_FILE]

    def _record(self, result: Result, now: float, percents: list[float]) -> None:
        source = result.source or ""
        self._table.writerow(
            [
                f"'{source}" if source.startswith(_FORMULA_STARTS) else source,
                result.frame,
                "" if result.timestamp is None else f"{result.timestamp:.3f}",
                *("" if math.isnan(percent) else f"{percent:.4f}" for percent in percents),
            ]
        )
        if self._count % self._stride == 0:
            self._points.append([now, *percents])
        if len(self._points) > _MOST_POINTS:
            self._points, self._stride = self._points[::2], 2 * self._stride
        self._count += 1

    def _plot(self, path: Path) -> None:
        from matplotlib.figure import Figure  # slow to import, and a robot draws no plots

        times, area, smoothed, *mass = zip(*self._points, strict=True)
        figure = Figure(figsize=(10, 4), dpi=110, layout="constrained")
        axes = figure.subplots()
        axes.plot(times, area, color="#a9c9b3", linewidth=0.8, label="Area, by frame")
        axes.plot(times, smoothed, color="#22753f", label="Area, smoothed")
        if mass:
            axes.plot(times, mass[1], color="#dd8a1c", label="Mass, smoothed (where calibrated)")
        axes.set(xlabel="Seconds" if self._is_timed else "Frame", ylabel="Impurity, %", ylim=(0, None))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        with atomic_file(path) as scratch:
            figure.savefig(scratch)
