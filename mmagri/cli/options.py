"""The options that MMDetection's users know, in the form they know."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mmagri.errors import InputError

CfgOptions = Annotated[
    list[str] | None,
    typer.Option("--cfg-options", metavar="KEY=VALUE ...", help="Override settings of the config."),
]
Launcher = Annotated[str, typer.Option(hidden=True)]
TrustedConfig = Annotated[
    Path | None,
    typer.Option("--config", help="The checkpoint's config, needed only if it has modules of your own."),
]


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
    from mmengine.config import DictAction

    options = {}
    for pair in pairs or ():
        key, separator, value = pair.partition("=")
        if not separator:
            raise InputError(f"--cfg-options {pair}: write KEY=VALUE, such as train_dataloader.batch_size=8.")
        try:
            options[key] = DictAction._parse_iterable(value)
        except AssertionError as error:
            raise InputError(f"--cfg-options {pair}: {error}") from error
    return options


def require_one_process(launcher: str) -> None:
    if launcher != "none":
        raise InputError(f"--launcher {launcher}: mmagri runs in one process. Leave the option out.")
