"""The grower's rules for which laterals of a plant to take."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import PositiveInt

from mmagri.card import ModelCard
from mmagri.data.classes import class_key
from mmagri.errors import InputError
from mmagri.jobs.cutting import CutSettings, RobotSettings
from mmagri.jobs.main_stems import MainStem, Up, by_plant, nearest_stem
from mmagri.jobs.placing import refuse
from mmagri.results import Result, Target
from mmagri.roles import BRANCH, LATERAL, MAIN_STEM

NOT_LOWEST = "lowest_laterals: it is higher up its stem"
ABOVE_TRUSS = "below_lowest_truss: it is above its stem's lowest truss"
NO_TRUSS = "below_lowest_truss cannot be kept: no truss of its stem is in view"
ENOUGH_CUTS = "max_cuts_per_plant: its plant has that many cuts already"
NO_BASE = "which end of its stem is the base is not known: see the setting `up`"
NO_STEM = "its main stem is not known"

_TRUSS_WORDS = ("truss", "cluster", "bunch", "peduncle", "rachis", "fruit", "tomato", "果", "番茄")
_TRUSS_REACH = 2.0
"""How far a truss's centre may be from its stem, in lengths of the truss's longer side."""


class DeleafingSettings(CutSettings):
    up: Up | None = None
    """The side of the picture that is up. None takes the robot's z axis, where the camera has a pose."""
    lowest_laterals: PositiveInt | None = None
    below_lowest_truss: bool = False
    truss_classes: list[str] | None = None
    """None takes the classes whose names say that they are fruit or its stalk."""
    max_cuts_per_plant: PositiveInt | None = None


ROBOT_RULES = {*DeleafingSettings.model_fields} - {*CutSettings.model_fields} | {*RobotSettings.model_fields}
"""The settings that choose among right targets. Scoring stops before them."""


class DeleafingRules:
    """Raises InputError if the settings need a class that the model lacks."""

    def __init__(self, settings: DeleafingSettings, card: ModelCard) -> None:
        self.settings, self.card = settings, card
        self.truss_classes = settings.truss_classes or list(filter(self._is_truss_by_name, card.classes))
        is_lacking = settings.below_lowest_truss and not self.truss_classes
        if is_lacking or not set(self.truss_classes) <= set(card.classes):
            raise InputError(
                "below_lowest_truss needs a model that finds trusses or fruit. Name them in truss_classes, "
                f"from this model's classes: {', '.join(card.classes)}."
            )

    def choose_cuts(self, result: Result, find_stems: Callable[[], Sequence[MainStem]]) -> Result:
        """Keep the cuts that the grower wants. The main stems are only found if a rule needs them."""
        settings = self.settings
        if settings.lowest_laterals is not None:
            result = refuse(result, self._reason_by_rank)
        if settings.below_lowest_truss and result.targets:
            stems = find_stems()
            lowest_px = self._lowest_trusses(result, stems)
            result = refuse(result, lambda cut: _reason_by_truss(cut, stems, lowest_px))
        if settings.max_cuts_per_plant is not None:
            result = _limit_cuts(result, settings.max_cuts_per_plant)
        return result

    def _is_truss_by_name(self, name: str) -> bool:
        is_stalk = dict(self.card.roles).get(name) in (MAIN_STEM, LATERAL, BRANCH)
        return not is_stalk and any(word in class_key(name) for word in _TRUSS_WORDS)

    def _reason_by_rank(self, cut: Target) -> str | None:
        if not cut.details.get("rank_from_base"):
            return f"lowest_laterals cannot be kept: {NO_BASE}"
        return NOT_LOWEST if cut.details["rank"] > self.settings.lowest_laterals else None

    def _lowest_trusses(self, result: Result, stems: Sequence[MainStem]) -> dict[int, float]:
        """For each stem that has a truss: how far along it the lowest one hangs, in pixels.

        A faint truss can lower that limit, but it takes a sure one to allow any cut.
        """
        lowest_px: dict[int, float] = {}
        with_sure_truss = set()
        for truss in result.instances:
            if not stems or truss.label not in self.truss_classes:
                continue
            first, last = np.reshape(truss.box, (2, 2))
            stem, along_px, gap_px = nearest_stem(stems, (first + last) / 2)
            if gap_px < _TRUSS_REACH * (last - first).max():
                lowest_px[stem.instance] = min(along_px, lowest_px.get(stem.instance, np.inf))
                if truss.score >= self.card.score_threshold:
                    with_sure_truss.add(stem.instance)
        return {stem: lowest_px[stem] for stem in with_sure_truss}


def _reason_by_truss(cut: Target, stems: Sequence[MainStem], lowest_px: dict[int, float]) -> str | None:
    if not cut.details.get("rank_from_base"):
        return f"below_lowest_truss cannot be kept: {NO_BASE}"
    stem, along_px, _ = nearest_stem(stems, np.array(cut.junction))
    if stem.instance not in lowest_px:
        return NO_TRUSS
    return ABOVE_TRUSS if along_px >= lowest_px[stem.instance] else None


def _limit_cuts(result: Result, most: int) -> Result:
    """Keep the first cuts of each stem, by rank."""
    seen: Counter[int] = Counter()

    def reason_against(cut: Target) -> str | None:
        if "main_stem" not in cut.details:
            return f"max_cuts_per_plant cannot be kept: {NO_STEM}"
        seen[cut.details["main_stem"]] += 1
        return ENOUGH_CUTS if seen[cut.details["main_stem"]] > most else None

    ranked = [cut for plant in by_plant(result.targets) for cut in plant]
    return refuse(replace(result, targets=ranked), reason_against)
