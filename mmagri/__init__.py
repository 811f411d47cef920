"""From labelled crop photos to a robot that knows where to act."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

__version__ = "0.4.0"


class _OperatorFinder:
    """Lets mmdet and mmseg be imported without a compiled mmcv, at no cost to programs that never do."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "mmcv._ext":
            return None
        return ModuleSpec(name, import_module("mmagri.upstream.ops").OperatorLoader())


sys.meta_path.append(_OperatorFinder())  # last, so that a compiled mmcv wins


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
