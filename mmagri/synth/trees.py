"""The five forms to which fruit trees are trained, as limbs and the clumps of leaves on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmagri.synth.painting import Canvas, hsv, paint_wire
from mmagri.synth.scatter import fill_all, placed

_ALONG = np.linspace(0, 1, 9)[:, None]
_LEAF = np.array([(-0.5, 0), (-0.1, 0.27), (0.55, 0), (-0.1, -0.27)])
_CLUMP = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(7) * 2 * np.pi / 7])
_SHADES = (0.5, 0.68, 0.86, 1.04, 1.25)


@dataclass(frozen=True)
class Tree:
    """In units of its height, from the trunk's foot, with y up."""

    form: str
    limbs: list[np.ndarray]
    """Curves (n, 2). The trunk ends where the first one starts."""
    clumps: np.ndarray
    """(n, 3): x, y and radius."""

    @property
    def half_width(self) -> float:
        return float((np.abs(self.clumps[:, 0]) + self.clumps[:, 2]).max())


Growth = tuple[list[np.ndarray], list[np.ndarray]]
"""Limbs, and arrays of clumps."""


def _limb(start: tuple[float, float], end: tuple[float, float], sag: float = 0) -> np.ndarray:
    """With `sag`, it grows outward first and then turns up."""
    return start + np.subtract(end, start) * _ALONG ** np.array([1 - 0.4 * sag, 1 + sag])


def _clothe(limb: np.ndarray, first: int, radius: float, last_radius: float) -> np.ndarray:
    return np.column_stack([limb[first:], np.linspace(radius, last_radius, len(limb) - first)])


def _dwarf_dense(rng: np.random.Generator) -> Growth:
    """A slim spindle: one leader, with short shoots all the way up."""
    leader, reach = _limb((0, rng.uniform(0.16, 0.22)), (0, 0.96)), rng.uniform(0.07, 0.11)
    sides = [leader + side * reach * (1 - 0.9 * _ALONG) * (1, 0) for side in (-1, 1)]
    return [leader], [_clothe(line, 0, 0.075, 0.045) for line in (leader, *sides)]


def _small_crown_layered(rng: np.random.Generator) -> Growth:
    """A central leader with three tiers, each narrower than the one below."""
    lowest, reach = rng.uniform(0.24, 0.3), rng.uniform(0.25, 0.32)
    leader = _limb((0, lowest), (0, 0.95))
    tiers = [
        _limb((0, height), (side * reach * share * rng.uniform(0.9, 1.1), height + 0.04), 0.5)
        for height, share in zip(np.linspace(lowest, 0.8, 3), (1, 0.72, 0.42), strict=True)
        for side in (-1, 1)
    ]
    clumps = [_clothe(tier[::2], 0, 0.085, 0.055) for tier in tiers]
    return [leader, *tiers], [*clumps, _clothe(leader, 0, 0.04, 0.045)]


def _open_heart(rng: np.random.Generator) -> Growth:
    """A bowl of limbs on a short trunk, with no leader."""
    fork, reach = (0, rng.uniform(0.2, 0.27)), rng.uniform(0.36, 0.46)
    limbs = [
        _limb(fork, (reach * out * rng.uniform(0.92, 1.08), top * rng.uniform(0.95, 1.03)), 0.9)
        for out, top in ((-1, 0.85), (1, 0.85), (-0.62, 0.88), (0.62, 0.88), (-0.2, 0.64), (0.2, 0.64))
    ]
    tips = [_clothe((limb[:-1] + limb[1:]) / 2, 5, 0.08, 0.08) for limb in limbs]  # where a limb runs fastest
    return limbs, [*tips, *(_clothe(limb, 3, 0.085, 0.07) for limb in limbs)]


def _round_head(rng: np.random.Generator) -> Growth:
    """A closed ball on a tall trunk."""
    rise, reach = rng.uniform(0.24, 0.28), rng.uniform(0.24, 0.31)
    turns = np.arange(40) * np.pi * (3 - 5**0.5)  # a sunflower's, which fills a disc evenly
    disc = np.sqrt(np.linspace(0, 1, 40))[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    centres = disc * (reach, rise) + (0, 0.93 - rise)
    limbs = [_limb((0, 0.9 - 2 * rise), (x, 0.9 - rise)) for x in (-0.15, 0, 0.15)]
    return limbs, [np.column_stack([centres, np.full(40, 0.085)])]


def _y_shape(rng: np.random.Generator) -> Growth:
    """Two straight arms, with nothing between them."""
    fork, reach = (0, rng.uniform(0.22, 0.3)), rng.uniform(0.22, 0.31)
    arms = [_limb(fork, (side * reach * rng.uniform(0.9, 1.1), rng.uniform(0.88, 0.95))) for side in (-1, 1)]
    return arms, [_clothe(arm, 1, 0.068, 0.085) for arm in arms]


FORMS: dict[str, Callable[[np.random.Generator], Growth]] = {
    "dwarf_dense": _dwarf_dense,
    "small_crown_layered": _small_crown_layered,
    "open_heart": _open_heart,
    "round_head": _round_head,
    "y_shape": _y_shape,
}


def grow_tree(rng: np.random.Generator) -> Tree:
    form = list(FORMS)[rng.integers(len(FORMS))]
    limbs, parts = FORMS[form](rng)
    clumps = np.concatenate(parts)
    clumps += rng.normal(0, (0.01, 0.008, 0.005), clumps.shape)
    lean = np.array([[1, 0], [rng.normal(0, 0.035), 1]])
    clumps[:, :2] = clumps[:, :2] @ lean
    return Tree(form, [limb @ lean for limb in limbs], clumps)


def paint_tree(
    rng: np.random.Generator,
    canvas: Canvas,
    tree: Tree,
    foot_xy: tuple[float, float],
    height: float,
    green: np.ndarray,
    owner: int | None = None,
) -> None:
    """The crown, with its limbs, gets the `owner`; the trunk gets none. Without one, leaves are coarser."""
    to_image = np.array([height, -height])
    bark = hsv(rng.uniform(20, 36), rng.uniform(0.25, 0.5), rng.uniform(0.25, 0.45))
    paint_wire(canvas, foot_xy + _ALONG * tree.limbs[0][0] * to_image, 0.018 * height, bark)
    for limb in tree.limbs:
        paint_wire(canvas, foot_xy + limb * to_image, 0.009 * height, bark, owner or 0)
    centres, radii = foot_xy + tree.clumps[:, :2] * to_image, tree.clumps[:, 2] * height
    fill_all(
        canvas, placed(_CLUMP, centres, rng.uniform(0, 7, len(radii)), 0.85 * radii), 0.42 * green, owner
    )
    leaf = (0.034 if owner else 0.075) * height
    clump = np.repeat(np.arange(len(radii)), np.ceil(6 * (radii / leaf) ** 2).astype(int))
    angles, outward = rng.uniform(0, 2 * np.pi, len(clump)), np.sqrt(rng.random(len(clump)))
    offsets = outward[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    sizes = leaf * rng.uniform(0.75, 1.25, len(clump))
    leaves = placed(_LEAF, centres[clump] + offsets * radii[clump, None], rng.normal(angles, 1), sizes)
    lit = (0.4 + canvas.light.contrast) * offsets @ canvas.light.towards_xy + rng.normal(0, 0.5, len(clump))
    for shade, batch in zip(_SHADES, np.array_split(leaves[lit.argsort()], len(_SHADES)), strict=True):
        fill_all(canvas, batch, shade * green * rng.normal(1, 0.03, 3), owner)
