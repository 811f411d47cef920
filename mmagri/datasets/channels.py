"""Depth and infrared through a training pipeline.

Upstream's transforms take three channels, blend neighbouring pixels and pad with grey. So the other channels
travel beside `img` as `planes`, already normalised, and join it only in the last step.
"""

import copy
import random
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmagri.card import Preparation
from mmagri.runtime.preparation import TIE_PX

# Above any padding value, and low enough for float32 to keep whole numbers through a resize.
_FIRST_MARK, _MARKS = 1000, 4096


@TRANSFORMS.register_module(name=["MoveChannels", "MoveChannelsUntilSwitch"])
class MoveChannels(BaseTransform):
    """Runs a geometric `step`, and moves `planes` as it moves `img`. Whatever it pads becomes 0.

    The step runs a second time, with the same random draws, on a picture whose pixels hold their own
    coordinates and a mark of their photo. That tells where each new pixel came from, in a mosaic too, and the
    planes take the values of the nearest one. The second name is for hooks that skip steps by their type.
    """

    needs_tracing = False

    def __init__(self, step: dict[str, Any]) -> None:
        self.step, self._tracer = TRANSFORMS.build(step), TRANSFORMS.build(step)
        self._traced = 0

    @property
    def get_indexes(self) -> Any:
        """Exists only where the step's does, since MultiImageMixDataset then gives it more photos."""
        return self.step.get_indexes

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        twin = self._twin(results)
        sources = [twin, *twin.get("mix_results", ()), *getattr(self._tracer, "results_cache", ())]
        planes_by_mark = {source["mark"]: source["planes"] for source in sources}
        planes = twin["planes"]
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        traced = self._tracer(twin)
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
        moved = self.step(results)
        if moved is not None:
            moved["planes"] = _gather(traced["img"], planes_by_mark, planes.shape[2])
        return moved

    def _twin(self, results: dict[str, Any]) -> dict[str, Any]:
        """Takes `planes` out of `results`. Masks are left behind: they are slow, and steer no step."""
        twin = {
            k: copy.deepcopy(v)
            for k, v in results.items()
            if k not in ("img", "planes", "gt_masks", "mix_results")
        }
        twin["planes"], twin["mark"] = results.pop("planes"), _FIRST_MARK + self._traced % _MARKS
        self._traced += 1
        height, width = results["img"].shape[:2]
        twin["img"] = grid = np.full((height, width, 3), twin["mark"], np.float32)
        grid[..., 0], grid[..., 1] = np.arange(width), np.arange(height)[:, None]
        if "mix_results" in results:
            twin["mix_results"] = [self._twin(other) for other in results["mix_results"]]
        return twin


def _gather(traced: np.ndarray, planes_by_mark: dict[int, np.ndarray], count: int) -> np.ndarray:
    marks = traced[..., 2]
    nearest = np.rint(marks)
    # A pixel that was blended with padding has no whole mark, and no true coordinates.
    whole = np.where(np.abs(marks - nearest) < 0.01, nearest, 0)
    moved = np.zeros((*marks.shape, count), np.float32)
    for mark, planes in planes_by_mark.items():
        if (own := whole == mark).any():
            columns, rows = ((traced[..., axis][own] + (0.5 + TIE_PX)).astype(np.intp) for axis in (0, 1))
            index = rows.clip(0, planes.shape[0] - 1) * planes.shape[1] + columns.clip(0, planes.shape[1] - 1)
            moved[own] = planes.reshape(-1, count).take(index, axis=0)
    return moved


@TRANSFORMS.register_module()
class StackChannels(BaseTransform):
    """Makes `img` the network's input: the colour normalised as `preparation` says, and then `planes`.

    Upstream's preprocessors normalise three channels or none, so here they are left only to pad.
    """

    def __init__(self, preparation: dict[str, Any]) -> None:
        self.settings = Preparation(**preparation)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        settings, colour = self.settings, results["img"]
        stacked = np.empty((*colour.shape[:2], settings.input_channels), np.float32)
        for channel, (mean, std) in enumerate(zip(settings.mean, settings.std, strict=True)):
            plane = colour[..., 2 - channel if settings.rgb else channel]
            stacked[..., channel] = (plane - np.float32(mean)) * np.float32(1 / std)
        stacked[..., 3:] = results.pop("planes")
        results["img"] = stacked
        return results
