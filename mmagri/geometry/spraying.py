"""From crowns to the stretches of the row along which each nozzle is open.

The camera looks sideways at the row, level. The row runs along the image's x axis, and each nozzle of the
upright boom wets one band of image rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator
from scipy import ndimage
from typing_extensions import Self

from mmagri.masks import Mask
from mmagri.settings import Settings, Share, between

_TIMING_SETTINGS = ("nozzles", "view_height_m", "speed_m_s", "travel", "camera_lead_m")

Margin = Annotated[float, between(0, 100)]
Flow = Annotated[float, between(0, 10)]


class FormSettings(Settings):
    """What one form of tree has in place of the boom's own values."""

    min_coverage: Share | None = None
    margin_m: Margin | None = None
    flow: Flow | None = None


class Boom(Settings):
    """The sprayer, as docs/spraying.md describes it. Nozzle 0 is the lowest, or the first of `bands_m`."""

    nozzles: Annotated[int, between(1, 256)] = 8
    bands_m: list[tuple[float, float]] | None = None
    """Each nozzle's (bottom, top) above the frame's lower edge. By default they share the frame evenly."""
    view_height_m: Annotated[float, between(0.01, 1000)] = 3.0
    """What the frame's height spans at the row."""
    min_coverage: Share = 0.05
    margin_m: Margin = 0.0
    flow: Flow = 1.0
    forms: dict[str, FormSettings] = Field(default_factory=dict)
    speed_m_s: Annotated[float, between(0.01, 100)] = 1.0
    valve_delay_s: Annotated[float, between(0, 10)] = 0.05
    min_switch_s: Annotated[float, between(0, 10)] = 0.05
    """The shortest time for which a valve can stay open, or shut."""
    travel: Literal["left", "right"] = "right"
    """The side of the image that the machine drives towards."""
    camera_lead_m: Annotated[float, between(-100, 100)] = 2.5
    """How far the camera is ahead of the nozzles."""

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        if self.bands_m is None:
            return self
        for bottom, top in self.bands_m:
            if not (bottom < top and top > 0 and bottom < self.view_height_m):
                raise ValueError("each of bands_m must be [bottom, top], and reach into view_height_m")
        if len(self.bands_m) != self.nozzles:
            raise ValueError(f"bands_m has {len(self.bands_m)} bands, but nozzles is {self.nozzles}")
        return self

    @property
    def unstated(self) -> list[str]:
        """The settings that valve times rest on, and that have only their defaults."""
        return [name for name in _TIMING_SETTINGS if name not in self.model_fields_set]

    def for_form(self, form: str) -> Self:
        return self.model_copy(update=self.forms.get(form, FormSettings()).model_dump(exclude_none=True))

    def band_rows(self, height_px: int) -> list[tuple[int, int]]:
        """Each nozzle's first image row, and the row after its last."""
        bands = self.bands_m or list(pairwise(np.linspace(0, self.view_height_m, self.nozzles + 1)))
        rows = np.rint(height_px * (1 - np.array(bands) / self.view_height_m)).clip(0, height_px)
        return [(int(top), int(bottom)) for bottom, top in rows]

    def command_time(self, x: float, size_wh: tuple[int, int]) -> float:
        """Seconds after the frame's capture at which to command a valve, for it to switch at column `x`."""
        ahead_px = (x - size_wh[0] / 2) * (1 if self.travel == "right" else -1)
        ahead_m = ahead_px * self.view_height_m / size_wh[1] + self.camera_lead_m
        return ahead_m / self.speed_m_s - self.valve_delay_s


@dataclass(frozen=True)
class SprayPlan:
    band_rows: list[tuple[int, int]]
    flow: np.ndarray
    """(nozzles, width): each nozzle's flow at each image column, 0 where it is shut."""

    @property
    def saved(self) -> float:
        """The share of the liquid saved, against all nozzles open throughout at a flow of 1."""
        return 1 - float(self.flow.mean())

    def openings(self, nozzle: int) -> list[tuple[int, int, float]]:
        """From left to right: the first column, the column after the last, and the flow."""
        flow = self.flow[nozzle]
        edges = np.flatnonzero(np.diff(flow, prepend=0, append=0)).tolist()
        return [(start, end, float(flow[start])) for start, end in pairwise(edges) if flow[start]]

    def nozzles_reaching(self, mask: Mask) -> list[int]:
        left, right = np.clip(mask.box_xyxy[::2], 0, self.flow.shape[1]).tolist()
        return [
            nozzle
            for nozzle, (top, bottom) in enumerate(self.band_rows)
            if (
                mask.window((left, top, right, bottom)).any(axis=0) & (self.flow[nozzle, left:right] > 0)
            ).any()
        ]

    def wetted(self, mask: Mask) -> int:
        """How many of the mask's pixels an open nozzle reaches."""
        _, y1, _, y2 = mask.box_xyxy
        pixels = mask.window((0, y1, self.flow.shape[1], y2))
        wet = np.zeros_like(pixels)
        for (top, bottom), flow in zip(self.band_rows, self.flow, strict=True):
            wet[max(top - y1, 0) : max(bottom - y1, 0)] |= flow > 0
        return int(np.count_nonzero(wet & pixels))


def plan_spray(crowns: Sequence[tuple[str, Mask]], size_wh: tuple[int, int], boom: Boom) -> SprayPlan:
    """Plan the openings for `crowns`, which are (form, mask) pairs.

    A nozzle is wanted where crown fills `min_coverage` of its band. It stays open across a hole, and drops an
    opening, that is shorter than the way driven in `min_switch_s`. No nozzle opens farther than `margin_m`
    from a column with a crown. Where forms meet, the greater flow wins.
    """
    px_per_m = size_wh[1] / boom.view_height_m
    bands = boom.band_rows(size_wh[1])
    switch_px = math.ceil(min(boom.speed_m_s * boom.min_switch_s * px_per_m, size_wh[0])) | 1
    by_form = {form: Mask.union([mask for name, mask in crowns if name == form]) for form in dict(crowns)}
    canopy = _band_shares(Mask.union(list(by_form.values())), bands, size_wh[0])
    coverage = ndimage.uniform_filter1d(canopy, switch_px, mode="nearest")
    flow = np.zeros(canopy.shape)
    gaps = np.ones(size_wh[0], bool)
    for form, mask in by_form.items():
        own = boom.for_form(form)
        present = _band_shares(mask, bands, size_wh[0]) > 0
        reach_px = 2 * round(min(own.margin_m * px_per_m, size_wh[0])) + 1
        wanted = present & (coverage >= own.min_coverage - 1e-9)
        flow = np.maximum(flow, own.flow * ndimage.maximum_filter1d(wanted, reach_px))
        if own.flow:
            gaps &= ~ndimage.maximum_filter1d(present.any(axis=0), reach_px)
    # A valve cannot follow what is shorter than `switch_px`. It sprays through such a hole in a crown, shuts
    # for longer at such a gap between crowns, and does not open for such a speck.
    flow = ndimage.grey_closing(flow, (1, switch_px), mode="nearest")
    narrow = gaps & ~ndimage.grey_opening(gaps, switch_px, mode="nearest")
    flow[:, gaps | ndimage.maximum_filter1d(narrow, switch_px)] = 0
    return SprayPlan(bands, ndimage.grey_opening(flow, (1, switch_px), mode="nearest"))


def _band_shares(mask: Mask, bands: Sequence[tuple[int, int]], width_px: int) -> np.ndarray:
    """(bands, width): the share of each column of each band that the mask covers."""
    return np.array(
        [mask.window((0, top, width_px, bottom)).sum(axis=0) / max(bottom - top, 1) for top, bottom in bands]
    )
