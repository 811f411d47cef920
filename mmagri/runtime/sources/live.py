"""A camera on this computer. Its newest frame is always the next, so that results never fall behind."""

import threading
import time
from collections.abc import Iterator

import cv2

from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.runtime.sources.base import Rig, Source, SourceFrame

SILENCE_S = 5.0
"""A camera that gives no frame for so long is taken to be unplugged."""
_RETRY_S = 0.02


class LiveCamera(Source):
    is_live = True

    def __init__(self, number: int, rig: Rig) -> None:
        super().__init__(rig)
        self.name = f"camera{number}"
        self._device = cv2.VideoCapture(number)
        if not self._device.isOpened():
            raise InputError(
                f"Camera {number} cannot be opened. Check that /dev/video{number} exists, that you may read "
                "it, and that no other program uses it."
            )
        if rig.camera and rig.camera.size_wh:
            self._device.set(cv2.CAP_PROP_FRAME_WIDTH, rig.camera.size_wh[0])
            self._device.set(cv2.CAP_PROP_FRAME_HEIGHT, rig.camera.size_wh[1])
        self.fps = fps if (fps := self._device.get(cv2.CAP_PROP_FPS)) > 0 else self.fps
        self._newest: tuple[cv2.typing.MatLike, int, float] | None = None
        self._arrival, self._is_closed = threading.Condition(), False
        self._reader = threading.Thread(target=self._keep_reading, daemon=True)

    def close(self) -> None:
        self._is_closed = True
        if self._reader.ident is None:
            self._device.release()
        else:
            self._reader.join(1)  # a driver that hangs must not hold up the files

    def _frames(self) -> Iterator[SourceFrame]:
        if self._reader.ident is None:
            self._reader.start()
        while True:
            with self._arrival:
                newest, self._newest = self._arrival.wait_for(lambda: self._newest, SILENCE_S), None
            if newest is None:
                self.report(f"{self.name} gave no frame for {SILENCE_S:g} s. Check its cable.")
                return
            bgr, index, seconds = newest
            yield SourceFrame(Capture(bgr, camera=self.rig.camera), self.name, index, seconds)

    def _keep_reading(self) -> None:
        """Empties the driver's queue, in which frames would otherwise wait and grow old."""
        index = 0
        while not self._is_closed:
            is_grabbed, seconds = self._device.grab(), time.time()
            is_read, bgr = self._device.retrieve() if is_grabbed else (False, None)
            if not is_read or bgr is None:
                time.sleep(_RETRY_S)
                continue
            with self._arrival:
                self._newest = bgr, index, seconds
                self._arrival.notify()
            index += 1
        self._device.release()
