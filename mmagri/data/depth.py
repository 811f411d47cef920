"""Depth and infrared: finding their files beside a photo, and reading them without loss."""

from pathlib import Path

import numpy as np

from mmagri.data.images import open_image, upright


def find_channel(photo: Path, channel: str) -> Path | None:
    """The photo's file in the folder `channel` (`depth` or `ir`), if it has one."""
    paths = (
        folder / channel / f"{photo.stem}{suffix}"
        for folder in (photo.parent, photo.parent.parent)
        for suffix in (".png", ".tif", ".tiff", ".npy")
    )
    return next(filter(Path.is_file, paths), None)


def read_channel(path: Path) -> np.ndarray:
    """The stored values (height, width), in their own type."""
    if path.suffix == ".npy":
        return np.load(path, allow_pickle=False)
    with open_image(path) as image:
        return np.asarray(upright(image))


def depth_to_metres(depth: np.ndarray, scale: float | None = None) -> np.ndarray:
    """float32, with NaN for no reading. Without a `scale`, integers are millimetres and floats are metres."""
    scale = scale or (1.0 if depth.dtype.kind == "f" else 0.001)
    metres = depth.astype(np.float32) * np.float32(scale)
    metres[~(np.isfinite(metres) & (metres > 0))] = np.nan
    return metres
