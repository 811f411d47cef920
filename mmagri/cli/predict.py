"""`mmagri predict`."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mmagri.cli.options import (
    BackendName,
    JobName,
    Model,
    Roles,
    SettingsFiles,
    StemModel,
    Threads,
    TilePx,
    TrustedConfig,
    choose_model,
)
from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.apis.predict import Counts, Outputs
    from mmagri.runtime.predictor import Predictor
    from mmagri.runtime.sources import Source

STANDARD_OUTPUT = Path("-")


class Format(str, Enum):
    coco = "coco"
    labelme = "labelme"


def _topic(content: str) -> Any:
    return typer.Option(help=f"The bag's {content}. By default it is found.", metavar="TOPIC")


SourcePath = Annotated[
    Path,
    typer.Argument(help="An image, a folder, a video, a ROS bag, a camera's number or realsense[:SERIAL]."),
]
Threshold = Annotated[float | None, typer.Option(help="By default the one chosen on val.")]

Out = Annotated[Path, typer.Option(help="The folder for the results, or - for standard output.")]
Pictures = Annotated[
    int | None, typer.Option(help="Draw at most so many. By default all photos, or 100 of a stream.", min=0)
]
VideoPath = Annotated[Path | None, typer.Option(help="Also write an annotated .mp4 or .avi file.")]
Formats = Annotated[
    list[Format] | None, typer.Option("--format", help="Also write the instances in this format.")
]
CocoLabels = Annotated[
    Path | None,
    typer.Option(help="The COCO file to be scored against. By default the one in the photos' folder."),
]
MaxFrames = Annotated[int | None, typer.Option(help="Stop after so many results.", min=1)]

Track = Annotated[
    bool | None,
    typer.Option("--track/--no-track", help="Give targets ids and smooth them. By default, on streams."),
]
ConfirmFrames = Annotated[int, typer.Option(help="Detections that confirm a target.", min=1)]

CameraFile = Annotated[
    Path | None, typer.Option(help="Intrinsics, as JSON or YAML. By default camera.json, or a bag's.")
]
RegistrationFile = Annotated[
    Path | None, typer.Option(help="From `mmagri register`, for depth that is not aligned.")
]
DepthScale = Annotated[
    float | None,
    typer.Option(help="Metres per unit of depth. By default the camera's, else the model's or ROS's."),
]
PoseFile = Annotated[Path | None, typer.Option(help="The camera's poses, as CSV or TUM text.")]
HandEyeFile = Annotated[
    Path | None, typer.Option(help="From `mmagri register hand-eye`. Poses are then the arm's flange's.")
]

ColourTopic = Annotated[str | None, _topic("colour images")]
DepthTopic = Annotated[str | None, _topic("depth images, or none")]
IrTopic = Annotated[str | None, _topic("infrared images")]
InfoTopic = Annotated[str | None, _topic("camera info, or none")]
TfTopic = Annotated[str | None, _topic("tf, where it holds several robots")]
PoseTopic = Annotated[str | None, typer.Option(help="The bag's camera poses.", metavar="TOPIC")]
PoseFrame = Annotated[
    str | None, typer.Option(help="The tf frame whose poses those are, if it is unclear.", metavar="FRAME")
]
RobotFrame = Annotated[str | None, typer.Option(help="The tf frame in which to give xyz.", metavar="FRAME")]
SyncMs = Annotated[float, typer.Option(help="How far apart the colour and the depth may be.")]


def predict(
    model: Model,
    source: SourcePath,
    # What is written
    out: Out,
    pictures: Pictures = None,
    video: VideoPath = None,
    formats: Formats = None,
    coco_labels: CocoLabels = None,
    max_frames: MaxFrames = None,
    # The model
    score_threshold: Threshold = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    backend: BackendName = None,
    threads: Threads = None,
    job: JobName = None,
    role: Roles = None,
    tile: TilePx = None,
    # Tracking
    track: Track = None,
    confirm_frames: ConfirmFrames = 3,
    # The camera and its poses
    camera: CameraFile = None,
    registration: RegistrationFile = None,
    depth_scale: DepthScale = None,
    poses: PoseFile = None,
    hand_eye: HandEyeFile = None,
    # A bag's topics
    colour_topic: ColourTopic = None,
    depth_topic: DepthTopic = None,
    ir_topic: IrTopic = None,
    info_topic: InfoTopic = None,
    pose_topic: PoseTopic = None,
    pose_frame: PoseFrame = None,
    tf_topic: TfTopic = None,
    robot_frame: RobotFrame = None,
    sync_ms: SyncMs = 20.0,
) -> None:
    """Find the targets in photos, a video, a bag or a camera's frames; write results.jsonl and pictures."""
    from mmagri.apis.predict import Outputs
    from mmagri.runtime.sources import Topics, open_source

    destination = sys.stdout if out == STANDARD_OUTPUT else out
    format_names = [one.value for one in formats or ()]
    outputs = Outputs(destination, pictures, video, max_frames, format_names, coco_labels)
    topics = Topics(
        colour=colour_topic,
        depth=depth_topic,
        ir=ir_topic,
        info=info_topic,
        pose=pose_topic,
        pose_frame=pose_frame,
        tf=tf_topic,
        robot_frame=robot_frame,
        sync_ms=sync_ms,
    )
    with _messages_beside(out):
        choice = choose_model(model, stem, settings, config, backend, threads, job, role, tile)
        predictor = choice.load(score_threshold)
        with open_source(
            _path_or_camera_number(source),
            predictor.card.preparation,
            camera=camera,
            registration=registration,
            poses=poses,
            hand_eye=hand_eye,
            depth_scale=depth_scale,
            topics=topics,
        ) as frames:
            counts = _run(predictor, frames, outputs, track, confirm_frames)
        _summarise(counts, frames, out)


def _path_or_camera_number(source: Path) -> Path | int:
    is_number = re.fullmatch("[0-9]{1,3}", str(source)) and not source.exists()
    return int(source.name) if is_number else source


@contextmanager
def _messages_beside(out: Path) -> Iterator[None]:
    """Keep every message off standard output if the results go there, and show warnings as plain lines."""
    from mmagri.console import say

    with redirect_stdout(sys.stderr if out == STANDARD_OUTPUT else sys.stdout), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        yield


def _run(
    predictor: "Predictor", frames: "Source", outputs: "Outputs", track: bool | None, confirm_frames: int
) -> "Counts":
    from mmagri.apis.predict import predict_frames
    from mmagri.console import progress_bar, say
    from mmagri.runtime.tracking import Tracker

    if track is None:
        track = frames.is_stream and predictor.job.tracks_targets
    tracker = Tracker(predictor, confirm_frames) if track else None
    for remark in frames.remarks:
        say(remark)
    frames.on_problem = lambda problem: say(f"Skipped: {problem}")
    with progress_bar() as bar:
        task = bar.add_task("Predicting", total=frames.length or None)
        return predict_frames(predictor, frames, outputs, tracker, lambda: bar.advance(task))


def _summarise(counts: "Counts", frames: "Source", out: Path) -> None:
    from mmagri.apis.predict import PICTURES_FOLDER, RESULTS_FILE
    from mmagri.card import SCALE_FIX

    print(f"{counts.targets} targets in {counts.frames} {'frames' if frames.is_stream else 'photos'}.")
    for reason, count in counts.refused.items():
        print(f"Refused {count} of them: {reason}.")
    for reason, count in frames.lacks.items():
        print(f"No xyz in {count} of them: {reason}.")
    if counts.frames_with_unit_in_doubt:
        print(
            f"No xyz in {counts.frames_with_unit_in_doubt} of them: the depth's unit is in doubt. {SCALE_FIX}"
        )
    for reason, count in counts.unmeasured.items():
        print(f"No measurement in {count} of them: {reason}.")
    if counts.frames and out != STANDARD_OUTPUT:
        print(f"Results:  {out / RESULTS_FILE}")
    if counts.pictures:
        print(f"Pictures: {out / PICTURES_FOLDER} ({counts.pictures})")
    for path in counts.files:
        print(f"Also:     {path}")
    if frames.problem_count:
        more = f" And {frames.problem_count - 1} more, above." if frames.problem_count > 1 else ""
        raise InputError(f"Not everything could be read. {frames.first_problem}{more}")
    if counts.signal and not frames.is_live:  # a camera has no other end
        print("Stopped before the end.")
        raise typer.Exit(128 + counts.signal)
