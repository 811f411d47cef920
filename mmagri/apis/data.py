"""The labelled photos that a command works on: a folder's, or those of a config's own datasets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from mmagri.card import ModelCard
from mmagri.console import say
from mmagri.data.checks import copy_groups
from mmagri.data.classes import ClassMap
from mmagri.data.layout import Layout
from mmagri.data.load import inspect_data, refuse_errors
from mmagri.data.parsing import read_json
from mmagri.data.photos import split_named
from mmagri.data.problems import brief
from mmagri.data.samples import LabelledSet, Sample
from mmagri.errors import InputError
from mmagri.jobs.base import Job
from mmagri.jobs.variants import parse_roles
from mmagri.roles import BRANCH, LATERAL, MAIN_STEM, PEDUNCLE
from mmagri.scoring.verdict import Provenance

if TYPE_CHECKING:
    from mmengine.config import Config

_STALK_ROLES = (MAIN_STEM, LATERAL, BRANCH, PEDUNCLE)


class DataSource(Protocol):
    root: Path
    origins: dict[str, Any]
    """For a config's datasets: where each sample of the last `inspect` came from, by its name."""

    def inspect(
        self,
        class_map: ClassMap,
        *,
        need_masks: bool,
        known_classes: Sequence[str] | None = None,
        splits: Sequence[str] | None = None,
    ) -> LabelledSet: ...


@dataclass
class DataFolder:
    root: Path
    layout: Layout | None = None
    origins: dict[str, Any] = field(default_factory=dict)

    def inspect(self, class_map: ClassMap, **wanted: Any) -> LabelledSet:
        return inspect_data(self.root, class_map, layout=self.layout, **wanted)


def choose_source(folder: Path | None, layout: Layout | None, config: "Config") -> DataSource:
    """`--data` comes first, then the config's own datasets, and then its top-level `data_root`."""
    from mmagri.engine.config_data import ConfigDatasets, names_own_data

    if folder is None and names_own_data(config):
        if layout and (layout.images or layout.labels):
            raise InputError("--images and --labels are parts of a data folder. Name that with --data.")
        return ConfigDatasets(config)
    if not (folder or config.get("data_root")):
        raise InputError("Name the folder of labelled photos with --data.")
    return DataFolder(folder or Path(config.data_root), layout)


def load_for_job(
    source: DataSource, job: type[Job], class_map: ClassMap, given_roles: Sequence[str], need_masks: bool
) -> tuple[LabelledSet, ClassMap, dict[str, str]]:
    """Return the data in the classes that the job's model learns, the mapping to them, and their roles."""
    data = source.inspect(class_map, need_masks=need_masks)
    try:
        roles = job.assign_roles(data.classes, parse_roles(given_roles, data.classes))
    except InputError:
        refuse_errors(data)  # damaged labels are the likelier cause
        raise
    if unused := job.unused_classes(data.classes, roles):
        say(f"This model does not learn: {', '.join(unused)}.")
        class_map = replace(class_map, unused=tuple(unused))
        roles = {name: role for name, role in roles.items() if name not in unused}
        data = source.inspect(class_map, need_masks=need_masks)
    _check_trainable(data)
    return data, class_map, roles


def load_like(first: LabelledSet, source: DataSource, class_map: ClassMap, need_masks: bool) -> LabelledSet:
    """Read a further set to train on, which may have no class that the `first` lacks."""
    data = source.inspect(class_map, need_masks=need_masks, known_classes=first.classes)
    _check_trainable(data)
    return data


def _check_trainable(data: LabelledSet) -> None:
    _show_problems(refuse_errors(data))
    if not any(not label.ignore for sample in data.splits.get("train", ()) for label in sample.labels):
        raise InputError(
            f"{data.root} has no labelled objects in a `train` split. `mmagri check` shows what it has."
        )


def with_plain_boxes(data: LabelledSet, roles: Mapping[str, str]) -> LabelledSet:
    """Take the filled rectangles of the box classes for boxes, and refuse boxes round the stalks to cut."""
    if boxed := [name for name in data.box_classes if roles.get(name) in _STALK_ROLES]:
        raise InputError(f"{data.root} has only boxes for {', '.join(boxed)}. A stalk needs an outline.")
    splits: dict[str, list[Sample]] = {name: [] for name in data.splits}
    for name, samples in data.splits.items():
        for sample in samples:
            labels = [
                replace(label, rle=None) if label.name in data.box_classes and not label.ignore else label
                for label in sample.labels
            ]
            splits[name].append(replace(sample, labels=tuple(labels)))
    return replace(data, splits=splits)


@dataclass(frozen=True)
class Split:
    """The photos that a model is evaluated on."""

    root: Path
    name: str
    samples: Sequence[Sample]
    provenance: Provenance
    origins: Mapping[str, Any] = field(default_factory=dict)


def choose_split(
    source: DataSource,
    name: str | None,
    card: ModelCard,
    extra: ClassMap,
    by_default: Sequence[str] = ("test", "val"),
) -> Split:
    """Read a split in the model's classes: `name`, or the first of `by_default` there, or all the photos."""
    if isinstance(source, DataFolder):
        source = replace(source, layout=(source.layout or Layout()).with_stored(card.layout, source.root))
    class_map = ClassMap((*card.renames, *extra.renames), (*card.drops, *extra.drops), card.unused)
    wanted: dict[str, Any] = {
        "need_masks": card.has_masks and not card.is_plant_model,
        "known_classes": card.classes,
    }
    only = [name] if name and not card.held_out else None
    data = refuse_errors(source.inspect(class_map, splits=only, **wanted))
    if card.is_plant_model:
        data = with_plain_boxes(data, dict(card.roles))
    _show_problems(data)
    data, origins = replace(data, splits=_named_splits(data, name, card)), source.origins
    name = name or next((usual for usual in by_default if usual in data.splits), next(iter(data.splits)))
    if name not in data.splits:
        raise InputError(f"{source.root} has no split named {name!r}. It has: {', '.join(data.splits)}.")

    with_train = data
    if only and name != "train":
        with suppress(InputError):  # a fault in `train` is no reason to refuse a test
            with_train = source.inspect(class_map, splits=["train", name], **wanted)
    provenance = provenance_of(data, name, with_train)
    if card.fitted_on and set(card.fitted_on).intersection(sample.checksum() for sample in data.splits[name]):
        provenance = replace(provenance, chose_model=True)
    if provenance.leaked:
        say(
            f"Warning: {len(provenance.leaked)} {name} photo(s) are in train too, which flatters the metrics."
        )
    return Split(source.root, name, data.splits[name], provenance, origins)


def provenance_of(data: LabelledSet, split: str, with_train: LabelledSet) -> Provenance:
    """`with_train` is the same set, read with its `train` split."""
    trained, tested = ({one.name for one in with_train.splits.get(name, ())} for name in ("train", split))
    leaked: set[str] = set()
    if split != "train":
        for group in copy_groups(sorted(trained | tested), with_train.copies or ()):
            if trained.intersection(group):
                leaked |= tested.intersection(group)
    return Provenance(
        _is_synthetic(data.splits[split][0]), split == "val", split == "train", tuple(sorted(leaked))
    )


def _is_synthetic(sample: Sample) -> bool:
    """`mmagri synth` says so in its COCO files."""
    if sample.label_path is None or sample.label_path.suffix != ".json":
        return False
    info = read_json(sample.label_path).get("info")
    return isinstance(info, dict) and info.get("synthetic") is True


def _named_splits(data: LabelledSet, wanted: str | None, card: ModelCard) -> dict[str, list[Sample]]:
    splits, held_out = data.splits, set(card.held_out)
    candidates = splits.get("train", []) if held_out and "val" not in splits else []
    if val := {sample.name: sample for sample in candidates if sample.checksum() in held_out}:
        say(f"The model was trained on this folder. Its `val` is the {len(val)} photos that it held out.")
        train = [sample for sample in candidates if sample.name not in val]
        return splits | {"train": train, "val": list(val.values())}
    if list(splits) == ["train"] and wanted != "train":
        # Readers call a folder without splits `train`, which would be a wrong name for these photos.
        return {split_named(data.root.resolve().name) or "all": splits["train"]}
    return splits


def _show_problems(data: LabelledSet) -> None:
    for line in brief(data.problems):
        say(line)
