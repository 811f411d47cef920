"""Picking cuts against labelled trusses and stems."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.errors import InputError
from mmagri.geometry.boxes import box_iou
from mmagri.geometry.outline import as_xy
from mmagri.geometry.picking.cut_points import REACH, Box, truss_top, truss_width
from mmagri.geometry.picking.peduncles import link_trusses
from mmagri.geometry.picking.ripeness import red_share
from mmagri.geometry.pieces import central_pixel
from mmagri.jobs.base import role_named
from mmagri.jobs.picking import Picking
from mmagri.jobs.stem import Stem
from mmagri.masks import Mask
from mmagri.results import Predictions, Result
from mmagri.roles import FRUIT, LEAVE, MAIN_STEM, PEDUNCLE, PICK, RACHIS, TRUSS_ROLES
from mmagri.scoring.counts import overall_and_by_condition, ratio
from mmagri.scoring.cut_matches import CutMatches, Place, summarise_matches
from mmagri.scoring.cut_scorer import OTHER_RULE_NOTE, CutMatcher, CutScorer
from mmagri.scoring.glossary import titles_of
from mmagri.scoring.harm import OTHER, Hazard, find_hazards, part_at
from mmagri.scoring.instances import score_instances
from mmagri.scoring.matching import MATCH_IOU, label_region
from mmagri.scoring.plants import edge_slack_px
from mmagri.scoring.scorer import Scorer, register_scorer
from mmagri.scoring.tables import Table, metric_table

MIN_VISIBLE_SPAN = 0.25
"""How much of a stem must show outside its truss's box, as a share of the truss's width."""


@register_scorer(Picking)
class PickingScorer(CutScorer):
    """Scores the model's own rule, and beside it the Hough rule on the same instances."""

    job: Picking

    def matcher_for(self, sample: Sample) -> CutMatcher:
        job = self.job

        def labels(*roles: str) -> list[Label]:
            return sample.labels_named(job.classes_with_role(*roles))

        trusses, stems = labels(*TRUSS_ROLES), labels(PEDUNCLE)
        red_shares = [0.0] * len(trusses)
        if not job.classes_with_role(PICK):
            bgr, fruit_boxes = sample.read(), [fruit.box_xyxy for fruit in labels(FRUIT)]
            red_shares = [red_share(bgr, truss.box_xyxy, fruit_boxes) for truss in trusses]
        ripe = [job.is_to_pick(truss.name, red) for truss, red in zip(trusses, red_shares, strict=True)]
        left = [label for label in sample.dropped if role_named(label.name) == LEAVE and not label.ignore]
        trusses, ripe = trusses + left, ripe + [False] * len(left)
        if any(stem.truss_box_xyxy for stem in stems):
            linked = stated_links(trusses, ripe, stems)
        elif job.uses_marked_cuts:
            linked = followed_links(trusses, ripe, stems, labels(RACHIS), labels(MAIN_STEM))
        else:
            linked = link_stems(trusses, ripe, stems)
        hazards = find_hazards(sample.labels + sample.dropped, job.roles, (MAIN_STEM, OTHER))
        return partial(match_picks, linked, hazards, edge_slack_px(sample))

    def summarise(self, matches: Sequence[CutMatches]) -> dict[str, float]:
        metrics = summarise_matches(matches)
        named = sum(place.has_own_box for photo in matches for place in photo.places)
        return metrics | {"right_truss": ratio(named, metrics["right"])}

    def matches_to_fit(self, samples: Sequence[Sample], predictions: Predictions) -> list[CutMatches]:
        """Also those with every truss picked: ripe ones are few, and `--role` can add the rest later.

        Picking a truss too early counts against the precision. `max_harm` is for what damages the plant.
        """
        matches = self.match_all(samples, predictions)
        if self.job.uses_marked_cuts and {PICK, LEAVE} <= set(self.job.roles.values()):
            roles = tuple((name, PICK if role == LEAVE else role) for name, role in self.card.roles)
            matches += self.with_card(roles=roles).match_all(samples, predictions)
        for photo in matches:
            photo.false.extend(cut for cut, part in photo.harmful if part == PEDUNCLE)
            photo.harmful[:] = [(cut, part) for cut, part in photo.harmful if part != PEDUNCLE]
        return matches

    def instance_metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        """Leave out the stems, which a pair of models seeks only above the trusses to pick."""
        stems = self.job.classes_with_role(PEDUNCLE)
        if not any(label.name in stems and label.rle for sample in samples for label in sample.labels):
            raise InputError(
                "These labels have no stem masks. Test the truss model and the stem model apart."
            )
        other_samples, other_predictions = [], []
        for sample, found in zip(samples, predictions, strict=True):
            labels = tuple(label for label in sample.labels if label.name not in stems)
            other_samples.append(replace(sample, labels=labels))
            other_predictions.append([instance for instance in found if instance.label not in stems])
        classes = [name for name in self.card.classes if name not in stems]
        return score_instances(
            other_samples, other_predictions, classes, self.card.score_threshold, self.card.has_masks
        )

    def metrics(self, samples: Sequence[Sample], predictions: Predictions) -> dict[str, float]:
        hough = self.with_card(
            job_settings=self.card.job_settings | {"method": "hough", "clearance_mm": None}
        )
        hough_metrics = overall_and_by_condition(
            "hough_rule", samples, hough.match_all(samples, predictions), self.summarise
        )
        return self.cut_metrics(samples, predictions) | hough_metrics

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        rules = {"cut/": "This model's rule", "hough_rule/": "Hough rule"}
        return metric_table("Cut points", metrics, titles_of("cut"), rules, OTHER_RULE_NOTE)


@register_scorer(Stem)
class StemScorer(CutScorer):
    """The stem model by itself is chosen, and gets its threshold, by its pixels."""

    headlines = {
        "pixel/iou": "Stem IoU",
        "pixel/miou": "mIoU",
        "pixel/mpa": "mPA",
        "cut/precision": "Point precision",
    }

    def matcher_for(self, sample: Sample) -> CutMatcher:
        return partial(match_close_up, sample.labels_named(self.job.classes_with_role(PEDUNCLE)))

    def main_metric(self) -> str:
        return "pixel/iou"

    def choose_threshold(self, samples: Sequence[Sample], predictions: Predictions) -> float:
        return Scorer.choose_threshold(self, samples, predictions)

    def tables(self, metrics: Mapping[str, float]) -> list[Table]:
        return metric_table(
            "One cut for each photo", metrics, titles_of("cut"), {"cut/": "This model's rule"}
        )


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


def match_picks(
    trusses: Sequence[LabelledTruss], hazards: Sequence[Hazard], slack_px: int, result: Result
) -> CutMatches:
    """A cut is right on the stem of a ripe truss, once for each truss, and the best score comes first.

    A cut anywhere on a labelled peduncle frees its truss. On any other stem, it must also have been planned
    for a box that matches that truss.
    """
    hazards = [*hazards, *(Hazard(PEDUNCLE, x.stem) for x in trusses if not x.is_ripe and x.stem.area)]
    matches = CutMatches(labelled_parts=[hazard.part for hazard in hazards])
    waiting = [truss for truss in trusses if truss.is_ripe]
    cuts = [target for target in result.targets if target.kind == "cut"]
    for cut in sorted(cuts, key=lambda cut: -(cut.score or 0)):
        if part := part_at(cut.xy, hazards):
            matches.harmful.append((cut, part))
            continue
        planned_box = result.instances[cut.details["truss"]].box
        for truss in waiting:
            has_own_box = bool(box_iou(planned_box, truss.box) >= MATCH_IOU)
            if truss.stem.is_near(cut.xy, slack_px) and (truss.is_peduncle or has_own_box):
                waiting.remove(truss)
                if truss.has_visible_stem:  # else no cut was asked for, and none is credited
                    matches.places.append(
                        Place(cut.xy, cut, is_derived=truss.is_derived, has_own_box=has_own_box)
                    )
                break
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
