"""Telling a stream that has frozen from one that shows a still scene."""

from dataclasses import replace

import cv2
import numpy as np

from mmagri.data.capture import Capture

_SETTLED_CHANGE, _SETTLING_CHANGE, _CODEC_MAX_CHANGE = 0.1, 0.5, 32
"""In grey levels: how much a video codec's copies of one frame differ on average, and at any one pixel."""
_SETTLING_RATIO = 0.6


class FreezeCheck:
    """A sensor's noise changes every frame, so one that equals the frame before was not measured."""

    def __init__(self, is_lossy: bool = False) -> None:
        self._is_lossy = is_lossy
        self._previous: np.ndarray | None = None
        self._change = 0.0

    def mark(self, capture: Capture) -> Capture:
        """Return the stream's next `capture`, with `is_frozen` set if it repeats the one before."""
        bgr, previous = capture.bgr, self._previous
        self._previous = bgr.copy()  # callers reuse their buffers, and draw on them
        if previous is None or previous.shape != bgr.shape or not self._is_same(previous, bgr):
            return capture
        return replace(capture, is_frozen=True)

    def _is_same(self, previous: np.ndarray, bgr: np.ndarray) -> bool:
        if not self._is_lossy:
            middle = len(bgr) // 2  # one row settles it for nearly every live frame
            return np.array_equal(previous[middle], bgr[middle]) and np.array_equal(previous, bgr)
        # After a key frame the codec refines a repeated picture, by ever smaller steps. Noise never settles.
        limit = min(max(_SETTLING_RATIO * self._change, _SETTLED_CHANGE), _SETTLING_CHANGE)
        self._change = cv2.norm(previous, bgr, cv2.NORM_L1) / bgr.size
        return self._change <= limit and cv2.norm(previous, bgr, cv2.NORM_INF) <= _CODEC_MAX_CHANGE
