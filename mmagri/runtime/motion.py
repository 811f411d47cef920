"""How the picture moved between two frames, by sparse optical flow."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np

_SIDE_PX = 320
_PATCH_PX = 15
_SEARCH_PX = 32
_MIN_LIKENESS, _CLEARLY_BETTER = 0.8, 0.05
_CORNERS = 60
_ROUND_TRIP_PX = 1.0
_MAX_GREY_ERROR = 20
_MIN_INLIERS = 6
_MIN_CORRELATION = 0.1


class View:
    """A frame, small and grey."""

    def __init__(self, bgr: np.ndarray) -> None:
        size_wh = np.array(bgr.shape[1::-1])
        small_wh = np.maximum(np.rint(size_wh * min(_SIDE_PX / size_wh.max(), 1)), 8).astype(int)
        self.scale = small_wh / size_wh
        grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        grey = cv2.resize(grey, small_wh.tolist(), interpolation=cv2.INTER_AREA)
        # At one mean, so that a change of exposure is not taken for a mismatch.
        self.grey = cv2.convertScaleAbs(grey, alpha=110 / max(cv2.mean(grey)[0], 10))
        self.coarse = cv2.pyrDown(self.grey).astype(np.float32)

    @cached_property
    def corners(self) -> np.ndarray:
        found = cv2.goodFeaturesToTrack(self.coarse, _CORNERS, 0.02, 8)
        return np.empty((0, 2)) if found is None else 2 * found.reshape(-1, 2)


@dataclass(frozen=True)
class Motion:
    """Where N points went, in the frame's own pixels. NaN is unknown."""

    own_xy: np.ndarray
    """(N, 2), each by its own surroundings, which is right under parallax and wind."""
    common_xy: np.ndarray
    """(N, 2), by the shift, turn and zoom of the whole picture."""
    turn: float
    """Of the whole picture, in radians."""


def find_motion(before: View, after: View, xy: np.ndarray) -> Motion:
    points, shift = ((xy + 0.5) * before.scale - 0.5).astype(np.float32), _overall_shift(before, after)
    moved = _follow(
        before, after, np.concatenate([points, before.corners], dtype=np.float32), shift, levels=2
    )
    own, corners = moved[: len(xy)], moved[len(xy) :]
    # The flow's coarse levels lose a small near thing in the backdrop, so what looks unlike is searched for.
    in_view = ((points >= 0) & (points < before.grey.shape[::-1])).all(axis=1)
    better_steps = {}
    for index in np.flatnonzero(in_view):
        point, step = points[index], own[index] - points[index]
        least = _MIN_LIKENESS
        if np.isfinite(step[0]):
            least = max(least, _best_match(before, after, point, step, 0)[0] + _CLEARLY_BETTER)
        if least < 1 and (match := _best_match(before, after, point, shift, _SEARCH_PX))[0] >= least:
            better_steps[index] = match[1]
    if lost := list(better_steps):
        own[lost] = _follow(before, after, points[lost], np.array(list(better_steps.values())), levels=0)
    common, turn = np.full_like(points, np.nan), 0.0
    if (found := np.isfinite(corners[:, 0])).sum() >= _MIN_INLIERS:
        matrix, inliers = cv2.estimateAffinePartial2D(
            before.corners[found], corners[found], ransacReprojThreshold=1.5, maxIters=100
        )
        if matrix is not None and inliers.sum() >= _MIN_INLIERS:
            common, turn = points @ matrix[:, :2].T + matrix[:, 2], np.arctan2(matrix[1, 0], matrix[0, 0])
    return Motion((own + 0.5) / after.scale - 0.5, (common + 0.5) / after.scale - 0.5, float(turn))


def _overall_shift(before: View, after: View) -> np.ndarray:
    shift, response = cv2.phaseCorrelate(before.coarse, after.coarse)
    return np.array(shift, np.float32) * (2 if response > _MIN_CORRELATION else 0)


def _follow(before: View, after: View, points: np.ndarray, shifts: np.ndarray, levels: int) -> np.ndarray:
    """Lucas-Kanade from first guesses at the shifts, checked by following each point back."""
    options = {"winSize": (_PATCH_PX, _PATCH_PX), "maxLevel": levels, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    flow: Any = partial(cv2.calcOpticalFlowPyrLK, **options)
    there, found, errors = flow(before.grey, after.grey, points, points + shifts)
    back, refound, _ = flow(after.grey, before.grey, there, there - shifts)
    is_sure = (found & refound).astype(bool).ravel() & (errors.ravel() < _MAX_GREY_ERROR)
    is_sure &= np.linalg.norm(back - points, axis=1) < _ROUND_TRIP_PX
    return np.where(is_sure[:, None], there, np.float32("nan"))


def _best_match(
    before: View, after: View, point: np.ndarray, shift: np.ndarray, reach_px: int
) -> tuple[float, np.ndarray]:
    """The best correlation of the patch around `point` within reach of `shift`, and the shift that has it."""
    patch = cv2.getRectSubPix(before.grey, (_PATCH_PX, _PATCH_PX), point.tolist())
    side = _PATCH_PX + 2 * reach_px
    area = cv2.getRectSubPix(after.grey, (side, side), (point + shift).tolist())
    _, likeness, _, corner = cv2.minMaxLoc(cv2.matchTemplate(area, patch, cv2.TM_CCOEFF_NORMED))
    return likeness, shift + np.array(corner, np.float32) - reach_px
