"""Bursts: shots that were taken one after another, and so show the same plants without being copies."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import cv2
import numpy as np
from PIL import ExifTags

from mmagri.card import fitted_size
from mmagri.data.images import in_threads, open_image
from mmagri.data.samples import Sample

_LONGEST_PAUSE_S = 10
_LONG_SIDE_PX = 400
_MIN_MATCHES = 12
_MOST_NUMBERED_SHOTS = 10
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")


@dataclass(frozen=True)
class _Shot:
    name: str
    seconds: float | None
    """When it was taken, if its EXIF says so."""
    points_xy: np.ndarray
    descriptors: np.ndarray | None
    """Of its ORB features, which lie at `points_xy`."""


def find_bursts(samples: Sequence[Sample], stretch: int) -> list[tuple[str, str]]:
    """Return pairs of sample names that link the shots of each burst.

    A shot continues the burst of the one before it, by time or else by name, if the two were taken within
    seconds or show the same scene. A burst of more than half the photos, such as a video's frames, is cut
    into stretches of `stretch` shots, so that it can be split with few neighbours on both sides.

    Hand-held shots of one plant often differ too much to be matched, and exports drop their times. So photos
    that are numbered one after another are also kept together, a few at a time.
    """
    shots = in_threads(_describe, sorted(samples, key=_natural_order))
    shots.sort(key=lambda shot: shot.seconds or 0)
    bursts = [[shots[0].name]]
    for before, shot in pairwise(shots):
        if _is_same_burst(before, shot):
            bursts[-1].append(shot.name)
        else:
            bursts.append([shot.name])

    joined = bursts[:1]
    for names in bursts[1:]:
        fits = len(joined[-1]) + len(names) <= min(stretch, _MOST_NUMBERED_SHOTS)
        if fits and _is_next_number(joined[-1][-1], names[0]):
            joined[-1] += names
        else:
            joined.append(names)

    links: list[tuple[str, str]] = []
    for names in joined:
        size = stretch if 2 * len(names) > len(shots) else len(names)
        for start in range(0, len(names), size):
            links += pairwise(names[start : start + size])
    return links


def _natural_order(sample: Sample) -> list[str]:
    """Sort `9.jpg` before `10.jpg`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", sample.name)]


def _is_next_number(name: str, next_name: str) -> bool:
    """Return True for `IMG_7.jpg` and `IMG_8.jpg`, and also if a shot or two between them was deleted."""
    one, other = _LAST_NUMBER.fullmatch(name), _LAST_NUMBER.fullmatch(next_name)
    if not (one and other) or one.group(1, 3) != other.group(1, 3):
        return False
    return 0 < int(other[2]) - int(one[2]) <= 3


def _describe(sample: Sample) -> _Shot:
    seconds = None
    with open_image(sample.path, sample.embedded()) as image, suppress(KeyError, TypeError, ValueError):
        taken = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        seconds = datetime.strptime(f"{taken} Z", "%Y:%m:%d %H:%M:%S %z").timestamp()

    grey = cv2.cvtColor(sample.read(), cv2.COLOR_BGR2GRAY)
    size_wh = fitted_size(sample.size_wh, _LONG_SIDE_PX, _LONG_SIDE_PX)
    small = cv2.resize(grey, size_wh, interpolation=cv2.INTER_AREA)
    features, descriptors = cv2.ORB.create(fastThreshold=5).detectAndCompute(small, None)
    return _Shot(sample.name, seconds, np.array([one.pt for one in features], np.float32), descriptors)


def _is_same_burst(one: _Shot, other: _Shot) -> bool:
    if one.seconds and other.seconds and abs(one.seconds - other.seconds) <= _LONGEST_PAUSE_S:
        return True
    if one.descriptors is None or other.descriptors is None:
        return False
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(one.descriptors, other.descriptors)
    if len(matches) < _MIN_MATCHES:
        return False
    # The same scene gives many matches that one shift, turn and zoom explains. Chance matches do not.
    points = one.points_xy[[match.queryIdx for match in matches]]
    other_points = other.points_xy[[match.trainIdx for match in matches]]
    _, is_explained = cv2.estimateAffinePartial2D(points, other_points, ransacReprojThreshold=6)
    return bool(np.count_nonzero(is_explained) >= _MIN_MATCHES)
