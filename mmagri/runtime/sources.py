"""The frames of a photo, a folder or a video, one at a time and in order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from mmagri.data.images import list_images, read_image
from mmagri.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".ts", ".wmv", ".h264"}
)
# Added to the whole name, so that a.jpg and a.png do not share a picture and no photo is replaced.
PICTURE_SUFFIX = ".result.jpg"


@dataclass(frozen=True)
class SourceFrame:
    bgr: np.ndarray
    source: str
    index: int
    timestamp: float | None = None
    """Seconds from the start of a video."""


@dataclass
class Photos:
    paths: dict[str, Path]
    problems: list[str] = field(default_factory=list)
    """An unreadable photo is listed here, and does not cost the results of the others."""

    @property
    def length(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[SourceFrame]:
        for index, (name, path) in enumerate(self.paths.items()):
            try:
                yield SourceFrame(read_image(path), name, index)
            except InputError as error:
                self.problems.append(str(error))


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        capture = self._open()
        self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        """As the file states it, which some formats only estimate. 0 if it does not."""
        self._period_s = 1 / fps if (fps := capture.get(cv2.CAP_PROP_FPS)) > 0 else 0.0
        capture.release()

    def __iter__(self) -> Iterator[SourceFrame]:
        capture, seconds = self._open(), 0.0
        try:
            for index in count():
                is_read, bgr = capture.read()
                if not is_read:
                    break
                stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                # A raw stream states no times.
                seconds = stated if stated > seconds or not index else seconds + self._period_s
                yield SourceFrame(bgr, self.path.name, index, round(seconds, 6))
        finally:
            capture.release()
        # Judged by the time too, since a varying frame rate makes the stated count wrong.
        if not index or (index < self.length and seconds < 0.98 * self.length * self._period_s - 1):
            self.problems.append(
                f"{self.path}: only {index} of about {self.length} frames could be read. Copy it again."
            )

    def _open(self) -> cv2.VideoCapture:
        # Absolute, so that FFmpeg takes no name with a colon for an address.
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise InputError(
                f"{self.path}: the video cannot be opened. Copy it again, or convert it to H.264 in .mp4."
            )
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture


def open_source(source: Path) -> Photos | Video:
    is_video = source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES
    return Video(source) if is_video else Photos(find_photos(source))


def find_photos(source: Path) -> dict[str, Path]:
    """The photos in `source` by their names below it, 2.jpg before 10.jpg. Earlier pictures are left out."""
    if source.is_file():
        return {source.name: source}
    if not source.is_dir():
        raise InputError(f"{source} does not exist. Name an image or a folder of images.")
    photos = [path for path in list_images(source) if not path.stem.endswith(".result")]
    if not photos:
        raise InputError(f"{source} holds no images.")
    return {path.relative_to(source).as_posix(): path for path in sorted(photos, key=_natural_key)}


def _natural_key(path: Path) -> list[list[str | int]]:
    return [
        [int(piece) if rank % 2 else piece for rank, piece in enumerate(re.split("([0-9]+)", part))]
        for part in (*path.parent.parts, path.stem.casefold())
    ]
