"""Telling a stream that has frozen from one that shows a still scene."""

import zlib
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from mmagri.data.capture import Capture
from mmagri.data.depth import readings

_REMEMBERED_FRAMES = 32
"""A driver that has stalled may go round its buffers, of which Video4Linux allows this many."""
_THUMBNAIL_WH, _MOVED_CHANGE = (80, 60), 16
"""The scene has moved once a pixel of its thumbnail differs by more grey levels than this."""
_SETTLED_CHANGE, _SETTLING_CHANGE, _CODEC_MAX_CHANGE = 0.05, 0.5, 32
"""In grey levels: how much a video codec's copies of one frame differ on average, and at any one pixel."""
_SETTLING_RATIO = 0.6
_LIVE_FRAMES = 2
"""So many frames in a row that are no copies show that a video is live."""


class FreezeCheck:
    """A sensor's noise changes every frame, so one that equals a recent frame was not measured.

    Depth can stall by itself. A depth image that comes again is stale once the colour shows that the scene
    has moved. `is_lossy` is for a video file, whose codec changes a repeated frame a little.
    """

    def __init__(self, is_lossy: bool = False) -> None:
        self._is_lossy = is_lossy
        self._colour_checksums: deque[int] = deque(maxlen=_REMEMBERED_FRAMES)
        self._depths: deque[tuple[int, np.ndarray]] = deque(maxlen=_REMEMBERED_FRAMES)
        """Each depth image's checksum, and a thumbnail of the colour with which it first came."""
        self._previous: np.ndarray | None = None
        self._change, self._live_frames = 0.0, 0

    def mark(self, capture: Capture) -> Capture:
        """Return the stream's next `capture`, with `is_frozen` set if its colour or depth is not new."""
        repeats = [self._repeats_colour(capture.bgr), self._repeats_depth(capture)]
        if self._is_lossy:
            repeats.append(self._is_codec_copy(capture.bgr))
        return replace(capture, is_frozen=True) if any(repeats) else capture

    def _repeats_colour(self, bgr: np.ndarray) -> bool:
        checksum = zlib.crc32(bgr[::4].tobytes())  # the noise shows in a quarter of the rows too
        if checksum in self._colour_checksums:
            return True
        self._colour_checksums.append(checksum)
        return False

    def _repeats_depth(self, capture: Capture) -> bool:
        if capture.depth_m is None:
            return False
        distances = readings(capture.depth_m)
        if not len(distances):
            return False
        checksum = zlib.crc32(distances.tobytes())
        thumbnail = cv2.resize(capture.bgr, _THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
        for earlier_checksum, earlier_thumbnail in self._depths:
            if earlier_checksum == checksum:
                return cv2.norm(earlier_thumbnail, thumbnail, cv2.NORM_INF) > _MOVED_CHANGE
        self._depths.append((checksum, thumbnail))
        return False

    def _is_codec_copy(self, bgr: np.ndarray) -> bool:
        previous, self._previous = self._previous, bgr.copy()  # callers draw on their frames
        if previous is None or previous.shape != bgr.shape:
            return False
        limit = _SETTLED_CHANGE
        if self._live_frames < _LIVE_FRAMES:
            # After a key frame the codec refines a repeated picture by ever smaller steps. A still scene's
            # noise fades in the same way, so a video that has shown itself to be live is not tested for it.
            limit = min(max(_SETTLING_RATIO * self._change, _SETTLED_CHANGE), _SETTLING_CHANGE)
        self._change = cv2.norm(previous, bgr, cv2.NORM_L1) / bgr.size
        is_copy = self._change <= limit and cv2.norm(previous, bgr, cv2.NORM_INF) <= _CODEC_MAX_CHANGE
        self._live_frames = 0 if is_copy else self._live_frames + 1
        return is_copy
