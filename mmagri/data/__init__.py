"""Labelled photos: reading every supported format, checking it, splitting it and writing it as COCO."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmagri.data.load import inspect_data, load_data

__all__ = ["inspect_data", "load_data"]


def __getattr__(name: str) -> Any:
    # A robot imports `mmagri.data.images` without the label readers' dependencies.
    if name in __all__:
        from mmagri.data import load

        return getattr(load, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
