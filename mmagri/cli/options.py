"""The options that MMDetection's users know, in the form they know."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.apis.load import ModelChoice

Model = Annotated[Path, typer.Argument(help="A checkpoint (best.pth) or a bundle.")]
CfgOptions = Annotated[
    list[str] | None,
    typer.Option("--cfg-options", metavar="KEY=VALUE ...", help="Override settings of the config."),
]
Launcher = Annotated[str, typer.Option(hidden=True)]
LocalRank = Annotated[int | None, typer.Option("--local-rank", "--local_rank", hidden=True)]
TrustedConfig = Annotated[
    Path | None,
    typer.Option("--config", help="A config to run the checkpoint by. Needed only for modules of your own."),
]
StemModel = Annotated[Path | None, typer.Option("--stem", help="The stem model to run after a truss model.")]
SettingsFiles = Annotated[
    list[Path] | None,
    typer.Option("--settings", metavar="FILE", help="YAML or JSON whose keys replace the job's settings."),
]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="CLASS=ROLE", help="A class's part in the job: trunk=main_stem."),
]
JobName = Annotated[
    str | None, typer.Option("--job", help="The other job of a plant model, such as picking.")
]
TilePx = Annotated[
    int | None,
    typer.Option("--tile", metavar="PX", help="Predict larger frames in overlapping tiles of this side."),
]
BackendName = Annotated[
    str | None,
    typer.Option(
        "--backend",
        metavar="NAME",
        help="What runs a bundle: auto (the default: as onnxruntime, but on a CPU OpenVINO if the bundle "
        "prefers it), onnxruntime, cpu, cuda, tensorrt, tensorrt-fp16 or openvino.",
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option("--score-threshold", help="The least score of a target, in place of the stored one."),
]
Threads = Annotated[
    int | None, typer.Option("--threads", help="Use at most so many. By default, every core.")
]


def choose_model(
    path: Path,
    stem: Path | None,
    settings_files: Sequence[Path] | None,
    config: Path | None,
    backend: str | None = None,
    threads: int | None = None,
    job: str | None = None,
    roles: Sequence[str] | None = None,
    tile_px: int | None = None,
) -> "ModelChoice":
    from mmagri.apis.load import ModelChoice
    from mmagri.jobs.variants import read_settings_file
    from mmagri.runtime.backends import DEFAULT, Backend

    settings = {
        key: value for file in settings_files or () for key, value in read_settings_file(file).items()
    }
    chosen = Backend(backend or DEFAULT, threads)
    return ModelChoice(path, stem, settings, config, chosen, job=job, roles=roles or (), tile_px=tile_px)


def only_folder(data: Sequence[Path] | None) -> Path | None:
    """`--data` is always parsed as a list, since otherwise its last value would silently win."""
    if data and len(data) > 1:
        raise InputError("--data is given more than once, and only `train` reads several folders.")
    return data[0] if data else None


def spread_options(arguments: Sequence[str]) -> list[str]:
    """Rewrite argparse's `--cfg-options A=1 B=2` and `--resume PATH` into forms that Typer can parse."""
    spread: list[str] = []
    for argument in arguments:
        is_value = not argument.startswith("-")
        if is_value and "=" in argument and spread[-2:-1] == ["--cfg-options"]:
            spread.append("--cfg-options")
        elif is_value and spread[-1:] == ["--resume"] and argument.endswith(".pth"):
            spread[-1] = "--resume-from"
        elif argument == "auto" and spread[-1:] == ["--resume"]:
            continue
        spread.append(argument)
    return spread


def parse_options(pairs: Sequence[str] | None) -> dict[str, Any]:
    """Values are read as MMEngine reads them: numbers, booleans, None, lists and tuples."""
    if not pairs:
        return {}  # a bundle is tested without MMEngine

    from mmengine.config import DictAction

    options, parsed = {}, argparse.Namespace()
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--cfg-options {pair}: write KEY=VALUE, such as train_dataloader.batch_size=8.")
        try:
            DictAction([], dest="options")(argparse.ArgumentParser(), parsed, [pair])
        except AssertionError as error:
            raise InputError(f"--cfg-options {pair}: {error}") from error
        options.update(parsed.options)
    return options
