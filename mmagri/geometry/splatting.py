"""Which depth pixel each colour pixel sees, given where the depth pixels' centres land."""

from itertools import product

import numpy as np

from mmagri.errors import InputError

_SAME_SURFACE_STEPS = 1.5
"""Neighbours that parallax parts by less than this many depth pixels are stretched until they meet."""
_MAX_STEP_PX = 32
_ROUNDING_PX = 0.01


def visible_sources(landed_xy: np.ndarray, depth: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """For each colour pixel, the flat index of the nearest depth pixel that covers it, or -1.

    `landed_xy` is (h, w, 2), and not finite where a pixel lands nowhere. `depth` is (h, w), in any unit.
    A surface stays closed however much it is enlarged, and a pixel that lands nowhere stays a hole.
    """
    width, height = size_wh
    x, y = landed_xy[..., 0], landed_xy[..., 1]
    is_near = (np.abs(x - width / 2) < width) & (np.abs(y - height / 2) < height)
    # Points are complex numbers from here on.
    landed = np.ascontiguousarray(landed_xy, np.float32).view(np.complex64)[..., 0]
    corners = _corners(np.where(is_near, landed, np.complex64(np.nan)), width / depth.shape[1])

    sources = np.flatnonzero(is_near)
    sources = sources[np.argsort(depth.ravel()[sources])[::-1]]
    left, columns = _spans([corner.real for corner in corners], sources, width)
    top, rows = _spans([corner.imag for corner in corners], sources, height)

    ranks = np.full(height * width, -1, np.int32)
    rank = np.flatnonzero(columns > 0).astype(np.int32)
    first = top.astype(np.intp) * width + left
    for row in range(rows.max(initial=0)):
        rank = rank[rows[rank] > row]
        drawn, places, lengths = rank, first[rank] + row * width, columns[rank]
        for column in range(lengths.max(initial=0)):
            if not (goes_on := lengths > column).all():
                drawn, places, lengths = drawn[goes_on], places[goes_on], lengths[goes_on]
            np.maximum.at(ranks, places + column, drawn)
    return np.append(sources, -1)[ranks].reshape(height, width)


def _usual_step(differences: np.ndarray, otherwise: complex) -> complex:
    known = differences[np.isfinite(differences)]
    known = known[:: 1 + len(known) // 4096]
    return complex(np.median(known.real), np.median(known.imag)) if len(known) else otherwise


def _corners(landed: np.ndarray, scale: float) -> list[np.ndarray]:
    """Where each pixel's four corners land. Neighbours on one surface share theirs."""
    across = _usual_step(np.diff(landed, axis=1), scale)
    down = _usual_step(np.diff(landed, axis=0), scale * 1j)
    step = max(abs(across), abs(down), 1.0)
    if step > _MAX_STEP_PX:
        raise InputError(
            f"the mapping enlarges the depth {step:.0f} times, and the limit is {_MAX_STEP_PX}. "
            "Check that it belongs to this camera."
        )
    height, width = landed.shape
    padded = np.pad(landed, 1, constant_values=np.nan)
    slips, joins = {}, {}
    for dx, dy in set(product((-1, 0, 1), repeat=2)) - {(0, 0)}:
        slip = padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width] - landed - (dx * across + dy * down)
        joined = np.abs(slip) < _SAME_SURFACE_STEPS * step
        slip[~joined] = 0
        slips[dx, dy], joins[dx, dy] = slip, joined.view(np.uint8)
    corners = []
    for dx, dy in product((-1, 1), repeat=2):
        share = np.float32(1) / (1 + joins[dx, 0] + joins[0, dy] + joins[dx, dy])
        shift = (slips[dx, 0] + slips[0, dy] + slips[dx, dy]) * share
        corners.append(landed + shift + (dx * across + dy * down) / 2)
    return corners


def _spans(corners: list[np.ndarray], sources: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the first colour pixel that each source covers, and how many it covers."""
    start = np.ceil(np.minimum.reduce(corners).ravel()[sources] - _ROUNDING_PX).clip(0, limit)
    stop = (np.floor(np.maximum.reduce(corners).ravel()[sources] + _ROUNDING_PX) + 1).clip(0, limit)
    return start.astype(np.int32), (stop - start).astype(np.int32)
