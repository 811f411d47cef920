"""Starting a training from a checkpoint, whose classes may be others."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from torch import Tensor, nn

from mmagri.console import say
from mmagri.engine.checkpoint import Weights
from mmagri.engine.restore import misfit_weights
from mmagri.errors import InputError
from mmagri.models.detectors.fieldnet import FieldNet


def keep_what_fits(model: nn.Module, classes: Sequence[str], source: Weights, path: Path) -> set[str]:
    """Load the weights that fit, say what does not, and return the names of those loaded."""
    own, misfits = model.state_dict(), set(misfit_weights(model, source.tensors))
    kept = {name: source.tensors[name] for name in own if name not in misfits}
    if len(kept) < len(misfits):
        raise InputError(f"{path} is of another model: most of its weights do not fit this config.")
    stored = source.card.classes if source.card else classes
    if source.card and isinstance(model, FieldNet) and model.head.output == source.card.output:
        old, new = model.head.channel_keys(stored), model.head.channel_keys(classes)
        for name, rows in model.head.state_dict(prefix="head.").items():
            if name in source.tensors and source.tensors[name].shape == (len(old), *rows.shape[1:]):
                kept[name] = _rows_by_key(rows, new, source.tensors[name], old)
    model.load_state_dict(kept, strict=False)

    if dropped := [name for name in stored if name not in classes]:
        say(f"These classes of {path} are dropped: {', '.join(dropped)}.")
    if added := [name for name in classes if name not in stored]:
        say(f"These classes are new to it: {', '.join(added)}.")
    if anew := sorted(own.keys() - kept):
        say(f"These weights do not fit {path}, and start anew: {', '.join(anew)}")
    if unused := sorted(source.tensors.keys() - own):
        say(f"This model has no place for {len(unused)} of its weights, {unused[0]} first.")
    return set(kept)


def _rows_by_key(rows: Tensor, keys: list[Hashable], stored: Tensor, stored_keys: list[Hashable]) -> Tensor:
    rows = rows.clone()
    for row, key in enumerate(keys):
        if key in stored_keys:
            rows[row] = stored[stored_keys.index(key)]
    return rows
