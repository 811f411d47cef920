"""`mmagri predict`: a source to results line by line, pictures, a video and the job's own files."""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

import cv2

from mmagri.console import say
from mmagri.data.images import write_image
from mmagri.errors import InputError
from mmagri.files import OutputFolder
from mmagri.geometry.depth_view import UNIT_IN_DOUBT
from mmagri.jobs.base import Run
from mmagri.results import Instance, Result
from mmagri.runtime.outputs import JsonLines, VideoFile
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.result_formats import CocoFiles, FormatWriter, LabelmeFiles
from mmagri.runtime.sources import Source, SourceFrame
from mmagri.runtime.sources.files import PICTURE_SUFFIX
from mmagri.runtime.stream import FrameProcessor, result_line
from mmagri.runtime.tiling import suggested_tile_px
from mmagri.runtime.tracking import Tracker
from mmagri.signals import handling_stop_signals

RESULTS_FILE = "results.jsonl"
PICTURES_FOLDER = "pictures"
VIDEO_PICTURES = 100
"""An hour of video would otherwise fill the disk with 100,000."""
_STRIDE_OF_UNKNOWN_LENGTH = 30

Value = TypeVar("Value")


@dataclass(frozen=True)
class Outputs:
    destination: Path | IO[str]
    """A folder, or a stream that takes the results and nothing else."""
    pictures: int | None = None
    """At most so many are drawn, evenly spread: by default, every photo's."""
    video: Path | None = None
    max_frames: int | None = None
    formats: Collection[str] = ()
    """`coco` and `labelme`, each written into a folder of its name."""
    coco_labels: Path | None = None
    """The COCO file whose ids to use. By default the one in the photos' folder."""


@dataclass
class Counts:
    frames: int = 0
    targets: int = 0
    pictures: int = 0
    files: list[Path] = field(default_factory=list)
    """The video, the other formats and the job's own."""
    signal: int | None = None
    """That ended the run."""
    unmeasured: Counter[str] = field(default_factory=Counter)
    """How many frames had each `no_measurement`."""
    refused: Counter[str] = field(default_factory=Counter)
    """How many frames were refused whole, for each reason."""
    frames_with_unit_in_doubt: int = 0

    def add(self, result: Result) -> None:
        self.frames += 1
        self.targets += len(result.targets)
        reasons = [x.no_xyz or "" for x in result.targets] + [x.reason for x in result.skipped]
        self.frames_with_unit_in_doubt += any(reason.endswith(UNIT_IN_DOUBT) for reason in reasons)
        if result.no_measurement:
            self.unmeasured[result.no_measurement] += 1
        if result.refused:
            self.refused[result.refused] += 1


def predict_frames(
    predictor: Predictor,
    source: Source,
    outputs: Outputs,
    tracker: Tracker | None = None,
    on_frame: Callable[[], object] = lambda: None,
) -> Counts:
    """Predict a source's frames in order, and write their results.

    A second thread finds one frame's targets and writes them, while the next frame is read and goes through
    the network. Ctrl-C or SIGTERM ends the run after those two frames, with every file whole.
    """
    destination = outputs.destination
    folder = destination if isinstance(destination, Path) else None
    for path in (folder, outputs.video):
        if path and source.owns(path):
            raise InputError(f"To write {path} would change the source. Name a place outside it.")
    pictures = _Pictures(folder, source, outputs)
    writers = _format_writers(folder, source, predictor, outputs)
    counts, run = Counts(), predictor.job.start_run(predictor.card)
    processor = FrameProcessor(predictor, tracker, source.is_stream)
    may_suggest_tiles = predictor.tile_px is None
    # A camera's frame would grow old as it waited. OpenCV's count follows `--threads` and the usable cores.
    overlaps = not source.is_live and cv2.getNumThreads() > 1
    overlaps &= CocoFiles.name not in outputs.formats  # which runs the network too
    with ExitStack() as stack:
        stack.enter_context(_noting_signals(counts))
        guard = stack.enter_context(_guard(folder, source, predictor, run, outputs)) if folder else None
        lines = JsonLines(destination / RESULTS_FILE if isinstance(destination, Path) else destination)
        stack.enter_context(closing(lines))
        video = stack.enter_context(closing(VideoFile(outputs.video, source.fps))) if outputs.video else None

        def finish(frame: SourceFrame, instances: list[Instance]) -> None:
            nonlocal may_suggest_tiles
            result = _attempt(source, frame, processor.finish, frame, instances)
            if result is None:
                return
            result = run.add(result)
            if guard:
                guard.begin()
            lines.write(result_line(frame, result))
            for writer in writers:
                writer.add(frame, result)
            pictures.draw(frame, result, video)
            counts.add(result)
            may_suggest_tiles = may_suggest_tiles and not _suggest_tiles(predictor, result)

        with closing(_Worker()) as worker:
            for frame in source:
                instances = _attempt(source, frame, predictor.detect, frame.capture)
                worker.wait()
                may_be_last = counts.frames + 1 == outputs.max_frames
                if instances is not None and overlaps and not may_be_last:
                    worker.start(finish, frame, instances)
                elif instances is not None:
                    finish(frame, instances)
                on_frame()
                if counts.signal or counts.frames == outputs.max_frames:
                    break
        if counts.frames:
            counts.files = ([video.path] if video else []) + (run.write(folder) if folder else [])
            counts.files += [path for writer in writers for path in writer.finish()]
    counts.pictures = pictures.count
    return counts


def _suggest_tiles(predictor: Predictor, result: Result) -> bool:
    """Say so, and return True, if the frame was shrunk far more than the training photos."""
    tile_px = suggested_tile_px(predictor.card, result.size)
    if tile_px:
        say(
            f"Note: {result.source} is {result.size[0]}x{result.size[1]}, and is shrunk far more than the "
            f"training photos were. If it shows more of the crop than they did, add --tile {tile_px}, or "
            "small objects will be missed."
        )
    return tile_px is not None


def _format_writers(
    folder: Path | None, source: Source, predictor: Predictor, outputs: Outputs
) -> list[FormatWriter]:
    if outputs.coco_labels and CocoFiles.name not in outputs.formats:
        raise InputError("--coco-labels goes with --format coco.")
    if folder is None:
        if outputs.formats:
            raise InputError("--format writes files, so --out must be a folder.")
        return []
    writers: list[FormatWriter] = []
    if CocoFiles.name in outputs.formats:
        writers.append(CocoFiles(folder, source, predictor, outputs.coco_labels))
    if LabelmeFiles.name in outputs.formats:
        writers.append(LabelmeFiles(folder, source))
    return writers


def _guard(folder: Path, source: Source, predictor: Predictor, run: Run, outputs: Outputs) -> OutputFolder:
    """Only the same model's run on the same recording is replaced. A camera's frames never come back."""
    origin = source.path.resolve() if source.path else uuid.uuid4()
    # A run of another job or format would leave these behind, among its own.
    own_files = [*run.files, *(f"{name}/**/*" for name in sorted(set(outputs.formats)))]
    patterns = [RESULTS_FILE, f"{PICTURES_FOLDER}/**/*{PICTURE_SUFFIX}", *own_files]
    cards = [predictor.card, getattr(predictor, "stem_card", None)]
    models = [f"{card.weights_id} {card.job}" for card in cards if card and card.weights_id]
    return OutputFolder(folder, "predict", patterns, subject="\n".join([str(origin), *models, *own_files]))


class _Worker:
    """A thread that does one task at a time. Its errors are raised by `wait`, or by `close`."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._task: Future[None] | None = None

    def start(self, task: Callable[..., None], *arguments: object) -> None:
        self._task = self._thread.submit(task, *arguments)

    def wait(self) -> None:
        if self._task:
            self._task.result()

    def close(self) -> None:
        self._thread.shutdown()
        self.wait()


def _attempt(
    source: Source, frame: SourceFrame, step: Callable[..., Value], *arguments: object
) -> Value | None:
    """Return what the step gives, or report the frame as a bad one."""
    try:
        return step(*arguments)
    except InputError as error:
        if source.is_live:  # its next frame would be no different
            raise
        source.report(f"{frame.source}, frame {frame.index}: {error}")
        return None


class _Pictures:
    def __init__(self, folder: Path | None, source: Source, outputs: Outputs) -> None:
        self._folder, self._is_stream, self.count = folder, source.is_stream, 0
        default = VIDEO_PICTURES if source.is_stream else source.length
        self._most = default if outputs.pictures is None else outputs.pictures
        length = min(source.length, outputs.max_frames or source.length)
        self._stride = math.ceil(length / max(self._most, 1)) or _STRIDE_OF_UNKNOWN_LENGTH
        self._next_index = 0

    def draw(self, frame: SourceFrame, result: Result, video: VideoFile | None) -> None:
        """Write the frame's picture if it is due, and add it to the video."""
        path = self._next_path(frame)
        if path or video:
            picture = result.plot(frame.capture.bgr)
            if path:
                write_image(path, picture)
            if video:
                video.write(picture)

    def _next_path(self, frame: SourceFrame) -> Path | None:
        """Where to draw this frame, if it is due."""
        if self._folder is None or self.count == self._most or frame.index < self._next_index:
            return None
        self.count, self._next_index = self.count + 1, (frame.index // self._stride + 1) * self._stride
        name = f"{frame.source}.{frame.index:06d}" if self._is_stream else frame.source
        return self._folder / PICTURES_FOLDER / f"{name}{PICTURE_SUFFIX}"


@contextmanager
def _noting_signals(counts: Counts) -> Iterator[None]:
    """The first only asks for a stop. A second interrupts a source that hangs."""

    def note(number: int, _frame: object) -> None:
        if counts.signal:
            raise KeyboardInterrupt
        counts.signal = number

    with handling_stop_signals(note):
        yield
