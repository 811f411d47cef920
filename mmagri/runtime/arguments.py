"""What `model(...)` accepts: a frame, a photo's file, or a list of either."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.card import Preparation
from mmagri.data.capture import Capture
from mmagri.data.images import read_image
from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.runtime.sources import open_source

Photo = np.ndarray | str | os.PathLike[str]


def capture_photo(photo: Photo, depth: Any, ir: Any, camera: Any, preparation: Preparation) -> Capture:
    """Return the capture of a frame or a file.

    A file is read as `mmagri predict` reads it, with the depth, infrared and `camera.json` beside it.
    Where the caller gives `depth` or `ir`, only the colour is read.
    """
    if not isinstance(photo, str | os.PathLike):
        return Capture.from_raw(photo, depth, ir, camera, preparation.depth_scale)
    path = Path(photo)
    if depth is not None or ir is not None:
        return Capture.from_raw(read_image(path), depth, ir, camera, preparation.depth_scale)
    with open_source(path, preparation, camera=camera) as source:
        if source.is_stream or path.is_dir():
            raise InputError(f"{path} is not one photo. Loop over its frames with mmagri.open_source().")
        for frame in source:
            return frame.capture
        raise InputError(source.first_problem)


def zip_frames(photos: Sequence[Photo], depth: Any, ir: Any, camera: Any) -> list[tuple[Any, Any, Any, Any]]:
    """Return each photo with its own depth, infrared and camera. One camera may serve them all."""
    count = len(photos)
    depths, irs = ([None] * count if planes is None else planes for planes in (depth, ir))
    # Any other list is one camera's matrix.
    is_per_frame = isinstance(camera, list | tuple) and any(isinstance(one, Camera) for one in camera)
    cameras = camera if is_per_frame else [camera] * count
    for name, values in (("depth", depths), ("ir", irs), ("camera", cameras)):
        if not isinstance(values, list | tuple) or len(values) != count:
            raise InputError(f"With a list of {count} frames, `{name}` must be a list of {count} too.")
    return list(zip(photos, depths, irs, cameras, strict=True))
