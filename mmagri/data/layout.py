"""`--images` and `--labels`: where the photos and the labels are, if the folders' names do not tell."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Self

from mmagri.data.images import is_image, list_files
from mmagri.data.photos import Pictures, find_pictures
from mmagri.errors import InputError


@dataclass(frozen=True)
class Layout:
    """The only folders to read photos from, and the only folders or files to read labels from.

    Each is a path from the data folder or the working folder, or else a name that is looked for at any
    depth, as `semantics` is in `train/semantics` and `val/semantics`. With none, everything is read.
    """

    images: tuple[Path, ...] = ()
    labels: tuple[Path, ...] = ()

    @classmethod
    def parse(cls, images: Sequence[Path] | None, labels: Sequence[Path] | None) -> Self:
        return cls(tuple(images or ()), tuple(labels or ()))

    def located(self, root: Path) -> "Layout":
        """Return the layout as existing paths. Those inside `root` start with it, and others are absolute."""
        images = [path for named in self.images for path in _locate(root, named, "--images")]
        labels = [path for named in self.labels for path in _locate(root, named, "--labels")]
        if files := [path for path in images if not path.is_dir()]:
            raise InputError(f"--images {files[0]} is a file. Name the folder that holds the photos.")
        return Layout(tuple(images), tuple(labels))

    def to_stored(self, root: Path) -> tuple[tuple[str, str], ...]:
        """Return (option, path from `root`) pairs for a model. A path outside `root` becomes `../NAME`."""
        stored = []
        for option, paths in (("images", self.images), ("labels", self.labels)):
            for named in paths:
                path = _locate(root, named, f"--{option}")[0]
                if not path.is_relative_to(root) or path.is_absolute() != root.is_absolute():
                    stored.append((option, f"../{path.name}"))
                elif named.is_absolute() or named.exists() or ".." in named.parts:
                    stored.append((option, path.relative_to(root).as_posix()))
                else:
                    stored.append((option, named.as_posix()))  # a name that is looked for at any depth
        return tuple(stored)

    def with_stored(self, stored: Sequence[tuple[str, str]], root: Path) -> "Layout":
        """Fill each option that is not given with a model's `stored` paths, as far as `root` has them."""
        found: dict[str, list[Path]] = {"images": [], "labels": []}
        for option, path in stored:
            if getattr(self, option):
                continue
            if path.startswith("../"):
                raise InputError(
                    f"The model was trained with --{option} {Path(path).name}, from outside its data folder. "
                    f"Give --{option} again. `--{option} .` reads those in {root}."
                )
            found[option] += [one.relative_to(root) for one in _find_below(root, Path(path))]
        return Layout(self.images or tuple(found["images"]), self.labels or tuple(found["labels"]))

    def label_files(self) -> list[Path]:
        return sorted({path for named in self.labels for path in _files(named)})

    def pictures(self, root: Path, files: Sequence[Path]) -> Pictures:
        """Sort the pictures by their role, as `find_pictures` does for `root`, but within this layout."""
        found = find_pictures(root, files)
        photos, unread, masks = set(found.photos), set(found.unread), {*found.masks, *found.unnamed_masks}
        if self.images:
            chosen = [find_pictures(folder) for folder in self.images]
            photos = {path for pictures in chosen for path in pictures.photos}
            unread = {path for pictures in chosen for path in pictures.unread}
            masks -= photos
        if not self.labels:
            return Pictures(
                sorted(photos),
                [path for path in found.masks if path in masks],
                [path for path in found.unnamed_masks if path in masks],
                sorted(unread),
            )

        masks &= set(self.label_files())
        for named in self.labels:
            inside = _files(named)
            pictures = set(filter(is_image, inside))
            # A folder's pictures are its labels, unless it has other labels or holds all the photos.
            stems = {path.stem for path in pictures}
            has_labels = any(x.suffix == ".json" or (x.stem in stems and not is_image(x)) for x in inside)
            if not has_labels and not photos <= pictures:
                masks |= pictures
        return Pictures(sorted(photos - masks), sorted(masks), [], sorted(unread))


def _files(named: Path) -> list[Path]:
    return list_files(named) if named.is_dir() else [named]


def _find_below(root: Path, named: Path) -> list[Path]:
    if (root / named).exists():
        return [root / named]
    return sorted(path for path in root.rglob("*") if path.parts[-len(named.parts) :] == named.parts)


def _locate(root: Path, named: Path, option: str) -> list[Path]:
    found = [path for path in (root / named, named) if path.exists()][:1]
    if not found and not named.is_absolute():
        found = _find_below(root, named)
    if not found:
        raise InputError(f"{option} {named} is neither in {root} nor in the working folder. Check the path.")
    # Links are not followed, since a linked folder keeps its place in the set.
    whole, *paths = (Path(os.path.abspath(path)) for path in (root, *found))  # noqa: PTH100
    return [root / path.relative_to(whole) if path.is_relative_to(whole) else path for path in paths]
