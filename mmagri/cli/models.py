"""The commands that train and use a model."""

import math
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmagri.cli.data import Drop, Rename
from mmagri.cli.options import (
    CfgOptions,
    Launcher,
    SettingsFiles,
    StemModel,
    TrustedConfig,
    choose_model,
    parse_options,
    require_one_process,
)
from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.testing import Evaluation

Model = Annotated[Path, typer.Argument(help="A checkpoint (best.pth) or a bundle.")]
Data = Annotated[Path, typer.Option(help="The folder of labelled photos.")]
Split = Annotated[str | None, typer.Option(help="By default test, or else val, or else all the photos.")]
BENCHMARK_PHOTOS = 30


def train(
    config: Annotated[
        str, typer.Argument(metavar="JOB|CONFIG", help="A job, such as pruning, or a config file.")
    ],
    data: Annotated[Path | None, typer.Option(help="The folder of labelled photos.")] = None,
    work_dir: Annotated[Path | None, typer.Option(help="By default work_dirs/<config name>.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the whole run into this time.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the work folder.")] = False,
    resume_from: Annotated[Path | None, typer.Option(hidden=True)] = None,
    rename: Rename = None,
    drop: Drop = None,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=ROLE", help="A class's part in the job: trunk=main_stem."),
    ] = None,
    amp: Annotated[bool, typer.Option("--amp", help="Mixed precision, on a GPU.")] = False,
    auto_scale_lr: Annotated[
        bool, typer.Option("--auto-scale-lr", help="Scale the learning rate with the batch size.")
    ] = False,
    cfg_options: CfgOptions = None,
    launcher: Launcher = "none",
) -> None:
    """Train a model; write best.pth, metrics.json and report.html."""
    started = time.monotonic()
    require_one_process(launcher)
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be more than 0, not {minutes}.")
    if data is not None and not data.is_dir():  # before the seconds that importing torch takes
        raise InputError(f"{data} is not a folder. Name the folder of labelled photos with --data.")

    from mmagri.data.classes import ClassMap
    from mmagri.engine import training

    request = training.TrainingRequest(
        config=config,
        data=data,
        work_dir=work_dir,
        minutes=minutes,
        resume=resume_from or resume,
        class_map=ClassMap.parse(rename or [], drop or []),
        roles=role or (),
        options=parse_options(cfg_options),
        amp=amp,
        auto_scale_lr=auto_scale_lr,
        started=started,
    )
    evaluation = training.train(request)
    _summarise(evaluation, evaluation.model.parent)
    print(f"Model:  {evaluation.model}")


def test(
    model: Model,
    data: Data,
    split: Split = None,
    out: Annotated[Path | None, typer.Option(help="By default <model>_test, beside the model.")] = None,
    rename: Rename = None,
    drop: Drop = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    cfg_options: CfgOptions = None,
) -> None:
    """Score a model on labelled photos; write metrics.json and report.html."""
    from mmagri.data.classes import ClassMap
    from mmagri.testing import evaluate

    if cfg_options and config is None:
        raise InputError("--cfg-options changes a config. Name the model's config with --config.")
    out = out or model.resolve().with_name(f"{model.resolve().stem}_test")
    options = parse_options(cfg_options) if cfg_options else None
    choice = choose_model(model, stem, settings, config)
    _summarise(evaluate(choice, data, split, out, ClassMap.parse(rename or [], drop or []), options), out)


def test_config(
    config: Path,
    checkpoint: Path,
    data: Annotated[Path | None, typer.Option(help="By default the config's data_root.")] = None,
    split: Split = None,
    work_dir: Annotated[
        Path | None, typer.Option("--work-dir", "--out", help="Where the figures go.")
    ] = None,
    rename: Rename = None,
    drop: Drop = None,
    cfg_options: CfgOptions = None,
    launcher: Launcher = "none",
) -> None:
    """Score a checkpoint with a config's hooks; write metrics.json and report.html."""
    from mmagri.engine.checkpoint import LAST_FILE
    from mmagri.engine.configuring import data_root, override, read_config

    require_one_process(launcher)
    if data is None:
        override(settings := read_config(config), parse_options(cfg_options))
        data = data_root(settings)
    if work_dir is not None and (work_dir / LAST_FILE).exists():
        work_dir /= "test"  # the training's own report stays
    test(checkpoint, data, split, work_dir, rename, drop, config=config, cfg_options=cfg_options)


def predict(
    model: Model,
    source: Annotated[Path, typer.Argument(help="An image, a folder of images or a video.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    score_threshold: Annotated[float | None, typer.Option(help="By default the one chosen on val.")] = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    pictures: Annotated[
        int | None,
        typer.Option(min=0, help="Draw at most so many. By default all photos, or 100 of a video."),
    ] = None,
) -> None:
    """Find the targets in photos or a video; write results.jsonl and pictures."""
    from mmagri.console import progress_bar
    from mmagri.runtime.predicting import PICTURES_FOLDER, RESULTS_FILE, predict_frames
    from mmagri.runtime.sources import Video, open_source

    frames = open_source(source)
    predictor = choose_model(model, stem, settings, config).load(score_threshold)
    with progress_bar() as bar:
        task = bar.add_task("Predicting", total=frames.length or None)
        tally = predict_frames(predictor, frames, out, pictures, lambda: bar.advance(task))
    print(f"{tally.targets} targets in {tally.frames} {'frames' if isinstance(frames, Video) else 'photos'}.")
    print(f"Results:  {out / RESULTS_FILE}")
    if tally.pictures:
        print(f"Pictures: {out / PICTURES_FOLDER} ({tally.pictures})")
    for path in tally.files:
        print(f"Also:     {path}")
    if frames.problems:
        raise InputError("\n".join(["Not everything could be read:", *frames.problems]))


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint (best.pth).")],
    out: Annotated[Path, typer.Option(help="A new folder for the bundle.")],
    compare_on: Annotated[
        Path | None, typer.Option(help="Photos of yours on which to compare the two.")
    ] = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
) -> None:
    """Turn a checkpoint into an ONNX bundle, which runs without torch."""
    from mmagri.exporting import export_bundle

    compared = export_bundle(choose_model(checkpoint, stem, settings, config), out, compare_on)
    if compared:
        print(f"The bundle agrees with the checkpoint on all {compared} instances in the sample frames.")
    else:
        print("The model found nothing in the sample frames. Use --compare-on PHOTOS to compare on your own.")
    print(f"Bundle: {out}")


def benchmark(
    model: Model,
    source: Annotated[
        Path | None, typer.Argument(help="Photos. By default, synthetic 640x480 scenes.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many frames to time.")] = 200,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
) -> None:
    """Time each stage from a frame to its targets."""
    import resource

    import numpy as np

    from mmagri.data.images import read_image
    from mmagri.data.synth import draw_photo
    from mmagri.runtime.sources import find_photos
    from mmagri.runtime.timing import stage_times

    predictor = choose_model(model, stem, settings, config).load()
    if source is None:
        images = [draw_photo(predictor.job.scenes, seed) for seed in range(min(frames, BENCHMARK_PHOTOS))]
    else:
        images = [read_image(path) for path in list(find_photos(source).values())[:BENCHMARK_PHOTOS]]
    print(f"{'ms':<12}{'median':>8}{'99%':>8}")
    for stage, times in stage_times(predictor, images, frames).items():
        print(f"{stage:<12}{np.median(times):8.1f}{np.percentile(times, 99):8.1f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory: {peak / 1e6:.0f} MB, with {len(images)} photos held")


def _summarise(evaluation: "Evaluation", out: Path) -> None:
    from mmagri.jobs import job_named
    from mmagri.scoring.tables import headline_cells
    from mmagri.testing import REPORT_FILE

    print(f"On {evaluation.split}, at score threshold {evaluation.card.score_threshold:g}:")
    for title, cell in headline_cells(evaluation.metrics, job_named(evaluation.card.job).headlines).items():
        print(f"  {title:<32}{cell.text:>8}")
    print(f"Report: {out / REPORT_FILE}")
