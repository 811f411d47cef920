"""Training in two stages: first around a pretrained backbone, then the whole model."""

from collections.abc import Collection
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch import nn

from mmagri.console import say
from mmagri.models.backbones.timm import TimmBackbone

# The key in a stored config. A resumed run cannot otherwise tell where its first weights came from.
PRETRAINED_PARTS = "pretrained_parts"


def pretrained_parts(model: nn.Module, loaded: Collection[str] = ()) -> list[str]:
    """The names of the backbone, or of parts of it, whose first weights are not random.

    `loaded` names the weights that came from a checkpoint.
    """
    backbone = getattr(model, "backbone", None)
    if backbone is None:
        return []
    if set(backbone.state_dict(prefix="backbone.")) <= set(loaded):
        return ["backbone"]
    return [name for name, part in backbone.named_modules(prefix="backbone") if _fetches_weights(part)]


def _fetches_weights(part: nn.Module) -> bool:
    if isinstance(part, TimmBackbone):
        return part.pretrained
    settings = getattr(part, "init_cfg", None) or []
    return any(
        x.get("type") == "Pretrained" for x in ([settings] if isinstance(settings, dict) else settings)
    )


@HOOKS.register_module()
class FreezeHook(Hook):
    """Holds the backbone's pretrained weights and statistics for the first share `until` of the run.

    It follows the loop's progress, so it fits into a time budget and needs no state to resume.
    """

    def __init__(self, until: float) -> None:
        if not 0 <= until <= 1:
            raise ValueError(f"FreezeHook's `until` is a share of the run, from 0 to 1, and not {until}")
        self.until = until

    def before_train(self, runner: Any) -> None:
        names = runner.card.config.get(PRETRAINED_PARTS, ())
        self._parts = [part for name, part in runner.model.named_modules() if name in names]
        # What the model itself keeps frozen stays so.
        self._weights = [x for part in self._parts for x in part.parameters() if x.requires_grad]
        self._frozen = False
        if self.until and not self._parts:
            say("The backbone has no pretrained weights, so it is not frozen.")

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        frozen = runner.train_loop.state.progress < self.until
        if frozen != self._frozen:
            for weight in self._weights:
                weight.requires_grad_(not frozen)
                weight.grad = None
        if frozen or self._frozen:  # at every frozen step, since a validation ends in `model.train()`
            for part in self._parts:
                part.train(not frozen)
        self._frozen = frozen


@HOOKS.register_module()
class FreezeNormHook(Hook):
    """Fixes every batch norm's statistics after the share `after` of the run.

    A batch of a few views has noisy statistics. Without that noise, the weights settle on the very network
    that is deployed.
    """

    priority = "LOW"  # after FreezeHook, which thaws its parts

    def __init__(self, after: float) -> None:
        if not 0 < after <= 1:
            raise ValueError(
                f"FreezeNormHook's `after` is a share of the run, above 0 and up to 1, not {after}"
            )
        self.after = after

    def before_train(self, runner: Any) -> None:
        self._norms = [x for x in runner.model.modules() if isinstance(x, nn.BatchNorm2d | nn.SyncBatchNorm)]

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if runner.train_loop.state.progress >= self.after:
            for norm in self._norms:  # at every step, since a validation ends in `model.train()`
                norm.eval()
