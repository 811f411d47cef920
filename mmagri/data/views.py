"""Depth and infrared as pictures to look at. Black is no reading."""

import cv2
import numpy as np


def has_reading(channel: np.ndarray) -> np.ndarray:
    return np.isfinite(channel) & (channel > 0)


def _equalise(channel: np.ndarray) -> np.ndarray:
    """uint8, by rank, so that a far wall or a glint cannot flatten the rest."""
    known = channel[has_reading(channel)]
    if not known.size:
        return np.zeros(channel.shape, np.uint8)
    steps = np.quantile(known[:: 1 + known.size // 50_000], np.linspace(0, 1, 257)[1:-1])
    return np.searchsorted(steps, channel).astype(np.uint8)


def draw_depth(depth: np.ndarray) -> np.ndarray:
    """BGR, from red for near to blue for far."""
    return cv2.applyColorMap(255 - _equalise(depth), cv2.COLORMAP_TURBO) * has_reading(depth)[..., None]


def draw_infrared(ir: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(_equalise(ir) * has_reading(ir), cv2.COLOR_GRAY2BGR)


def draw_overlay(bgr: np.ndarray, depth: np.ndarray, ir: np.ndarray | None) -> np.ndarray:
    """The photo tinted by the depth; beside it, the photo with the infrared's edges in green."""
    panels = [cv2.addWeighted(bgr, 0.6, draw_depth(depth), 0.4, 0)]
    if ir is not None:
        edges = cv2.Canny(cv2.GaussianBlur(_equalise(ir), (0, 0), 2), 20, 40)
        panels.append(bgr.copy())
        panels[-1][cv2.dilate(edges, np.ones((2, 2))) > 0] = (0, 255, 0)
    return np.hstack(panels)
