"""A data folder's files: which are photos, which split each is in, and which photo a label file means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath

from mmagri.data.depth import CHANNEL_FOLDERS
from mmagri.data.images import PHOTO_FOLDER, fold_name, is_image, list_files, open_image, upright_size_wh
from mmagri.data.parsing import read_json, read_lines
from mmagri.data.problems import Problems
from mmagri.data.samples import Sample
from mmagri.errors import InputError

_SPLIT = re.compile(r"(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?", re.IGNORECASE)
_MASK_FOLDER = re.compile(
    r"masks?|labels?|annotations?|anns?|ann_dir|gt|ground_?truth|segmentations?|segmentationclass"
)
_LABEL_FOLDER = re.compile(r"jsons?|xmls?|txts?")
_CHANNEL_FOLDER = re.compile("|".join(name for names in CHANNEL_FOLDERS.values() for name in names))
_OTHER_PICTURES = re.compile(rf"{_CHANNEL_FOLDER.pattern}|segmentationobject|\w+visualization")
NAMES_FILES = ("classes.txt", "class_names.txt", "labelmap.txt", "labels.txt", "names.txt", "obj.names")


def split_named(word: str) -> str | None:
    """`train`, `val` or `test` for their usual spellings, such as `Valid` or `train2017`."""
    match = _SPLIT.fullmatch(re.sub(r"[-_]?\d{4}$", "", word))
    return match[match.lastindex or 0].lower() if match else None


def _is_structural(name: str) -> bool:
    kinds = (PHOTO_FOLDER, _MASK_FOLDER, _LABEL_FOLDER, _CHANNEL_FOLDER)
    return any(kind.fullmatch(name.lower()) for kind in kinds)


@lru_cache(maxsize=1024)
def _words(folders: tuple[str, ...]) -> tuple[str, ...]:
    """Folder names, with `train_images` read as `train/images`."""
    words: list[str] = []
    for name in folders:
        parts = re.split(r"[-_ ]", name)
        is_joined = len(parts) == 2 and any(map(split_named, parts)) and any(map(_is_structural, parts))
        words += parts if is_joined else [name]
    return tuple(words)


def portable(stated: str) -> Path:
    """A path as a label file states it, with either kind of slash."""
    return Path(PureWindowsPath(stated.strip()).as_posix())


@dataclass(frozen=True)
class Entry:
    """A part of a data set that can be read, or left unread, on its own."""

    split: str | None
    path: Path
    read: Callable[[], Iterable[Sample]]


class Folder:
    """An index of the files below `root`, and the record of what was found while reading them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.problems = Problems()
        self.declared_classes: set[str] = set()
        self.mentioned: set[Path] = set()
        """The photos that some label file refers to."""
        self.files = list_files(root)
        self.photos: list[Path] = []
        self.masks: list[Path] = []
        for path in filter(is_image, self.files):
            if self._is_within(path, _OTHER_PICTURES):
                continue
            is_mask = self._is_within(path, _MASK_FOLDER) and not self._is_within(path, PHOTO_FOLDER)
            (self.masks if is_mask else self.photos).append(path)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in self.photos:
            self._by_stem[fold_name(path.stem)].append(path)
            self._by_place[(*self.place(path), fold_name(path.stem))].append(path)

    def _folders(self, path: Path) -> tuple[str, ...]:
        return _words(path.parts[len(self.root.parts) : -1]) if path.is_relative_to(self.root) else ()

    def _is_within(self, path: Path, folder_name: re.Pattern[str]) -> bool:
        return any(folder_name.fullmatch(name.lower()) for name in self._folders(path))

    def place(self, path: Path) -> tuple[str, ...]:
        """The folders that a photo and its label file share: `images/val/a` and `val/labels/a` are one."""
        return tuple(split_named(name) or name for name in self._folders(path) if not _is_structural(name))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def split_of(self, path: Path) -> str | None:
        """By the folder's name, or else by a list such as `ImageSets/Main/val.txt`."""
        return next(filter(split_named, self.place(path)), None) or self._listed.get(fold_name(path.stem))

    @cached_property
    def _listed(self) -> dict[str, str]:
        listed: dict[str, str] = {}
        for path in self.with_suffix(".txt"):
            split = split_named(path.stem)
            if split and (path.parent == self.root or {"ImageSets", "splits"} & set(self._folders(path))):
                with self.problems.reading(path):
                    for _, line in read_lines(path):
                        named = portable(line)
                        stem = fold_name(named.stem if is_image(named) else named.name)
                        if (first := listed.setdefault(stem, split)) != split:
                            message = f"{line!r} is listed for {first} too, and is used only there."
                            self.problems.warn("leak", path, f"{message} List it once.")
        return listed

    @cached_property
    def json_kinds(self) -> dict[Path, str]:
        """`coco`, `labelme`, `broken` or `other` for each JSON file."""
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
        return [path for path, kind in self.json_kinds.items() if kind in kinds]

    def above(self, start: Path) -> list[Path]:
        """`start` and the folders above it up to the root, or one further if the root is a split's folder."""
        folders = [start, *(parent for parent in start.parents if parent.is_relative_to(self.root))]
        whole = Path(os.path.abspath(self.root))  # noqa: PTH100 (a link to a split keeps its own parent)
        return [*folders, whole.parent] if split_named(whole.name) else folders

    def names_file(self, start: Path) -> Path | None:
        """The nearest list of class names."""
        paths = (folder / name for folder in self.above(start) for name in NAMES_FILES)
        return next(filter(Path.is_file, paths), None)

    def photos_paired_with(self, label_file: Path, stem: str | None = None) -> list[Path]:
        """The photos with the label file's stem, beside it or in the matching image folder."""
        return self._by_place.get((*self.place(label_file), fold_name(stem or label_file.stem)), [])

    def find_photo(self, label_file: Path, stated: str, split: str | None) -> Path | None:
        """The photo that `stated` names, whose folder, letter case and suffix may all be stale."""
        named = portable(stated)
        beside = Path(os.path.normpath(label_file.parent / named))
        if not named.is_absolute() and is_image(beside) and beside.is_file():
            return beside
        stem = fold_name(named.stem if is_image(named) else named.name)
        found = [
            path for path in self._by_stem.get(stem, []) if self.split_of(path) in (None, split) or not split
        ]

        def likeness(path: Path) -> tuple[int, int]:
            tails = (
                [fold_name(part) for part in path.parts[::-1]],
                [fold_name(part) for part in named.parts[::-1]],
            )
            return _shared_start(*tails), _shared_start(self.place(path), self.place(label_file))

        best = max(map(likeness, found), default=None)
        return only_photo([path for path in found if likeness(path) == best])

    def own_photo(self, label_file: Path, stated: str | None = None) -> Path | None:
        """The photo of the same stem, which wins over a stated name, since files get renamed in pairs."""
        paired = self.photos_paired_with(label_file)
        exact = [
            path for path in paired if stated and fold_name(path.name) == fold_name(portable(stated).name)
        ]
        return only_photo(exact or paired)

    def report_missing(self, label_file: Path, photo_name: str) -> None:
        message = f"the photo {photo_name!r} was not found, so its labels are left out."
        self.problems.warn("missing-image", label_file, f"{message} Add the photo or remove the labels.")

    def open_sample(
        self, photo: Path, label_file: Path | None, stated_wh: tuple[float, float] = (0, 0)
    ) -> Sample | None:
        """A sample without labels yet; None, with an error, if the photo is unreadable or of another size."""
        self.mentioned.add(photo)
        name = Path(os.path.relpath(photo, self.root)).as_posix()
        content = Sample(name, photo, (0, 0), label_path=label_file).embedded()
        with self.problems.reading(photo, kind="bad-image"), open_image(photo, content) as image:
            size_wh = upright_size_wh(image)
            if not all(stated_wh) or stated_wh == size_wh:
                return Sample(name, photo, size_wh, label_path=label_file)
            fix = "Use the photo that was labelled, or label this one."
            if stated_wh == image.size:
                fix = "It was labelled without its EXIF turn: remove that tag from the photo."
            sizes = "{:g}x{:g}, but it is {}x{}".format(*stated_wh, *size_wh)
            self.problems.error("wrong-size", label_file or photo, f"states that {name} is {sizes}. {fix}")
        return None


def only_photo(photos: list[Path]) -> Path | None:
    if len(photos) > 1:
        raise InputError(f"the labels could belong to {photos[0]} or to {photos[1]}. Rename or remove one.")
    return photos[0] if photos else None


def _shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    same = [one == other for one, other in zip(first, second, strict=False)]
    return [*same, False].index(False)
