"""A seeded validation split for sets that have none.

`val` sets the thresholds that a robot works with, so it must not show plants that were trained on. Copies of
a photo and the shots of one burst therefore stay in one split.
"""

import hashlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from mmagri.data.bursts import find_bursts
from mmagri.data.checks import check_photos, copy_groups
from mmagri.data.parsing import read_json
from mmagri.data.problems import Problems
from mmagri.data.samples import LabelledSet, Sample
from mmagri.errors import InputError
from mmagri.files import write_json

VAL_SHARE = 0.2
_RECORD_VERSION = 1


def ensure_val(data: LabelledSet, record: Path, seed: int = 0) -> LabelledSet:
    """`data` if it has `val`. Otherwise a fifth of `train` moves there, as kept in the JSON `record`."""
    if data.splits.get("val"):
        return data
    samples = {sample.name: sample for sample in data.splits.get("train", [])}
    if len(samples) < 2:
        raise InputError(f"{data.root}: a train and a val split need at least two training photos. Add more.")
    problems = Problems()
    wanted = max(1, round(VAL_SHARE * len(samples)))
    copies = data.copies if data.copies is not None else check_photos(list(samples.values()), problems)
    groups = copy_groups(sorted(samples), copies)
    with_bursts = copy_groups(sorted(samples), [*copies, *find_bursts(list(samples.values()), wanted)])
    if max(map(len, with_bursts)) <= len(samples) - wanted / 2:
        groups = with_bursts
    else:
        if len(groups) == 1:
            groups = [[name] for name in samples]
        message = "nearly all the photos show one scene, so val flatters the scores. Add other scenes."
        problems.warn("leak", data.root, message)

    if record.exists():
        val = _recorded(record, groups, set(samples))
    else:
        val = _choose(groups, samples, wanted, seed)
        names = {"train": sorted(samples.keys() - val), "val": sorted(val)}
        write_json(record, {"version": _RECORD_VERSION, "seed": seed, **names})
    problems.note(
        "made-val", record, f"the set has no val split, so {len(val)} of {len(samples)} photos are it."
    )
    splits = {
        "train": [sample for name, sample in samples.items() if name not in val],
        "val": [sample for name, sample in samples.items() if name in val],
    }
    others = {split: members for split, members in data.splits.items() if split not in splits}
    return replace(data, splits=splits | others, problems=(*data.problems, *problems))


def _choose(groups: list[list[str]], samples: dict[str, Sample], wanted: int, seed: int) -> set[str]:
    """Whole groups, in an order that depends only on the seed and the names. Train keeps every class."""
    groups = sorted(groups, key=lambda group: hashlib.sha256(f"{seed} {group[0]!a}".encode()).digest())
    classes = [
        {one.name for name in group for one in samples[name].labels if not one.ignore} for group in groups
    ]
    in_train = Counter(name for held in classes for name in held)
    val: set[str] = set()
    in_val: set[str] = set()
    # The first pass gives val one example of each class.
    for only_new_classes in (True, False):
        for group, held in zip(groups, classes, strict=True):
            fits = group[0] not in val and len(val) + len(group) <= wanted
            if fits and all(in_train[name] > 1 for name in held) and (held - in_val or not only_new_classes):
                val.update(group)
                in_val |= held
                in_train.subtract(held)
    if 2 * len(val) >= wanted:
        return val
    # The other groups are too large, so the smallest goes to val, if possible one that train can spare.
    others = [(group, held) for group, held in zip(groups, classes, strict=True) if group[0] not in val]
    if val and len(others) == 1:
        return val
    smallest, _ = min(others, key=lambda pair: (any(in_train[name] == 1 for name in pair[1]), len(pair[0])))
    return val.union(smallest)


def _recorded(record: Path, groups: list[list[str]], names: set[str]) -> set[str]:
    """The recorded photos, and copies or neighbours of them added since. Other new photos are trained on."""
    content = read_json(record)
    fix = "Delete it to split again, or use another work folder."
    try:
        val, train = set(content["val"]), set(content["train"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{record}: not a record of a split. {fix}") from error
    val = {name for group in groups if val.intersection(group) for name in group} - train
    if not val or val == names:
        raise InputError(f"{record}: this split was made for other photos. {fix}")
    return val
