"""The places to cut that a photo's labels give, which the plant model learns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.geometry.centre_line import centre_pixels
from mmagri.geometry.picking.peduncles import link_trusses, peduncle_base
from mmagri.geometry.pruning.branch import image_scale
from mmagri.masks import Mask
from mmagri.roles import MAIN_STEM, PEDUNCLE, RACHIS, TRUSS_ROLES
from mmagri.scoring.matching import label_region
from mmagri.scoring.plants import contact_gap_px, find_contacts, read_plant

LATERAL_STUB_PX, PEDUNCLE_STUB_PX = 22, 32
"""From the junction to the cut, in a photo whose long side is 960 px. A real stalk flares into its stem."""
_CLEAR_PX = 5

Xy = tuple[float, float]


@dataclass(frozen=True)
class CutSite:
    name: str
    """The class of the stalk."""
    xy: Xy
    junction_xy: Xy
    truss_xy: Xy | None = None
    """For a peduncle, the centre of its truss."""


def find_cut_sites(sample: Sample, roles: Mapping[str, str]) -> list[CutSite]:
    """Return a site on each lateral and peduncle, and on each rachis that starts on a main stem.

    The last is never cut. It is the stalk of a harvested or flowering truss, which a network takes for a
    lateral or a peduncle unless it learns it apart. What the labels do not state follows from their masks.
    """
    scale = image_scale(sample.size_wh)
    plant = read_plant(sample, roles)
    sites = []
    for point in plant.points:
        xy = _point_along(point.lateral, point.xy, LATERAL_STUB_PX * scale, plant.stems)
        sites.append(CutSite(point.name, xy, point.xy))
    for peduncle, base_xy, truss_box in _linked_peduncles(sample, roles):
        xy = _point_along(label_region(peduncle), base_xy, PEDUNCLE_STUB_PX * scale, plant.stems)
        x1, y1, x2, y2 = truss_box
        sites.append(CutSite(peduncle.name, xy, base_xy, ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2)))
    gap_px = contact_gap_px(sample.size_wh)
    for rachis in _stalks_with_role(sample, roles, RACHIS):
        mask = label_region(rachis)
        if start_xy := _stated_start(rachis):
            is_on_stem = any(stem.distance_to(start_xy) <= 2 * gap_px for stem in plant.stems)
            bases_xy = [start_xy] if is_on_stem else []
        else:
            bases_xy = find_contacts(mask, plant.stems, gap_px)
        sites += [
            CutSite(rachis.name, _point_along(mask, xy, LATERAL_STUB_PX * scale, plant.stems), xy)
            for xy in bases_xy
        ]
    return sites


def _linked_peduncles(sample: Sample, roles: Mapping[str, str]) -> list[tuple[Label, Xy, tuple[float, ...]]]:
    """Return each peduncle that carries a truss, with its base and the truss's box."""
    peduncles = _stalks_with_role(sample, roles, PEDUNCLE)
    masks = [label_region(peduncle) for peduncle in peduncles]
    rachises = [label_region(label) for label in _stalks_with_role(sample, roles, RACHIS)]
    main_stems = [label_region(label) for label in _stalks_with_role(sample, roles, MAIN_STEM)]
    truss_boxes: dict[int, tuple[float, ...]] = {}
    for index, peduncle in enumerate(peduncles):
        if peduncle.truss_box_xyxy:
            truss_boxes[index] = peduncle.truss_box_xyxy
    if not truss_boxes:
        boxes = [x.box_xyxy for x in sample.labels if not x.ignore and roles.get(x.name) in TRUSS_ROLES]
        links = link_trusses(masks, rachises, main_stems, boxes)
        truss_boxes = {peduncle: boxes[truss] for truss, peduncle in links.items()}
    linked = []
    for index, box in truss_boxes.items():
        base_xy = _stated_start(peduncles[index]) or peduncle_base(masks[index], box, main_stems)
        linked.append((peduncles[index], base_xy, box))
    return linked


def _stalks_with_role(sample: Sample, roles: Mapping[str, str], role: str) -> list[Label]:
    labels = [label for label in sample.labels if not label.ignore and roles.get(label.name) == role]
    return [label for label in labels if label_region(label).area]


def _stated_start(stalk: Label) -> Xy | None:
    """A centre line is drawn from the stalk's base."""
    if not stalk.centre_lines:
        return None
    x, y, _ = stalk.centre_lines[0][0].tolist()
    return x, y


def _point_along(stalk: Mask, base_xy: Xy, stub_px: float, main_stems: Sequence[Mask]) -> Xy:
    """Return the point of the stalk's middle that is `stub_px` from its base, or half-way on a short one.

    Where the stalk passes a main stem there, the point moves on until it is clear.
    """
    pixels_xy = centre_pixels(stalk)
    distances = np.linalg.norm(pixels_xy - base_xy, axis=1)
    misses = np.abs(distances - min(stub_px, distances.max() / 2))
    nearest_first = pixels_xy[misses.argsort()].tolist()
    clear = (xy for xy in nearest_first if not any(stem.is_near(xy, _CLEAR_PX) for stem in main_stems))
    x, y = next(clear, nearest_first[0])
    return x, y
