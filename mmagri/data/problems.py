"""What is wrong with a data set, gathered so that the user hears of everything at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mmagri.errors import InputError

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a file's name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@dataclass(frozen=True, slots=True)
class Problem:
    """An error stops training; a warning says what was skipped, clipped or assumed; a note only informs."""

    level: Level
    kind: str
    """A stable word to count and filter by, such as `missing-image`."""
    path: Path
    message: str
    """The cause and the fix."""

    def __str__(self) -> str:
        return printable(f"{self.level}: {self.path}: {self.message}")


class Problems(list[Problem]):
    def error(self, kind: str, path: Path, message: str) -> None:
        self.append(Problem("error", kind, path, message))

    def warn(self, kind: str, path: Path, message: str) -> None:
        self.append(Problem("warning", kind, path, message))

    def note(self, kind: str, path: Path, message: str) -> None:
        self.append(Problem("note", kind, path, message))

    @contextmanager
    def reading(self, path: Path, where: str = "", kind: str = "bad-label") -> Iterator[None]:
        """Record a fault in the block as an error in `path`, at the place `where`, and carry on after it."""
        where = f"{where}: " if where else ""
        try:
            yield
        except InputError as error:
            self.error(kind, path, where + str(error).removeprefix(f"{path}: "))
        except KeyError as error:
            self.error(
                kind, path, f"{where}the field {error} is missing. Add it, or export the labels again."
            )
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
            cause = str(error)[:200]
            self.error(kind, path, f"{where}a value has the wrong form ({cause}). Export the labels again.")


def in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(
        sorted(problems, key=lambda problem: (LEVELS.index(problem.level), problem.kind, problem.path))
    )


def brief(problems: Iterable[Problem], per_kind: int = 5) -> list[str]:
    """Lines that name the first `per_kind` problems of each kind, and count the rest."""
    seen: Counter[tuple[str, str]] = Counter()
    lines = []
    for problem in problems:
        seen[problem.level, problem.kind] += 1
        if seen[problem.level, problem.kind] <= per_kind:
            lines.append(str(problem))
    return lines + [
        f"{level}: {count - per_kind} more of the kind {kind}. `mmagri check` lists them all."
        for (level, kind), count in seen.items()
        if count > per_kind
    ]
