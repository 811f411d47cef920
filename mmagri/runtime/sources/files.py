"""The frames of a photo, a folder or a video, in order."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2

from mmagri.data.capture import Capture, read_capture
from mmagri.data.depth import find_channel, read_beside
from mmagri.data.images import list_images, read_image
from mmagri.data.photos import find_pictures, unread_message
from mmagri.errors import InputError
from mmagri.runtime.sources.base import Rig, Source, SourceFrame
from mmagri.runtime.sources.freeze import FreezeCheck

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".ts", ".wmv", ".h264"}
)
# Added to the whole name, so that a.jpg and a.png do not share a picture and no photo is replaced.
PICTURE_SUFFIX = ".result.jpg"
_FAILED_READS = 50
"""So many in a row are the end of a video."""


class Photos(Source):
    is_stream = False

    def __init__(self, source: Path, rig: Rig) -> None:
        super().__init__(rig)
        self.path = source
        self.paths, self._align = find_photos(source), rig.aligner()
        self.length = len(self.paths)
        if rig.camera is None and find_channel(next(iter(self.paths.values())), "depth"):
            self.remarks.append("There is depth but no camera.json or --camera, so targets get no xyz.")

    def _frames(self) -> Iterator[SourceFrame]:
        for index, (name, path) in enumerate(self.paths.items()):
            try:
                yield SourceFrame(self._read(path), name, index)
            except InputError as error:
                self.report(str(error) if str(path) in str(error) else f"{path}: {error}")

    def _read(self, photo: Path) -> Capture:
        rig = self.rig
        if not rig.registration or not (depth_path := find_channel(photo, "depth")):
            return read_capture(photo, rig.channels, rig.depth_scale, rig.camera)
        ir_path = find_channel(photo, "ir") if "ir" in rig.channels else None
        ir = read_beside(photo, ir_path) if ir_path else None
        depth, ir = self._align(read_beside(photo, depth_path), ir)
        return Capture.from_raw(read_image(photo), depth, ir, rig.camera, rig.depth_scale)


class Video(Source):
    path: Path

    def __init__(self, path: Path, rig: Rig) -> None:
        super().__init__(rig)
        self.path = path
        video = self._open()
        self.length = max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.fps = fps if (fps := video.get(cv2.CAP_PROP_FPS)) > 0 else self.fps
        video.release()

    def _frames(self) -> Iterator[SourceFrame]:
        video, seconds, index, failed = self._open(), 0.0, 0, 0
        freeze = FreezeCheck(is_lossy=True)
        try:
            while failed < _FAILED_READS:
                is_read, bgr = video.read()
                if not is_read:
                    failed += 1
                    continue
                for lost in range(index, index + failed):
                    self.report(f"{self.path}, frame {lost}: it is damaged. Copy the video again.")
                index += failed
                stated = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                # A raw stream states no times.
                seconds = stated if stated > seconds or not index else seconds + (1 + failed) / self.fps
                capture = freeze.mark(Capture(bgr, camera=self.rig.camera))
                yield SourceFrame(capture, self.path.name, index, round(seconds, 6))
                index, failed = index + 1, 0
        finally:
            video.release()
        # Judged by the time too, since a varying frame rate makes the stated count wrong.
        ends_early = index < self.length and seconds < 0.98 * self.length / self.fps - 1
        if not index or (ends_early and self._stored_frame_count() < self.length):
            self.report(
                f"{self.path}: only {index} of about {self.length} frames could be read. Copy it again."
            )

    def _stored_frame_count(self) -> int:
        """Count the packets, without decoding. A trimmed video may hold frames that it does not show."""
        video, count = self._open(), 0
        video.set(cv2.CAP_PROP_FORMAT, -1)
        is_read, packet = video.read()
        while is_read:
            count += bool(packet.any())  # a copy that broke off may end in zeros
            is_read, packet = video.read()
        video.release()
        return count

    def _open(self) -> cv2.VideoCapture:
        # Absolute, so that FFmpeg takes no name with a colon for an address.
        video = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        if not video.isOpened():
            raise InputError(
                f"{self.path}: the video cannot be opened. Copy it again, or convert it to H.264 in .mp4."
            )
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return video


def find_photos(source: Path) -> dict[str, Path]:
    """The photos in `source` by their names below it, 2.jpg before 10.jpg.

    Masks, depth, infrared and an earlier run's pictures are left out.
    """
    if source.is_file():
        return {source.name: source}
    if not source.is_dir():
        raise InputError(f"{source} does not exist. Name an image or a folder of images.")
    pictures = find_pictures(source)
    for path in pictures.unread:
        warnings.warn(f"{path} {unread_message(path)}", stacklevel=2)
    if not pictures.photos:
        others = " but depth, infrared or masks" if list_images(source) else ""
        raise InputError(f"{source} holds no images{others}.")
    photos = [path.relative_to(source) for path in pictures.photos]
    return {name.as_posix(): source / name for name in sorted(photos, key=_natural_key)}


def _natural_key(path: Path) -> list[list[str | int]]:
    return [
        [int(piece) if rank % 2 else piece for rank, piece in enumerate(re.split("([0-9]+)", part))]
        for part in (*path.parent.parts, path.stem.casefold())
    ]
