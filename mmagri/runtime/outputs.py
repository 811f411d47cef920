"""Files that grow with a stream. None is touched before there is something to put in it."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np

from mmagri.errors import InputError
from mmagri.files import atomic_file, refuse_existing

_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


class JsonLines:
    """To a file or an open stream. Each line is handed over whole and at once, so `tail -f` sees no half."""

    def __init__(self, destination: Path | IO[str]) -> None:
        self._destination = destination
        self._file: IO[bytes] | None = None

    def write(self, content: dict[str, Any]) -> None:
        line = json.dumps(content) + "\n"
        if not isinstance(self._destination, Path):
            self._destination.write(line)
            self._destination.flush()
        elif self._file is None:
            with atomic_file(self._destination) as scratch:
                scratch.write_bytes(line.encode())
            self._file = self._destination.open("ab", buffering=0)
        else:
            end = self._file.tell()
            if self._file.write(line.encode()) < len(line):
                self._file.truncate(end)
                raise InputError(f"{self._destination}: the disk is full. The results so far are kept.")

    def close(self) -> None:
        if self._file:
            self._file.close()


class VideoFile:
    """It is renamed into place when it is closed, since a video without its index cannot be played."""

    def __init__(self, path: Path, fps: float) -> None:
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"--video {path}: end the name with {' or '.join(_CODECS)}.")
        refuse_existing(path)
        self.path, self._fps = path, min(max(round(fps, 2), 1), 240)
        self._closing = ExitStack()
        self._writer: cv2.VideoWriter | None = None
        self._size_wh = (0, 0)
        self._count = 0

    def write(self, bgr: np.ndarray) -> None:
        """Frames are scaled to the size of the first."""
        if self._writer is None:
            self._size_wh = max(bgr.shape[1] // 2 * 2, 2), max(bgr.shape[0] // 2 * 2, 2)  # as codecs need
            self._writer = self._open()
        self._writer.write(cv2.resize(bgr, self._size_wh))
        self._count += 1

    def close(self) -> None:
        """Raises InputError, and leaves no file, unless the video plays to its last frame."""
        with self._closing:
            if self._writer is None:
                return
            self._writer.release()
            self._writer = None
            if not _is_whole(self._scratch, self._count):  # OpenCV's writer reports no errors
                raise InputError(
                    f"{self.path}: the video could not be written in full. Free some disk space."
                )
            refuse_existing(self.path)

    def _open(self) -> cv2.VideoWriter:
        with ExitStack() as stack:
            self._scratch = stack.enter_context(atomic_file(self.path.absolute()))
            codec = cv2.VideoWriter.fourcc(*_CODECS[self.path.suffix.lower()])
            writer = cv2.VideoWriter(str(self._scratch), cv2.CAP_FFMPEG, codec, self._fps, self._size_wh)
            stack.callback(writer.release)
            if not writer.isOpened():
                raise InputError(f"{self.path}: the video cannot be written. Check the folder's permissions.")
            self._closing = stack.pop_all()
        return writer


def _is_whole(video: Path, frame_count: int) -> bool:
    reader = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG)
    try:
        if reader.get(cv2.CAP_PROP_FRAME_COUNT) != frame_count:
            return False
        reader.set(cv2.CAP_PROP_POS_FRAMES, frame_count - 1)
        return reader.read()[0]
    finally:
        reader.release()
