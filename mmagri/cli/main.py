"""The `mmagri` command. Commands import what they need when they run, so that help appears at once."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from mmagri import __version__
from mmagri.cli import anchors, calibrate, data, demo, export, label, models, predict, refit, register, ros
from mmagri.cli.options import spread_options
from mmagri.errors import InputError

TRAINING_PACKAGES = (
    "torch",
    "torchvision",
    "timm",
    "safetensors",
    "mmengine",
    "mmcv",
    "mmdet",
    "mmseg",
    "matplotlib",
)
SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}

app = typer.Typer(no_args_is_help=True, **SETTINGS)
for command in (
    demo.demo,
    data.check,
    data.convert,
    anchors.anchors,
    models.train,
    models.test,
    refit.refit,
    predict.predict,
    export.export,
    export.benchmark,
    calibrate.calibrate,
    label.label,
    demo.synth,
):
    app.command()(command)
app.command(context_settings=ros.PASS_ROS_ARGUMENTS)(ros.ros)
app.add_typer(register.app, name="register")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mmagri {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    modules: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="First import a module that registers your own job."),
    ] = None,
) -> None:
    """From labelled crop photos to a robot that knows where to act."""
    for name in modules or ():
        _import_user_module(name)


def _import_user_module(name: str) -> None:
    sys.path.append(str(Path.cwd()))  # last, so that it hides no package
    try:
        import_module(name.removesuffix(".py"))
    except Exception as error:  # the user's own program can fail in any way
        raise InputError(f"--import {name}: {type(error).__name__}: {error}") from error


def _collect_less_garbage() -> None:
    """Torch and OpenMMLab make a million objects. Searching them all, again and again, takes seconds."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
    atexit.register(gc.freeze)


def run(program: typer.Typer, arguments: Sequence[str] | None = None) -> None:
    """A user's mistake ends with its message and status 2, and no traceback."""
    if arguments is None:  # and so the process is ours
        _collect_less_garbage()
    try:
        program(args=spread_options(sys.argv[1:] if arguments is None else arguments))
    except (InputError, OSError) as error:
        message = str(error)
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in TRAINING_PACKAGES:
            raise
        message = (
            f"This needs {error.name}, which is not installed. Run `pip install .` in mmagri's checkout."
        )
    else:
        return
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def run_alone(command: Callable[..., None], arguments: Sequence[str] | None = None) -> None:
    """Run one command as a program of its own, as the scripts in `tools/` do."""
    program = typer.Typer(**SETTINGS)
    program.command()(command)
    run(program, arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    run(app, arguments)
