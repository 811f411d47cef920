"""The runner's sections of a stock config, carried over to mmagri's loops: a part of `resolve.py`.

Each function gives the same result on its own output, since a run's `config.py` can be trained again.
"""

import os
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.registry import OPTIMIZERS

from mmagri.engine.config import bare_name, dicts_in, is_semantic, predicts_masks, say_unused, source_datasets
from mmagri.errors import InputError

OUR_DATASET = "LabelledDataset"
_LOADERS = ("LoadImageFromFile", "LoadAnnotations")
# Upstream's loops, with their unit and their default `val_interval`.
_TRAIN_LOOPS = {"EpochBasedTrainLoop": (True, 1), "IterBasedTrainLoop": (False, 1000)}


def convert_train_data(config: Config, from_folder: bool) -> None:
    """Make every training pipeline start from a `Sample`."""
    loader = config.get("train_dataloader")
    if not loader or "dataset" not in loader:
        raise InputError(f"{config.filename} has no train_dataloader. Inherit mmagri::_base_/data.py.")
    if loader.get("num_workers") == "auto":
        # On a CPU, a worker only takes a core from the network.
        loader.num_workers = min(8, _cores_per_process()) if torch.cuda.is_available() else 0
    loader.persistent_workers = loader.get("persistent_workers", True) and loader.get("num_workers", 0) > 0
    if from_folder:
        _use_data_folder(loader, "train_dataloader", is_run=True)
    for dataset in source_datasets(loader):
        pipeline = dataset.get("pipeline") or config.get("train_pipeline")
        if not pipeline:
            raise InputError(f"{config.filename} has no train_pipeline.")
        dataset["pipeline"] = _with_our_loader(pipeline, config)
    for hook in config.get("custom_hooks") or []:
        if "switch_pipeline" in hook:
            hook["switch_pipeline"] = _with_our_loader(hook["switch_pipeline"], config)


def _cores_per_process() -> int:
    """Torch's own count will not do, since torchrun sets it to 1."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def convert_train_loop(config: Config) -> None:
    """Hand the settings of upstream's training loop to `BudgetLoop`."""
    config.train_cfg = config.get("train_cfg") or {}
    schedule = config.train_cfg
    schedule.pop("_scope_", None)
    by_epoch = schedule.pop("by_epoch", None)
    untyped = {True: "EpochBasedTrainLoop", False: "IterBasedTrainLoop", None: "BudgetLoop"}
    kind = bare_name(schedule.get("type") or untyped[by_epoch])
    if kind in _TRAIN_LOOPS:
        schedule.counts_epochs, interval = _TRAIN_LOOPS[kind]
        if "validations" not in schedule:
            schedule.setdefault("val_interval", interval)
    elif kind != "BudgetLoop":
        _refuse_type(config, "train_cfg", kind, " or ".join(_TRAIN_LOOPS))
    if schedule.get("val_interval") and "validations" in schedule:
        say_unused("train_cfg.validations", "val_interval is set")
    schedule.type = "BudgetLoop"

    optimiser = (config.get("optim_wrapper") or {}).get("optimizer", {}).get("type")
    if isinstance(optimiser, str) and optimiser not in OPTIMIZERS:  # upstream's own message omits the name
        raise InputError(f"There is no optimiser named {optimiser}. Check its spelling: AdamW, SGD.")


def convert_hooks(config: Config) -> None:
    """Add mmagri's hooks to the config's own."""
    config.default_hooks = config.get("default_hooks") or {}
    hooks = config.default_hooks
    _convert_checkpoint_hook(hooks)
    scheduling = hooks.get("param_scheduler", {})
    if scheduling is not None:
        kind = bare_name(scheduling.get("type", "ScheduleHook"))
        if kind not in ("ScheduleHook", "ParamSchedulerHook"):
            _refuse_type(config, "default_hooks.param_scheduler", kind, "ParamSchedulerHook")
        hooks.param_scheduler = {"type": "ScheduleHook"}
    hooks.update(progress={"type": "ProgressHook"}, monitor={"type": "MonitorHook"})
    hooks.setdefault("sampler_seed", None)  # the loop does its work
    if not any(bare_name(hook["type"]) == "JobHook" for hook in config.get("custom_hooks") or []):
        hooks.job = {"type": "JobHook"}

    by_epoch = bool((config.get("train_cfg") or {}).get("counts_epochs"))
    config.log_processor = {"by_epoch": by_epoch, **(config.get("log_processor") or {})}
    if hooks.get("logger", {}) is not None:
        defaults = {"type": "LoggerHook", "interval": 50, "log_metric_by_epoch": by_epoch}
        hooks.logger = defaults | hooks.get("logger", {})
    if config.get("visualizer", {}) is not None:
        kind = "mmseg.SegLocalVisualizer" if config.default_scope == "mmseg" else "mmdet.DetLocalVisualizer"
        config.visualizer = {"type": kind, **config.get("visualizer", {})}


def _convert_checkpoint_hook(hooks: ConfigDict) -> None:
    """`SaveHook` always writes best.pth and last.pth. Upstream's `CheckpointHook` runs beside it."""
    settings = dict(hooks.get("checkpoint") or {})
    hooks.setdefault("save", ConfigDict(type="SaveHook"))
    if "interval_minutes" in settings:
        hooks.save.interval_minutes = settings.pop("interval_minutes")
    if settings.get("type") == "SaveHook":
        del settings["type"]
    hooks.checkpoint = {"type": "CheckpointHook", **settings} if settings else None


def convert_evaluation(config: Config, stage: str, from_folder: bool, is_run: bool = True) -> None:
    """Make `val` or `test` go through the predictor. Nothing is said of a stage that is not run now."""
    ours, theirs = f"Predictor{stage.title()}Loop", f"{stage.title()}Loop"
    loop = {key: value for key, value in (config.get(f"{stage}_cfg") or {}).items() if key != "_scope_"}
    kind = bare_name(loop.pop("type", ours))
    if is_run:
        if kind not in (ours, theirs):
            _refuse_type(config, f"{stage}_cfg", kind, theirs)
        for key in filter(loop.get, loop):
            say_unused(f"{stage}_cfg.{key}", "a model is evaluated as a robot runs it")
        loader = config.get(f"{stage}_dataloader") or {}
        if loader.get("batch_size", 1) > 1 or loader.get("num_workers"):
            say_unused(f"{stage}_dataloader's batch_size or num_workers", "photos are predicted one by one")
        if stage == "val" and config.get("val_cfg", {}) is None:
            say_unused("val_cfg = None", "best.pth and the score threshold are chosen on val")
    config[f"{stage}_cfg"] = {"type": ours}

    config[f"{stage}_dataloader"] = config.get(f"{stage}_dataloader") or {"dataset": {"type": OUR_DATASET}}
    config[f"{stage}_evaluator"] = config.get(f"{stage}_evaluator") or []
    if from_folder:
        _use_data_folder(config[f"{stage}_dataloader"], f"{stage}_dataloader", is_run)
        for metric in dicts_in(config[f"{stage}_evaluator"]):
            if metric.pop("ann_file", None) and is_run:
                say_unused(f"{stage}_evaluator.ann_file", "the data folder gives the labels")


def _use_data_folder(loader: dict[str, Any], key: str, is_run: bool) -> None:
    """Replace the datasets that read files with ours. Wrappers that repeat or mix them stay."""
    holder = loader
    while "dataset" in holder["dataset"] or "datasets" in holder["dataset"]:
        if "datasets" in holder["dataset"]:
            holder["dataset"] = holder["dataset"]["datasets"][0]
            if is_run:
                say_unused(f"{key}'s list of datasets", "the data folder gives the photos")
        else:
            holder = holder["dataset"]
    dataset = holder["dataset"]
    obeyed = ("pipeline", "indices") if key == "train_dataloader" else ("pipeline",)
    kept = {name: dataset[name] for name in obeyed if dataset.get(name) is not None}
    dropped = [name for name in dataset if dataset[name] and name not in (*kept, "type", "_scope_")]
    if dropped and is_run:
        kind = bare_name(dataset.get("type", OUR_DATASET))
        say_unused(f"{key}'s {kind} ({', '.join(dropped)})", "the data folder gives the photos and classes")
    holder["dataset"] = {"type": OUR_DATASET, **kept}


def _with_our_loader(pipeline: list[Any], config: Config) -> list[Any]:
    for step in pipeline:
        if step["type"] in ("LoadIdMap", "LoadPlantMap"):
            step.update(long_side=config.preparation.long_side, short_side=config.preparation.short_side)
        elif bare_name(step["type"]) in ("LoadPanopticAnnotations", "LoadProposals"):
            _refuse_type(config, "the training pipeline", step["type"], "LoadAnnotations")
    loaders = [step for step in pipeline if bare_name(step["type"]) in _LOADERS]
    if not loaders:
        return pipeline
    for step in loaders:
        if step.get("with_keypoints") or (step.get("with_seg") and not is_semantic(config)):
            raise InputError(
                f"{config.filename} sets with_seg or with_keypoints in LoadAnnotations, and mmagri loads "
                "only boxes and masks. Use a model that needs no more."
            )
        if step.get("color_type", "color") != "color":
            say_unused("LoadImageFromFile's color_type", "photos are always read as 8-bit colour")
    ours = {
        "type": "LoadSample",
        "semantic": is_semantic(config),
        "with_mask": predicts_masks(config),
        "to_float32": any(step.get("to_float32") for step in loaders),
    }
    return [ours, *(step for step in pipeline if step not in loaders)]


def _refuse_type(config: Config, key: str, kind: str, allowed: str) -> None:
    raise InputError(
        f"{config.filename} has the type {kind} in {key}, which does not fit mmagri's loops. Use {allowed}."
    )
