"""Latency and resident memory over a long stream, for each bundle and back end. Linux only.

    python benchmarks/long_run.py runs/pruning/bundle runs/stem/bundle=grape-stems/val --frames 10000

A frame takes the path that it takes in `mmagri predict`: from the capture to its line of JSON, with tracking.
The frames are the first 30 of the source after `=`, or else synthetic 640x480 scenes with depth. Each is
shown for ten frames, so that tracks begin, are confirmed and end. Each row runs in a new process.
"""

import multiprocessing
import os
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import mmagri
from mmagri.apis.predict import Outputs, predict_frames
from mmagri.data.capture import Capture
from mmagri.runtime.sources import Source, SourceFrame
from mmagri.runtime.sources.base import Rig
from mmagri.runtime.tracking import Tracker
from mmagri.runtime.trial_frames import timed_frames

SCENES = 30
FRAMES_PER_SCENE = 10
MAX_GROWTH_MB = 10


class Loop(Source):
    def __init__(self, captures: list[Capture]) -> None:
        super().__init__(Rig())
        self.captures = captures

    def _frames(self) -> Iterator[SourceFrame]:
        for index in count():
            capture = self.captures[index // FRAMES_PER_SCENE % len(self.captures)]
            capture.bgr[0, 0] = index % 251  # or the tracker would pass over it as a frozen frame
            yield SourceFrame(capture, "loop", index, index / self.fps)

    def report(self, problem: str) -> None:
        raise RuntimeError(problem)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def measure(bundle: str, backend: str, threads: int | None, frames: int) -> tuple[list[str], float]:
    """The table's row, and how much the memory grew from the first tenth's peak to the last tenth's."""
    folder, _, source = bundle.partition("=")
    model = mmagri.load(folder, backend=backend, threads=threads)
    captures = timed_frames(model, Path(source) if source else None, min(SCENES, frames), depth=True)
    for capture in captures:  # every input size has been seen before the clock starts
        model.predict(capture)
    # Filled now, so that the record itself does not grow.
    record, row, began = np.full((frames, 2), np.nan), 0, time.perf_counter()

    def note() -> None:
        nonlocal row, began
        record[row] = 1000 * (time.perf_counter() - began), resident_mb()
        row, began = row + 1, time.perf_counter()

    tracker = Tracker(model) if model.job.tracks_targets else None
    with Path(os.devnull).open("w") as lines:
        tally = predict_frames(model, Loop(captures), Outputs(lines, max_frames=frames), tracker, note)
    if tally.signal:
        raise SystemExit("Interrupted.")
    peaks = [tenth.max() for tenth in np.array_split(record[:, 1], 10)]
    return [
        f"{model.card.job}: {folder}",
        f"{source or 'synthetic'}, {'x'.join(map(str, captures[0].size_wh))}",
        backend,
        f"{tally.targets / frames:.1f}",
        *(f"{ms:.1f}" for ms in np.percentile(record[:, 0], (50, 99))),
        *(f"{peaks[tenth]:.0f}" for tenth in (0, 4, 9)),
    ], peaks[-1] - peaks[0]


def main(
    bundles: Annotated[list[str], typer.Argument(metavar="BUNDLE[=SOURCE]...")],
    frames: Annotated[int, typer.Option(min=10)] = 10_000,
    backend: Annotated[list[str] | None, typer.Option(help="By default cpu, and then openvino.")] = None,
    threads: int | None = None,
) -> None:
    """The status is 1 if any run's memory grew by more than 10 MB."""
    titles = ["bundle", "frames", "back end", "targets a frame", "median ms", "99% ms"]
    titles += [f"MB, {tenth} tenth" for tenth in ("first", "fifth", "last")]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    growths = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for bundle in bundles:
            for name in backend or ("cpu", "openvino"):
                cells, growth = pool.submit(measure, bundle, name, threads, frames).result()
                print(f"| {' | '.join(cells)} |", flush=True)
                growths.append(growth)
    print(f"\nOver {frames:,} frames, the memory grew by at most {max(growths):.1f} MB.")
    raise typer.Exit(int(max(growths) > MAX_GROWTH_MB))


if __name__ == "__main__":
    typer.run(main)
