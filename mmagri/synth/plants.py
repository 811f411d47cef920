"""The shape of trained tomato plants: main stems that cross the frame, and their laterals."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mmagri.synth.curves import STEP_PX, distances, grow, headings_of, in_frame, wander
from mmagri.synth.greenhouse import scale_of


@dataclass(frozen=True, eq=False)
class Stalk:
    curve: np.ndarray
    radii: np.ndarray


@dataclass(frozen=True)
class Lateral:
    stem: int
    stalks: list[Stalk]
    """The shoot, which starts on its stem's centre line, then its fork if it has one."""
    junction_xy: np.ndarray
    """Where the shoot's centre line leaves the stem's outline."""

    @property
    def points(self) -> np.ndarray:
        return np.concatenate([stalk.curve for stalk in self.stalks])


def grow_stems(rng: np.random.Generator, size_wh: tuple[int, int]) -> list[Stalk]:
    """One or two stems, from bottom to top, that lean by up to about 45 degrees and do not touch."""
    lean = float(np.clip(rng.normal(0, 0.38), -0.75, 0.75))
    if rng.random() < 0.55:
        return [_grow_stem(rng, size_wh, rng.uniform(0.28, 0.72), lean)]
    left = _grow_stem(rng, size_wh, rng.uniform(0.17, 0.35), lean)
    right = _grow_stem(rng, size_wh, rng.uniform(0.65, 0.83), lean + rng.normal(0, 0.12))
    apart = distances(left.curve[in_frame(left.curve, size_wh, -40)], right.curve).min()
    return [left, right] if apart > 90 * scale_of(size_wh) else [left]


def grow_laterals(rng: np.random.Generator, size_wh: tuple[int, int], stems: list[Stalk]) -> list[Lateral]:
    """Shoots on mostly alternating sides, 30 to 130 degrees from the stem's direction of growth."""
    scale = scale_of(size_wh)
    laterals: list[Lateral] = []
    for index, stem in enumerate(stems):
        side = rng.choice([-1, 1])
        nodes = np.cumsum(rng.uniform(65, 150, 40)) * scale / STEP_PX
        for node in nodes[nodes < len(stem.curve)].astype(int):
            side = side if rng.random() < 0.2 else -side
            if not in_frame(stem.curve[node], size_wh, -60 * scale):
                continue
            for _ in range(3):
                lateral = _grow_lateral(rng, stem, index, node, side, scale)
                if _is_legible(lateral, stems, laterals, size_wh, may_cross=rng.random() < 0.4):
                    laterals.append(lateral)
                    break
    return laterals


def _grow_stem(rng: np.random.Generator, size_wh: tuple[int, int], across: float, lean: float) -> Stalk:
    headings = wander(rng, 0, 1.7 * np.hypot(*size_wh), rng.normal(0, 0.5), rng.uniform(0.04, 0.22))
    middle = len(headings) // 2
    curve = grow(np.zeros(2), headings - headings[middle // 2 : -middle // 2].mean() - np.pi / 2 + lean)
    curve += np.array(size_wh) * (across, 0.5) - curve[middle]
    along = np.linspace(0, 1, len(curve))
    swelling = 1 + 0.05 * np.sin(along * rng.uniform(50, 80))
    return Stalk(curve, rng.uniform(9, 15) * scale_of(size_wh) * (1.3 - 0.6 * along) * swelling)


def _grow_lateral(
    rng: np.random.Generator, stem: Stalk, index: int, node: int, side: int, scale: float
) -> Lateral:
    heading = headings_of(stem.curve)[node] + side * np.radians(rng.uniform(30, 130))
    droop = np.cos(heading) * rng.uniform(-0.5, 1.1)
    headings = wander(rng, heading, rng.uniform(95, 240) * scale, droop, rng.uniform(0, 0.14))
    curve = grow(stem.curve[node], headings)
    along = np.linspace(0, 1, len(curve))
    collar = 0.7 * np.exp(-np.arange(len(curve)) * STEP_PX / (1.3 * stem.radii[node]))
    radii = stem.radii[node] * rng.uniform(0.36, 0.54) * (1 - 0.4 * along + collar)
    stalks = [Stalk(curve, radii)]
    if rng.random() < 0.25:
        at = round(len(curve) * rng.uniform(0.45, 0.7))
        turn = rng.choice([-1, 1]) * rng.uniform(0.5, 0.95)
        fork = grow(
            curve[at], wander(rng, headings[at] + turn, rng.uniform(45, 100) * scale, droop / 2, 0.08)
        )
        stalks.append(Stalk(fork, radii[at] * np.linspace(0.9, 0.65, len(fork))))
    outside = _clearance(curve, stem)
    first = max(int(np.argmax(outside > 0)), 1)
    junction_xy = [
        np.interp(0, outside[first - 1 : first + 1], axis[first - 1 : first + 1]) for axis in curve.T
    ]
    return Lateral(index, stalks, np.array(junction_xy))


def _clearance(points: np.ndarray, stalk: Stalk) -> np.ndarray:
    """From each point to the stalk's outline; negative inside."""
    return (cdist(points, stalk.curve) - stalk.radii).min(axis=1)


def _is_legible(
    lateral: Lateral, stems: list[Stalk], others: list[Lateral], size_wh: tuple[int, int], may_cross: bool
) -> bool:
    """Whether a person could tell where it starts: it may cross things, but not near a junction or a tip."""
    scale, points = scale_of(size_wh), lateral.points
    shoot = lateral.stalks[0].curve
    if np.sum(in_frame(shoot, size_wh) & (_clearance(shoot, stems[lateral.stem]) > 0)) * STEP_PX < 50 * scale:
        return False
    beyond_base = points[distances(points, lateral.junction_xy[None]) > 45 * scale]
    if (_clearance(beyond_base, stems[lateral.stem]) < 14 * scale).any():
        return False
    tips = np.array([stalk.curve[-1] for stalk in lateral.stalks])
    for stem in stems[: lateral.stem] + stems[lateral.stem + 1 :]:
        touches = _clearance(points, stem).min() < 16 * scale
        if touches and not (may_cross and _clearance(tips, stem).min() > 35 * scale):
            return False
    for other in others:
        apart = cdist(points[::2], other.points[::2])
        if apart.min() > 50 * scale:
            continue
        crowds_junction = any(
            distances(one.junction_xy[None], two.points)[0] < 36 * scale
            for one, two in ((lateral, other), (other, lateral))
        )
        alongside_px = 2 * STEP_PX * np.sum(apart.min(axis=1) < 14 * scale)
        if crowds_junction or alongside_px > (45 * scale if may_cross else 0):
            return False
    return True
