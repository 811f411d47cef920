"""A class joins MMEngine's registries when its module is imported, so a new file needs no list edited."""

import importlib
import pkgutil


def register_all(package: str) -> None:
    """Import every module below `package`."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
