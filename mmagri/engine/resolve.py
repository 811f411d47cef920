"""Config resolution: the one place where a config is fitted to the data, or to a trained checkpoint.

A key is obeyed, or refused, or named with `say_unused`. docs/from-mmdetection.md is the user's side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import MODELS
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.data.samples import LabelledSet
from mmagri.engine.anchors import fit_anchors, restore_anchors
from mmagri.engine.channels import fit_channels, keep_channels
from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.config import (
    bare_name,
    dicts_in,
    is_semantic,
    job_of,
    predicts_masks,
    preparation_of,
    preprocessor_of,
    read_config,
    say_unused,
    source_datasets,
)
from mmagri.engine.config_data import classes_of
from mmagri.engine.processes import from_first
from mmagri.engine.stock import convert_evaluation, convert_hooks, convert_train_data, convert_train_loop
from mmagri.errors import InputError
from mmagri.jobs import job_class
from mmagri.jobs.variants import parse_roles, refuse_other_scores
from mmagri.models.backbones.timm import TimmBackbone, timm_normalisation

AUTO_LONG_SIDES = (320, 640)
_SIZE_KEYS = ("long_side", "short_side", "size_divisor")
_COARSEST_FIRST_NECKS = ("YOLOV3Neck", "YOLOV4Neck")
_PLAIN_TEST_STEPS = (
    *("LoadImageFromFile", "LoadAnnotations", "PrepareInput", "Resize"),
    *("PackDetInputs", "PackSegInputs"),
)
# Where a run's files lay is of no use to a model's later users, and not theirs to know.
_PRIVATE_KEYS = (
    *("work_dir", "data_root", "ann_file", "data_prefix", "load_from", "resume", "weights_file"),
    *("out_dir", "outfile_prefix", "experiment_name"),
)


def resolve_for_training(config: Config, data: LabelledSet, from_folder: bool) -> None:
    """Make `config` ready for the runner. `from_folder` says that `data` replaces the config's datasets."""
    train_samples = data.splits["train"]
    resolve_model(config, len(data.classes), [sample.size_wh for sample in train_samples])
    if from_folder:
        config.data_root = str(data.root.resolve())
    convert_train_data(config, from_folder)
    convert_train_loop(config)
    convert_hooks(config)
    for stage in ("val", "test"):
        convert_evaluation(config, stage, from_folder, is_run=stage == "val")
    fit_channels(config, data)
    if config.get("resume"):
        resumed = Path(config.load_from)
        restore_anchors(config, from_first(lambda: read_checkpoint(resumed).card), resumed)
    else:
        fit_anchors(config, train_samples)
    _set_test_pipeline(config)


def resolve_for_checkpoint(
    name: Path, options: Mapping[str, Any], card: ModelCard, checkpoint: Path
) -> tuple[Config, ModelCard]:
    """Fit a config that the user trusts to a trained model, and return it with the card to run the model by.

    The config gives the architecture, the input size and the job's settings. What the weights depend on stays
    as it was learnt: the classes, the channels, the normalisation and any fitted anchors.
    """
    config, learnt = read_config(name, options), card.preparation
    resolve_model(config, len(card.classes), [(learnt.long_side, learnt.short_side)])
    if not config.get("normalisation"):
        stated = preparation_of(config)
        if not np.allclose([stated.mean, stated.std], [learnt.mean, learnt.std]):
            say_unused("data_preprocessor.mean or std", f"{checkpoint} was trained with others")
    keep_channels(config, learnt)
    restore_anchors(config, card, checkpoint)
    job, settings = job_of(config)
    if job not in (None, card.job):
        raise InputError(
            f"{config.filename} has job.name={job!r}, and {checkpoint} was trained for "
            f"{card.job or 'no job'}. Use the config that it was trained with."
        )
    refuse_other_scores(card, settings)
    return config, replace(
        card,
        preparation=replace(learnt, **config.preparation),
        job_settings=card.job_settings | settings,
        config=card.config | {"default_scope": config.default_scope, "model": for_card(config)["model"]},
    )


def resolve_for_plain_checkpoint(
    name: Path, options: Mapping[str, Any], given_roles: Sequence[str]
) -> tuple[Config, ModelCard]:
    """Return the config and the card for weights that upstream trained, which say nothing of themselves.

    The card's `output` is a guess until the model is built. `given_roles` are each `CLASS=ROLE`.
    """
    config = read_config(name, options)
    classes = classes_of(config)
    if is_semantic(config):
        config.background_class = classes.pop(0)
    stated_mean = preprocessor_of(config).get("mean")
    resolve_model(config, len(classes), [(AUTO_LONG_SIDES[1], AUTO_LONG_SIDES[1])])
    if preprocessor_of(config).get("mean") != stated_mean:  # upstream would have fed it raw pixels
        raise InputError(f"{name} must state the data_preprocessor's mean and std, as in the training.")
    preparation = preparation_of(config)
    keep_channels(config, preparation)
    job_name, settings = job_of(config)
    job = job_class(job_name)
    if job.needs_masks and not predicts_masks(config):
        raise InputError(f"{name} gives boxes only, and {job_name} needs a model that gives masks.")
    roles = job.assign_roles(classes, parse_roles(given_roles, classes))
    card = ModelCard(tuple(classes), "full_masks", preparation, for_card(config), job_name)
    return config, replace(card, roles=tuple(roles.items()), job_settings=settings)


def resolve_for_test(config: Config, split: str, from_folder: bool, dump: Path | None = None) -> None:
    """Keep the parts of `config` that a test runs: its hooks, and the metrics for that split."""
    if split == "val" and not from_folder:
        config.test_evaluator = config.get("val_evaluator")
    for key in ("train_cfg", "train_dataloader", "optim_wrapper", "param_scheduler", "load_from"):
        config[key] = None
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    config.resume = False
    convert_hooks(config)
    convert_evaluation(config, "test", from_folder)
    if dump is not None:
        metrics = config.test_evaluator
        metrics = metrics if isinstance(metrics, list) else metrics.get("metrics", [metrics])
        config.test_evaluator = [*metrics, {"type": "mmdet.DumpDetResults", "out_file_path": str(dump)}]


def resolve_model(config: Config, class_count: int, sizes_wh: Sequence[tuple[int, int]]) -> None:
    """Fit the heads to the classes and the neck to the backbone, and resolve how the input is prepared."""
    fit_model_to_classes(config, class_count)
    _resolve_input_size(config, sizes_wh)
    _resolve_normalisation(config)
    _fit_neck_to_backbone(config)
    rcnn_settings = (config.model.get("test_cfg") or {}).get("rcnn") or {}
    if rcnn_settings.get("mask_thr_binary", 0.5) != 0.5:
        say_unused("model.test_cfg.rcnn.mask_thr_binary", "a mask always ends at probability 0.5")


def for_card(config: Config) -> dict[str, Any]:
    """Return the config as plain data, without the paths of this machine."""

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: public(item) for key, item in value.items() if key not in _PRIVATE_KEYS}
        return type(value)(map(public, value)) if isinstance(value, list | tuple) else value

    stored = public(config.to_dict())
    (stored.get("visualizer") or {}).pop("name", None)  # the runner writes its own random name there
    return stored


def fit_model_to_classes(config: Config, class_count: int) -> None:
    """Set every head's size, auxiliary and cascade heads included. A segmentor also counts the background."""
    size = class_count + is_semantic(config)
    if config.model.type == "FieldNet":
        config.model.head.num_classes = size
    for part in dicts_in(config.model):
        if "num_classes" in part:
            part["num_classes"] = size
            _drop_misfit_class_weights(part, size)


def _drop_misfit_class_weights(head: dict[str, Any], size: int) -> None:
    for key, settings in head.items():
        lengths = (size,) if key == "loss_decode" else (size, size + 1)  # a detector may weigh the background
        dropped = None
        for loss in dicts_in(settings):
            weights = loss.get("class_weight")
            if isinstance(weights, list | tuple) and len(weights) not in lengths:
                dropped, loss["class_weight"] = weights, None
        if dropped:
            say_unused(f"{key}.class_weight", f"it has {len(dropped)} values, for {size} classes")


def _fit_neck_to_backbone(config: Config) -> None:
    """Give the neck the `in_channels` of a timm backbone, so that another backbone needs only its name."""
    backbone, neck = config.model.get("backbone") or {}, config.model.get("neck")
    backbone = backbone.get("backbone", backbone)  # inside a WideInput
    if backbone.get("type") != "TimmBackbone" or not isinstance(neck, dict) or "in_channels" not in neck:
        return
    try:
        with torch.device("meta"):  # only the shapes are needed
            channels = MODELS.build(backbone).out_channels
    except TypeError as error:
        raise InputError(f"{config.filename} has a backbone that cannot be built: {error}") from error
    if isinstance(neck["in_channels"], int):
        neck["in_channels"] = channels[-1]
    elif bare_name(neck["type"]) in _COARSEST_FIRST_NECKS:
        neck["in_channels"] = channels[::-1]
    else:
        neck["in_channels"] = channels


def _resolve_input_size(config: Config, sizes_wh: Sequence[tuple[int, int]]) -> None:
    """`preparation` is the config's own, or else follows from its test pipeline."""
    steps = _stated_test_pipeline(config)
    resize = next((step for step in steps if bare_name(step["type"]) == "Resize" and step.get("scale")), None)
    stated_sides = None
    if resize:
        scale = np.ravel(resize["scale"]).tolist()
        stated_sides = {"long_side": max(scale), "short_side": min(scale)}
    if not (config.get("preparation") or stated_sides):
        raise InputError(
            f"{config.filename} gives no input size. Add preparation = dict(long_side=.., short_side=..)."
        )
    config.preparation = config.get("preparation") or stated_sides
    sides = config.preparation
    if sides.get("long_side") == "auto":
        # The photos' own size, since enlarging them only costs context.
        least, most = AUTO_LONG_SIDES[0], max(AUTO_LONG_SIDES[1], sides.get("short_side", 0))
        sides.long_side = median_low([least, most, median_low(map(max, sizes_wh))])
        sides.short_side = min(sides.get("short_side", sides.long_side), sides.long_side)
    if not {"long_side", "short_side"} <= set(sides) <= set(_SIZE_KEYS):
        raise InputError(f"`preparation` takes long_side and short_side, not {', '.join(sides)}.")

    if stated_sides and any(sides[key] != side for key, side in stated_sides.items()):
        say_unused("the test pipeline's Resize", "`preparation` sets the size")
    elif resize and not resize.get("keep_ratio"):
        say_unused("keep_ratio=False in the test pipeline", "a photo is always scaled with its shape kept")
    for step in steps:
        if (name := bare_name(step["type"])) not in _PLAIN_TEST_STEPS:
            say_unused(f"the test pipeline's {name}", "a photo is only scaled, and padded with zeros")


def _stated_test_pipeline(config: Config) -> list[dict[str, Any]]:
    for stage in ("val", "test"):
        for dataset in source_datasets(config.get(f"{stage}_dataloader")):
            steps = dataset.get("pipeline")
            if steps:
                return steps
    return config.get("test_pipeline") or []


def _resolve_normalisation(config: Config) -> None:
    """A timm backbone gives the mean and std that the config leaves out. With others, None is ImageNet's."""
    for part in dicts_in(config.model):
        kind = MODELS.module_dict.get(bare_name(part.get("type", "")))
        if not (isinstance(kind, type) and issubclass(kind, TimmBackbone)):
            continue
        if not preprocessor_of(config):
            raise InputError(f"{config.filename} has no model.data_preprocessor. Add one.")
        preprocessor = preprocessor_of(config)
        preprocessor.setdefault("bgr_to_rgb", True)
        for key, pretrained in zip(("mean", "std"), timm_normalisation(part["name"]), strict=True):
            stated = preprocessor.get(key)
            if stated is None:
                preprocessor[key] = pretrained
            elif part.get("pretrained", True) and list(np.round(stated, 1)) != list(np.round(pretrained, 1)):
                say(f"Note: data_preprocessor.{key} differs from {part['name']}'s own. None takes timm's.")
    # A config that replaces the timm backbone of its base inherits None, which upstream reads as raw pixels.
    preprocessor = preprocessor_of(config)
    for key, shares in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
        if key in preprocessor and preprocessor[key] is None:
            preprocessor[key] = [255 * share for share in shares]
            preprocessor.setdefault("bgr_to_rgb", True)
            say(f"Note: data_preprocessor.{key} is None and the backbone is not timm's, so it is ImageNet's.")


def _set_test_pipeline(config: Config) -> None:
    """Give upstream's inference tools a pipeline that makes the input which mmagri makes."""
    pack = "PackSegInputs" if config.default_scope == "mmseg" else "PackDetInputs"
    meta_keys = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "padding_size", "border")
    config.test_pipeline = [
        {"type": "LoadImageFromFile"},
        {"type": "PrepareInput", "preparation": asdict(preparation_of(config))},
        {"type": pack, "meta_keys": meta_keys},
    ]
    for stage in ("val", "test"):
        for dataset in source_datasets(config[f"{stage}_dataloader"]):
            dataset["pipeline"] = config.test_pipeline
