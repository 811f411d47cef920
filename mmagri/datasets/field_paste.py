"""Copy-paste for FieldNet's views, which makes small and half-hidden objects common."""

from collections import deque
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmagri.datasets.field import IGNORED_ID, generator

REMEMBERED_VIEWS = 32
MIN_PASTED_PX = 16


@TRANSFORMS.register_module()
class PasteObjects(BaseTransform):
    """Pastes the objects of `count` earlier views into this one, each view shrunk by a factor in `scale`.

    A view's objects move together, so that touching ones keep their true seams. A share `behind` of the views
    goes behind this one's own objects, and the rest in front. It needs masks, and follows `RandomView`.
    A view with depth or infrared is left alone, since a pasted object has no true distance.
    """

    needs_tracing = False

    def __init__(self, count: int = 1, scale: tuple[float, float] = (0.5, 1.0), behind: float = 0.7) -> None:
        self.count, self.scale, self.behind = count, scale, behind
        self._views: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=REMEMBERED_VIEWS)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if "planes" in results:
            return results
        results.pop("id_boxes", None)  # they lack the pasted objects, so no box head may learn from them
        random = generator()
        ids = np.where(results["ids"] == IGNORED_ID, np.uint16(0), results["ids"])
        own = results["img"].copy(), ids, results["id_labels"]
        for _ in range(min(self.count, len(self._views))):
            self._paste(results, *self._views[random.integers(len(self._views))], random)
        if ids.any():
            self._views.append(own)
        return results

    def _paste(
        self,
        results: dict[str, Any],
        image: np.ndarray,
        ids: np.ndarray,
        labels: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        scale = np.exp(random.uniform(*np.log(self.scale)))
        width, height = size_wh = [round(scale * side) for side in ids.shape[::-1]]
        image = cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA)
        ids = cv2.resize(ids, size_wh, interpolation=cv2.INTER_NEAREST_EXACT)
        top, left = random.integers(np.subtract(results["ids"].shape, ids.shape) + 1)
        window = np.s_[top : top + height, left : left + width]
        shown = ids > 0
        if random.random() < self.behind:
            shown &= results["ids"][window] == 0
        areas = np.bincount(ids[shown], minlength=len(labels))
        shown &= areas[ids.astype(int)] >= MIN_PASTED_PX
        # A hard edge would give the pasted objects away.
        share = cv2.GaussianBlur(shown.astype(np.float32), (3, 3), 0.6)
        results["img"][window] = cv2.blendLinear(image, results["img"][window], share, 1 - share)
        results["ids"][window][shown] = ids[shown] + len(results["id_labels"])
        results["id_labels"] = np.concatenate([results["id_labels"], labels])
