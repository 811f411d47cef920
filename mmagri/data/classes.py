"""How class names match, and the user's renames, merges and drops."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from typing_extensions import Self

from mmagri.errors import InputError


def class_key(name: str) -> str:
    """The key by which names match: blind to case, to extra white space and to Unicode composition.

    >>> class_key(" Main  Stem") == class_key("main stem")
    True
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class ClassMap:
    """Renames and drops, both by the names in the label files. Renames do not chain, so two can swap."""

    renames: tuple[tuple[str, str], ...] = ()
    drops: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    """Classes that the job's model does not learn, by their names after renaming."""

    @classmethod
    def parse(cls, renames: Sequence[str] | None = None, drops: Sequence[str] | None = None) -> Self:
        """From the values of `--rename OLD=NEW` and `--drop NAME`."""
        pairs = []
        fates: dict[str, str | None] = {class_key(name): None for name in drops or ()}
        for rename in renames or ():
            old, _, new = (part.strip() for part in rename.partition("="))
            if not old or not new:
                raise InputError(f"--rename {rename!r} needs two names. Write it as --rename OLD=NEW.")
            if fates.setdefault(class_key(old), class_key(new)) != class_key(new):
                raise InputError(f"The class {old!r} is renamed or dropped in two ways. Keep one of them.")
            pairs.append((old, new))
        return cls(tuple(pairs), tuple(name.strip() for name in drops or ()))

    @property
    def sources(self) -> tuple[str, ...]:
        """The names that the mapping expects in the label files."""
        return (*(old for old, _ in self.renames), *self.drops)

    def apply(self, name: str) -> str | None:
        """The new name, or None if the class is dropped."""
        key = class_key(name)
        if any(class_key(dropped) == key for dropped in self.drops):
            return None
        mapped = next((new for old, new in self.renames if class_key(old) == key), name)
        return None if class_key(mapped) in map(class_key, self.unused) else mapped
