"""A data folder's files: the photos, the label files, and the split that each is in."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import Any

from mmagri.data.images import fold_name, is_image, list_files, open_image, upright_size_wh
from mmagri.data.layout import Layout
from mmagri.data.pairing import Location, Pairing, Pairs
from mmagri.data.parsing import read_json, read_names
from mmagri.data.photos import folder_words, names_content, split_named
from mmagri.data.problems import Problems
from mmagri.data.samples import Sample
from mmagri.errors import InputError

NAMES_FILES = (
    *("classes.txt", "class_names.txt", "labelmap.txt", "labels.txt", "names.txt"),
    *("obj.names", "classes.names", "_darknet.labels"),
)
PAIRING_FIX = "Name the folders that go together with --images and --labels."


def portable(stated: str) -> Path:
    """Return a path as a label file states it, with either kind of slash."""
    return Path(PureWindowsPath(stated.strip()).as_posix())


class MissingPhotoError(Exception):
    """Holds the name of a photo that has labels and was not found."""


@dataclass(frozen=True)
class Entry:
    """One photo's labels, not read yet. `read` records their faults, and gives None if they are unusable."""

    split: str | None
    label_file: Path
    photo: Path | None
    read: Callable[[], Sample | None]


class Folder:
    """An index of the files below `root`, and the record of what was found while reading them."""

    def __init__(self, root: Path, layout: Layout | None = None) -> None:
        self.root = root
        self.problems = Problems()
        self.declared_classes: set[str] = set()
        self.layout = (layout or Layout()).located(root)
        self.files = list_files(root)
        self._locations: dict[str, Location] = {}
        self._pairs: dict[str, Pairs] = {}

        self._label_files = self.layout.label_files() if self.layout.labels else self.files
        pictures = self.layout.pictures(root, self.files)
        self.photos, self.unread = pictures.photos, pictures.unread
        self.masks = pictures.masks or pictures.unnamed_masks
        self.other_masks = pictures.unnamed_masks if pictures.masks else []
        """Pictures that look like masks, and are passed over for those that are named as masks."""
        self._pairing = Pairing(self.photos, self.location, any_ending=bool(self.layout.labels))

    def location(self, path: Path) -> Location:
        folder = str(path).rpartition(os.sep)[0]  # a Path for each file's parent would cost far more
        if folder not in self._locations:
            words = folder_words(self._below_root(path.parent))
            names = tuple(split_named(word) or word for word in words if not names_content(word))
            split = next(filter(split_named, names), None)
            self._locations[folder] = Location(folder, names, split, len(names) < len(words))
        return self._locations[folder]

    def _below_root(self, folder: Path) -> tuple[str, ...]:
        """A folder that the layout names outside the root counts as the root, or as one of its splits."""
        if folder.is_absolute() == self.root.is_absolute() and folder.is_relative_to(self.root):
            return folder.relative_to(self.root).parts
        for top in (*self.layout.images, *self.layout.labels):
            if folder.is_relative_to(top):
                return folder.relative_to(top.parent if split_named(top.name) else top).parts
        return ()

    def with_suffix(self, suffix: str) -> list[Path]:
        """Return the files with this suffix, from wherever labels are read."""
        return self._by_suffix.get(suffix, [])

    @cached_property
    def _by_suffix(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._label_files:
            found.setdefault(path.suffix.lower(), []).append(path)
        return found

    def split_of(self, path: Path) -> str | None:
        """Return the split that the file's folder names, or else a list such as `ImageSets/Main/val.txt`."""
        return self.location(path).split or self._listed.get(path)

    @cached_property
    def _listed(self) -> dict[Path, str]:
        listed: dict[Path, str] = {}
        for path in self.files:
            split = split_named(path.stem) if path.name.endswith(".txt") else None
            if split and (
                path.parent == self.root or {"ImageSets", "splits"} & set(self.location(path).names)
            ):
                with self.problems.reading(path):
                    for line in read_names(path):
                        for photo in self._most_like(portable(line)):
                            if (first := listed.setdefault(photo, split)) != split:
                                message = f"{line!r} is listed for {first} too, and is used only there."
                                self.problems.warn("leak", path, f"{message} List it once.")
        return listed

    def _most_like(self, named: Path, keep: Callable[[Path], bool] = lambda photo: True) -> list[Path]:
        """The photos with that name whose paths end most like it."""
        stem = named.stem if is_image(named) else named.name
        photos = list(filter(keep, self._pairing.photos_named(stem)))
        if len(photos) < 2:
            return photos
        folders = fold_name(named.parent.as_posix()).split("/")[::-1]

        def likeness(photo: Path) -> tuple[int, bool]:
            own_folders = map(fold_name, photo.parts[-2::-1])
            return _shared_start(own_folders, folders), fold_name(photo.name) == fold_name(named.name)

        return _best(photos, likeness)

    @cached_property
    def _json_kinds(self) -> dict[Path, str]:
        kinds = {}
        for path in self.with_suffix(".json"):
            try:
                content = read_json(path)
            except InputError:
                kinds[path] = "broken"
                continue
            keys = content.keys() if isinstance(content, dict) else set()
            is_coco = len(keys & {"images", "annotations", "categories"}) >= 2
            kinds[path] = "coco" if is_coco else "labelme" if keys & {"shapes", "imagePath"} else "other"
        return kinds

    def json_files(self, *kinds: str) -> list[Path]:
        """Return the JSON files that are `coco`, `labelme`, `broken` or `other`."""
        return [path for path, kind in self._json_kinds.items() if kind in kinds]

    def above(self, start: Path) -> list[Path]:
        """Return `start` and the folders above it up to the root, or one further if the root is a split."""
        folders = [start, *(parent for parent in start.parents if parent.is_relative_to(self.root))]
        folders += [] if self.root in folders else [self.root]
        whole = Path(os.path.abspath(self.root))  # noqa: PTH100 (a link to a split keeps its own parent)
        return [*folders, whole.parent] if split_named(whole.name) else folders

    def names_file(self, start: Path, names: Iterable[str] = NAMES_FILES) -> Path | None:
        """Return the nearest list of class names."""
        paths = (folder / name for folder in self.above(start) for name in names)
        return next(filter(Path.is_file, paths), None)

    def photos_paired_with(self, label_file: Path) -> list[Path]:
        """Return the photos that have the label file's name: one, or none, or several if that is unclear."""
        kind = "mask" if is_image(label_file) else label_file.suffix.lower()
        if kind not in self._pairs:
            files = self.masks if kind == "mask" else self.with_suffix(kind)
            files = self.json_files("labelme", "broken") if kind == ".json" else files
            self._pairs[kind] = self._pairing.pair([path for path in files if path.name not in NAMES_FILES])
        return self._pairs[kind].get(label_file, [])

    def own_photo(self, label_file: Path, stated: str | None = None) -> Path:
        """Return the photo that has the label file's name. Of several, it is the `stated` one."""
        paired = self.photos_paired_with(label_file)
        exact = [x for x in paired if stated and fold_name(x.name) == fold_name(portable(stated).name)]
        return _only_photo(exact or paired, stated or label_file.stem)

    def find_photo(self, label_file: Path, stated: str, split: str | None) -> Path:
        """Return the photo that `stated` names, whose folder, letter case and suffix may all be stale."""
        named = portable(stated)
        beside = Path(os.path.normpath(label_file.parent / named))
        if not (self.layout.images or named.is_absolute()) and is_image(beside) and beside.is_file():
            return beside
        found = self._most_like(named, lambda photo: not split or self.split_of(photo) in (None, split))
        own_names = self.location(label_file).names
        return _only_photo(_best(found, lambda x: _shared_start(self.location(x).names, own_names)), stated)

    def entry(
        self,
        label_file: Path,
        find_photo: Callable[[], Path],
        read: Callable[[Path], Sample | None],
        split: str | None = None,
    ) -> Entry:
        """Find the photo now. If that fails, the fault is recorded only when the entry's split is read."""
        split = split or self.location(label_file).split
        faults = Problems()
        with faults.reading(label_file):
            try:
                photo = find_photo()
                return Entry(split or self.split_of(photo), label_file, photo, partial(read, photo))
            except MissingPhotoError as error:
                message = f"the photo {error.args[0]!r} was not found, so its labels are left out."
                faults.warn("missing-image", label_file, f"{message} Add the photo or remove the labels.")
        return self.faulty_entry(label_file, split, faults)

    def faulty_entry(self, label_file: Path, split: str | None, faults: Problems) -> Entry:
        return Entry(split, label_file, None, partial(self.problems.extend, faults))

    def report_unlabelled(self, photo: Path) -> None:
        fix = "Label it, or give it an empty label file if it shows nothing."
        self.problems.warn("unlabelled-image", photo, f"has no labels, so it is left out. {fix}")

    def open_sample(
        self, photo: Path, label_file: Path, stated_wh: tuple[float, float] = (0, 0)
    ) -> Sample | None:
        """Return a sample without labels. If the photo is unreadable or of another size, record an error."""
        name = os.path.relpath(photo, self.root).replace(os.sep, "/")
        content = Sample(name, photo, (0, 0), label_path=label_file).embedded()
        with self.problems.reading(photo, kind="bad-image"), open_image(photo, content) as image:
            size_wh = upright_size_wh(image)
            if not all(stated_wh) or stated_wh == size_wh:
                return Sample(name, photo, size_wh, label_path=label_file)
            fix = "Use the photo that was labelled, or label this one."
            if stated_wh == image.size:
                fix = "It was labelled without its EXIF turn: remove that tag from the photo."
            sizes = "{:g}x{:g}, but it is {}x{}".format(*stated_wh, *size_wh)
            self.problems.error("wrong-size", label_file, f"states that {name} is {sizes}. {fix}")
        return None


def _only_photo(photos: list[Path], name: str) -> Path:
    if not photos:
        raise MissingPhotoError(name)
    if len(photos) > 1:
        first, second = photos[:2]
        fix = "Rename or remove one." if first.parent == second.parent else PAIRING_FIX
        raise InputError(f"the labels could belong to {first} or to {second}. {fix}")
    return photos[0]


def _best(paths: list[Path], score: Callable[[Path], Any]) -> list[Path]:
    highest = max(map(score, paths), default=None)
    return [path for path in paths if score(path) == highest]


def _shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    same = [one == other for one, other in zip(first, second, strict=False)]
    return [*same, False].index(False)
