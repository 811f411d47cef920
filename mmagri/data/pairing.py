"""Which photo a label file belongs to, by the names of the files and of their folders.

A label file's photo is looked for in the matching folder first: `labels/val/a.txt` goes with
`images/val/a.jpg`. If a whole folder of label files finds no photo that way, as with `Stem_Boxes/` beside
`Field_Photos/`, the photo folders that have no labels yet are searched.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from mmagri.data.images import fold_name
from mmagri.data.photos import bare_name, mask_words

Pairs = dict[Path, list[Path]]
"""Each label file's photos: one, or several if the names leave it open."""
_NameKey = Callable[[str], Hashable]
"""Reduces a file's name, without its suffix, to the part that must match."""


@dataclass(frozen=True, slots=True)
class Location:
    """Where a file lies in its data set."""

    folder: str
    names: tuple[str, ...]
    """The folders below the root, without those like `images` that only say what kind of file they hold.

    So `images/val/row1` and `val/labels/row1` both have the names ("val", "row1").
    """
    split: str | None
    has_kind_folder: bool
    """Whether a folder like `images` or `labels` was left out of `names`."""


class Pairing:
    """Pairs label files with `photos`. With `any_ending`, `7_foto.jpg` also goes with `7_maske.png`."""

    def __init__(self, photos: Sequence[Path], locate: Callable[[Path], Location], any_ending: bool) -> None:
        self._photos, self._locate = photos, locate
        self._indexes: dict[_NameKey, dict[Hashable, dict[tuple[str, ...], list[Path]]]] = {}
        # Each rule is the key of a label file's name and the key of a photo's. The strictest comes first.
        self._rules: list[tuple[_NameKey, _NameKey]] = [(fold_name, fold_name), (bare_name, bare_name)]
        if any_ending:
            self._rules.append((_without_last_word, fold_name))
            self._rules.append((fold_name, _without_last_word))
            self._rules.append((_without_last_word, _without_last_word))

    def photos_named(self, stem: str) -> list[Path]:
        """Return the photos that have this name without their suffix, in any folder."""
        by_folder = self._look_up(stem, fold_name, fold_name)
        return [photo for photos in by_folder.values() for photo in photos]

    def pair(self, label_files: Sequence[Path]) -> Pairs:
        """Return the photos of each label file that has any."""
        # `a.png` and `a_mask.png` in one folder are named by different rules, so they are paired apart.
        groups: dict[tuple[Location, frozenset[str]], list[Path]] = defaultdict(list)
        for path in label_files:
            groups[self._locate(path), mask_words(path.stem)].append(path)

        pairs: Pairs = {}
        unpaired = []
        for (location, _), paths in groups.items():
            if found := self._pair_group(paths, partial(_in_matching_folder, location)):
                pairs |= found
            else:
                unpaired.append((location, paths))

        labelled = {self._locate(photo) for photos in pairs.values() for photo in photos}
        photo_folders = {self._locate(photo).folder for photo in self._photos}
        for location, paths in unpaired:
            # Label files that lie among photos belong to those photos or to none.
            if location.folder not in photo_folders:
                pairs |= self._pair_group(paths, partial(self._in_unlabelled_folder, location, labelled))
        return pairs

    def _pair_group(self, label_files: list[Path], choose: Callable[..., list[Path]]) -> Pairs:
        """Pair all the files by one rule, the strictest that fits any of them.

        So a label file whose photo is missing never takes a photo with a merely similar name.
        """
        for label_key, photo_key in self._rules:
            pairs = {}
            for path in label_files:
                if photos := choose(self._look_up(path.stem, label_key, photo_key)):
                    pairs[path] = photos
            if pairs:
                return pairs
        return {}

    def _look_up(self, stem: str, key: _NameKey, photo_key: _NameKey) -> dict[tuple[str, ...], list[Path]]:
        """Return the photos whose name matches `stem`, by the `names` of their location."""
        # Label Studio percent-encodes some of the names that it exports.
        if photo_key not in self._indexes:
            index = self._indexes[photo_key] = {}
            for photo in self._photos:
                by_folder = index.setdefault(photo_key(unquote(photo.stem)), {})
                by_folder.setdefault(self._locate(photo).names, []).append(photo)
        return self._indexes[photo_key].get(key(unquote(stem)), {})

    def _in_unlabelled_folder(
        self, labels: Location, labelled: set[Location], by_folder: dict[tuple[str, ...], list[Path]]
    ) -> list[Path]:
        """Return the photos outside the `labelled` folders whose path shares most words with the labels'."""
        by_shared_words: dict[int, list[Path]] = defaultdict(list)
        for photos in by_folder.values():
            for photo in photos:
                location = self._locate(photo)
                if location not in labelled and _may_belong_together(labels, location):
                    shared_words = _words(labels) & _words(location)
                    by_shared_words[len(shared_words)].append(photo)
        return by_shared_words[max(by_shared_words, default=0)]


def _in_matching_folder(labels: Location, by_folder: dict[tuple[str, ...], list[Path]]) -> list[Path]:
    return by_folder.get(labels.names, [])


def _without_last_word(stem: str) -> str:
    """Return `7` for `7_foto`. A last word that starts with a digit is kept, since it tells photos apart."""
    return re.sub(r"[-_. ][^\W\d_][^-_. ]*$", "", fold_name(stem))


def _words(location: Location) -> set[str]:
    return set(re.split(r"[-_ ]", fold_name(" ".join(location.names))))


def _may_belong_together(one: Location, other: Location) -> bool:
    """Return False for folders of two splits, and for those like `day1/images` and `day2/labels`."""
    if one.split and other.split and one.split != other.split:
        return False
    is_nested = set(one.names) <= set(other.names) or set(other.names) <= set(one.names)
    return is_nested or not (one.has_kind_folder and other.has_kind_folder)
