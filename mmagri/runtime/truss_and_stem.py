"""The two picking models as one: trusses in the frame, then stems in the region of each truss to pick."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from mmagri.card import CHANNELS, ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.geometry.picking.cut_points import stem_region, truss_width
from mmagri.jobs.picking import Picking
from mmagri.masks import Mask
from mmagri.results import SCORE_FLOOR, Instance
from mmagri.runtime.predictor import Network, Opened, Predictor

MIN_REGION_SIDE_PX = 64


def joint_card(truss: ModelCard, stem: ModelCard) -> ModelCard:
    if (truss.job, stem.job) != ("truss", "stem"):
        raise InputError(
            "A stem model goes with a truss model, from `mmagri train stem` and `mmagri train truss`. "
            f"These are for the jobs {truss.job} and {stem.job}."
        )
    if shared := set(truss.classes) & set(stem.classes):
        raise InputError(f"Both models have the class {min(shared)!r}. Train one of them with --rename.")
    return replace(
        truss,
        job="picking",
        preparation=_joint_input(truss.preparation, stem.preparation),
        classes=truss.classes + stem.classes,
        roles=truss.roles + stem.roles,
        job_settings=stem.job_settings | truss.job_settings,
        renames=truss.renames + stem.renames,
        drops=tuple(name for name in truss.drops if name in stem.drops),
        unused=tuple(name for name in truss.unused if name in stem.unused),
    )


def _joint_input(truss: Preparation, stem: Preparation) -> Preparation:
    """What a frame must hold for both. Each network is prepared for by its own card."""
    if truss.depth_scale and stem.depth_scale and truss.depth_scale != stem.depth_scale:
        raise InputError(
            f"The two models have the depth scales {truss.depth_scale:g} and {stem.depth_scale:g}. "
            "One camera serves both, so train them with one scale."
        )
    return replace(
        truss,
        channels=tuple(name for name in CHANNELS if name in truss.channels + stem.channels),
        depth_scale=truss.depth_scale or stem.depth_scale,
        ir_mean_std=(truss if "ir" in truss.channels else stem).ir_mean_std,
    )


class TrussAndStem(Predictor):
    job: Picking

    def __init__(
        self,
        truss: tuple[ModelCard, Network],
        stem: tuple[ModelCard, Network],
        score_threshold: float | None = None,
    ) -> None:
        super().__init__(joint_card(truss[0], stem[0]), truss[1], score_threshold)
        self.network_card, (self.stem_card, self.stem_network) = truss[0], stem

    def find_instances(self, capture: Capture, threshold: float = SCORE_FLOOR) -> list[Instance]:
        found = super().find_instances(capture, threshold)
        stems = [
            stem
            for truss in found
            if truss.score >= self.card.score_threshold
            and self.job.is_to_pick(truss.label, truss.details.get("red_share", 0))
            for stem in self._stems_near(truss, capture)
        ]
        return found + [stem for stem in _joined(stems) if stem.score >= threshold]

    def _stems_near(self, truss: Instance, capture: Capture) -> list[Instance]:
        """The region is scaled so that a stem of this truss is as wide as those that the model learnt."""
        x1, y1, x2, y2 = stem_region(truss.box, capture.size_wh)
        if x1 == x2 or y1 == y2:
            return []
        settings, trained = self.job.settings, self.stem_card.preparation
        zoom = settings.stem_width_px / (settings.stem_to_truss * truss_width(truss.box))
        side = min(max(round(zoom * max(x2 - x1, y2 - y1)), MIN_REGION_SIDE_PX), 2 * trained.long_side)
        card = replace(self.stem_card, preparation=replace(trained, long_side=side, short_side=side))
        return [
            replace(stem, mask=Mask(stem.mask.x + x1, stem.mask.y + y1, stem.mask.pixels), soft_mask=None)
            for stem in self._run(
                card, self.stem_network, capture.crop((x1, y1, x2, y2)), card.score_threshold
            )
            if stem.mask
        ]


def _joined(stems: list[Instance]) -> list[Instance]:
    """One instance for each connected piece, since regions overlap."""
    union = Mask.union([stem.mask for stem in stems if stem.mask])
    if not union.area:
        return []
    pieces, _ = ndimage.label(union.pixels, np.ones((3, 3)))
    joined = []
    for number, window in enumerate(ndimage.find_objects(pieces), 1):
        mask = Mask(union.x + window[1].start, union.y + window[0].start, pieces[window] == number)
        best = max((x for x in stems if x.mask and x.mask.overlap(mask)), key=lambda stem: stem.score)
        x1, y1, x2, y2 = map(float, mask.box_xyxy)
        joined.append(replace(best, box=(x1, y1, x2, y2), mask=mask))
    return joined


def predictor_of(models: list[Opened], score_threshold: float | None = None) -> Predictor:
    if len(models) == 1:
        return Predictor(*models[0], score_threshold)
    return TrussAndStem(models[0], models[1], score_threshold)
