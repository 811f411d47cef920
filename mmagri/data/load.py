"""From a folder in any supported format to a checked `LabelledSet`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mmagri.data import checks
from mmagri.data.classes import ClassMap
from mmagri.data.corrections import apply_corrections
from mmagri.data.folder import PAIRING_FIX, Entry, Folder
from mmagri.data.formats import coco, labelme, masks, unsupported, voc, yolo
from mmagri.data.images import in_threads, is_image
from mmagri.data.layout import Layout
from mmagri.data.photos import split_named, unread_message
from mmagri.data.problems import Problems, brief, in_order
from mmagri.data.samples import LabelledSet, Sample
from mmagri.errors import InputError

# A reader has `label_files(folder)` and `entries(folder)`. The first that finds files is used, and labelme
# files are read on top of it.
_READERS = {"coco": coco, "yolo": yolo, "voc": voc, "masks": masks}
_SPLIT_ORDER = {"train": 0, "val": 1, "test": 2}
_AS_WRITTEN = ClassMap()


def load_data(
    root: Path,
    class_map: ClassMap = _AS_WRITTEN,
    *,
    need_masks: bool = False,
    known_classes: Sequence[str] | None = None,
    splits: Sequence[str] | None = None,
    layout: Layout | None = None,
) -> LabelledSet:
    """Read and check a data folder. Raises one InputError with all errors; the rest is in `.problems`.

    `known_classes` are a trained model's: they fix the order and spelling, and any other class is an error.
    `splits` reads only those, of which at least one must exist. A folder without splits is `train`.
    `layout` names the folders of the photos and of the labels, where their names do not tell.
    """
    data = inspect_data(
        root, class_map, need_masks=need_masks, known_classes=known_classes, splits=splits, layout=layout
    )
    return refuse_errors(data)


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
    layout: Layout | None = None,
) -> LabelledSet:
    """As `load_data`, but errors are only recorded, beside whatever could be read."""
    folder, format_name, found = read_labels(root, need_masks, splits, layout)
    problems = folder.problems
    found, classes = checks.resolve_classes(found, folder, class_map, known_classes)
    found = checks.resolve_conditions(found)
    samples = [sample for members in found.values() for sample in members]
    if not (samples and classes) and not any(problem.level == "error" for problem in problems):
        problems.error("no-labels", root, _why_empty(folder, format_name, samples))

    if known_classes is None:
        checks.check_classes_are_trained(found, problems)
    return check_samples(LabelledSet(root, classes, found, format=format_name), problems, need_masks)


def check_samples(data: LabelledSet, problems: Problems, need_masks: bool) -> LabelledSet:
    """Check the masks, the photos and the leaks of a set that has been read, whatever from."""
    samples = [sample for members in data.splits.values() for sample in members]
    box_classes = checks.find_box_classes(samples)
    checks.check_masks(samples, box_classes, problems, need_masks)
    if need_masks:
        checks.check_outlines(samples, data.root, problems)
    copies = checks.check_photos(samples, problems)
    checks.check_leaks(data.splits, copies, problems)
    return replace(data, problems=in_order(problems), copies=copies, box_classes=box_classes)


def labelled_classes(root: Path, layout: Layout | None = None) -> tuple[set[str], set[str]]:
    """Return the classes that have outlines, and those that have only boxes. No photo is decoded."""
    _, _, found = read_labels(root, need_masks=True, layout=layout)
    samples = list(chain.from_iterable(found.values()))
    names = {label.name for sample in samples for label in sample.labels if not label.ignore}
    boxed = set(checks.find_box_classes(samples))
    return names - boxed, boxed


def read_labels(
    root: Path, need_masks: bool = False, splits: Sequence[str] | None = None, layout: Layout | None = None
) -> tuple[Folder, str | None, checks.Splits]:
    """Return the folder with its problems, the format's name and the samples, with classes as written.

    No photo is decoded, and nothing is checked that needs the whole set.
    """
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise InputError(f"{root} {cause}. Name the folder that holds the photos and their labels.")
    # Paths in label files are matched in normal form.
    folder = Folder(root if str(root) == os.path.normpath(root) else root.resolve(), layout)
    format_name, entries = _find_entries(folder, need_masks)
    found = _read_splits(folder, entries, splits)
    if format_name in (None, "labelme") or not found:
        unsupported.report(folder, is_error=not found)
    for path in folder.json_files("coco"):
        if coco.is_prediction(folder, path):
            message = "holds a model's predictions, so it is not read. To read it, use --labels."
            folder.problems.warn("other-format", path, message)
    for path in folder.unread:
        folder.problems.warn("unread-image", path, unread_message(path))
    return folder, format_name, found


def _why_empty(folder: Folder, format_name: str | None, samples: Sequence[Sample]) -> str:
    if samples:
        return "no labelled object is left. Label some, and check any --drop."
    if any(problem.kind == "unfinished" for problem in folder.problems):
        return "no photo's labels are finished. Finish them in `mmagri label`."
    if format_name is None:
        return (
            f"found {len(folder.photos)} photo(s), but no COCO, labelme, YOLO or Pascal VOC files and no "
            f"masks. Name the folder that holds both the photos and their labels, or add --labels."
        )
    reader = _READERS.get(format_name, labelme)
    examples = " and ".join(map(str, reader.label_files(folder)[:1] + folder.photos[:1]))
    return (
        f"no label file matches a photo: see {examples}. {PAIRING_FIX} Their names may then end differently."
    )


def _find_entries(folder: Folder, need_masks: bool) -> tuple[str | None, list[Entry]]:
    present = {name: files for name, reader in _READERS.items() if (files := reader.label_files(folder))}
    drawn = list(labelme.entries(folder, is_alone=not present))
    # Masks that were rendered from labelme files add nothing, and would only be decoded.
    drawn_photos = {entry.photo for entry in drawn}
    if drawn and all(drawn_photos.issuperset(folder.photos_paired_with(x)) for x in present.get("masks", ())):
        present.pop("masks", None)
    if not present:
        return ("labelme" if drawn else None), drawn

    chosen = next(iter(present))
    if need_masks and chosen == "voc" and "masks" in present:
        chosen = "masks"
    passed_over = [(name, files) for name, files in present.items() if name != chosen]
    for name, files in [*passed_over, ("mask-like", folder.other_masks)]:
        if files:
            message = (
                f"the set is read as {chosen}, so {len(files)} {name} file(s) like this one are not read."
            )
            folder.problems.warn("other-format", files[0], f"{message} To read those, use --labels.")
    entries = list(_READERS[chosen].entries(folder))
    if chosen != "coco":
        _report_paired_folders(folder, entries)
    return chosen, apply_corrections(folder, entries, drawn) if drawn else entries


def _report_paired_folders(folder: Folder, entries: list[Entry]) -> None:
    reported = set()
    for entry in entries:
        location = folder.location(entry.label_file)
        if entry.photo and location not in reported and location.names != folder.location(entry.photo).names:
            reported.add(location)
            message = f"the files of this folder are paired by name with photos, this one with {entry.photo}."
            folder.problems.note("paired", entry.label_file, message)


def _read_splits(folder: Folder, entries: list[Entry], wanted: Sequence[str] | None) -> checks.Splits:
    named = {entry.split for entry in entries} - {None}
    # One split's own folder answers to that split's name.
    own_name = split_named(folder.root.resolve().name)
    default = own_name if own_name and not named and wanted and "train" not in wanted else "train"

    by_split: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        # Files outside every split are trained on only if nothing else is.
        stray = (*folder.location(entry.label_file).names, "other")[0] if "train" in named else default
        by_split[entry.split or stray].append(entry)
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
            example = by_split[split][0].label_file
            folder.problems.warn("other-split", example, f"{message} Move them to train on them.")

    labelled = {entry.photo for entry in entries}
    for photo in folder.photos if splits else ():
        if photo not in labelled and (len(chosen) == len(by_split) or folder.split_of(photo) in chosen):
            folder.report_unlabelled(photo)
    return splits


def _read_entries(folder: Folder, entries: list[Entry]) -> list[Sample]:
    def read(entry: Entry) -> Sample | None:
        with folder.problems.reading(entry.label_file):
            return entry.read()
        return None

    # Threads only get in each other's way on text files.
    run = in_threads if is_image(entries[0].label_file) else map
    samples: dict[str, Sample] = {}
    for sample in filter(None, run(read, entries)):
        if (first := samples.setdefault(sample.name, sample)) is not sample:
            message = f"{sample.name} is already labelled in {first.label_path}."
            fix = "Keep one of the two, or choose with --labels."
            folder.problems.error("labelled-twice", sample.label_path or sample.path, f"{message} {fix}")
    return [samples[name] for name in sorted(samples)]
