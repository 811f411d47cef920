"""labelme files on top of a set in another format, which is how the labelling page corrects one."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mmagri.data.folder import Entry, Folder
from mmagri.data.formats import labelme
from mmagri.data.samples import Label, Sample


def apply_corrections(folder: Folder, entries: list[Entry], drawn: list[Entry]) -> list[Entry]:
    """Return `entries`, with each of labelme's `drawn` in its photo's place and in the same split."""
    by_photo: dict[Path | None, dict[str | None, Entry]] = defaultdict(dict)
    splits_by_folder: dict[str, Counter[str | None]] = defaultdict(Counter)
    for entry in entries:
        if entry.photo:
            by_photo[entry.photo][entry.split] = entry
            splits_by_folder[folder.location(entry.photo).folder][entry.split] += 1

    drawn_photos = {entry.photo for entry in drawn if entry.photo}
    merged = [entry for entry in entries if entry.photo not in drawn_photos]
    for entry in drawn:
        beside = splits_by_folder[folder.location(entry.photo).folder] if entry.photo else Counter()
        if entry.photo in by_photo:
            for split, old in by_photo[entry.photo].items():
                merged.append(
                    replace(entry, split=split, read=partial(_read_in_place_of, folder, entry, old))
                )
        elif beside and not entry.split:
            # A newly labelled photo joins those beside it, and is trained on if any of them is.
            merged.append(replace(entry, split="train" if beside["train"] else beside.most_common(1)[0][0]))
        else:
            merged.append(entry)
    if files := [entry.label_file for entry in drawn if entry.photo in by_photo]:
        message = "labelme file(s) like this one are read in place of their photos' other labels."
        folder.problems.note("corrected", files[0], f"{len(files)} {message}")
    return merged


def _read_in_place_of(folder: Folder, drawn: Entry, old: Entry) -> Sample | None:
    """Read the labelme file, and record an error if it hides objects that its author may never have seen."""
    sample = drawn.read()
    has_old_labels = old.label_file != old.photo
    if sample and has_old_labels and not labelme.is_correction(drawn.label_file) and (before := old.read()):
        objects = [label for label in before.labels if not label.ignore]
        hidden = [label for label in objects if not any(_covers(one, label) for one in sample.labels)]
        if hidden:
            message = (
                f"lacks {len(hidden)} object(s) of {old.label_file.name}, and would hide them. "
                'Draw them or delete this file. If they are wrong, add `"unfinished": false` to its flags.'
            )
            folder.problems.error("corrected", drawn.label_file, message)
    return sample


def _covers(one: Label, other: Label) -> bool:
    """Return whether the box of `one` holds half of the box of `other`."""
    corners = np.reshape([one.box_xyxy, other.box_xyxy], (2, 2, 2))
    shared_wh = (corners[:, 1].min(axis=0) - corners[:, 0].max(axis=0)).clip(0)
    other_wh = corners[1, 1] - corners[1, 0]
    return bool(shared_wh.prod() >= other_wh.prod() / 2)
