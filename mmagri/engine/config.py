"""From a config file, ours or a stock one, to one that fits the user's data and mmagri's loops."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.registry import MODELS, OPTIMIZERS

from mmagri.card import CHANNELS, Preparation
from mmagri.console import say
from mmagri.data.layout import Layout
from mmagri.data.load import has_only_boxes
from mmagri.errors import InputError
from mmagri.jobs import JOBS, job_class
from mmagri.models.backbones.timm import timm_normalisation
from mmagri.upstream.configs import config_folder

AUTO_LONG_SIDES = (320, 640)
LOADERS = ("LoadImageFromFile", "LoadAnnotations")


def find_config(name: str | Path) -> Path:
    """A job's recommended config, a config file, or one that a package ships, such as `mmdet::NAME`."""
    if str(name) in JOBS:
        return config_folder() / JOBS[str(name)].config
    package, separator, inside = str(name).partition("::")
    path = (
        config_folder(package) / inside
        if separator and package in ("mmagri", "mmdet", "mmseg")
        else Path(name)
    )
    if not path.is_file():
        raise InputError(f"{name} is neither a config file nor a job. The jobs are: {', '.join(JOBS)}.")
    return path


def config_for_labels(name: str, data: Path | None, layout: Layout | None = None) -> str:
    """`name`, or the box form of a job that has one, where the labels are boxes."""
    box_config = JOBS[name].box_config if name in JOBS else None
    if box_config is None or data is None or not has_only_boxes(data, layout):
        return name
    say("The labels are boxes, so the model's box form is trained.")
    return f"mmagri::{box_config}"


def read_config(name: str | Path) -> Config:
    path = find_config(name)
    # For its `custom_imports`. Last, so that it hides no package; for good, since spawned workers need it.
    if not path.is_relative_to(config_folder()) and (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        config = Config.fromfile(path)
    except InputError:
        raise
    except Exception as error:  # a config is the user's own program, and can fail in any way
        raise InputError(f"{path} cannot be read as a config: {type(error).__name__}: {error}") from error
    if "model" not in config:
        raise InputError(f"{path} has no `model`. Name a config that can be trained, or inherit from one.")
    config.setdefault("default_scope", config.model.get("_scope_", "mmdet"))
    return config


def override(config: Config, options: Mapping[str, Any]) -> None:
    """Apply `--cfg-options`."""
    try:
        config.merge_from_dict(dict(options))
    except (KeyError, TypeError) as error:
        raise InputError(f"--cfg-options does not fit the config: {error}") from error


def data_root(config: Config) -> Path:
    """Where the data is when `--data` does not say."""
    if not config.get("data_root"):
        raise InputError("Name the folder of labelled photos with --data.")
    return Path(config.data_root)


def job_of(config: Config) -> tuple[str | None, dict[str, Any]]:
    """The job's name and its checked settings."""
    settings = dict(config.get("job") or {})
    name = settings.pop("name", None)
    job_class(name).settings_class.parse(settings)
    return name, settings


def is_semantic(config: Config) -> bool:
    return "decode_head" in config.model


def predicts_masks(config: Config) -> bool:
    return (
        is_semantic(config)
        or any("mask_head" in part or part.get("with_mask") for part in dicts_in(config.to_dict()))
        or (config.model.type == "FieldNet" and MODELS.get(config.model.head.type).output != "boxes")
    )


def fit_model_to_classes(config: Config, class_count: int) -> None:
    """Set every head's size, auxiliary and cascade heads included. A segmentor also counts the background."""
    for part in dicts_in(config.model):
        if "num_classes" in part:
            part["num_classes"] = class_count + is_semantic(config)
    if config.model.type == "FieldNet":
        config.model.head.num_classes = class_count


def adopt_loops(config: Config, minutes: float | None) -> None:
    """Swap upstream's loops, checkpoints and evaluators for mmagri's."""
    schedule = config.get("train_cfg") or {}
    kept = ("max_epochs", "max_iters", "min_iters", "minutes", "validations")
    config.train_cfg = {"type": "BudgetLoop", **{key: schedule[key] for key in kept if key in schedule}}
    if minutes is not None:
        config.train_cfg.minutes = minutes
    hooks = config.get("default_hooks") or {}
    hooks.pop("visualization", None)
    if (hooks.get("checkpoint") or {}).get("type") != "SaveHook":
        hooks["checkpoint"] = {"type": "SaveHook"}
    config.default_hooks = {
        **hooks,
        "param_scheduler": {"type": "ScheduleHook"},
        "progress": {"type": "ProgressHook"},
        "sampler_seed": None,
    }
    config.log_processor = {"by_epoch": False}
    config.default_hooks.setdefault("logger", ConfigDict(type="LoggerHook", interval=50))
    config.default_hooks.logger.log_metric_by_epoch = False
    for stage in ("val", "test"):
        config[f"{stage}_cfg"] = {"type": f"Predictor{stage.title()}Loop"}
        config[f"{stage}_dataloader"] = {
            "batch_size": 1,
            "sampler": {"type": "DefaultSampler", "shuffle": False},
            "dataset": {"type": "LabelledDataset"},
        }
        evaluators = config.get(f"{stage}_evaluator") or {}
        if not any(part.get("type") == "InstanceMetric" for part in dicts_in(evaluators)):
            config[f"{stage}_evaluator"] = {"type": "InstanceMetric"}


def fit_size_to_photos(config: Config, sizes_wh: Sequence[tuple[int, int]]) -> None:
    """`long_side="auto"` is the photos' own, within `AUTO_LONG_SIDES`: enlarging them only costs context."""
    sides = config.get("preparation") or {}
    if sides.get("long_side") == "auto":
        sides["long_side"] = median_low([*AUTO_LONG_SIDES, median_low(map(max, sizes_wh))])
        sides["short_side"] = min(sides.get("short_side", sides["long_side"]), sides["long_side"])


def finish(config: Config) -> None:
    """Fill in what follows from other settings, and so from `--cfg-options` too."""
    for part in dicts_in(config.model):
        if part.get("type") == "TimmBackbone":
            mean, std = timm_normalisation(part["name"])
            config.model.data_preprocessor.update(mean=mean, std=std, bgr_to_rgb=True)
    config.preparation = config.get("preparation") or _sides_from_test_pipeline(config)
    if (
        not {"long_side", "short_side"}
        <= set(config.preparation)
        <= {"long_side", "short_side", "size_divisor"}
    ):
        raise InputError(
            f"`preparation` takes long_side and short_side, not {', '.join(config.preparation)}."
        )
    optimiser = (config.get("optim_wrapper") or {}).get("optimizer", {}).get("type")
    if isinstance(optimiser, str) and optimiser not in OPTIMIZERS:  # upstream's own message omits the name
        raise InputError(f"There is no optimiser named {optimiser}. Check its spelling: AdamW, SGD.")
    loader = config.train_dataloader
    if loader.get("num_workers") == "auto":
        # On a CPU, a worker only takes a core from the network.
        loader.num_workers = min(8, torch.get_num_threads()) if torch.cuda.is_available() else 0
    loader.persistent_workers = loader.get("num_workers", 0) > 0
    source = source_dataset(loader)
    pipeline = source.get("pipeline") or config.get("train_pipeline")
    if not pipeline:
        raise InputError(f"{config.filename} has no train_pipeline.")
    with_mask = predicts_masks(config)
    source.clear()
    source.update(type="LabelledDataset", pipeline=_with_our_loader(pipeline, is_semantic(config), with_mask))
    for step in source["pipeline"]:
        if step["type"] == "LoadIdMap":
            step.update(long_side=config.preparation.long_side, short_side=config.preparation.short_side)
    hooks = config.get("custom_hooks") or []
    # A user's own list replaces the job's, and `best.pth` is chosen by the job's figures.
    if config.get("job") and not {"JobHook", "CutPointHook"} & {bare_name(hook["type"]) for hook in hooks}:
        config.custom_hooks = [*hooks, {"type": "JobHook"}]
    for hook in config.get("custom_hooks") or []:
        if "switch_pipeline" in hook:
            hook["switch_pipeline"] = _with_our_loader(
                hook["switch_pipeline"], is_semantic(config), with_mask
            )


def source_dataset(loader: dict[str, Any]) -> dict[str, Any]:
    """The dataset that reads files, inside any that repeat or mix it."""
    dataset = loader["dataset"]
    if "datasets" in dataset:
        loader["dataset"] = dataset["datasets"][0]
        return source_dataset(loader)
    return source_dataset(dataset) if "dataset" in dataset else dataset


def preprocessor_of(config: Config) -> dict[str, Any]:
    return config.model.get("data_preprocessor") or config.get("data_preprocessor") or {}


def channels_of(config: Config) -> tuple[str, ...]:
    """The config's `channels`, a list or one text such as `rgb,depth`, in the network's order."""
    given = config.get("channels") or CHANNELS[:1]
    listed = given if isinstance(given, list | tuple) else str(given).split(",")
    names = {str(name).strip().lower() for name in listed}
    if "rgb" not in names or not names <= set(CHANNELS):
        raise InputError(f"The channels are rgb, with depth, ir or both, and not {given}. Try rgb,depth.")
    return tuple(name for name in CHANNELS if name in names)


def preparation_of(config: Config) -> Preparation:
    """A model with extra channels has its `normalisation` measured, and kept apart from its preprocessor."""
    preprocessor = preprocessor_of(config)
    normalisation = config.get("normalisation") or {
        "mean": tuple(preprocessor.get("mean") or (0, 0, 0)),
        "std": tuple(preprocessor.get("std") or (1, 1, 1)),
        "rgb": bool(preprocessor.get("bgr_to_rgb")),
    }
    return Preparation(
        **config.preparation,
        **normalisation,
        channels=channels_of(config),
        depth_scale=config.get("depth_scale"),
    )


def _sides_from_test_pipeline(config: Config) -> dict[str, int]:
    for step in dicts_in(config.get("test_pipeline") or []):
        if step.get("type") == "Resize" and step.get("scale"):
            return {"long_side": max(step["scale"]), "short_side": min(step["scale"])}
    raise InputError(
        f"{config.filename} gives no input size. Add preparation = dict(long_side=.., short_side=..)."
    )


def _with_our_loader(pipeline: list[Any], semantic: bool, with_mask: bool) -> list[Any]:
    loaders = [step for step in pipeline if bare_name(step["type"]) in LOADERS]
    if not loaders:
        return pipeline
    to_float32 = any(step.get("to_float32") for step in loaders)
    ours = {"type": "LoadSample", "semantic": semantic, "with_mask": with_mask, "to_float32": to_float32}
    return [ours, *(step for step in pipeline if step not in loaders)]


def bare_name(kind: str | type) -> str:
    """A config may name a type with its scope, or give the class itself."""
    return (kind if isinstance(kind, str) else kind.__name__).rpartition(".")[2]


def dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from dicts_in(item)
