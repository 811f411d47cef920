"""`mmagri predict`."""

import re
import sys
import warnings
from contextlib import redirect_stdout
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
    from mmagri.apis.predict import Counts
    from mmagri.runtime.sources import Source

STANDARD_OUTPUT = Path("-")


class Format(str, Enum):
    coco = "coco"
    labelme = "labelme"


def _topic(content: str) -> Any:
    return typer.Option(metavar="TOPIC", help=f"A bag's {content}. By default it is found.")


def predict(
    model: Model,
    source: Annotated[
        Path,
        typer.Argument(
            help="An image, a folder, a video, a ROS bag, a camera's number or realsense[:SERIAL]."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results, or - for standard output.")],
    score_threshold: Annotated[float | None, typer.Option(help="By default the one chosen on val.")] = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    pictures: Annotated[
        int | None,
        typer.Option(min=0, help="Draw at most so many. By default all photos, or 100 of a stream."),
    ] = None,
    video: Annotated[Path | None, typer.Option(help="Also write an annotated .mp4 or .avi file.")] = None,
    formats: Annotated[
        list[Format] | None, typer.Option("--format", help="Also write the instances in this format.")
    ] = None,
    coco_labels: Annotated[
        Path | None,
        typer.Option(help="The COCO file to be scored against. By default the one in the photos' folder."),
    ] = None,
    max_frames: Annotated[int | None, typer.Option(min=1, help="Stop after so many results.")] = None,
    track: Annotated[
        bool | None,
        typer.Option("--track/--no-track", help="Give targets ids and smooth them. By default, on streams."),
    ] = None,
    confirm_frames: Annotated[int, typer.Option(min=1, help="Sightings that confirm a target.")] = 3,
    camera: Annotated[
        Path | None, typer.Option(help="Intrinsics, as JSON or YAML. By default camera.json, or a bag's.")
    ] = None,
    registration: Annotated[
        Path | None, typer.Option(help="From `mmagri register`, for depth that is not aligned.")
    ] = None,
    depth_scale: Annotated[
        float | None,
        typer.Option(help="Metres per unit of depth. By default the camera's, else the model's or ROS's."),
    ] = None,
    poses: Annotated[Path | None, typer.Option(help="The camera's poses, as CSV or TUM text.")] = None,
    hand_eye: Annotated[
        Path | None, typer.Option(help="From `mmagri register hand-eye`. Poses are then the arm's flange's.")
    ] = None,
    colour_topic: Annotated[str | None, _topic("colour images")] = None,
    depth_topic: Annotated[str | None, _topic("depth images, or none")] = None,
    ir_topic: Annotated[str | None, _topic("infrared images")] = None,
    info_topic: Annotated[str | None, _topic("camera info, or none")] = None,
    pose_topic: Annotated[str | None, typer.Option(metavar="TOPIC", help="A bag's camera poses.")] = None,
    pose_frame: Annotated[
        str | None,
        typer.Option(metavar="FRAME", help="The tf frame whose poses those are, if it is unclear."),
    ] = None,
    tf_topic: Annotated[str | None, _topic("tf, where it holds several robots")] = None,
    robot_frame: Annotated[
        str | None, typer.Option(metavar="FRAME", help="The tf frame of a bag in which to give xyz.")
    ] = None,
    sync_ms: Annotated[float, typer.Option(help="How far apart a bag's colour and depth may be.")] = 20.0,
    backend: BackendName = None,
    threads: Threads = None,
    job: JobName = None,
    role: Roles = None,
    tile: TilePx = None,
) -> None:
    """Find the targets in photos, a video, a bag or a camera's frames; write results.jsonl and pictures."""
    from mmagri.apis.predict import Outputs, predict_frames
    from mmagri.console import progress_bar, say
    from mmagri.runtime.sources import Topics, open_source
    from mmagri.runtime.tracking import Tracker

    destination = sys.stdout if out == STANDARD_OUTPUT else out
    format_names = [one.value for one in formats or ()]
    outputs = Outputs(destination, pictures, video, max_frames, format_names, coco_labels)
    topics = Topics(
        colour_topic,
        depth_topic,
        ir_topic,
        info_topic,
        pose_topic,
        robot_frame,
        sync_ms,
        pose_frame,
        tf_topic,
    )
    is_camera = re.fullmatch("[0-9]{1,3}", str(source)) and not source.exists()
    with redirect_stdout(sys.stderr if out == STANDARD_OUTPUT else sys.stdout), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        predictor = choose_model(model, stem, settings, config, backend, threads, job, role, tile).load(
            score_threshold
        )
        frames = open_source(
            int(source.name) if is_camera else source,
            predictor.card.preparation,
            camera=camera,
            registration=registration,
            poses=poses,
            hand_eye=hand_eye,
            depth_scale=depth_scale,
            topics=topics,
        )
        with frames, progress_bar() as bar:
            if track is None:
                track = frames.is_stream and predictor.job.tracks_targets
            tracker = Tracker(predictor, confirm_frames) if track else None
            for remark in frames.remarks:
                say(remark)
            frames.on_problem = lambda problem: say(f"Skipped: {problem}")
            task = bar.add_task("Predicting", total=frames.length or None)
            counts = predict_frames(predictor, frames, outputs, tracker, lambda: bar.advance(task))
        _summarise(counts, frames, out)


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
