"""What the page's tools do to masks. Points are (N, 2) whole pixels inside the photo."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from mmagri.masks import Mask

_GLINT_SHARE = 0.05
_NECK_SHARE = 0.08
"""A fruit stands apart if it is wider than the neck to its neighbour, by this share of the widest."""
_CRUMB_SHARE = 0.02


def stroke(points: np.ndarray, radius: int, size_wh: tuple[int, int]) -> Mask:
    """The pixels within about `radius` of the path. With 0, a line that nothing crosses diagonally."""
    corner = (points.min(axis=0) - radius - 1).clip(0)
    width, height = np.minimum(points.max(axis=0) + radius + 2, size_wh) - corner
    pixels = np.zeros((height, width), np.uint8)
    path = (np.vstack([points[:1], points]) - corner).astype(np.int32)
    cv2.polylines(pixels, [path], False, (1,), max(1, 2 * radius), cv2.LINE_8 if radius else cv2.LINE_4)
    return Mask.crop(pixels, *corner)


def enclosed(points: np.ndarray) -> Mask:
    """The pixels inside the path, whose end is joined to its start."""
    corner = points.min(axis=0)
    pixels = np.zeros((points.max(axis=0) - corner + 1)[::-1], np.uint8)
    return Mask.crop(cv2.fillPoly(pixels, [(points - corner).astype(np.int32)], (1,)), *corner)


def filled_box(box_xyxy: Sequence[float]) -> Mask:
    x1, y1, x2, y2 = (round(side) for side in box_xyxy)
    return Mask(x1, y1, np.ones((max(y2 - y1, 1), max(x2 - x1, 1)), bool))


def middle(mask: Mask) -> np.ndarray:
    """The (x, y) of the pixel that is farthest from the mask's border."""
    return np.add(cv2.minMaxLoc(_inset(mask))[3], (mask.x - 1, mask.y - 1))


def _inset(mask: Mask) -> np.ndarray:
    """Return each pixel's distance from the border, in the mask's box with a margin of one pixel."""
    return cv2.distanceTransform(np.pad(mask.pixels, 1).view(np.uint8), cv2.DIST_L2, 3)


def solid_parts(rest: Mask, whole: Mask) -> list[Mask]:
    """Return the round parts of what is left of `whole`, without thin rims."""
    least_radius = _inset(whole).max() / 4
    if _inset(rest).max() < least_radius:
        return []
    return [part for part in split_at_necks(rest) if _inset(part).max() >= least_radius]


def is_sliver(mask: Mask) -> bool:
    """Whether it is nowhere 3 px wide, as a loop is that was drawn along a line."""
    return not ndimage.binary_erosion(mask.pixels, np.ones((3, 3))).any()


def regions_under(clusters: np.ndarray, points: np.ndarray, barred: np.ndarray) -> Mask:
    """The connected regions of one cluster that the path passes over, without `barred` pixels (h, w)."""
    path = stroke(points, 0, (clusters.shape[1], clusters.shape[0]))
    filled = np.pad(barred, 1).view(np.uint8)
    for row, column in (np.argwhere(path.pixels) + np.array([path.y, path.x])).tolist():
        if not filled[row + 1, column + 1]:
            cv2.floodFill(clusters, filled, (column, row), 0, 0, 0, 4 | 2 << 8 | cv2.FLOODFILL_MASK_ONLY)
    return Mask.crop(filled[1:-1, 1:-1] == 2)


def regions_to_add(clusters: np.ndarray, points: np.ndarray, taken: Iterable[Mask]) -> Mask:
    """As `regions_under`, with their glints filled in, and never a pixel that is `taken`."""
    barred = np.zeros(clusters.shape, bool)
    for mask in taken:
        x1, y1, x2, y2 = mask.box_xyxy
        barred[y1:y2, x1:x2] |= mask.pixels
    return subtract(fill_holes(regions_under(clusters, points, barred), _GLINT_SHARE), Mask(0, 0, barred))


def subtract(mask: Mask, other: Mask) -> Mask:
    return Mask.crop(mask.pixels & ~other.window(mask.box_xyxy), mask.x, mask.y)


def intersect(mask: Mask, other: Mask) -> Mask:
    return Mask.crop(mask.pixels & other.window(mask.box_xyxy), mask.x, mask.y)


def tidied(mask: Mask) -> Mask:
    """Without its crumbs, and with its glints filled in."""
    pieces, _ = ndimage.label(mask.pixels)
    is_large = np.bincount(pieces.ravel(), minlength=1) >= _CRUMB_SHARE * mask.area
    return fill_holes(Mask.crop(mask.pixels & is_large[pieces], mask.x, mask.y), _GLINT_SHARE)


def touches(mask: Mask, other: Mask) -> bool:
    grown = cv2.dilate(np.pad(mask.pixels, 2).view(np.uint8), np.ones((5, 5), np.uint8))
    return Mask(mask.x - 2, mask.y - 2, grown > 0).overlap(other) > 0


def fill_holes(mask: Mask, max_share: float = np.inf) -> Mask:
    """Without the holes that are smaller than `max_share` of its area."""
    outside = np.pad(~mask.pixels, 1, constant_values=True).view(np.uint8)
    _, gaps, stats, _ = cv2.connectedComponentsWithStats(outside, connectivity=4)
    is_filled = stats[:, cv2.CC_STAT_AREA] < max_share * max(mask.area, 1)
    is_filled[gaps[0, 0]] = False
    return Mask.crop(mask.pixels | is_filled[gaps[1:-1, 1:-1].astype(int)], mask.x, mask.y)


def split_at_necks(mask: Mask) -> list[Mask]:
    """Touching round objects, one mask each. Together they hold exactly the pixels of `mask`."""
    solid = np.pad(fill_holes(mask, _GLINT_SHARE).pixels, 1)
    inset = cv2.distanceTransform(solid.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    levelled = reconstruction(inset - max(1.0, _NECK_SHARE * inset.max()), inset)
    seeds, _ = ndimage.label(local_maxima(levelled) & (inset > inset.max() / 4), np.ones((3, 3)))
    return _share_out(mask, watershed(-inset, seeds, mask=solid)[1:-1, 1:-1])


def split_along(mask: Mask, line: Mask) -> list[Mask]:
    """The parts that `line` separates. Together they hold exactly the pixels of `mask`."""
    cut = line.window(mask.box_xyxy) & mask.pixels
    parts, count = ndimage.label(mask.pixels & ~cut)
    is_seed = np.isin(np.arange(count + 1), parts[ndimage.binary_dilation(cut)])
    is_seed &= np.bincount(parts.ravel()) >= _CRUMB_SHARE * mask.area
    return _share_out(mask, parts * is_seed[parts])


def _share_out(mask: Mask, parts: np.ndarray) -> list[Mask]:
    """Each pixel that `parts` leaves at 0 goes to the nearest part. The largest comes first."""
    if not parts.any():
        return [mask]
    owners = parts[
        tuple(ndimage.distance_transform_edt(parts == 0, return_distances=False, return_indices=True))
    ]
    masks = [Mask.crop(mask.pixels & (owners == n), mask.x, mask.y) for n in np.unique(owners[mask.pixels])]
    return sorted(masks, key=lambda one: -one.area)


def outline(mask: Mask) -> str:
    """An SVG path for the even-odd rule, through the centres of the border's pixels."""
    padded = np.pad(mask.pixels, 1).view(np.uint8)
    contours, _ = cv2.findContours(
        padded, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(mask.x - 1, mask.y - 1)
    )
    return "".join(f"M{' '.join(map(str, contour.ravel().tolist()))}Z" for contour in contours)
