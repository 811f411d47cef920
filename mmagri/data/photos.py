"""The photo finder: which pictures below a folder are photos, and which are masks or other channels.

Checking, training, labelling and prediction all list photos here, so they agree on what a folder holds.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from mmagri.data.depth import CHANNEL_FOLDERS
from mmagri.data.images import IMAGE_SUFFIXES, PHOTO_FOLDER, fold_name, list_files, open_image
from mmagri.errors import InputError

_SPLIT = re.compile(r"(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?", re.IGNORECASE)
_MASK_WORD = re.compile(
    r"masks?|labels?|annotations?|anns?|ann_dir|gt|ground_?truth|seg|segmentations?|segmentationclass|semantics?"
)
_OTHER_WORD = re.compile(r"jsons?|xmls?|txts?|b?boxes|obj|data|set|dataset")
_CHANNEL_WORD = re.compile("|".join(name for names in CHANNEL_FOLDERS.values() for name in names))
_PREVIEW_FOLDER = re.compile(r"segmentationobject|\w+visualization")
_UNREAD_SUFFIXES = re.compile(
    r"\.(avif|gif|jp2|jxl|p[bgnp]m|psd|tga|exr|dng|arw|cr2|cr3|nef|orf|pef|raf|rw2|srw)"
)
_LOSSLESS_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")
_MOST_MASK_COLOURS = 32


def split_named(word: str) -> str | None:
    """Return `train`, `val` or `test` for their usual spellings, such as `Valid` or `train2017`."""
    match = _SPLIT.fullmatch(re.sub(r"[-_]?\d{4}$", "", word))
    return match[match.lastindex or 0].lower() if match else None


@lru_cache(maxsize=1024)
def names_content(name: str) -> bool:
    """Whether a folder's name says what kind of file it holds, as `images` and `labels` do."""
    kinds = (PHOTO_FOLDER, _MASK_WORD, _OTHER_WORD, _CHANNEL_WORD)
    return any(kind.fullmatch(name.lower()) for kind in kinds)


def folder_words(names: Sequence[str]) -> tuple[str, ...]:
    """Return the folder names, with one like `train_images` or `obj_train_data` taken apart."""
    words: list[str] = []
    for name in names:
        parts = re.split(r"[-_ ]", name)
        others = [part for part in parts if not split_named(part)]
        is_joined = len(others) == len(parts) - 1 and all(map(names_content, others))
        words += parts if is_joined else [name]
    return tuple(words)


def _tokens(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", fold_name(text))


def bare_name(stem: str) -> tuple[str, ...]:
    """Return a file's name without the words that say its kind, so that a photo and its labels agree.

    >>> bare_name("001_image") == bare_name("mask-001") == bare_name("001.jpg")
    True
    """
    return tuple(
        token
        for token in _tokens(stem)
        if not (PHOTO_FOLDER.fullmatch(token) or _MASK_WORD.fullmatch(token) or f".{token}" in IMAGE_SUFFIXES)
    )


def mask_words(text: str) -> frozenset[str]:
    return frozenset(filter(_MASK_WORD.fullmatch, _tokens(text)))


def unread_message(path: Path) -> str:
    return f"is a {path.suffix[1:].upper()} picture, which is not read. Convert it to JPEG or PNG."


@dataclass(frozen=True)
class Pictures:
    """The picture files below a folder, each list sorted. Depth, infrared and previews are in none."""

    photos: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    """Named as masks, by their folder or their own name."""
    unnamed_masks: list[Path] = field(default_factory=list)
    """Pictures of a few flat colours that have a photo's name."""
    unread: list[Path] = field(default_factory=list)
    """In a format that is not decoded. Name them to the user, with `unread_message`."""


@dataclass(frozen=True, eq=False)
class _Series:
    """Pictures of one folder that are named alike, and so are all photos or all masks."""

    paths: list[Path]
    split: str | None
    mask_words: frozenset[str]
    in_photo_folder: bool


def find_pictures(root: Path, files: Sequence[Path] | None = None) -> Pictures:
    """Sort the pictures below `root` by their role. Pass its `files` if they are listed already."""
    found = Pictures()
    groups: dict[tuple[tuple[str, ...], str, frozenset[str]], list[Path]] = defaultdict(list)
    for path in list_files(root) if files is None else files:
        suffix = path.suffix.lower()
        if _UNREAD_SUFFIXES.fullmatch(suffix):
            found.unread.append(path)
        elif suffix in IMAGE_SUFFIXES and not path.stem.endswith(".result"):  # `predict` draws those
            groups[path.parts[len(root.parts) : -1], suffix, mask_words(path.stem)].append(path)

    undecided: list[_Series] = []
    in_mask_folders: list[_Series] = []
    for (folders, _, own_words), paths in groups.items():
        words = [word.lower() for word in folder_words(folders)]
        if any(map(_PREVIEW_FOLDER.fullmatch, words)) or _holds_a_channel(root, folders):
            continue
        split = next(filter(None, map(split_named, words)), None)
        in_photo_folder = any(map(PHOTO_FOLDER.fullmatch, words))
        is_mask = any(map(_MASK_WORD.fullmatch, words)) and not in_photo_folder
        series = _Series(paths, split, own_words | mask_words(" ".join(words)), in_photo_folder)
        (in_mask_folders if is_mask else undecided).append(series)
    # A whole set may lie in a folder named `segmentation`, or photos beside their labels in `labels`.
    if not undecided and any(_count_colours(series) > _MOST_MASK_COLOURS for series in in_mask_folders):
        undecided, in_mask_folders = in_mask_folders, []
    found.masks.extend(path for series in in_mask_folders for path in series.paths)
    _sort_by_namesakes(undecided, found)
    for paths in (found.photos, found.masks, found.unnamed_masks):
        paths.sort(key=lambda path: path.parts)
    return found


def _holds_a_channel(root: Path, folders: tuple[str, ...]) -> bool:
    """In `depth/`, or in `row1_depth/` beside `row1_images/`, as `find_channel` allows."""
    for level, name in enumerate(folders):
        if any(_CHANNEL_WORD.fullmatch(word.lower()) for word in folder_words([name])):
            return True
        if named := re.fullmatch(rf"(.+[-_ ])(?:{_CHANNEL_WORD.pattern})", fold_name(name)):
            twin = re.compile(rf"{re.escape(named[1])}({PHOTO_FOLDER.pattern})")
            if any(twin.fullmatch(fold_name(x.name)) for x in root.joinpath(*folders[:level]).iterdir()):
                return True
    return False


def _sort_by_namesakes(undecided: list[_Series], found: Pictures) -> None:
    """A series is masks if photos share its names, and its path or its pixels show it to be the masks."""
    by_name: dict[tuple[str, ...], list[_Series]] = defaultdict(list)
    if len(undecided) > 1:
        for series in undecided:
            for path in series.paths:
                by_name[bare_name(path.stem)].append(series)
    # A few namesakes are enough to tell, and thousands of folders may each hold a `0001.png`.
    namesakes: dict[_Series, set[_Series]] = defaultdict(set)
    for group in by_name.values():
        likeliest_photos = sorted(group, key=lambda series: len(series.mask_words))
        by_split = {series.split: series for series in reversed(likeliest_photos)}
        for series in group:
            namesakes[series].update(likeliest_photos[:4], [by_split[series.split]])

    colours = cache(_count_colours)

    def is_flat(series: _Series) -> bool:
        """Blank frames alone are not masks."""
        is_lossless = series.paths[0].suffix.lower() in _LOSSLESS_SUFFIXES
        return is_lossless and not series.in_photo_folder and 1 < colours(series) <= _MOST_MASK_COLOURS

    def is_photos(series: _Series) -> bool:
        return series.in_photo_folder or colours(series) > _MOST_MASK_COLOURS

    for series in undecided:
        others = [x for x in namesakes[series] if x is not series and x.split in (series.split, None)]
        if any(other.mask_words < series.mask_words for other in others):
            found.masks.extend(series.paths)
        elif others and is_flat(series) and any(map(is_photos, others)):
            found.unnamed_masks.extend(series.paths)
        else:
            found.photos.extend(series.paths)


def _count_colours(series: _Series) -> float:
    """The most colours in any of a few files, or infinity if that is more than a mask has."""
    most = 0
    for path in series.paths[:: 1 + len(series.paths) // 8]:
        with suppress(InputError), open_image(path) as image:  # whoever reads the file names any damage
            mode = "I" if image.mode.startswith("I") else "RGB"
            if (colours := image.convert(mode).getcolors(_MOST_MASK_COLOURS)) is None:
                return math.inf
            most = max(most, len(colours))
    return most
