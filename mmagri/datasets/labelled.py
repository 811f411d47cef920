"""Labelled samples, from any format, as an MMEngine dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS, TRANSFORMS

from mmagri.card import Preparation
from mmagri.data.samples import Sample
from mmagri.runtime.preparation import extra_planes
from mmagri.scoring.matching import label_region

IGNORED_PIXEL = 255


@DATASETS.register_module()
class LabelledDataset(BaseDataset):
    """Every photo of a split, those without objects and the very small too. The runner gives `samples`."""

    def __init__(self, samples: Sequence[Sample] = (), **settings: Any) -> None:
        self._samples = samples
        super().__init__(**settings)

    def full_init(self) -> None:
        super().full_init()
        self._samples = ()  # BaseDataset now holds them in one buffer, which workers share

    def load_data_list(self) -> list[dict[str, Any]]:
        metainfo = self.metainfo
        return [
            {
                "sample": sample,
                "classes": metainfo["classes"],
                "roles": metainfo.get("roles", {}),
                "img_id": index,
                "img_path": str(sample.path),
                "width": sample.size_wh[0],
                "height": sample.size_wh[1],
            }
            for index, sample in enumerate(self._samples)
        ]

    def get_cat_ids(self, idx: int) -> list[int]:
        info = self.get_data_info(idx)
        return [info["classes"].index(label.name) for label in info["sample"].labels if not label.ignore]


@TRANSFORMS.register_module()
class LoadSample(BaseTransform):
    """Stands in for upstream's `LoadImageFromFile` and `LoadAnnotations`.

    Gives the upright photo with its boxes and, `with_mask`, bitmap masks. With `semantic` it gives a class
    map instead, in which 0 is the background. The `preparation` of a model that reads depth or infrared adds
    `planes`.
    """

    def __init__(
        self,
        with_mask: bool = True,
        semantic: bool = False,
        to_float32: bool = False,
        preparation: dict[str, Any] | None = None,
    ) -> None:
        self.with_mask, self.semantic, self.to_float32 = with_mask, semantic, to_float32
        self.preparation = Preparation(**preparation) if preparation else None

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        # Mosaic and its kin copy `results` many times; they have no use for the sample.
        sample, classes = results.pop("sample"), results.pop("classes")
        results.pop("roles", None)
        if self.preparation:
            capture = sample.capture(self.preparation)
            image, results["planes"] = capture.bgr, extra_planes(capture, self.preparation, sample.size_wh)
        else:
            image = sample.read()
        results["img"] = image.astype(np.float32) if self.to_float32 else image
        results["img_shape"] = results["ori_shape"] = image.shape[:2]
        if self.semantic:
            return results | {"gt_seg_map": class_map(sample, classes), "seg_fields": ["gt_seg_map"]}
        return results | self._objects(sample, classes)

    def _objects(self, sample: Sample, classes: Sequence[str]) -> dict[str, Any]:
        labels = sample.labels
        objects = {
            "gt_bboxes": HorizontalBoxes(
                np.array([label.box_xyxy for label in labels], np.float32).reshape(-1, 4)
            ),
            "gt_bboxes_labels": np.array(
                [0 if x.ignore else classes.index(x.name) for x in labels], np.int64
            ),
            "gt_ignore_flags": np.array([label.ignore for label in labels], bool),
        }
        if self.with_mask:
            masks = [label_region(label).to_full(sample.size_wh).view(np.uint8) for label in labels]
            objects["gt_masks"] = BitmapMasks(masks, sample.size_wh[1], sample.size_wh[0])
        return objects


def class_map(sample: Sample, classes: Sequence[str]) -> np.ndarray:
    """Return a uint8 map (height, width) in which 0 is the background and 255 is ignored."""
    values = [IGNORED_PIXEL if label.ignore else classes.index(label.name) + 1 for label in sample.labels]
    return paint_labels(sample, values, np.uint8)


def paint_labels(sample: Sample, values: Sequence[int], dtype: type) -> np.ndarray:
    """A map (height, width) of each label's value: ignore regions lowest, then small objects over large."""
    painted: np.ndarray = np.zeros(sample.size_wh[::-1], dtype)
    layers = [
        (label.ignore, label_region(label), value) for label, value in zip(sample.labels, values, strict=True)
    ]
    for _, mask, value in sorted(layers, key=lambda layer: (not layer[0], -layer[1].area)):
        x1, y1, x2, y2 = mask.box_xyxy
        painted[y1:y2, x1:x2][mask.pixels] = value
    return painted
