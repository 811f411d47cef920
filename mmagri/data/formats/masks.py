"""Image and mask folders: one picture of class values per photo. Each connected piece is an instance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import cv2
import numpy as np

from mmagri.data.folder import NAMES_FILES, Entry, Folder
from mmagri.data.formats.mask_colours import (
    BLACK,
    DARK,
    MaskStatistics,
    grey,
    mask_statistics,
    read_mask,
    snap,
)
from mmagri.data.formats.mask_legend import IGNORE, Legend, make_legend, read_mask_names
from mmagri.data.images import in_threads
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import check_object_count, mask_label
from mmagri.errors import InputError
from mmagri.masks import Mask

_NAMES_FILES = (*NAMES_FILES, "_classes.csv")
_JPEG_SPECK_PX = 8
_STRAY_SHARE = 0.01


def label_files(folder: Folder) -> list[Path]:
    return folder.masks


def entries(folder: Folder) -> Iterator[Entry]:
    def examine(path: Path) -> MaskStatistics | None:
        with folder.problems.reading(path):
            return mask_statistics(path)
        return None

    all_statistics = {
        path: found
        for path, found in zip(folder.masks, in_threads(examine, folder.masks), strict=True)
        if found
    }
    if not all_statistics:
        return
    mask_folders = dict.fromkeys(path.parent for path in all_statistics)
    names_files = [folder.names_file(path, _NAMES_FILES) for path in mask_folders]
    names_file = next(filter(None, names_files), None)
    with folder.problems.reading(names_file or folder.root):
        for other in filter(None, names_files):
            if names_file and read_mask_names(other) != read_mask_names(names_file):
                raise InputError(f"{other} names the mask values differently. Export all the masks together.")
        legend = make_legend(all_statistics, names_file, folder.root, folder.problems)
        for path, found in all_statistics.items():
            read = partial(_read, folder, path, found, legend)
            yield folder.entry(path, partial(folder.own_photo, path), read)


def _read(folder: Folder, path: Path, found: MaskStatistics, legend: Legend, photo: Path) -> Sample | None:
    image, _ = read_mask(path)
    sample = folder.open_sample(photo, path, image.size)
    if sample is None:
        return None

    if found.exact:
        codes = np.asarray(image)
        palette = {} if legend.by_index else found.palette
        names = {code: legend.names[palette.get(code, grey(code))] for code, _, _ in found.colours}
    else:
        # A class that is too thin to keep its colour in this JPEG is still known from the others.
        usable = legend.names if found.is_jpeg and not legend.is_binary else found.colours
        colours = [BLACK, *sorted(colour for colour in usable if max(colour) >= DARK)]
        codes, stray = snap(np.asarray(image), colours)
        names = {code: legend.names.get(colour) for code, colour in enumerate(colours)}
        if stray > _STRAY_SHARE:
            message = f"{stray:.0%} of the pixels are far from every class's colour, and take the nearest."
            folder.problems.warn("ambiguous-mask", path, f"{message} Save masks as PNG, with hard edges.")

    labels: list[Label] = []
    for name in sorted({name for name in names.values() if name is not None}):
        pixels = reduce(
            cv2.max, (cv2.inRange(codes, (code,), (code,)) for code in names if names[code] == name)
        )
        if name != IGNORE:
            pieces = _pieces(pixels, _JPEG_SPECK_PX if found.is_jpeg else 1)
            labels += [mask_label(name, piece.to_rle(sample.size_wh)) for piece in pieces]
        elif pixels.any():
            labels.append(replace(mask_label(name, Mask.crop(pixels).to_rle(sample.size_wh)), ignore=True))
    return replace(sample, labels=tuple(labels))


def _pieces(pixels: np.ndarray, min_area: int) -> Iterator[Mask]:
    """The 8-connected pieces of a uint8 (h, w) array of 0 and 255, which is used up.

    Filling from each outline costs a fraction of labelling every pixel, since most are background.
    """
    outlines, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    count = 0
    for column, row in (outline[0, 0].tolist() for outline in reversed(outlines)):
        if pixels[row, column]:
            check_object_count(count := count + 1)
            area, _, _, (x, y, width, height) = cv2.floodFill(pixels, None, (column, row), (1,), flags=8)
            window = pixels[y : y + height, x : x + width]
            piece = window == 1
            window[piece] = 0
            if area >= min_area:
                yield Mask(x, y, piece)
