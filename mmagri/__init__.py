"""From labelled crop photos to a robot that knows where to act."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """The public names are imported on first use, so that commands start at once."""
    if name == "load":
        return import_module("mmagri.apis.load").load
    if name == "Tracker":
        return import_module("mmagri.runtime.tracking").Tracker
    if name == "open_source":
        return import_module("mmagri.runtime.sources").open_source
    if name == "geometry":
        return import_module("mmagri.geometry")
    raise AttributeError(f"module 'mmagri' has no attribute {name!r}")
