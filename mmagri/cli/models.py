"""The commands that train and score a model."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmagri.cli.data import DepthScale, Drop, Images, Labels, Rename
from mmagri.cli.options import (
    BackendName,
    CfgOptions,
    Launcher,
    Model,
    SettingsFiles,
    StemModel,
    Threads,
    TrustedConfig,
    choose_model,
    parse_options,
)
from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.apis.test import Evaluation

Data = Annotated[Path, typer.Option(help="The folder of labelled photos.")]
Split = Annotated[str | None, typer.Option(help="By default test, or else val, or else all the photos.")]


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
    images: Images = None,
    labels: Labels = None,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=ROLE", help="A class's part in the job: trunk=main_stem."),
    ] = None,
    channels: Annotated[
        str | None,
        typer.Option(metavar="rgb,depth,ir", help="What the model reads. By default the config's."),
    ] = None,
    depth_scale: DepthScale = None,
    amp: Annotated[bool, typer.Option("--amp", help="Mixed precision, on a GPU.")] = False,
    auto_scale_lr: Annotated[
        bool, typer.Option("--auto-scale-lr", help="Scale the learning rate with the batch size.")
    ] = False,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Also log for TensorBoard.")] = False,
    cfg_options: CfgOptions = None,
    launcher: Launcher = "none",
) -> None:
    """Train a model; write best.pth, metrics.json and report.html."""
    started = time.monotonic()
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be more than 0, not {minutes}.")
    if data is not None and not data.is_dir():  # before the seconds that importing torch takes
        raise InputError(f"{data} is not a folder. Name the folder of labelled photos with --data.")

    from mmagri.apis.train import TrainingRequest, train_model
    from mmagri.data.classes import ClassMap
    from mmagri.data.layout import Layout

    inputs = {"channels": channels, "depth_scale": depth_scale}
    request = TrainingRequest(
        config=config,
        data=data,
        work_dir=work_dir,
        minutes=minutes,
        resume=resume_from or resume,
        class_map=ClassMap.parse(rename or [], drop or []),
        layout=Layout.parse(images, labels),
        roles=role or (),
        options=parse_options(cfg_options) | {key: x for key, x in inputs.items() if x is not None},
        amp=amp,
        auto_scale_lr=auto_scale_lr,
        tensorboard=tensorboard,
        launcher=launcher,
        started=started,
    )
    if evaluation := train_model(request):
        _summarise(evaluation, evaluation.model.parent)
        print(f"Model:  {evaluation.model}")


def test(
    model: Model,
    data: Data,
    split: Split = None,
    out: Annotated[Path | None, typer.Option(help="By default <model>_test, beside the model.")] = None,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    cfg_options: CfgOptions = None,
    backend: BackendName = None,
    threads: Threads = None,
) -> None:
    """Score a model on labelled photos; write metrics.json and report.html."""
    from mmagri.apis.test import evaluate
    from mmagri.data.classes import ClassMap
    from mmagri.data.layout import Layout

    if cfg_options and config is None:
        raise InputError("--cfg-options changes a config. Name the model's config with --config.")
    out = out or model.resolve().with_name(f"{model.resolve().stem}_test")
    options = parse_options(cfg_options) if cfg_options else None
    choice = choose_model(model, stem, settings, config, backend, threads)
    class_map, layout = ClassMap.parse(rename, drop), Layout.parse(images, labels)
    _summarise(evaluate(choice, data, split, out, class_map, options, layout), out)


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
    images: Images = None,
    labels: Labels = None,
    cfg_options: CfgOptions = None,
    launcher: Launcher = "none",
) -> None:
    """Score a checkpoint with a config's hooks; write metrics.json and report.html."""
    from mmagri.engine.checkpoint import LAST_FILE
    from mmagri.engine.config import data_root, override, read_config

    if launcher != "none":
        raise InputError(f"--launcher {launcher}: a test runs in one process. Leave the option out.")
    if data is None:
        override(settings := read_config(config), parse_options(cfg_options))
        data = data_root(settings)
    if work_dir is not None and (work_dir / LAST_FILE).exists():
        work_dir /= "test"  # the training's own report stays
    test(
        checkpoint,
        data,
        split,
        work_dir,
        rename,
        drop,
        images,
        labels,
        config=config,
        cfg_options=cfg_options,
    )


def _summarise(evaluation: "Evaluation", out: Path) -> None:
    from mmagri.apis.test import REPORT_FILE
    from mmagri.jobs import job_class
    from mmagri.scoring.tables import headline_cells

    print(f"On {evaluation.split}, at score threshold {evaluation.card.score_threshold:g}:")
    for title, cell in headline_cells(evaluation.metrics, job_class(evaluation.card.job).headlines).items():
        print(f"  {title:<32}{cell.text:>12}  {cell.note}".rstrip())
    print(f"Report: {out / REPORT_FILE}")
