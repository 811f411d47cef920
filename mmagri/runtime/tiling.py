"""A large frame as overlapping tiles, and the tiles' instances stitched into those of the frame.

Each tile has a core, which reaches to the middle of each overlap. Where tiles overlap, the tile whose core
holds a pixel decides, since it sees that pixel with context all round. The overlaps tell which instances of
two tiles are one object. Where tiles disagree on an object's class they vote, and a stalk loses its stretch
in the dissenting tiles, so no cut lands there. What is outvoted stays at the score floor, as an obstacle.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from mmagri.card import ModelCard, Preparation, fitted_size
from mmagri.errors import InputError
from mmagri.geometry.boxes import box_area, shared_area
from mmagri.masks import Mask, SoftMask
from mmagri.results import SCORE_FLOOR, CutPoint, Instance

MIN_OVERLAP = 0.2
"""As a share of a tile's side."""
MAX_ZOOM = 4
SAME_OBJECT_SHARE = 0.5
EDGE_PX = 4
SAME_POINT_PX = 16
COMPACT_SHARE = 0.4
"""Of the square on a mask's longer side. A fruit fills more, and a stalk less."""
FAR_MORE_SHRUNK = 1.75

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Tile:
    box: Box
    core: Box


def tile_preparation(preparation: Preparation, tile_px: int) -> Preparation:
    """Return how a tile is prepared. Raises InputError if `tile_px` is no usable size."""
    side = _tile_input_px(preparation)
    least = math.ceil(side / MAX_ZOOM)
    if not isinstance(tile_px, int | np.integer) or tile_px < least:
        raise InputError(f"A tile's side must be a whole number of pixels, {least} or more, not {tile_px!r}.")
    return replace(preparation, long_side=side, short_side=side)


def _tile_input_px(preparation: Preparation) -> int:
    """A square tile is scaled as a 4:3 photo of the same width is."""
    return fitted_size((4, 3), preparation.long_side, preparation.short_side)[0]


def suggested_tile_px(card: ModelCard, size_wh: tuple[int, int]) -> int | None:
    """Return the tile that gives the training's scale, if a frame of this size is shrunk far more."""
    if card.photo_size is None:
        return None
    sides = card.preparation.long_side, card.preparation.short_side
    trained, now = (max(size) / max(fitted_size(size, *sides)) for size in (card.photo_size, size_wh))
    if now < FAR_MORE_SHRUNK * max(trained, 1):
        return None
    return round(max(trained, 1 / MAX_ZOOM) * _tile_input_px(card.preparation))


def lay_tiles(size_wh: tuple[int, int], tile_px: int) -> list[Tile]:
    """Cover a frame with evenly spread tiles, all of one size.

    >>> lay_tiles((150, 80), 100)[1]
    Tile(box=(50, 0, 150, 80), core=(75, 0, 150, 80))
    """
    columns, rows = (_spans(length, tile_px) for length in size_wh)
    return [
        Tile((x1, y1, x2, y2), (core_x1, core_y1, core_x2, core_y2))
        for (y1, y2, core_y1, core_y2), (x1, x2, core_x1, core_x2) in product(rows, columns)
    ]


def _spans(length: int, tile_px: int) -> list[tuple[int, int, int, int]]:
    """The start and stop of each tile along one axis, and those of its core."""
    side = min(tile_px, length)
    count = 1 + math.ceil((length - side) / (side * (1 - MIN_OVERLAP)))
    starts = np.linspace(0, length - side, count).round().astype(int).tolist()
    seams = [0, *((first + side + second) // 2 for first, second in pairwise(starts)), length]
    return [(start, start + side, *core) for start, core in zip(starts, pairwise(seams), strict=True)]


@dataclass(frozen=True, eq=False)
class _Part:
    """An object as one tile saw it, in the frame's pixels."""

    instance: Instance
    tile: Tile

    @cached_property
    def region(self) -> Mask:
        return self.instance.region

    @cached_property
    def is_cut_off(self) -> bool:
        """Whether it reaches a side of its tile that lies inside the frame."""
        gaps = np.abs(np.subtract(self.instance.box, self.tile.box))
        return bool(((gaps < EDGE_PX) & np.not_equal(self.tile.box, self.tile.core)).any())


@dataclass(frozen=True, eq=False)
class _StitchedSoftMask(SoftMask):
    """Reads each point from the tile whose core is nearest, and 0 if that tile gives another class."""

    parts: Sequence[_Part]
    label: str
    undisputed_share: float

    def at(self, xy: Sequence[float] | np.ndarray) -> float:
        cores = np.array([part.tile.core for part in self.parts])
        distances = np.linalg.norm(np.clip(xy, cores[:, :2], cores[:, 2:] - 1) - xy, axis=1)
        nearest = self.parts[distances.argmin()].instance
        return self.undisputed_share * nearest.score_at(xy) if nearest.label == self.label else 0.0


def stitch(tiles: Sequence[Tile], found: Sequence[Sequence[Instance]]) -> list[Instance]:
    """Join the instances `found` in each tile, in its own pixels, into those of the frame, best first."""
    by_tile = []
    for tile, instances in zip(tiles, found, strict=True):
        parts = [_in_frame(instance, tile) for instance in instances]
        # A part that misses its core is a guess without context, and would chain the objects that it touches.
        by_tile.append([part for part in parts if _area_in(part.region, tile.core)])
    objects = DisjointSet(part for parts in by_tile for part in parts)
    boxes = np.array([tile.box for tile in tiles])
    for index, parts in enumerate(by_tile):
        for earlier in np.flatnonzero(shared_area(boxes[index], boxes[:index])):
            for first, second in _same_objects(parts, by_tile[earlier]):
                objects.merge(first, second)
    in_order = {part: index for index, part in enumerate(objects)}
    joined = (x for parts in objects.subsets() for x in _join(sorted(parts, key=in_order.__getitem__)))
    return sorted(joined, key=lambda instance: -instance.score)


def _in_frame(instance: Instance, tile: Tile) -> _Part:
    x, y = tile.box[:2]
    x1, y1, x2, y2 = (round(side + by, 2) for side, by in zip(instance.box, (x, y, x, y), strict=True))
    mask, soft = instance.mask, instance.soft_mask
    # Two tiles place one point a little apart, so each also keeps those just beyond its core.
    x1_core, y1_core, x2_core, y2_core = np.add(tile.core, np.multiply(SAME_POINT_PX, (-1, -1, 1, 1)))
    points = [point.moved((x, y)) for point in instance.cut_points]
    in_core = [one for one in points if x1_core <= one.xy[0] < x2_core and y1_core <= one.xy[1] < y2_core]
    moved = replace(
        instance,
        box=(x1, y1, x2, y2),
        mask=mask and Mask(mask.x + x, mask.y + y, mask.pixels),
        soft_mask=soft and SoftMask(soft.probabilities, np.add(soft.box_xyxy, (x, y, x, y))),
        cut_points=tuple(in_core),
    )
    return _Part(moved, tile)


def _same_objects(firsts: Sequence[_Part], seconds: Sequence[_Part]) -> Iterator[tuple[_Part, _Part]]:
    """Pair the parts of two tiles by what they cover of the pixels that both tiles see."""
    if not (firsts and seconds):
        return
    first_areas = np.array([_area_in(part.region, seconds[0].tile.box) for part in firsts])
    second_areas = np.array([_area_in(part.region, firsts[0].tile.box) for part in seconds])
    first_boxes, second_boxes = (np.array([x.region.box_xyxy for x in parts]) for parts in (firsts, seconds))
    shared = shared_area(first_boxes[:, None], second_boxes)
    for row, column in np.argwhere(shared):
        shared[row, column] = firsts[row].region.overlap(seconds[column].region)
    iou = shared / np.maximum(first_areas[:, None] + second_areas - shared, 1)
    for row, column in np.argwhere(shared):
        first, second = firsts[row], seconds[column]
        is_best = iou[row].argmax() == column, iou[:, column].argmax() == row
        shares = shared[row, column] / (first_areas[row], second_areas[column])
        # A tile's side can cut a bent or forked mask into several, which all lie on the other tile's one.
        continues = first.instance.label == second.instance.label and any(
            best and part.instance.mask and part.is_cut_off and share >= SAME_OBJECT_SHARE
            for part, best, share in zip((first, second), is_best, shares, strict=True)
        )
        if continues or (all(is_best) and iou[row, column] >= SAME_OBJECT_SHARE):
            yield first, second


def _join(parts: Sequence[_Part]) -> list[Instance]:
    """One object from its parts. Those that it leaves out stay as faint instances, to be obstacles."""
    cores = {part.tile.core for part in parts}
    own = {part: _without(part.region, cores - {part.tile.core}) for part in parts}
    region = Mask.union(list(own.values()))
    # It lies mostly in the cores of tiles that did not see it.
    if 2 * sum(_area_in(region, core) for core in cores) < region.area:
        return [_faint(part, own[part]) for part in parts]
    weights = {part: _area_in(part.region, part.tile.core) for part in parts}
    main = max(parts, key=weights.__getitem__)
    mask, soft = main.instance.mask, main.instance.soft_mask
    grown = np.add(main.region.box_xyxy, (-EDGE_PX, -EDGE_PX, EDGE_PX, EDGE_PX))
    is_seen_whole = not main.is_cut_off and shared_area(grown, region.box_xyxy) == box_area(region.box_xyxy)

    # A tile that gives another class counts as a score of 0.
    votes = {part.instance.label: 0.0 for part in parts}
    for part, weight in weights.items():
        votes[part.instance.label] += part.instance.score * weight
    # A fruit has one class throughout, but a stalk may be a lateral here and a main stem there.
    is_compact = region.area >= COMPACT_SHARE * max(region.pixels.shape) ** 2
    stays_whole = len(votes) == 1 or not mask or (is_compact and not soft)
    if len(parts) == 1 or (is_seen_whole and stays_whole):
        found = main.instance
    else:
        label, total = max(votes, key=votes.__getitem__), sum(weights.values())
        agreeing = [part for part in parts if part.instance.label == label]
        if not stays_whole:
            region = Mask.union([own[part] for part in agreeing])
        share = sum(weights[part] for part in agreeing) / total
        soft = soft and _StitchedSoftMask(soft.probabilities, soft.box_xyxy, parts, label, share)
        found = Instance(label, votes[label] / total, _box_of(region), mask and region, soft_mask=soft)
    dissent = [_faint(part, own[part]) for part in parts if part.instance.label != found.label]
    points = [x for part in parts if part.instance.label == found.label for x in part.instance.cut_points]
    novelty = max(part.instance.novelty for part in parts)
    return [replace(found, novelty=novelty, cut_points=_distinct(points)), *dissent]


def _distinct(points: Sequence[CutPoint]) -> tuple[CutPoint, ...]:
    """Of a point that several tiles mark, keep the best."""
    kept: list[CutPoint] = []
    for point in sorted(points, key=lambda point: -point.score):
        if all(math.dist(point.xy, other.xy) > 2 * SAME_POINT_PX for other in kept):
            kept.append(point)
    return tuple(kept)


def _faint(part: _Part, region: Mask) -> Instance:
    seen = part.instance
    score = min(seen.score, SCORE_FLOOR)
    mask = seen.mask and region
    return replace(seen, score=score, box=_box_of(region), mask=mask, soft_mask=None, cut_points=())


def _box_of(region: Mask) -> tuple[float, float, float, float]:
    x1, y1, x2, y2 = map(float, region.box_xyxy)
    return x1, y1, x2, y2


def _window(mask: Mask, box: Box) -> tuple[slice, slice]:
    """The rows and columns of `mask.pixels` that lie in `box`."""
    x1, y1, x2, y2 = np.subtract(box, (mask.x, mask.y) * 2).clip(min=0)
    return np.s_[y1:y2, x1:x2]


def _area_in(mask: Mask, box: Box) -> int:
    return int(np.count_nonzero(mask.pixels[_window(mask, box)]))


def _without(mask: Mask, boxes: set[Box]) -> Mask:
    pixels = mask.pixels.copy()
    for box in boxes:
        pixels[_window(mask, box)] = False
    return Mask.crop(pixels, mask.x, mask.y)
