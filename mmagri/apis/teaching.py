"""`train --teacher`: a large model labels more photos for a small one."""

from dataclasses import replace
from pathlib import Path

from mmagri.apis.load import load
from mmagri.console import say, track
from mmagri.data.capture import read_capture
from mmagri.data.samples import Label, LabelledSet, Sample
from mmagri.errors import InputError
from mmagri.results import Instance
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.sources.files import find_photos

DOUBTFUL_SHARE = 0.5
"""Of the teacher's threshold. What scores between the two is taught as neither object nor background."""


def with_taught_photos(data: LabelledSet, teacher_path: Path, unlabelled: Path) -> LabelledSet:
    """Add the photos in `unlabelled` to `train`, with the teacher's instances as their labels.

    Photos that `data` holds already are left out, and so are scenes unlike the teacher's training photos.
    """
    teacher = load(teacher_path)
    _check_teacher(teacher, data, teacher_path)
    known = {sample.checksum() for split in data.splits.values() for sample in split}
    preparation, limit = teacher.card.preparation, teacher.card.novelty_limit
    paths, taught = find_photos(unlabelled), []
    for name, path in track(list(paths.items()), "Labelling"):
        sample = Sample(f"unlabelled:{name}", path, (0, 0))
        if sample.checksum() in known:
            continue
        capture = read_capture(path, preparation.channels, preparation.depth_scale)
        found = teacher.find_instances(capture, DOUBTFUL_SHARE * teacher.card.score_threshold)
        if not any(limit and instance.novelty > limit for instance in found):
            labels = [_as_label(x, teacher, data.box_classes, capture.size_wh) for x in found]
            taught.append(replace(sample, size_wh=capture.size_wh, labels=tuple(labels)))
    left_out = "in the labelled set already, or unlike the teacher's training photos"
    if not taught:
        raise InputError(f"All the photos in {unlabelled} are {left_out}.")
    say(f"The teacher labelled {len(taught)} of {len(paths)} photos. Any others are {left_out}.")
    return replace(data, splits={**data.splits, "train": [*data.splits["train"], *taught]})


def _check_teacher(teacher: Predictor, data: LabelledSet, path: Path) -> None:
    if set(teacher.card.classes) != set(data.classes):
        raise InputError(
            f"The teacher {path} knows {', '.join(teacher.card.classes)}, and the labels have "
            f"{', '.join(data.classes)}. Train it on the same classes."
        )
    if teacher.card.output == "boxes" and set(data.classes) - set(data.box_classes):
        raise InputError(f"The teacher {path} gives boxes only, and the labels have masks.")


def _as_label(
    instance: Instance, teacher: Predictor, box_classes: tuple[str, ...], size_wh: tuple[int, int]
) -> Label:
    mask = None if instance.label in box_classes else instance.mask
    is_doubtful = instance.score < teacher.card.score_threshold
    name = "" if is_doubtful else instance.label
    return Label(name, instance.box, mask.to_rle(size_wh) if mask else None, ignore=is_doubtful)
