"""Starting a training from a checkpoint, whose classes may be others."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor, nn

from mmagri.console import say
from mmagri.engine.checkpoint import Weights
from mmagri.engine.restore import misfit_weights
from mmagri.errors import InputError
from mmagri.models.backbones.timm import TimmNetwork
from mmagri.models.detectors.fieldnet import FieldNet
from mmagri.models.heads.two_scale import TwoScaleHead

_MOST_NAMED = 20


def skip_fetching(model: nn.Module, source: Weights) -> None:
    """Fetch no pretrained weights for the timm networks that `source` mostly replaces."""
    misfits = set(misfit_weights(model, source.tensors))
    for prefix, part in model.named_modules():
        if isinstance(part, TimmNetwork):
            names = part.state_dict(prefix=f"{prefix}.").keys()
            part.pretrained &= len(names & misfits) > len(names) / 2


def keep_what_fits(model: nn.Module, classes: Sequence[str], source: Weights, path: Path) -> set[str]:
    """Load the weights that fit, say what does not, and return the names of those loaded."""
    own, misfits = model.state_dict(), set(misfit_weights(model, source.tensors))
    kept = {name: source.tensors[name] for name in own if name not in misfits}
    if len(kept) < len(misfits):
        raise InputError(f"{path} is of another model: most of its weights do not fit this config.")
    stored = source.card.classes if source.card else classes
    if source.card and isinstance(model, FieldNet) and model.head.output == source.card.output:
        for prefix, head in model.head.named_modules(prefix="head"):
            if isinstance(head, TwoScaleHead):
                kept |= _rows_by_class(head, prefix, classes, source.tensors, stored)
    model.load_state_dict(kept, strict=False)

    if dropped := [name for name in stored if name not in classes]:
        say(f"These classes of {path} are dropped: {', '.join(dropped)}.")
    if added := [name for name in classes if name not in stored]:
        say(f"These classes are new to it: {', '.join(added)}.")
    if anew := sorted(own.keys() - kept):
        more = f", and {len(anew) - _MOST_NAMED} more" if len(anew) > _MOST_NAMED else ""
        say(f"These weights do not fit {path}, and start anew: {', '.join(anew[:_MOST_NAMED])}{more}")
    if unused := sorted(source.tensors.keys() - own):
        say(f"This model has no place for {len(unused)} of its weights, {unused[0]} first.")
    return set(kept)


def _rows_by_class(
    head: TwoScaleHead,
    prefix: str,
    classes: Sequence[str],
    stored: Mapping[str, Tensor],
    stored_classes: Sequence[str],
) -> dict[str, Tensor]:
    """The head's last layers, with the stored rows of the classes that both models have."""
    keys, stored_keys = head.channel_keys(classes), head.channel_keys(stored_classes)
    layers = head.fine.state_dict(prefix=f"{prefix}.fine.") | head.coarse.state_dict(
        prefix=f"{prefix}.coarse."
    )
    kept = {}
    for name, rows in layers.items():
        if name in stored and stored[name].shape == (len(stored_keys), *rows.shape[1:]):
            kept[name] = rows.clone()
            for row, key in enumerate(keys):
                if key in stored_keys:
                    kept[name][row] = stored[name][stored_keys.index(key)]
    return kept
