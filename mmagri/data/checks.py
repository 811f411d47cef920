"""Checks that need the whole set, whatever its format: class names, masks, damaged photos and leaks."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmagri.data.classes import ClassMap, class_key
from mmagri.data.duplicates import Fingerprint, find_copies, fingerprint
from mmagri.data.folder import Folder
from mmagri.data.images import in_threads
from mmagri.data.problems import Problems
from mmagri.data.samples import Label, Sample

Splits = dict[str, list[Sample]]


def _source(sample: Sample) -> Path:
    return sample.label_path or sample.path


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def resolve_conditions(splits: Splits) -> Splits:
    """Give each condition its commonest spelling, so that `Sunny` and `sunny` are scored together."""
    uses = Counter(one.condition for samples in splits.values() for one in samples if one.condition)
    spelling = {class_key(name): _tidy(name) for name in sorted(uses, key=lambda name: (uses[name], name))}
    return {
        split: [
            replace(one, condition=spelling.get(class_key(one.condition or "")) or None) for one in samples
        ]
        for split, samples in splits.items()
    }


def resolve_classes(
    splits: Splits, folder: Folder, class_map: ClassMap, known: Sequence[str] | None
) -> tuple[Splits, tuple[str, ...]]:
    """Apply the mapping and give each class one spelling. Classes are in `known`'s order, or else sorted."""
    problems, root = folder.problems, folder.root
    uses: Counter[str] = Counter()
    first_use: dict[str, Path] = {}
    for sample in (sample for samples in splits.values() for sample in samples):
        for label in sample.labels:
            if label.name:
                uses[label.name] += 1
                first_use.setdefault(label.name, _source(sample))

    if known is None:
        present = {class_key(name) for name in (*uses, *folder.declared_classes)}
        for name in class_map.sources:
            if class_key(name) not in present:
                message = f"--rename or --drop names {name!r}, but the classes are {_quoted(sorted(uses))}."
                problems.error("unknown-class", root, f"{message} Correct the name.")
    unused = sorted(name for name in folder.declared_classes if class_key(name) not in map(class_key, uses))
    if unused and known is None:
        problems.note("unused-class", root, f"classes with no label are left out: {_quoted(unused)}.")

    variants: dict[str, list[str]] = defaultdict(list)
    for name in sorted(uses, key=lambda name: (-uses[name], name.strip().swapcase(), name)):
        if (mapped := class_map.apply(name)) is not None:
            variants[class_key(mapped)].append(name)
    preferred = {class_key(name): name for name in (*(new for _, new in class_map.renames), *(known or ()))}
    spelling = {key: preferred.get(key) or _tidy(names[0]) for key, names in variants.items()}
    for key, names in sorted(variants.items()):
        if len(names) > len(set(map(class_key, names))):
            problems.note("spelling", root, f"{_quoted(names)} are read as one class, {spelling[key]!r}.")
        if known is not None and key not in map(class_key, known):
            message = f"the model does not know the class {spelling[key]!r}, only {_quoted(known)}."
            problems.error("unknown-class", first_use[names[0]], f"{message} Use --rename or --drop.")

    final = {"": ""} | {name: spelling[key] for key, names in variants.items() for name in names}
    resolved = {
        split: [_relabel(sample, final, problems) for sample in samples] for split, samples in splits.items()
    }
    return resolved, tuple(known) if known is not None else tuple(spelling[key] for key in sorted(spelling))


def _relabel(sample: Sample, names: dict[str, str], problems: Problems) -> Sample:
    kept = [replace(label, name=names[label.name]) for label in sample.labels if label.name in names]
    unique = {(one.name, one.box_xyxy, one.ignore, one.rle and one.rle["counts"]): one for one in kept}
    if len(unique) < len(kept):
        message = f"{len(kept) - len(unique)} label(s) of {sample.path.name} repeat another exactly"
        problems.warn("repeated-label", _source(sample), f"{message}, and count once. Delete the repeats.")
    dropped = tuple(label for label in sample.labels if label.name not in names)
    return replace(sample, labels=tuple(unique.values()), dropped=dropped)


def check_classes_are_trained(splits: Splits, problems: Problems) -> None:
    if "train" not in splits:
        return
    seen = {label.name for sample in splits["train"] for label in sample.labels if not label.ignore}
    for split, samples in splits.items():
        for sample in samples:
            for name in sorted({label.name for label in sample.labels if not label.ignore} - seen):
                seen.add(name)
                message = f"the class {name!r} is in {split} but not in train, so it cannot be learnt."
                fix = "Add examples, or use --rename or --drop."
                problems.warn("untrained-class", _source(sample), f"{message} {fix}")


def find_box_classes(samples: Sequence[Sample]) -> tuple[str, ...]:
    """Return the classes in which no object has an outline. A filled rectangle counts as a box."""
    boxed: set[str] = set()
    outlined: set[str] = set()
    for sample in samples:
        for label in sample.labels:
            if not label.ignore and label.name not in outlined:
                (boxed if not label.rle or _fills_its_box(label) else outlined).add(label.name)
    return tuple(sorted(boxed - outlined))


def _fills_its_box(label: Label) -> bool:
    return coco_mask.area(label.rle) == coco_mask.toBbox(label.rle)[2:].prod()


def check_masks(
    samples: Sequence[Sample], box_classes: Sequence[str], problems: Problems, need_masks: bool
) -> None:
    """Report boxes: as errors for a mask model, and as warnings where their class has outlines too."""
    boxes: Counter[Path] = Counter()
    for sample in samples:
        for label in sample.labels:
            if not (label.rle or label.ignore) and (need_masks or label.name not in box_classes):
                boxes[_source(sample)] += 1
    report = problems.error if need_masks else problems.warn
    for path, count in boxes.items():
        message = f"{count} label(s) are boxes only, and a mask model needs outlines."
        report("box-only", path, f"{message} Draw polygons, or train a box model.")


def check_outlines(samples: Sequence[Sample], root: Path, problems: Problems) -> None:
    """Warn a mask model's user of a set whose masks are all filled boxes, as labelme's rectangles are."""
    labels = [label for sample in samples for label in sample.labels if not label.ignore]
    if labels and all(label.rle and _fills_its_box(label) for label in labels):
        message = "every mask is a filled rectangle, and a mask model will learn rectangles."
        problems.warn("box-only", root, f"{message} Draw polygons, or train a box model.")


def check_photos(samples: Sequence[Sample], problems: Problems) -> tuple[tuple[str, str], ...]:
    """Decode every photo, report the damaged ones, and return the name pairs of copies."""

    def examine(sample: Sample) -> Fingerprint | None:
        with problems.reading(sample.path, kind="bad-image"):
            return fingerprint(sample)
        return None

    found = zip(samples, in_threads(examine, samples), strict=True)
    prints = {sample.name: one for sample, one in found if one}
    _report_bit_depths([(one, prints[one.name].bit_depth) for one in samples if one.name in prints], problems)
    names = list(prints)
    return tuple((names[i], names[j]) for i, j in find_copies(list(prints.values())))


def _report_bit_depths(depths: list[tuple[Sample, int | None]], problems: Problems) -> None:
    counts = Counter(bits for _, bits in depths if bits)
    examples = {bits: sample.path for sample, bits in reversed(depths)}
    for bits, count in counts.items():
        message = (
            f"{count} 16-bit photo(s) like this one hold values below {1 << bits}, which is read as white."
        )
        if bits < max(counts):
            fix = "Others hold higher values: if these are only darker, save them all with 8 bits."
            problems.warn("bit-depth", examples[bits], f"{message} {fix}")
        elif bits < 16:
            problems.note("bit-depth", examples[bits], message)


def copy_groups(names: Sequence[str], copies: Sequence[tuple[str, str]]) -> list[list[str]]:
    """`names` in groups that copies link, directly or through others. A lone photo is a group of one."""
    index = {name: position for position, name in enumerate(names)}
    links = np.array([(index[a], index[b]) for a, b in copies if a in index and b in index], int).reshape(
        -1, 2
    )
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(names), len(names)))
    groups = defaultdict(list)
    for name, group in zip(names, connected_components(graph, directed=False)[1], strict=True):
        groups[group].append(name)
    return list(groups.values())


def check_leaks(splits: Splits, copies: Sequence[tuple[str, str]], problems: Problems) -> None:
    homes = {sample.name: (split, sample.path) for split, samples in splits.items() for sample in samples}
    for first, *others in copy_groups(list(homes), copies):
        for name in others:
            (first_split, _), (split, path) = homes[first], homes[name]
            if split != first_split:
                message = (
                    f"this {split} photo is a copy of {first} in {first_split}, which flatters the scores."
                )
                problems.warn("leak", path, f"{message} Keep them in one split.")
