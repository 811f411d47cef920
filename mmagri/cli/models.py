"""The commands that train and evaluate a model."""

import math
import os
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmagri.cli.data import DepthScale, Drop, Images, Labels, Rename
from mmagri.cli.options import (
    BackendName,
    CfgOptions,
    JobName,
    Launcher,
    LocalRank,
    Model,
    Roles,
    SettingsFiles,
    StemModel,
    Threads,
    Threshold,
    TilePx,
    TrustedConfig,
    choose_model,
    only_folder,
    parse_options,
)
from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.apis.test import Evaluation

CONFIG_HEADLINES = ("coco/bbox_mAP", "coco/segm_mAP", "pascal_voc/mAP", "mIoU")
HOOK_HEADLINES = ("merge/success", "cut/success", "cut/precision", "cut/harmful")

JobOrConfig = Annotated[
    str, typer.Argument(metavar="JOB|CONFIG", help="A job, such as pruning, or a config file.")
]
Data = Annotated[
    list[Path] | None,
    typer.Option(help="The folder of labelled photos, or for train several. By default a config's own data."),
]
ShowDir = Annotated[Path | None, typer.Option(help="A new folder for the annotated photos.")]
Split = Annotated[str | None, typer.Option(help="By default test, or else val, or else all the photos.")]


def train(
    config: JobOrConfig,
    data: Data = None,
    work_dir: Annotated[Path | None, typer.Option(help="By default work_dirs/<config name>.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Fit the whole run into this time.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the work folder.")] = False,
    start_from: Annotated[
        Path | None, typer.Option("--from", metavar="CHECKPOINT", help="Fine-tune this model.")
    ] = None,
    resume_from: Annotated[Path | None, typer.Option(hidden=True)] = None,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
    role: Roles = None,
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
    local_rank: LocalRank = None,
) -> None:
    """Train a model; write best.pth, config.py, metrics.json and report.html."""
    started = time.monotonic()
    if local_rank is not None:
        os.environ.setdefault("LOCAL_RANK", str(local_rank))
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be more than 0, not {minutes}.")
    folders = data or []
    for folder in folders:  # before the seconds that importing torch takes
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name the folder of labelled photos with --data.")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("--data names one folder twice.")

    from mmagri.apis.train import TrainingRequest, train_model
    from mmagri.data.classes import ClassMap
    from mmagri.data.layout import Layout

    flags = {"channels": channels, "depth_scale": depth_scale, "load_from": start_from and str(start_from)}
    request = TrainingRequest(
        config=config,
        data=folders[0] if folders else None,
        more_data=folders[1:],
        work_dir=work_dir,
        minutes=minutes,
        resume=resume_from or resume,
        class_map=ClassMap.parse(rename or [], drop or []),
        layout=Layout.parse(images, labels),
        roles=role or (),
        options=parse_options(cfg_options) | {key: x for key, x in flags.items() if x is not None},
        amp=amp,
        auto_scale_lr=auto_scale_lr,
        tensorboard=tensorboard,
        launcher=launcher,
        started=started,
    )
    if evaluation := train_model(request):
        print_summary(evaluation, evaluation.model.parent)
        print(f"Model:  {evaluation.model}")


def test(
    model: Model,
    data: Data = None,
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
    job: JobName = None,
    role: Roles = None,
    tile: TilePx = None,
    threshold: Threshold = None,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Another model, to compare with on the same photos.")
    ] = None,
    show_dir: ShowDir = None,
    dump: Annotated[
        Path | None, typer.Option(help="With --config: a new .pkl file for the predictions, as upstream's.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another test's results.")] = False,
) -> None:
    """Evaluate a model on labelled photos; write metrics.json and report.html."""
    from mmagri.apis.test import evaluate
    from mmagri.data.classes import ClassMap
    from mmagri.data.layout import Layout

    if (cfg_options or dump) and config is None:
        raise InputError("--cfg-options and --dump need a config. Name the model's config with --config.")
    if show_dir is not None and show_dir.exists() and any(show_dir.iterdir()):
        raise InputError(f"--show-dir {show_dir} is not empty. Name a new folder.")
    choice = replace(
        choose_model(model, stem, settings, config, backend, threads, job, role, tile),
        options=parse_options(cfg_options),
        threshold=threshold,
    )
    other = None
    if against is not None and against.is_dir():  # a bundle has its own stem model, and takes no config
        other = choose_model(against, None, settings, None, backend, threads, job, role, tile)
    elif against is not None:
        other = choose_model(against, stem, settings, config, None, threads, job, role, tile)
    class_map, layout = ClassMap.parse(rename, drop), Layout.parse(images, labels)
    folder = out or _beside(model)
    replaces = overwrite or out is None
    evaluation = evaluate(
        choice,
        only_folder(data),
        split,
        folder,
        class_map,
        layout,
        replaces_any_test=replaces,
        dump=dump,
        against=other,
    )
    if show_dir is not None:
        evaluation.draw(show_dir)
    print_summary(evaluation, folder)


def test_config(
    config: Path,
    checkpoint: Path,
    data: Data = None,
    split: Split = None,
    work_dir: Annotated[Path | None, typer.Option(help="Where the metrics and the report go.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .pkl file for the predictions. A folder is --work-dir.")
    ] = None,
    show_dir: ShowDir = None,
    role: Roles = None,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
    cfg_options: CfgOptions = None,
    launcher: Launcher = "none",
    local_rank: LocalRank = None,
    show: Annotated[bool, typer.Option("--show", hidden=True)] = False,
    wait_time: Annotated[float | None, typer.Option(hidden=True)] = None,
    tta: Annotated[bool, typer.Option("--tta", hidden=True)] = False,
) -> None:
    """Run `mmagri test CHECKPOINT --config CONFIG`, with the options of MMDetection's script."""
    if launcher != "none":
        raise InputError(f"--launcher {launcher}: a test runs in one process. Leave the option out.")
    if show or wait_time is not None:
        raise InputError("--show and --wait-time need a window, and mmagri opens none. Use --show-dir.")
    if tta:
        raise InputError("--tta is not supported, since a test measures the one pass that a robot runs.")

    from mmagri.engine.checkpoint import LAST_FILE

    dump = out if out and out.suffix in (".pkl", ".pickle") else None
    folder = work_dir or (None if dump else out) or _beside(checkpoint)
    if (folder / LAST_FILE).exists():
        folder /= "test"  # the training's own report stays
    test(
        checkpoint,
        data,
        split,
        folder,
        rename=rename,
        drop=drop,
        images=images,
        labels=labels,
        config=config,
        cfg_options=cfg_options,
        role=role,
        show_dir=show_dir,
        dump=dump,
        overwrite=True,
    )


def _beside(model: Path) -> Path:
    return model.resolve().with_name(f"{model.resolve().stem}_test")


def print_summary(evaluation: "Evaluation", report_folder: Path | None) -> None:
    """Print the verdict first, and then the headline metrics."""
    from mmagri.apis.test import REPORT_FILE
    from mmagri.scoring import build_scorer

    card, scorer, report = evaluation.card, build_scorer(evaluation.card), evaluation.report
    print(report.verdict)
    if report.rival:
        print(f"Against {report.rival.name}: {report.rival.comparison}")
    print(f"On {evaluation.split.name}, at score threshold {scorer.threshold:g}:")
    for title, cell in report.headlines.items():
        print(f"  {title:<32}{cell.text:>12}  {cell.note}".rstrip())
    for name in CONFIG_HEADLINES + (() if card.job else HOOK_HEADLINES):
        if name in evaluation.metrics:
            print(f"  {name:<32}{evaluation.metrics[name]:>12g}")
    if card.cut_threshold == 1:
        print("No cut passes: no threshold was shown to keep the job's min_precision and max_harm.")
    for reason, count in Counter(map(scorer.job.reason_against_frame, evaluation.predictions)).items():
        if reason:
            print(f"Refused {count} of the {len(evaluation.predictions)} photos: {reason}.")
    if report_folder:
        print(f"Report: {report_folder / REPORT_FILE}")
