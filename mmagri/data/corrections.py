"""labelme files on top of a set in another format, which is how the labelling page corrects one."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from mmagri.data.folder import Entry, Folder
from mmagri.data.formats import labelme


def apply_corrections(folder: Folder, entries: list[Entry], drawn: list[Entry]) -> list[Entry]:
    """Return `entries`, with each of labelme's `drawn` in its photo's place and in the same split."""
    splits_by_photo: dict[Path, set[str | None]] = defaultdict(set)
    splits_by_folder: dict[str, Counter[str | None]] = defaultdict(Counter)
    for entry in entries:
        is_stray_photo = entry.label_file == entry.photo and not entry.split  # YOLO's, with no label file
        if entry.photo and not is_stray_photo:
            splits_by_photo[entry.photo].add(entry.split)
            splits_by_folder[folder.location(entry.photo).folder][entry.split] += 1

    drawn_photos = {entry.photo for entry in drawn if entry.photo}
    merged = [entry for entry in entries if entry.photo not in drawn_photos]
    for entry in drawn:
        if entry.photo in splits_by_photo:
            merged += [replace(entry, split=split) for split in splits_by_photo[entry.photo]]
        elif (
            entry.photo
            and not entry.split
            and (beside := splits_by_folder[folder.location(entry.photo).folder])
        ):
            # A newly labelled photo joins those beside it, and is trained on if any of them is.
            merged.append(replace(entry, split="train" if beside["train"] else beside.most_common(1)[0][0]))
        else:
            merged.append(entry)
    _report_replacements(folder, [entry.label_file for entry in drawn if entry.photo in splits_by_photo])
    return merged


def _report_replacements(folder: Folder, files: list[Path]) -> None:
    message = "labelme file(s) like this one are read in place of their photos' other labels."
    if others := [path for path in files if not labelme.is_correction(path)]:
        fix = "Check that each holds all of its photo's objects, or delete it."
        folder.problems.warn("corrected", others[0], f"{len(others)} {message} {fix}")
    elif files:
        folder.problems.note("corrected", files[0], f"{len(files)} {message}")
