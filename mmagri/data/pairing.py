"""Which photo a label file belongs to, by the names of the files and of their folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmagri.data.images import fold_name
from mmagri.data.photos import bare_name, mask_words


@dataclass(frozen=True, slots=True)
class Place:
    """Where a file lies in its set. `images/val/row1` and `val/labels/row1` have the same `names`."""

    folder: str
    names: tuple[str, ...]
    split: str | None
    names_content: bool
    """One of the folders has a name like `images` or `labels`."""


_Key = Callable[[str], Hashable]
Pairs = dict[Path, list[Path]]


def _without_ending(stem: str) -> str:
    return re.sub(r"[-_. ][^\W\d_][^-_. ]*$", "", fold_name(stem))


class Pairing:
    """Pairs label files with `photos`. With `any_ending`, `7_foto.jpg` also goes with `7_maske.png`."""

    def __init__(self, photos: Sequence[Path], place_of: Callable[[Path], Place], any_ending: bool) -> None:
        self._photos, self._place_of = photos, place_of
        self._keys: list[tuple[_Key, _Key]] = [(fold_name, fold_name), (bare_name, bare_name)]
        if any_ending:
            self._keys += [(_without_ending, fold_name), (fold_name, _without_ending)]
            self._keys += [(_without_ending, _without_ending)]
        self._indexes: dict[_Key, dict[Hashable, dict[tuple[str, ...], list[Path]]]] = {}

    def named(self, stem: str) -> list[Path]:
        """Return the photos with this stem, in any folder."""
        return [path for paths in self._index(fold_name).get(fold_name(stem), {}).values() for path in paths]

    def pair(self, label_files: Sequence[Path]) -> Pairs:
        """Return the photos that fit each file best: one, or several if the names leave it open.

        A folder's files are all paired in one way, the strictest that fits any of them. So a label file
        whose photo is missing never takes another photo, from another folder or of a similar name.
        """
        series: dict[tuple[Place, frozenset[str]], list[Path]] = defaultdict(list)
        for path in label_files:
            series[self._place_of(path), mask_words(path.stem)].append(path)
        pairs: Pairs = {}
        unpaired = []
        for (place, _), paths in series.items():
            found = self._pair_series(paths, lambda by_place, names=place.names: by_place.get(names, []))
            pairs |= found
            if not found:
                unpaired.append((place, paths))
        if not unpaired:
            return pairs

        taken = {self._place_of(photo) for photos in pairs.values() for photo in photos}
        photo_folders = {self._place_of(photo).folder for photo in self._photos}
        for place, paths in unpaired:
            if place.folder not in photo_folders:
                pairs |= self._pair_series(paths, lambda found, at=place: self._elsewhere(at, found, taken))
        return pairs

    def _pair_series(self, paths: list[Path], choose: Callable[..., list[Path]]) -> Pairs:
        for label_key, photo_key in self._keys:
            index = self._index(photo_key)
            pairs = {path: choose(index.get(label_key(path.stem), {})) for path in paths}
            if any(pairs.values()):
                return {path: photos for path, photos in pairs.items() if photos}
        return {}

    def _index(self, key: _Key) -> dict[Hashable, dict[tuple[str, ...], list[Path]]]:
        if key not in self._indexes:
            index = self._indexes[key] = {}
            for photo in self._photos:
                by_place = index.setdefault(key(photo.stem), {})
                by_place.setdefault(self._place_of(photo).names, []).append(photo)
        return self._indexes[key]

    def _elsewhere(
        self, place: Place, namesakes: dict[tuple[str, ...], list[Path]], taken: set[Place]
    ) -> list[Path]:
        """Of the photos in folders with no labels of their own, those whose path is most like `place`."""
        by_likeness: dict[int, list[Path]] = defaultdict(list)
        for photos in namesakes.values():
            for photo in photos:
                other = self._place_of(photo)
                if other not in taken and _may_belong_together(place, other):
                    by_likeness[len(_words(place) & _words(other))].append(photo)
        return by_likeness[max(by_likeness, default=0)]


def _words(place: Place) -> set[str]:
    return set(re.split(r"[-_ ]", fold_name(" ".join(place.names))))


def _may_belong_together(one: Place, other: Place) -> bool:
    """Two splits do not, and nor do `day1/images` and `day2/labels`."""
    if one.split and other.split and one.split != other.split:
        return False
    is_nested = set(one.names) <= set(other.names) or set(other.names) <= set(one.names)
    return is_nested or not (one.names_content and other.names_content)
