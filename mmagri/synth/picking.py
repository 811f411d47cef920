"""Picking scenes: ripe and unripe trusses on their stems, among main stems, laterals and emptied stems.

Published figures rest on these scenes, so a change to what a seed draws makes them stale.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.data.samples import Label
from mmagri.masks import Mask
from mmagri.synth.curves import STEP_PX, distances, grow, headings_of, in_frame, unit
from mmagri.synth.greenhouse import Scene, choose_light, paint_backdrop, photograph, scale_of
from mmagri.synth.painting import (
    Canvas,
    hsv,
    leaf_shape,
    paint_fruit,
    paint_leaf,
    paint_tube,
    paint_wire,
    plant_green,
)
from mmagri.synth.plants import Stalk, grow_laterals, grow_stems
from mmagri.synth.relief import Relief
from mmagri.synth.sensor import Sensed

CLASSES = ("ripe_truss", "unripe_truss", "stem")
_RIPE_SHARE, _EMPTIED_SHARE, _HIDDEN_STEM_SHARE = 0.55, 0.15, 0.08


@dataclass(frozen=True)
class _Truss:
    stem: Stalk
    """From the main stem's centre line to the first fruit."""
    fruit_xy: np.ndarray
    """(n, 2). Empty once the truss has been picked."""
    radius: float
    is_ripe: bool


def draw_scene(
    seed: int | Sequence[int], size_wh: tuple[int, int] = (640, 480), depth: bool = False
) -> Scene:
    """Masks are the visible pixels. A stem that carries a truss states their junction."""
    rng = np.random.default_rng(seed)
    scale = scale_of(size_wh)
    condition = "sunny" if rng.random() < 0.55 else "cloudy"
    stems = grow_stems(rng, size_wh)
    greens = [plant_green(rng) for _ in stems]
    trusses = _grow_trusses(rng, stems, size_wh)

    canvas = paint_backdrop(rng, size_wh, choose_light(rng, condition))
    relief = Relief.of_greenhouse(seed, canvas) if depth else None
    for base_xy in rng.uniform(0, size_wh, (rng.integers(6, 14), 2)):
        shape = leaf_shape(rng, base_xy, rng.normal(np.pi / 2, 1.2), rng.uniform(55, 115) * scale)
        paint_leaf(canvas, shape, plant_green(rng) * 0.78)
    for x in rng.uniform(0, size_wh[0], rng.integers(1, 3)):
        twine = np.array([[x, -5], [x + rng.normal(0, 40), size_wh[1] + 5]])
        paint_wire(canvas, twine, rng.uniform(0.8, 1.8) * scale, plant_green(rng))
    for lateral in grow_laterals(rng, size_wh, stems):
        for stalk in lateral.stalks if rng.random() < 0.7 else ():
            paint_tube(
                canvas, stalk.curve, 0.85 * stalk.radii, greens[lateral.stem] * rng.uniform(0.95, 1.15)
            )
            tip = leaf_shape(rng, stalk.curve[-2], headings_of(stalk.curve)[-1], rng.uniform(36, 72) * scale)
            paint_leaf(canvas, tip, plant_green(rng) * 0.9)
    for index, truss in enumerate(trusses):
        paint_tube(
            canvas, truss.stem.curve, truss.stem.radii, greens[0] * rng.uniform(0.95, 1.2), 2 * index + 1
        )
    for stem, green in zip(stems, greens, strict=True):
        paint_tube(canvas, stem.curve, stem.radii, green)
    for index, truss in enumerate(trusses):
        _paint_fruit_of(rng, canvas, truss, 2 * index + 2)
    _paint_occluding_leaves(rng, canvas, trusses, scale)
    sensed = _sense(relief, canvas, stems, trusses) if relief else None
    return Scene(photograph(rng, canvas), _read_labels(canvas, trusses), condition, sensed)


def _sense(relief: Relief, canvas: Canvas, stems: list[Stalk], trusses: list[_Truss]) -> Sensed:
    """Stems lean towards the camera, since their fruit hangs before the plant."""
    fruit = {truss.stem: truss.fruit_xy for truss in trusses}
    solids = relief.add_plants(canvas.parts, stems, list(fruit), fruit, slopes=(-0.7, -0.2))
    by_owner = {
        2 * index + part: solid
        for index, truss in enumerate(trusses)
        for part, solid in ((2, None), (1, solids[truss.stem]))
    }
    return relief.sense(canvas, by_owner)


def _grow_trusses(rng: np.random.Generator, stems: list[Stalk], size_wh: tuple[int, int]) -> list[_Truss]:
    """Up to five, which may overlap a little and hang across each other's stems."""
    trusses: list[_Truss] = []
    wanted = rng.integers(2, 6)
    for _ in range(40):
        truss = _grow_truss(rng, stems[rng.integers(len(stems))], size_wh)
        end_xy, taken = truss.stem.curve[-1:], [xy for other in trusses for xy in other.fruit_xy]
        ends = [other.stem.curve[at] for other in trusses for at in (0, -1)]
        if (
            in_frame(np.concatenate([end_xy, truss.fruit_xy[:3]]), size_wh, truss.radius).all()
            and all(distances(end_xy, stem.curve)[0] > 1.7 * truss.radius for stem in stems)
            and (not ends or distances(truss.stem.curve[[0, -1]], np.array(ends)).min() > 2 * truss.radius)
            and (
                not taken
                or distances(np.concatenate([end_xy, truss.fruit_xy]), np.array(taken)).min()
                > 1.9 * truss.radius
            )
            and (
                not len(truss.fruit_xy)
                or not ends
                or distances(np.array(ends[1::2]), truss.fruit_xy).min() > 1.9 * truss.radius
            )
        ):
            trusses.append(truss)
        if len(trusses) == wanted:
            break
    return trusses


def _grow_truss(rng: np.random.Generator, main: Stalk, size_wh: tuple[int, int]) -> _Truss:
    """The stem leaves sideways or upward, and the fruit's weight bends it to hang."""
    scale = scale_of(size_wh)
    radius, side = rng.uniform(15, 25) * scale, rng.choice([-1, 1])
    node = rng.choice(np.flatnonzero(in_frame(main.curve, size_wh)))
    along = np.linspace(0, 1, max(round(radius * rng.uniform(3.2, 6) / STEP_PX), 3))
    first, last = rng.uniform(1.1, 2.2), rng.uniform(-0.1, 0.6)  # radians from straight down
    headings = np.pi / 2 + side * (first + (last - first) * along ** rng.uniform(0.9, 1.8))
    curve = grow(main.curve[node], headings)
    knuckle = 0.25 * np.exp(-(((along - rng.uniform(0.4, 0.7)) / 0.06) ** 2))
    radii = radius * rng.uniform(0.14, 0.2) * (1.15 - 0.3 * along + knuckle)
    hang = np.pi / 2 + rng.normal(0, 0.15)
    ranks = np.arange(0 if rng.random() < _EMPTIED_SHARE else rng.integers(3, 8))[:, None]
    across = (-1) ** (ranks + rng.integers(2)) * rng.uniform(0.6, 0.9, ranks.shape)
    offsets = (0.8 + 0.85 * ranks) * unit(hang) + across * unit(hang + np.pi / 2)
    return _Truss(Stalk(curve, radii), curve[-1] + radius * offsets, radius, rng.random() < _RIPE_SHARE)


def _paint_fruit_of(rng: np.random.Generator, canvas: Canvas, truss: _Truss, owner: int) -> None:
    """A truss ripens from the top: a ripe one may end in orange, and an unripe one may start with it."""
    for rank, centre_xy in reversed(list(enumerate(truss.fruit_xy))):
        is_turning = rng.random() < 0.5 and rank == (len(truss.fruit_xy) - 1 if truss.is_ripe else 0)
        hue = (
            rng.uniform(18, 40)
            if is_turning
            else rng.uniform(-2, 11)
            if truss.is_ripe
            else rng.uniform(62, 95)
        )
        colour = hsv(hue, rng.uniform(0.6, 0.88), rng.uniform(0.62, 0.88))
        paint_fruit(canvas, centre_xy, truss.radius * (1 - 0.04 * rank), colour, owner)


def _paint_occluding_leaves(
    rng: np.random.Generator, canvas: Canvas, trusses: list[_Truss], scale: float
) -> None:
    """Leaves in front: over a few stems, and anywhere else."""
    hidden = [
        truss.stem.curve[-len(truss.stem.curve) // 3]
        for truss in trusses
        if rng.random() < _HIDDEN_STEM_SHARE
    ]
    for centre_xy in [*hidden, *rng.uniform(0, canvas.size_wh, (rng.integers(3, 9), 2))]:
        heading, length = rng.normal(np.pi / 2, 1.2), rng.uniform(50, 95) * scale
        paint_leaf(
            canvas,
            leaf_shape(rng, centre_xy - 0.4 * length * unit(heading), heading, length),
            plant_green(rng),
        )


def _read_labels(canvas: Canvas, trusses: list[_Truss]) -> tuple[Label, ...]:
    labels = []
    for index, truss in enumerate(trusses):
        stem, fruit = (Mask.crop(canvas.owners == 2 * index + part) for part in (1, 2))
        x, y = truss.stem.curve[-1].round(1).tolist()
        for name, mask, junction_xy in (
            (CLASSES[not truss.is_ripe], fruit, None),
            ("stem", stem, (x, y) if fruit.area else None),
        ):
            if mask.area:
                labels.append(
                    Label(name, mask.box_xyxy, mask.to_rle(canvas.size_wh), junction_xy=junction_xy)
                )
    return tuple(labels)
