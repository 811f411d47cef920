"""Reading a config, ours or a stock one, and what it says. `resolve.py` fits it to the data."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.device import get_device
from mmengine.registry import MODELS

from mmagri.card import CHANNELS, Preparation
from mmagri.console import say
from mmagri.data.classes import ClassMap
from mmagri.data.layout import Layout
from mmagri.data.load import labelled_classes
from mmagri.errors import InputError
from mmagri.jobs import JOBS, job_class
from mmagri.upstream.configs import config_folder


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


def config_for_labels(
    name: str, data: Path | None, layout: Layout | None, class_map: ClassMap, roles: Sequence[str]
) -> str:
    """Return `name`, or for a job's name the form of its model that suits the labels."""
    job = JOBS.get(name)
    if job is None or data is None or not (job.box_config or job.plant_config):
        return name
    outlined, boxed = (
        {new for old in names if (new := class_map.apply(old))} for names in labelled_classes(data, layout)
    )
    if job.box_config and boxed and not outlined:
        say("The labels are boxes, so the model's box form is trained.")
        return f"mmagri::{job.box_config}"
    given = dict(pair.rpartition("=")[::2] for pair in roles)
    played = {given.get(name) or job.role_by_name(name) for name in outlined}
    if job.plant_config and outlined and (boxed or played.issuperset(job.plant_roles)):
        say("The labels describe whole plants, so the model's plant form is trained.")
        return f"mmagri::{job.plant_config}"
    return name


def read_config(name: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config with its bases, and apply its `on_gpu` section on a GPU, and then `--cfg-options`."""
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
    if str(name) in JOBS:  # a user's job may have no config of its own
        config.setdefault("job", ConfigDict(name=str(name)))
    on_gpu = config.pop("on_gpu", {})
    try:
        if get_device() == "cuda":
            config.merge_from_dict(on_gpu)
        config.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError) as error:
        raise InputError(f"--cfg-options does not fit the config: {error}") from error
    config.setdefault("default_scope", config.model.get("_scope_", "mmdet"))
    return config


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


def learns_boxes_too(config: Config) -> bool:
    """Whether the model learns some classes from masks and others from boxes."""
    return config.model.type == "FieldNet" and MODELS.get(config.model.head.type).output == "plant"


def marks_cuts(config: Config) -> bool:
    return learns_boxes_too(config) and bool(config.model.head.get("points"))


def source_datasets(holder: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Return a dataloader's datasets that read files, from inside any that repeat, join or mix them."""
    if not holder:
        return []
    inner = holder["datasets"] if "datasets" in holder else [holder["dataset"]]
    found: list[dict[str, Any]] = []
    for dataset in inner:
        is_wrapper = "dataset" in dataset or "datasets" in dataset
        found += source_datasets(dataset) if is_wrapper else [dataset]
    return found


def say_unused(key: str, reason: str) -> None:
    """Every key of a config is obeyed, refused, or named by this."""
    say(f"Note: {key} is not used, since {reason}.")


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


def bare_name(kind: str | type) -> str:
    """A config may name a type with its scope, or give the class itself."""
    return (kind if isinstance(kind, str) else kind.__name__).rpartition(".")[2]


def dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from dicts_in(item)
