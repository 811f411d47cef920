"""The labelled photos that a config names by itself, where there is no `--data`."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from mmagri.console import say
from mmagri.data.classes import ClassMap
from mmagri.data.load import check_samples, load_data
from mmagri.data.problems import Problems
from mmagri.data.samples import LabelledSet, Sample
from mmagri.datasets.converted import Converted, convert_dataset, label_names, open_dataset
from mmagri.engine.config import bare_name, source_datasets
from mmagri.engine.stock import OUR_DATASET
from mmagri.errors import InputError

_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Origin:
    """Where in a config's datasets a sample came from."""

    dataset: int
    """The place among its dataloader's `source_datasets`."""
    image_id: Any


def train_loader_on(
    config: Config, samples: Sequence[Sample], origins: Mapping[str, Origin], metainfo: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a resolved config's `train_dataloader`, whose datasets now hold `samples` and read no labels."""
    loader = copy.deepcopy(config.train_dataloader)
    for index, dataset in enumerate(source_datasets(loader)):
        own_samples, kept = samples, {"pipeline", "indices"}
        if origins:  # the dataset that they came from has applied its `indices`
            own_samples = [sample for sample in samples if origins[sample.name].dataset == index]
            kept = {"pipeline"}
        for key in dataset.keys() - kept:
            del dataset[key]
        dataset.update(type=OUR_DATASET, samples=own_samples, metainfo=dict(metainfo))
    return loader


def names_own_data(config: Config) -> bool:
    """Whether the config's datasets say where their files are."""
    loaders = [config.get(f"{split}_dataloader") for split in _SPLITS]
    return any(_has_own_files(dataset) for loader in loaders for dataset in source_datasets(loader))


def classes_of(config: Config) -> list[str]:
    """Return the classes that a model learns from this config under upstream's runner, in the model's order.

    That order is the one of the COCO file, if there is one to read, and else the one of `metainfo`.
    """
    stated = config.get("metainfo")
    loaders = [config.get(f"{split}_dataloader") for split in _SPLITS]
    datasets = [dataset for loader in loaders for dataset in source_datasets(loader)]
    for dataset in filter(_has_own_files, datasets):
        stated = dataset.get("metainfo") or stated
        # A model is often run where its labels, or some of them, are not at hand.
        with suppress(InputError, OSError), DefaultScope.overwrite_default_scope(config.default_scope):
            return label_names(open_dataset(dataset))
    if not (stated and stated.get("classes")):
        raise InputError(
            f"{config.filename} does not name the model's classes. Add metainfo = dict(classes=(...)), in "
            "the order in which the model learnt them."
        )
    return list(stated["classes"])


def _has_own_files(dataset: dict[str, Any]) -> bool:
    return bare_name(dataset["type"]) != OUR_DATASET or bool(dataset.get("data_root"))


class ConfigDatasets:
    """Reads the datasets of a config's dataloaders, as `apis.data.DataFolder` reads a folder."""

    def __init__(self, config: Config) -> None:
        self._filename, self._scope = config.filename, config.default_scope
        self._loaders = {split: config.to_dict().get(f"{split}_dataloader") for split in _SPLITS}
        datasets = [dataset for split in _SPLITS for dataset in self._datasets(split)]
        self.root = Path(datasets[0].get("data_root") or Path(datasets[0].get("ann_file", "")).parent)
        self.origins: dict[str, Origin] = {}
        self.background_class: str | None = None

    def inspect(
        self,
        class_map: ClassMap,
        *,
        need_masks: bool,
        known_classes: Sequence[str] | None = None,
        splits: Sequence[str] | None = None,
    ) -> LabelledSet:
        """Read `splits`, by default those of a training. The classes are in the order of `metainfo`."""
        problems, self.origins = Problems(), {}
        classes: dict[str | None, None] = {}
        found: dict[str, list[Sample]] = {}
        for split in splits or ("train", "val"):
            for index, dataset in enumerate(self._datasets(split)):
                converted = self._read(dataset, split, problems)
                classes |= dict.fromkeys(map(class_map.apply, converted.classes))
                self._take_background(converted.background_class)
                for sample, image_id in zip(converted.samples, converted.image_ids, strict=True):
                    name = (
                        f"{split} {index + 1}/{sample.name}" if sample.name in self.origins else sample.name
                    )
                    self.origins[name] = Origin(index, image_id)
                    found.setdefault(split, []).append(_renamed(sample, name, class_map))
        if not found:
            raise InputError(
                f"{self._filename} has no photos for {' or '.join(splits or ['train'])}. Use --data."
            )
        names = tuple(filter(None, classes))
        if known_classes is not None:
            used = {label.name for samples in found.values() for one in samples for label in one.labels}
            for name in sorted(used - {"", *known_classes}):
                message = f"the model does not know the class {name!r}. Use --rename or --drop."
                problems.error("unknown-class", self.root, message)
            names = tuple(known_classes)
        return check_samples(LabelledSet(self.root, names, found), problems, need_masks)

    def has_split(self, split: str) -> bool:
        return bool(self._datasets(split))

    def _take_background(self, name: str | None) -> None:
        if name and self.background_class is None:
            self.background_class = name
            if name.lower().strip("_") != "background":
                say(
                    f"Note: the first class, {name}, is the background: it is learnt, but gives no instances."
                )

    def _datasets(self, split: str) -> list[dict[str, Any]]:
        return list(filter(_has_own_files, source_datasets(self._loaders.get(split))))

    def _read(self, dataset: dict[str, Any], split: str, problems: Problems) -> Converted:
        try:
            if bare_name(dataset["type"]) == OUR_DATASET:
                if others := sorted(dataset.keys() - {"type", "data_root", "pipeline"}):
                    raise TypeError(f"{OUR_DATASET} takes no {', '.join(others)}")
                data = load_data(Path(dataset["data_root"]), splits=None if split == "train" else [split])
                samples = data.splits.get(split, [])
                return Converted(data.classes, samples, [None] * len(samples))
            with DefaultScope.overwrite_default_scope(self._scope):
                return convert_dataset(dataset, problems)
        except Exception as error:  # a dataset may be the user's own, and can fail in any way
            raise InputError(
                f"{self._filename}: {split}_dataloader's {bare_name(dataset['type'])} cannot be read "
                f"({type(error).__name__}: {error}). Correct it, or name the labelled photos with --data."
            ) from error


def _renamed(sample: Sample, name: str, class_map: ClassMap) -> Sample:
    labels = []
    for label in sample.labels:
        if (class_name := class_map.apply(label.name)) is not None:
            labels.append(replace(label, name=class_name))
    dropped = tuple(label for label in sample.labels if class_map.apply(label.name) is None)
    return replace(sample, name=name, labels=tuple(labels), dropped=sample.dropped + dropped)
