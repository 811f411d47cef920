"""Centre lines for things that grow. A curve is (n, 2) points as x, y; headings are radians, y down."""

import numpy as np
from scipy.spatial.distance import cdist

STEP_PX = 4.0


def unit(heading: float | np.ndarray) -> np.ndarray:
    return np.array([np.cos(heading), np.sin(heading)]).T


def grow(start_xy: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """The curve that takes one step of `STEP_PX` along each heading but the last."""
    steps = STEP_PX * unit(headings)
    return start_xy + np.cumsum(steps, axis=0) - steps


def wander(rng: np.random.Generator, heading: float, length: float, bend: float, sway: float) -> np.ndarray:
    """Headings for `grow` that start at `heading`, turn by `bend` in all and swing by about `sway`."""
    along = np.linspace(0, 1, max(round(length / STEP_PX), 3))
    swing = np.sin(2 * np.pi * (rng.uniform(0.6, 1.6) * along + rng.random()))
    return heading + bend * along + sway * (swing - swing[0])


def headings_of(curve: np.ndarray) -> np.ndarray:
    padded = np.concatenate([curve[:1], curve, curve[-1:]])
    dx, dy = (padded[2:] - padded[:-2]).T
    return np.arctan2(dy, dx)


def distances(points: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """From each of `points` (m, 2) to the nearest point of `curve`."""
    return cdist(points, curve).min(axis=1)


def in_frame(points: np.ndarray, size_wh: tuple[int, int], margin: float = 0) -> np.ndarray:
    return ((points >= margin) & (points <= np.array(size_wh) - 1 - margin)).all(axis=-1)
