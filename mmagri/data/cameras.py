"""A camera as users give it."""

from collections.abc import Mapping
from typing import Any

from mmagri.geometry.camera import Camera


def as_camera(given: Any) -> Camera:
    return Camera(**given) if isinstance(given, Mapping) else given
