"""FieldNet's loading and augmentation. Objects travel as one map of ids, so their number costs nothing."""

from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmagri.card import Preparation, fitted_size
from mmagri.data.samples import Sample
from mmagri.datasets.cache import DiskCache
from mmagri.datasets.labelled import paint_labels
from mmagri.runtime.preparation import extra_planes, resize_photo

IGNORED_ID = np.iinfo(np.uint16).max
# ImageNet's mean in BGR: what zero padding looks like before normalisation.
PADDING_BGR = (104, 116, 124)


def generator() -> np.random.Generator:
    """Draws from torch's stream, which MMEngine seeds for the run and for each worker."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


@TRANSFORMS.register_module()
class LoadIdMap(BaseTransform):
    """Gives `img` at the size the model sees, `ids` (uint16, 0 for none), `id_labels` and `id_boxes`.

    The first `cache_mb` megabytes of photos stay decoded. The runner gives the two sides, and for a model
    that reads depth or infrared its whole `preparation`, which adds `planes`.
    """

    def __init__(
        self, long_side: int, short_side: int, cache_mb: int = 1024, preparation: dict[str, Any] | None = None
    ) -> None:
        self.long_side, self.short_side = long_side, short_side
        self.preparation = Preparation(**preparation) if preparation else None
        self._cache = DiskCache(cache_mb)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        sample, classes = results["sample"], results["classes"]
        maps = self._cache.get(sample.name) or self._load(results)
        labels = [0] + [0 if label.ignore else classes.index(label.name) for label in sample.labels]
        boxes = np.array([(0, 0, 0, 0), *(label.box_xyxy for label in sample.labels)], np.float32)
        scored = [False, *(not label.ignore for label in sample.labels)]
        boxes *= np.outer(scored, np.tile(np.divide(maps["ids"].shape[::-1], sample.size_wh), 2))
        by_id = {"id_labels": np.array(labels), "id_boxes": boxes}
        return {**maps, "class_count": len(classes), **by_id}

    def paint(self, sample: Sample) -> np.ndarray:
        """Return `ids` at the photo's own size."""
        values = [IGNORED_ID if label.ignore else number for number, label in enumerate(sample.labels, 1)]
        return paint_labels(sample, values, np.uint16)

    def label_maps(self, results: dict[str, Any], size_wh: tuple[int, int]) -> dict[str, np.ndarray]:
        """Return what the labels of `results["sample"]` give at this size. It is cached with the photo."""
        return {
            "ids": cv2.resize(self.paint(results["sample"]), size_wh, interpolation=cv2.INTER_NEAREST_EXACT)
        }

    def _load(self, results: dict[str, Any]) -> dict[str, np.ndarray]:
        sample = results["sample"]
        size_wh = fitted_size(sample.size_wh, self.long_side, self.short_side)
        if self.preparation:
            capture = sample.capture(self.preparation)
            bgr, maps = capture.bgr, {"planes": extra_planes(capture, self.preparation, size_wh)}
        else:
            bgr, maps = sample.read(), {}
        maps |= {"img": resize_photo(bgr, size_wh), **self.label_maps(results, size_wh)}
        self._cache.put(sample.name, maps)
        return maps


@TRANSFORMS.register_module()
class RandomView(BaseTransform):
    """Scale, stretch, turn, mirror and crop `img`, `ids` and any `planes` in one warp.

    A share `on_object` of the views is aimed at one of any `sites_xy`, or else at a random object, so that
    small and rare ones are seen.
    A share `any_side_up` of them gets a random number of quarter turns, which keep a box exact.
    """

    needs_tracing = False

    def __init__(
        self,
        size_wh: tuple[int, int],
        scale: tuple[float, float] = (0.6, 1.25),
        stretch: float = 1.15,
        max_degrees: float = 15.0,
        on_object: float = 0.5,
        any_side_up: float = 0.0,
    ) -> None:
        if any(side % 32 for side in size_wh):
            raise ValueError(f"RandomView's sides must be multiples of 32, not {size_wh}")
        self.size_wh, self.scale, self.stretch = tuple(size_wh), scale, stretch
        self.max_degrees, self.on_object, self.any_side_up = max_degrees, on_object, any_side_up

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        random = generator()
        degrees = 90 * random.integers(4) if random.random() < self.any_side_up else 0
        turn = cv2.getRotationMatrix2D((0, 0), float(degrees), 1)[:, :2]
        pose = np.diag([random.choice([-1, 1]), 1]) @ turn
        scale = np.exp(random.uniform(*np.log(self.scale)))
        stretch = self.stretch ** random.uniform(-0.5, 0.5)
        turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-1, 1) * self.max_degrees, scale)[:, :2]
        linear = np.diag([stretch, 1 / stretch]) @ turn @ pose
        reach = np.divide(self.size_wh, 2 * np.sqrt(abs(np.linalg.det(linear))))
        centre = self._centre(results, reach, random)
        warp = np.column_stack([linear, np.divide(self.size_wh, 2) - linear @ centre])
        results["img"] = cv2.warpAffine(results["img"], warp, self.size_wh, borderValue=PADDING_BGR)
        results["ids"] = cv2.warpAffine(results["ids"], warp, self.size_wh, flags=cv2.INTER_NEAREST)
        if "planes" in results:
            planes = cv2.warpAffine(results["planes"], warp, self.size_wh, flags=cv2.INTER_NEAREST)
            results["planes"] = np.atleast_3d(planes)
        if "sites_xy" in results:
            results["sites_xy"] = results["sites_xy"] @ linear.T + warp[:, 2]
        results["id_boxes"] = _warp_boxes(results["id_boxes"], warp)
        return results

    def _centre(self, results: dict[str, Any], reach: np.ndarray, random: np.random.Generator) -> np.ndarray:
        ids, id_count = results["ids"], len(results["id_labels"])
        size = np.array(ids.shape[::-1])
        centre = random.uniform(0, size)
        if id_count > 1 and random.random() < self.on_object:
            if len(results.get("sites_xy", ())):
                aims_xy, weights = results["sites_xy"][:, 0], results["site_weights"]
                chances = weights / weights.sum()
            else:
                aims_xy = 2 * np.argwhere(ids[::2, ::2] == random.integers(1, id_count))[:, ::-1]
                chances = None
            if len(aims_xy):
                centre = random.choice(aims_xy, p=chances) + random.uniform(-0.7, 0.7, 2) * reach
        # Padding teaches nothing, so a view may only just pass the photo's edge.
        margin = np.minimum(0.9 * reach, size / 2)
        return centre.clip(margin, size - margin)


def _warp_boxes(boxes_xyxy: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """As the ellipses inside them: the box of a turned box grows, and that of a turned fruit does not."""
    corners = boxes_xyxy.reshape(-1, 2, 2)
    centres = (corners.mean(axis=1) - 0.5) @ warp[:, :2].T + warp[:, 2] + 0.5
    halves = np.sqrt(((corners[:, 1] - corners[:, 0]) / 2) ** 2 @ warp[:, :2].T ** 2)
    return np.hstack([centres - halves, centres + halves]).astype(np.float32)


@TRANSFORMS.register_module()
class RandomLight(BaseTransform):
    """Exposure, contrast, saturation and white balance, in one matrix. Hue tells ripeness, and stays."""

    needs_tracing = False

    def __init__(
        self, exposure: float = 1.35, contrast: float = 1.25, saturation: float = 1.25, tint: float = 1.04
    ) -> None:
        self.limits = np.array([exposure, contrast, saturation, tint, tint, tint])

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        exposure, contrast, saturation, *tint = self.limits ** generator().uniform(-1, 1, 6)
        mix = saturation * np.eye(3) + (1 - saturation) / 3
        gain = exposure * contrast * np.diag(tint) @ mix
        results["img"] = cv2.transform(results["img"], np.column_stack([gain, [110 * (1 - contrast)] * 3]))
        return results


@TRANSFORMS.register_module()
class RandomCameraFlaws(BaseTransform):
    """Blur, sensor noise and JPEG compression, each with the chance `prob`.

    The limits are a Gaussian's deviation in pixels, the noise's in grey levels, and a JPEG quality.
    """

    needs_tracing = False

    def __init__(
        self, prob: float = 0.2, max_blur_px: float = 1.2, max_noise: float = 7.0, min_quality: int = 50
    ) -> None:
        self.prob, self.min_quality = prob, min_quality
        self.max_blur_px, self.max_noise = max_blur_px, max_noise

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        random, bgr = generator(), results["img"]
        if random.random() < self.prob:
            bgr = cv2.GaussianBlur(bgr, (0, 0), self.max_blur_px * random.uniform(0.25, 1))
        if random.random() < self.prob:
            noise = random.standard_normal(bgr.shape, np.float32) * random.uniform(0, self.max_noise)
            bgr = cv2.add(bgr, noise, dtype=cv2.CV_8U)
        if random.random() < self.prob:
            quality = int(random.integers(self.min_quality, 100))
            _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
            bgr = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        return results | {"img": bgr}
