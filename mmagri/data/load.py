"""From a folder in any supported format to a checked `LabelledSet`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mmagri.data import checks
from mmagri.data.classes import ClassMap
from mmagri.data.folder import Entry, Folder, split_named
from mmagri.data.formats import coco, labelme, masks, voc, yolo
from mmagri.data.images import in_threads, is_image
from mmagri.data.problems import brief, in_order
from mmagri.data.samples import LabelledSet, Sample
from mmagri.errors import InputError

_READERS = {"coco": coco, "labelme": labelme, "yolo": yolo, "voc": voc, "masks": masks}
_SPLIT_ORDER = {"train": 0, "val": 1, "test": 2}
_AS_WRITTEN = ClassMap()


def load_data(
    root: Path,
    class_map: ClassMap = _AS_WRITTEN,
    *,
    need_masks: bool = False,
    known_classes: Sequence[str] | None = None,
    splits: Sequence[str] | None = None,
) -> LabelledSet:
    """Read and check a data folder. Raises one InputError with all errors; the rest is in `.problems`.

    `known_classes` are a trained model's: they fix the order and spelling, and any other class is an error.
    `splits` reads only those, of which at least one must exist. A folder without splits is `train`.
    """
    return refuse_errors(
        inspect_data(root, class_map, need_masks=need_masks, known_classes=known_classes, splits=splits)
    )


def refuse_errors(data: LabelledSet) -> LabelledSet:
    if errors := [problem for problem in data.problems if problem.level == "error"]:
        raise InputError("\n".join([f"{data.root} has {len(errors)} error(s):", *brief(errors, per_kind=25)]))
    return data


def inspect_data(
    root: Path,
    class_map: ClassMap = _AS_WRITTEN,
    *,
    need_masks: bool = False,
    known_classes: Sequence[str] | None = None,
    splits: Sequence[str] | None = None,
) -> LabelledSet:
    """As `load_data`, but errors are only recorded, beside whatever could be read."""
    folder, format_name, found = _read_labels(root, need_masks, splits)
    problems = folder.problems
    found, classes = checks.settle_classes(found, folder, class_map, known_classes)
    found = checks.settle_conditions(found)
    samples = [sample for members in found.values() for sample in members]
    if not (samples and classes) and not any(problem.level == "error" for problem in problems):
        cause = "no labelled object is left" if samples else "no label file matches a photo"
        problems.error("no-labels", root, f"{cause}. Name the folder that holds both, and check any --drop.")

    if known_classes is None:
        checks.check_classes_are_trained(found, problems)
    box_classes = checks.find_box_classes(samples)
    checks.check_masks(samples, box_classes, problems, need_masks)
    if need_masks:
        checks.check_outlines(samples, root, problems)
    copies = checks.check_photos(samples, problems)
    checks.check_leaks(found, copies, problems)
    return LabelledSet(root, classes, found, in_order(problems), format_name, copies, box_classes)


def has_only_boxes(root: Path) -> bool:
    """Whether the set has labels, and no outline among them. No photo is decoded."""
    _, _, found = _read_labels(root, need_masks=True, splits=None)
    samples = list(chain.from_iterable(found.values()))
    names = {label.name for sample in samples for label in sample.labels if not label.ignore}
    return bool(names) and names == set(checks.find_box_classes(samples))


def _read_labels(
    root: Path, need_masks: bool, splits: Sequence[str] | None
) -> tuple[Folder, str | None, checks.Splits]:
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise InputError(f"{root} {cause}. Name the folder that holds the photos and their labels.")
    # Paths in label files are matched in normal form.
    folder = Folder(root if str(root) == os.path.normpath(root) else root.resolve())
    format_name = _choose_format(folder, need_masks)
    found = _read_splits(folder, list(_READERS[format_name].entries(folder)), splits) if format_name else {}
    return folder, format_name, found


def _choose_format(folder: Folder, need_masks: bool) -> str | None:
    present = {name: files for name, reader in _READERS.items() if (files := reader.label_files(folder))}
    if not present and folder.json_files("broken"):
        return "labelme"
    if not present:
        folder.problems.error(
            "no-labels",
            folder.root,
            f"found {len(folder.photos)} photo(s), but no COCO, labelme, YOLO or Pascal VOC files and no "
            "masks/ folder. Name the folder that holds both the photos and their labels.",
        )
        return None
    chosen = next(iter(present))
    if need_masks and chosen == "voc" and "masks" in present:
        chosen = "masks"
    for name, files in present.items():
        if name != chosen:
            message = (
                f"the set is read as {chosen}, so {len(files)} {name} file(s) like this one are not read."
            )
            folder.problems.warn("other-format", files[0], f"{message} Keep one format in a folder.")
    return chosen


def _read_splits(folder: Folder, entries: list[Entry], wanted: Sequence[str] | None) -> checks.Splits:
    named = {entry.split for entry in entries} - {None}
    # One split's own folder answers to that split's name.
    own_name = split_named(folder.root.resolve().name)
    default = own_name if own_name and not named and wanted and "train" not in wanted else "train"

    def split_of(path: Path, stated: str | None) -> str:
        """Files outside every split are trained on only if nothing else is."""
        return stated or ([*folder.place(path), "other"][0] if "train" in named else default)

    by_split: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_split[split_of(entry.path, entry.split)].append(entry)
    chosen = [split for split in by_split if wanted is None or split in wanted]
    if wanted and by_split and not chosen:
        message = f"there is no {' or '.join(wanted)} split, only {', '.join(by_split)}. Name one of those."
        folder.problems.error("no-split", folder.root, message)

    splits: checks.Splits = {}
    names: set[str] = set()
    for split in sorted(chosen, key=lambda split: (_SPLIT_ORDER.get(split, 3), split)):
        if samples := _read_entries(folder, by_split[split]):
            # Two COCO files can list the same photo.
            splits[split] = [replace(s, name=f"{split}/{s.name}") if s.name in names else s for s in samples]
            names.update(sample.name for sample in samples)
        if split not in _SPLIT_ORDER:
            message = f"these labels are outside train, val and test, so they form the split {split!r}."
            folder.problems.warn(
                "other-split", by_split[split][0].path, f"{message} Move them to train on them."
            )

    for photo in folder.photos:
        was_read = len(chosen) == len(by_split) or folder.split_of(photo) in chosen
        if splits and was_read and photo not in folder.mentioned:
            message = (
                "has no labels, so it is left out. Label it, or give it an empty label if it shows nothing."
            )
            folder.problems.warn("unlabelled-image", photo, message)
    return splits


def _read_entries(folder: Folder, entries: list[Entry]) -> list[Sample]:
    def read(entry: Entry) -> list[Sample]:
        with folder.problems.reading(entry.path):
            return list(entry.read())
        return []

    # Threads only get in each other's way on text files.
    run = in_threads if all(is_image(entry.path) for entry in entries) else map
    samples: dict[str, Sample] = {}
    for sample in chain.from_iterable(run(read, entries)):
        if (first := samples.setdefault(sample.name, sample)) is not sample:
            message = f"{sample.name} is already labelled in {first.label_path}. Keep one of the two."
            folder.problems.error("labelled-twice", sample.label_path or sample.path, message)
    return [samples[name] for name in sorted(samples)]
