"""The photos to label, and where each one's labels are kept. Nothing outside the data folder is listed."""

import hashlib
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mmagri.console import track
from mmagri.data.capture import Capture, with_channel
from mmagri.data.convert import refuse_inside
from mmagri.data.depth import CHANNEL_TITLES, find_channel, read_beside
from mmagri.data.folder import Folder
from mmagri.data.formats import labelme
from mmagri.data.formats.labelme_writer import (
    IGNORE,
    UNFINISHED,
    LabelmeShape,
    box_shape,
    mask_shape,
    new_file,
    write_labelme,
)
from mmagri.data.images import fold_name, read_image
from mmagri.data.layout import Layout
from mmagri.data.load import read_labels
from mmagri.data.problems import brief
from mmagri.data.samples import Label, Sample
from mmagri.errors import InputError
from mmagri.labelling import review
from mmagri.labelling.document import Content, Document, read_labelme, with_flags

_OUT_FIX = "Keep the labels in another folder with --out DIR."
_NOTED_PROBLEMS = ("unsupported-format", "other-format", "unread-image")


@dataclass
class Photo:
    name: str
    path: Path
    label_path: Path
    """Its labelme file, which need not exist yet."""
    imported: Sample | None = None
    """Its labels in another format, which are shown until it has a labelme file."""
    state: review.State = "unlabelled"
    confidence: float | None = None
    has_twin: bool = False

    def note(self, content: Content) -> None:
        self.state, self.confidence = review.state_of(content), review.confidence_of(content)


class Dataset:
    def __init__(self, root: Path, out: Path | None = None, layout: Layout | None = None) -> None:
        """With `out`, the data folder is only read, and `out` starts with all its labels as labelme files."""
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name the folder that holds the photos.")
        if out:
            refuse_inside(out, root)
        elif layout and layout.labels:
            raise InputError(
                f"Training with --labels would not read corrections beside the photos. {_OUT_FIX}"
            )
        self.root, self.out = root.resolve(), out.resolve() if out else None
        folder, _, splits = read_labels(self.root, need_masks=True, layout=layout)
        drawn = {entry.photo: entry.label_file for entry in labelme.entries(folder) if entry.photo}
        _refuse_unread_labels(folder, set(drawn.values()))

        paths = [path for path in folder.photos if self._holds(path)]
        self.notes = brief(problem for problem in folder.problems if problem.kind in _NOTED_PROBLEMS)
        if outside := len(folder.photos) - len(paths):
            self.notes.append(
                f"{outside} photo(s) are outside the folder, or links to there, and are left out."
            )
        if not paths:
            raise InputError(" ".join([f"{root} holds no photos. Name a folder that does.", *self.notes]))

        self.classes = set(folder.declared_classes)
        self.photos = self._list_photos(paths, folder, splits, drawn)
        if not any(_is_writable(photo.label_path) for photo in self.photos.values()):
            raise InputError(f"{out or root} is read-only. {_OUT_FIX}")

    def _holds(self, path: Path, *others: Path | None) -> bool:
        """Whether it is in the data folder or in one of the `others`, with its links followed."""
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in (self.root, *others) if folder)

    def _list_photos(
        self, paths: list[Path], folder: Folder, splits: dict[str, list[Sample]], drawn: dict[Path, Path]
    ) -> dict[str, Photo]:
        samples = {sample.path: (split, sample) for split, members in splits.items() for sample in members}
        label_paths = {path: drawn.get(path, path.with_suffix(".json")) for path in paths}
        users = Counter(fold_name(str(label_path)) for label_path in label_paths.values())
        photos = {}
        for path in track(paths, "Reading labels"):
            split, sample = samples.get(path, (folder.split_of(path) or "train", None))
            photo = Photo(path.relative_to(self.root).as_posix(), path, label_paths[path])
            photo.has_twin = users[fold_name(str(photo.label_path))] > 1
            if sample and sample.label_path and path not in drawn:
                photo.imported, photo.state = sample, "finished"
                self.classes.update(label.name for label in sample.labels if label.name)
            # A faulty file is named when its photo is opened.
            with suppress(InputError, KeyError, TypeError, AttributeError):
                if self.out:
                    # A split that a COCO file's name or a list states becomes a folder.
                    needs_folder = splits.keys() - {"train"} and not folder.location(path).split
                    self._copy_out(photo, self.out, split if needs_folder else "", folder.layout)
                if photo.label_path.exists():
                    content = read_labelme(self.label_file(photo))
                    self.classes.update(
                        str(shape["label"]) for shape in content["shapes"] if _has_area(shape)
                    )
                    photo.note(content)
            photos[hashlib.sha256(os.fsencode(photo.name)).hexdigest()[:12]] = photo
        return photos

    def _copy_out(self, photo: Photo, out: Path, split_folder: str, layout: Layout) -> None:
        source = photo.label_path
        is_inside = source.is_relative_to(self.root)
        relative = (source if is_inside else photo.path.with_suffix(".json")).relative_to(self.root)
        copy = out / relative if (out / relative).exists() else out / split_folder / relative
        if not copy.exists():
            if photo.imported:
                write_labelme(self._checked(photo, copy), _as_labelme(photo.imported), photo.path)
            elif source.exists():
                content = read_labelme(self._checked(photo, source, *layout.labels))
                write_labelme(self._checked(photo, copy), content, photo.path)
        photo.label_path = copy

    def label_file(self, photo: Photo) -> Path:
        if self.out and not photo.label_path.is_relative_to(self.out):
            read_labelme(self._checked(photo, photo.label_path))
            raise InputError(
                f"{photo.label_path} could not be copied at the start. Start mmagri label again."
            )
        return self._checked(photo, photo.label_path)

    def _checked(self, photo: Photo, label_path: Path, *other_folders: Path) -> Path:
        if photo.has_twin:
            raise InputError(f"Another photo would share {label_path.name}. Rename one of the two.")
        if not self._holds(label_path, self.out, *other_folders):
            raise InputError(f"{label_path} is a link to a place outside the folder. Replace it.")
        return label_path

    def open(self, photo: Photo, size_wh: tuple[int, int]) -> Document:
        """Return the photo's labels as they are on disk now."""
        path = self.label_file(photo)
        if path.exists():
            content = read_labelme(path)
        else:
            content = _as_labelme(photo.imported) if photo.imported else new_file(size_wh)
        document = Document(content, size_wh, path)
        photo.note(content)
        return document

    def save(self, photo: Photo, content: Content | None) -> None:
        """Write the photo's label file. None takes back the file's creation."""
        self.check_writable(photo)
        if content is None:
            self.label_file(photo).unlink()
        else:
            write_labelme(self.label_file(photo), content, photo.path)

    def check_writable(self, photo: Photo) -> None:
        if not _is_writable(photo.label_path):
            raise InputError(f"{photo.label_path} is read-only. {_OUT_FIX}")

    def read(self, photo: Photo, depth_scale: float | None) -> tuple[Capture, list[str]]:
        """Return the photo with the channels that can be used, and why any other cannot."""
        if not self._holds(photo.path):
            raise InputError(f"{photo.path} is a link to a place outside the folder.")
        capture, notes = Capture(read_image(photo.path)), []
        for channel, title in CHANNEL_TITLES.items():
            path = find_channel(photo.path, channel)
            if path and not self._holds(path):
                notes.append(f"Its {title} is outside the data folder. Name the folder that holds both.")
            elif path:
                try:
                    capture = with_channel(capture, channel, path, read_beside(photo.path, path), depth_scale)
                except InputError as error:
                    notes.append(str(error))
        return capture, notes


def _refuse_unread_labels(folder: Folder, labelme_files: set[Path]) -> None:
    """A labelme file replaces its photo's other labels, so training would lose any that are not shown."""
    errors = [
        problem
        for problem in folder.problems
        if problem.level == "error" and problem.kind != "bad-image" and problem.path not in labelme_files
    ]
    if errors:
        raise InputError("\n".join([f"{folder.root} has labels that cannot be shown:", *brief(errors)]))


def _has_area(shape: LabelmeShape) -> bool:
    return shape.get("shape_type") not in labelme.KINDS_WITHOUT_AREA


def _is_writable(path: Path) -> bool:
    folder = next(parent for parent in path.parents if parent.exists())
    # Root may write anywhere, but what is marked read-only is still meant to stay.
    return all(
        os.access(one, os.W_OK) and one.stat().st_mode & 0o222 for one in (folder, path) if one.exists()
    )


def _as_labelme(sample: Sample) -> Content:
    """Return a finished labelme file from which training reads the same labels as from the sample."""
    numbers = {id(label): number for number, label in enumerate(sample.labels, 1)}
    links = {id(label): numbers[id(truss)] for label in sample.labels if (truss := sample.truss_of(label))}
    shapes = []
    for number, label in enumerate(sample.labels, 1):
        first, *others = _shapes_of(label, number)
        extras = {
            "id": number if number in links.values() else None,
            "truss_id": links.get(id(label)),
            "junction": label.junction_xy and list(label.junction_xy),
            "centre_lines": [line.tolist() for line in label.centre_lines],
        }
        shapes += [first | {key: value for key, value in extras.items() if value}, *others]
    content = with_flags(new_file(sample.size_wh, shapes), {UNFINISHED: False})
    return content | {"condition": sample.condition} if sample.condition else content


def _shapes_of(label: Label, group_id: int) -> list[LabelmeShape]:
    name, mask = label.name or "__ignore__", label.mask()
    if mask is None:
        shapes = [box_shape(name, label.box_xyxy)]
    elif label.polygons and not label.centre_lines:
        common = {"label": name, "group_id": group_id if len(label.polygons) > 1 else None}
        shapes = [common | {"shape_type": "polygon", "points": part.tolist()} for part in label.polygons]
    else:
        shapes = [mask_shape(name, mask)]
    return [with_flags(shape, {IGNORE: True}) for shape in shapes] if label.ignore else shapes
