"""Rewrites a config's training pipelines so that depth and infrared travel with the colour."""

from dataclasses import asdict, dataclass, field
from typing import Any

from mmengine.config import Config
from mmengine.registry import TRANSFORMS

from mmagri.card import Preparation
from mmagri.console import say
from mmagri.engine.config import bare_name, dicts_in
from mmagri.errors import InputError

_MOVING = """CachedMosaic CenterCrop CutOut Expand FixScaleResize FixShapeResize MinIoURandomCrop Mosaic Pad
    RandomAffine RandomCenterCropPad RandomChoiceResize RandomCrop RandomCutOut RandomErasing RandomFlip
    RandomMosaic RandomResize RandomRotFlip RandomRotate RandomShift Resize ResizeShortestEdge
    ResizeToMultiple Rotate ShearX ShearY TranslateX TranslateY"""
_STILL = """AdjustGamma AutoContrast Brightness CLAHE Color Contrast Corrupt Equalize FilterAnnotations
    GenerateEdge Invert PhotoMetricDistortion Posterize RandomGrayscale SegRescale Sharpness Solarize
    SolarizeAdd YOLOXHSVRandomAug"""
# What `needs_tracing` says on a transform of mmagri's or the user's.
_NEEDS_TRACING = dict.fromkeys(_MOVING.split(), True) | dict.fromkeys(_STILL.split(), False)
_BLENDING = ("BatchSyncRandomResize", "CachedMixUp", "MixUp")
_NESTED = {
    **dict.fromkeys(("Compose", "RandomApply", "RandomChoice", "RandomOrder"), "transforms"),
    "AutoAugment": "policies",
    "RandAugment": "aug_space",
}


def carry_channels(config: Config, preparation: Preparation) -> None:
    """A config that has been through here already, as a run's log keeps it, comes out the same."""
    rewriter, hooks = _Rewriter(asdict(preparation)), config.get("custom_hooks") or []
    for hook in hooks:
        if bare_name(hook["type"]) == "YOLOXModeSwitchHook":
            rewriter.switched |= set(hook.get("skip_type_keys", ("Mosaic", "RandomAffine")))
            hook["skip_type_keys"] = tuple(sorted({*rewriter.switched, "MoveChannelsUntilSwitch"}))
    for part in list(dicts_in([config.train_dataloader, hooks, config.model])):
        for key in {"pipeline", "switch_pipeline"} & part.keys():
            part[key] = rewriter.rewrite(part[key])
        if part.get("batch_augments"):
            part["batch_augments"] = [x for x in part["batch_augments"] if not rewriter.blends(x)] or None
    if rewriter.left_out:
        say(f"Left out, since they would blend distances: {', '.join(sorted(rewriter.left_out))}.")


@dataclass
class _Rewriter:
    preparation: dict[str, Any]
    switched: set[str] = field(default_factory=set)
    """The steps that a hook turns off near the end of the run."""
    left_out: set[str] = field(default_factory=set)

    def blends(self, step: dict[str, Any]) -> bool:
        if (name := bare_name(step["type"])) in _BLENDING:
            self.left_out.add(name)
        return name in _BLENDING

    def rewrite(self, steps: Any) -> list[Any]:
        return [new for step in ([steps] if isinstance(steps, dict) else steps) for new in self._step(step)]

    def _step(self, step: Any) -> list[Any]:
        if not isinstance(step, dict):
            return [self.rewrite(step)]
        name = bare_name(step["type"])
        if name == "StackChannels" or self.blends(step):
            return []
        if name in ("LoadIdMap", "LoadPlantMap", "LoadSample"):
            return [{**step, "preparation": self.preparation}]
        if name.startswith("Pack"):
            return [{"type": "StackChannels", "preparation": self.preparation}, step]
        if (key := _NESTED.get(name)) and key in step:
            return [{**step, key: self.rewrite(step[key])}]
        if not _needs_tracing(step, name):
            return [step]
        return [
            {"type": "MoveChannelsUntilSwitch" if name in self.switched else "MoveChannels", "step": step}
        ]


def _needs_tracing(step: dict[str, Any], name: str) -> bool:
    registries = (TRANSFORMS, *TRANSFORMS.children.values())
    kinds: list[Any] = [step["type"], *(registry.module_dict.get(name) for registry in registries)]
    needs = next((x.needs_tracing for x in kinds if hasattr(x, "needs_tracing")), _NEEDS_TRACING.get(name))
    if needs is None:
        raise InputError(
            f"mmagri cannot tell how the training step {name} moves pixels, so depth and infrared could not "
            "follow the colour. Take it out of the pipeline. If it is yours, see `needs_tracing` in "
            "docs/depth.md."
        )
    return needs
