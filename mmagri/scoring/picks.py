"""Picking cuts against labelled trusses and stems."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Label
from mmagri.geometry.boxes import box_iou
from mmagri.geometry.outline import as_xy
from mmagri.geometry.picking.cut_points import REACH, Box, truss_top, truss_width
from mmagri.geometry.picking.peduncles import link_trusses
from mmagri.geometry.pieces import central_pixel
from mmagri.masks import Mask
from mmagri.results import Result
from mmagri.roles import PEDUNCLE
from mmagri.scoring.cut_matches import CutMatches, Place
from mmagri.scoring.harm import Hazard, part_at
from mmagri.scoring.matching import MATCH_IOU, label_region

MIN_VISIBLE_SPAN = 0.25
"""How much of a stem must show outside its truss's box, as a share of the truss's width."""


@dataclass(frozen=True)
class LabelledTruss:
    box: Box
    is_ripe: bool
    stem: Mask
    """Empty where no labelled stem is this truss's."""
    is_peduncle: bool = False
    """Whether the stem is labelled only where it may be cut, so that all of it counts, inside the box too."""
    is_derived: bool = True
    """Whether a rule linked the stem to the truss, since the labels do not."""

    @property
    def place_xy(self) -> tuple[float, float]:
        """Where to mark it, if it is missed."""
        return central_pixel(self.stem) if self.is_peduncle else as_xy(truss_top(self.box))

    @property
    def has_visible_stem(self) -> bool:
        if self.is_peduncle:
            return bool(self.stem.area)
        rows, columns = np.nonzero(self.stem.pixels)
        x, y = columns + self.stem.x, rows + self.stem.y
        outside = (x < self.box[0]) | (y < self.box[1]) | (x >= self.box[2]) | (y >= self.box[3])
        span = math.hypot(np.ptp(x[outside]), np.ptp(y[outside])) if outside.any() else 0
        return span >= MIN_VISIBLE_SPAN * truss_width(self.box)


def stated_links(
    trusses: Sequence[Label], ripe: Sequence[bool], stems: Sequence[Label]
) -> list[LabelledTruss]:
    """Each truss gets the peduncles whose labels name it."""
    linked = []
    for truss, is_ripe in zip(trusses, ripe, strict=True):
        own = [label_region(stem) for stem in stems if stem.truss_box_xyxy == truss.box_xyxy]
        linked.append(
            LabelledTruss(truss.box_xyxy, is_ripe, Mask.union(own), is_peduncle=True, is_derived=False)
        )
    return linked


def followed_links(
    trusses: Sequence[Label], ripe: Sequence[bool], *stalks: Sequence[Label]
) -> list[LabelledTruss]:
    """Each truss gets the peduncle that leads to it. `stalks` are the peduncles, rachises and main stems."""
    peduncles, rachises, main_stems = ([x for x in map(label_region, labels) if x.area] for labels in stalks)
    links = link_trusses(peduncles, rachises, main_stems, [truss.box_xyxy for truss in trusses])
    linked = []
    for index, (truss, is_ripe) in enumerate(zip(trusses, ripe, strict=True)):
        own = [peduncles[links[index]]] if index in links else []
        linked.append(LabelledTruss(truss.box_xyxy, is_ripe, Mask.union(own), is_peduncle=True))
    return linked


def link_stems(trusses: Sequence[Label], ripe: Sequence[bool], stems: Sequence[Label]) -> list[LabelledTruss]:
    """Each stem goes to the truss whose top is nearest to it, within reach.

    Where labels state the junctions of stems and trusses, only those count, and other stems carry nothing.
    """
    stated = [stem for stem in stems if stem.junction_xy]
    own: list[list[Mask]] = [[] for _ in trusses]
    for stem in stated or stems:
        mask = label_region(stem)
        points = (
            np.array([stem.junction_xy]) if stated else np.argwhere(mask.pixels)[:, ::-1] + (mask.x, mask.y)
        )
        offsets = [
            np.abs(points @ (1, 1j) - truss_top(truss.box_xyxy)).min(initial=np.inf)
            / truss_width(truss.box_xyxy)
            for truss in trusses
        ]
        if offsets and min(offsets) <= (2 * REACH if stated else REACH):
            own[np.argmin(offsets)].append(mask)
    return [
        LabelledTruss(truss.box_xyxy, is_ripe, Mask.union(masks), is_derived=not stated)
        for truss, is_ripe, masks in zip(trusses, ripe, own, strict=True)
    ]


def match_picks(trusses: Sequence[LabelledTruss], hazards: Sequence[Hazard], result: Result) -> CutMatches:
    """A cut is right on the stem of the ripe truss that it was planned for, once for each truss."""
    hazards = [*hazards, *(Hazard(PEDUNCLE, x.stem) for x in trusses if not x.is_ripe and x.stem.area)]
    matches = CutMatches(labelled_parts=[hazard.part for hazard in hazards])
    waiting = [truss for truss in trusses if truss.is_ripe]
    for cut in (target for target in result.targets if target.kind == "cut"):
        planned = result.instances[cut.details["truss"]].box
        served = [
            truss
            for truss in waiting
            if truss.stem.contains(cut.xy) and box_iou(planned, truss.box) >= MATCH_IOU
        ]
        if part := part_at(cut.xy, hazards):
            matches.harmful.append((cut, part))
        elif served:
            waiting.remove(served[0])
            if served[0].has_visible_stem:  # else no cut was asked for, and none is credited
                matches.places.append(Place(cut.xy, cut, is_derived=served[0].is_derived))
        else:
            matches.false.append(cut)
    missed = [truss for truss in waiting if truss.has_visible_stem]
    matches.places.extend(Place(truss.place_xy, is_derived=truss.is_derived) for truss in missed)
    return matches


def match_close_up(stems: Sequence[Label], result: Result) -> CutMatches:
    """A photo that shows a stem wants one cut, on any labelled stem."""
    matches, masks = CutMatches(), [label_region(stem) for stem in stems]
    for cut in result.targets:
        if any(mask.contains(cut.xy) for mask in masks):
            matches.places.append(Place(cut.xy, cut))
        else:
            matches.false.append(cut)
    if masks and not matches.right:
        x1, y1, x2, y2 = max(masks, key=lambda mask: mask.area).box_xyxy
        matches.places.append(Place(((x1 + x2) / 2, (y1 + y2) / 2)))
    return matches
