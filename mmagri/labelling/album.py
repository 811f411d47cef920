"""The photos to label, and where each one's labels are kept. Nothing outside the data folder is listed."""

import hashlib
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mmagri.data.capture import Capture, with_channel
from mmagri.data.convert import refuse_inside
from mmagri.data.depth import CHANNEL_TITLES, find_channel, read_beside
from mmagri.data.folder import Folder
from mmagri.data.formats import coco, masks, voc, yolo
from mmagri.data.images import fold_name, read_image
from mmagri.errors import InputError
from mmagri.labelling.document import read_labelme, write_labelme

_OUT_FIX = "Keep the labels in another folder with --out DIR."


@dataclass
class Photo:
    name: str
    path: Path
    label_path: Path
    objects: int | None = None
    """None while it has no label file that can be read."""
    has_twin: bool = False


class Album:
    def __init__(self, root: Path, out: Path | None = None) -> None:
        """With `out`, the data folder is only read, and `out` starts with copies of its labelme files."""
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name the folder that holds the photos.")
        if out:
            refuse_inside(out, root)
        self.root, self.out = root.resolve(), out.resolve() if out else None
        folder = Folder(self.root)
        paths = [path for path in folder.photos if self._holds(path)]
        self.notes = [] if out else _other_formats(folder)
        if outside := len(folder.photos) - len(paths):
            self.notes.append(f"{outside} photo(s) are links to places outside the folder, and are left out.")
        if not paths:
            raise InputError(" ".join([f"{root} holds no photos. Name a folder that does.", *self.notes]))

        existing = {
            photo: file for file in folder.with_suffix(".json") for photo in folder.photos_paired_with(file)
        }
        self.classes: Counter[str] = Counter()
        self.photos: dict[str, Photo] = {}
        for path in paths:
            photo = self._enter(path, existing.get(path, path.with_suffix(".json")))
            self.photos[hashlib.sha256(os.fsencode(photo.name)).hexdigest()[:12]] = photo
        users = Counter(fold_name(str(photo.label_path)) for photo in self.photos.values())
        for photo in self.photos.values():
            photo.has_twin = users[fold_name(str(photo.label_path))] > 1
        if not any(_is_writable(photo.label_path) for photo in self.photos.values()):
            raise InputError(f"{out or root} is read-only. {_OUT_FIX}")

    def _holds(self, path: Path, other: Path | None = None) -> bool:
        """Whether it is in the data folder or in the `other`, with its links followed."""
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self.root) or real.is_relative_to(other or self.root)

    def _enter(self, path: Path, label_path: Path) -> Photo:
        photo = Photo(path.relative_to(self.root).as_posix(), path, label_path)
        copy = self.out / label_path.relative_to(self.root) if self.out else None
        if copy and (copy.exists() or not label_path.exists()):
            photo.label_path = copy
        # A faulty file is named when its photo is opened.
        with suppress(InputError, KeyError, TypeError):
            content = read_labelme(self.label_file(photo))
            if copy and photo.label_path != copy:
                write_labelme(copy, content, path)
                photo.label_path = copy
            self.classes.update(str(drawn["label"]) for drawn in content["shapes"])
            photo.objects = len(content["shapes"])
        return photo

    def label_file(self, photo: Photo) -> Path:
        if photo.has_twin:
            raise InputError(f"Another photo would share {photo.label_path.name}. Rename one of the two.")
        if not self._holds(photo.label_path, self.out):
            raise InputError(f"{photo.label_path} is a link to a place outside the folder. Replace it.")
        return photo.label_path

    def check_writable(self, photo: Photo) -> None:
        if not _is_writable(photo.label_path):
            raise InputError(f"{photo.label_path} is read-only. {_OUT_FIX}")

    def read(self, photo: Photo, depth_scale: float | None) -> tuple[Capture, list[str]]:
        """The photo with the channels that can be used, and why any other cannot."""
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


def _is_writable(path: Path) -> bool:
    folder = next(parent for parent in path.parents if parent.exists())
    # Root may write anywhere, but what is marked read-only is still meant to stay.
    return all(
        os.access(one, os.W_OK) and one.stat().st_mode & 0o222 for one in (folder, path) if one.exists()
    )


def _other_formats(folder: Folder) -> list[str]:
    return [
        f"The folder's {name} labels are not shown, and training reads one format from a folder. {_OUT_FIX}"
        for name, reader in {"COCO": coco, "YOLO": yolo, "Pascal VOC": voc, "mask": masks}.items()
        if reader.label_files(folder)
    ]
