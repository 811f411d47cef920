"""MMEngine's checkpoints without their code.

Beside its tensors, MMEngine pickles the training log and sometimes the config, so that
`torch.load(weights_only=True)` refuses the whole file. Here those objects become inert placeholders.
"""

from pathlib import Path
from typing import Any

import torch

_SKIPPED = (
    "builtins.bytes",
    "builtins.getattr",
    "mmengine.config.config.Config",
    "mmengine.config.config.ConfigDict",
    "mmengine.logging.history_buffer.HistoryBuffer",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
)


class _Placeholder:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def load_plain_data(path: Path) -> Any:
    """Load a file of `torch.save`. Raises if it names any class or function but tensors and the above."""
    with torch.serialization.safe_globals([(_Placeholder, name) for name in _SKIPPED]):
        return torch.load(path, map_location="cpu", weights_only=True)
