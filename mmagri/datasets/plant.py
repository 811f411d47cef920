"""Loading and targets for FieldNet's plant form, which learns from masks and boxes together."""

from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import TRANSFORMS

from mmagri.data.samples import Sample
from mmagri.datasets.field import IGNORED_ID, LoadIdMap, generator
from mmagri.datasets.field_targets import GAUSSIAN_FOOT, PackBoxTargets
from mmagri.geometry.outline import Outline
from mmagri.models.heads.cut_points import JUNCTION_UNIT_PX, TRUSS_UNIT_PX
from mmagri.roles import LATERAL
from mmagri.runtime.fieldnet.peaks import PEAK_SIGMA_PX, POINT_CELL_PX
from mmagri.scoring.cut_sites import find_cut_sites
from mmagri.scoring.matching import label_region

LARGE_SHARE = 0.01
"""A stalk that covers less of the photo than this weighs more in the loss."""
MAX_WEIGHT = 3.0
SITE_GAIN, MOST_SITES = 0.4, 7
"""Each place to cut, up to so many, makes a photo this much likelier to be drawn than one with none."""
JUNCTION_CELLS = 20
LEAST_HEAT = 0.01
TANGLE_CLASSES = 2
"""Crowds of this many classes in one place do not say what is there."""


@TRANSFORMS.register_module()
class LoadPlantMap(LoadIdMap):
    """As `LoadIdMap`, but `ids` holds the masks alone, and `id_boxes` the labels that are boxes alone.

    A crowd of one class teaches that class. `sites_xy` (n, 3, 2) has a row for each place to cut: its point,
    its junction, and its truss's centre or NaN. `site_labels` are their classes.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:  # type: ignore[override]
        sample, classes = results["sample"], results["classes"]
        loaded = super().transform(results)
        # Laterals are the rarer sites, and the harder to learn.
        is_lateral = [results["roles"].get(classes[label]) == LATERAL for label in loaded["site_labels"]]
        loaded["site_weights"] = 1.0 + np.array(is_lateral)
        if generator().uniform(0, 1 + MOST_SITES * SITE_GAIN) > 1 + SITE_GAIN * loaded["site_weights"].sum():
            return None  # the dataset then draws another photo
        is_box = [False, *(label.rle is None for label in sample.labels)]
        loaded["id_boxes"] *= np.array(is_box)[:, None]
        loaded["id_labels"] = np.array([0, *(classes.index(x.name) if x.name else 0 for x in sample.labels)])
        areas = np.bincount(loaded["ids"][::2, ::2].ravel(), minlength=len(is_box))
        large_area = LARGE_SHARE * areas.sum()
        loaded["id_weights"] = np.sqrt(large_area / (areas[: len(is_box)] + 1)).clip(1, MAX_WEIGHT)
        return loaded

    def label_maps(self, results: dict[str, Any], size_wh: tuple[int, int]) -> dict[str, np.ndarray]:
        sample = results["sample"]
        sites = find_cut_sites(sample, results["roles"])
        points_xy = [(site.xy, site.junction_xy, site.truss_xy or (np.nan, np.nan)) for site in sites]
        sites_xy = (np.reshape(points_xy, (-1, 3, 2)) + 0.5) * np.divide(size_wh, sample.size_wh) - 0.5
        site_labels = np.array([results["classes"].index(site.name) for site in sites], int)
        return super().label_maps(results, size_wh) | {"sites_xy": sites_xy, "site_labels": site_labels}

    def paint(self, sample: Sample) -> np.ndarray:
        """Crowds lie lowest, and thick stalks over thin ones: a lateral's label may start inside its stem."""
        ids = np.zeros(sample.size_wh[::-1], np.uint16)
        crowds: dict[str, np.ndarray] = {}
        stalks = []
        for number, label in enumerate(sample.labels, 1):
            mask = label_region(label)
            has_outline = label.rle is not None
            if label.ignore:
                # A box round a crowd does not say which pixels are of its class, so it is left out too.
                name = label.name if has_outline else ""
                crowds[name] = crowds.get(name, False) | mask.to_full(sample.size_wh)
            if has_outline and mask.area:
                stalks.append((not label.ignore, Outline(mask).width, number, mask))
        for _, _, number, mask in sorted(stalks):
            x1, y1, x2, y2 = mask.box_xyxy
            ids[y1:y2, x1:x2][mask.pixels] = number
        doubt = sum(pixels * (1 if name else TANGLE_CLASSES) for name, pixels in crowds.items())
        is_scored = np.array([False, *(not label.ignore for label in sample.labels)])
        ids[(doubt >= TANGLE_CLASSES) & ~is_scored[ids]] = IGNORED_ID
        return ids


@TRANSFORMS.register_module()
class PackPlantTargets(PackBoxTargets):
    """What `FieldPlantHead` learns: the boxes' maps, the class map at stride 2, and the cut points' maps.

    In `labels`, 0 is the background. `pixel_weight` is 0 on ignore regions, and greatest where cuts are made.
    `point_heatmap` has a Gaussian on each site. A false peak on a stalk of another
    class is a harmful cut, so `point_weight` is `harm_weight` there.
    """

    keeps_boxes_whole = True  # or the views, which are smaller than a near truss, teach a box for each part

    def __init__(self, harm_weight: float = 2.0) -> None:
        self.harm_weight = harm_weight

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        ids = results["ids"][::2, ::2]
        is_ignored = ids == IGNORED_ID
        ids = np.where(is_ignored, 0, ids)
        labels = np.where(ids > 0, results["id_labels"][ids] + 1, 0)
        near_site = np.zeros(ids.shape, np.uint8)
        for x, y in np.rint(results["sites_xy"][:, 0] / 2).astype(int).tolist():
            cv2.circle(near_site, (x, y), JUNCTION_CELLS, 1, cv2.FILLED)
        weight = np.where(ids > 0, results["id_weights"][ids], 1) * (1 + near_site) * ~is_ignored
        targets = {"labels": labels, "pixel_weight": weight.astype(np.float32)}
        targets |= self._point_targets(results, labels[1::2, 1::2], is_ignored[1::2, 1::2])
        packed = super().transform(results)
        packed["data_samples"] |= {name: torch.from_numpy(target) for name, target in targets.items()}
        return packed

    def _point_targets(
        self, results: dict[str, Any], labels: np.ndarray, is_ignored: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the maps that `CutPointHead` learns. `labels` and `is_ignored` have its cells."""
        cells_xy = POINT_CELL_PX * (np.indices(labels.shape, np.float32)[::-1] + 0.5) - 0.5
        classes = np.arange(1, results["class_count"] + 1)[:, None, None]
        is_other_stalk = (labels > 0) & (labels != classes)
        weight = np.where(is_other_stalk, self.harm_weight, 1).astype(np.float32) * ~is_ignored
        heatmap = np.zeros_like(weight)
        offsets, offset_weight = np.zeros((2, 4, *labels.shape), np.float32)
        view_wh = results["ids"].shape[::-1]
        for label, site_xy in zip(results["site_labels"], results["sites_xy"], strict=True):
            to_point, to_junction, to_truss = site_xy[:, :, None, None].astype(np.float32) - cells_xy
            gaussian = np.exp(-0.5 * (to_point**2).sum(axis=0) / PEAK_SIGMA_PX**2)
            gaussian[gaussian < LEAST_HEAT] = 0
            on_peak = gaussian > GAUSSIAN_FOOT
            has_truss = np.isfinite(site_xy[2]).all()
            shows_junction = ((site_xy[1] >= 0) & (site_xy[1] < view_wh)).all()
            # A lateral whose base is out of view has no place to cut. A peduncle is known by its truss.
            if not (shows_junction or has_truss):
                continue
            own = on_peak & (gaussian > heatmap.max(axis=0))
            offsets[:2, own] = to_junction[:, own] / JUNCTION_UNIT_PX
            offset_weight[:2, own] = gaussian[own]
            offsets[2:, own] = to_truss[:, own] / TRUSS_UNIT_PX if has_truss else 0
            offset_weight[2:, own] = gaussian[own] * has_truss
            heatmap[label] = np.maximum(heatmap[label], gaussian)
        return {
            "point_heatmap": heatmap,
            "point_weight": weight,
            "point_offsets": offsets,
            "offset_weight": offset_weight,
        }
