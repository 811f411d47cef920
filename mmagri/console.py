"""Messages and progress, on standard error. Names from users' files are never read as markup."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(message)


def silence() -> None:
    _console.quiet = True


def progress_bar() -> Progress:
    """Hidden where standard error is not a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_console,
        transient=True,
        refresh_per_second=1,
        speed_estimate_period=300,
        disable=not _console.is_terminal,
    )


def track(items: Sequence[Item], description: str = "Predicting") -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, description=description)
