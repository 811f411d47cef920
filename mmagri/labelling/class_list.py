"""The classes on offer. Their order gives the number keys and the colours, so it is kept between runs."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mmagri.data.classes import class_key
from mmagri.data.parsing import read_json
from mmagri.errors import InputError
from mmagri.files import write_json
from mmagri.jobs.pruning import Pruning
from mmagri.roles import NAMES_BY_ROLE

_FILE_NAME = ".mmagri-classes.json"


class ClassList:
    """The classes stored in `folder`, and after them any other `names`. `roles` are by class name."""

    def __init__(self, folder: Path, names: Iterable[str], roles: Mapping[str, str]) -> None:
        self._path = folder / _FILE_NAME
        self._given_roles = {class_key(name): role for name, role in roles.items()}
        self._stored = read_json(self._path) if self._path.exists() else []
        if not isinstance(self._stored, list) or not all(isinstance(name, str) for name in self._stored):
            raise InputError(f"{self._path} is not a list of class names. Delete it.")
        self.names: list[str] = []
        self.add([*self._stored, *names, *roles])

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            self.spelling(name)

    def spelling(self, name: str) -> str:
        """Return the listed spelling of a class, which is added if it is new."""
        for listed in self.names:
            if class_key(listed) == class_key(name):
                return listed
        self.names.append(name)
        return name

    def save(self) -> None:
        if self.names != self._stored:
            # Only the folders below it may be writable, and the labels matter more than their order.
            with suppress(OSError):
                write_json(self._path, self.names)
            self._stored = list(self.names)

    def roles(self) -> dict[str, str]:
        """Return each class's role in pruning, by `class_key`, unless main stems or laterals are lacking."""
        try:
            return Pruning.assign_roles([class_key(name) for name in self.names], self._given_roles)
        except InputError:
            return {}

    def roles_by_name(self) -> dict[str, str]:
        """Return the role of each class, by its listed spelling, as far as its name or the user says it."""
        by_key = {name: role for role, names in NAMES_BY_ROLE.items() for name in names} | self.roles()
        return {name: by_key[class_key(name)] for name in self.names if class_key(name) in by_key}
