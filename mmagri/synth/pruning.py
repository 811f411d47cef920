"""Pruning scenes: tomato stems and their laterals among leaves, wires and fruit.

Published figures rest on these scenes, so a change to what a seed draws makes them stale.
"""

from collections.abc import Sequence

import numpy as np

from mmagri.data.samples import Label
from mmagri.masks import Mask
from mmagri.synth.curves import distances, headings_of, in_frame, unit
from mmagri.synth.greenhouse import (
    Scene,
    choose_light,
    fruit_colour,
    paint_backdrop,
    photograph,
    scale_of,
)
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
from mmagri.synth.plants import Lateral, Stalk, grow_laterals, grow_stems
from mmagri.synth.relief import Relief

CLASSES = ("main_stem", "lateral")
_HIDDEN_JUNCTION_SHARE = 0.06


def draw_scene(
    seed: int | Sequence[int], size_wh: tuple[int, int] = (640, 480), depth: bool = False
) -> Scene:
    """Each label's mask is exactly the branch's visible pixels, which may come in several pieces.

    A lateral states its junction whenever that lies in the frame, even behind a leaf.
    """
    rng = np.random.default_rng(seed)
    scale = scale_of(size_wh)
    condition = "sunny" if rng.random() < 0.55 else "cloudy"
    stems = grow_stems(rng, size_wh)
    laterals = grow_laterals(rng, size_wh, stems)
    greens = [plant_green(rng) for _ in stems]

    canvas = paint_backdrop(rng, size_wh, choose_light(rng, condition))
    relief = Relief.of_greenhouse(seed, canvas) if depth else None
    _paint_wires(rng, canvas, size_wh, int(rng.integers(1, 4)))
    for base_xy in rng.uniform(0, size_wh, (rng.integers(6, 14), 2)):
        shape = leaf_shape(rng, base_xy, rng.normal(np.pi / 2, 1.2), rng.uniform(55, 115) * scale)
        paint_leaf(canvas, shape, plant_green(rng) * 0.78)
    for _ in range(rng.integers(0, 3)):
        _paint_truss(rng, canvas, rng.uniform(0, size_wh), scale)
    for lateral in laterals:
        _paint_leaflets(rng, canvas, lateral, scale)
    for owner, lateral in enumerate(laterals, start=len(stems) + 1):
        green = greens[lateral.stem] * rng.uniform(0.95, 1.15)
        for stalk in reversed(lateral.stalks):
            paint_tube(canvas, stalk.curve, stalk.radii, green, owner)
    for owner, (stem, green) in enumerate(zip(stems, greens, strict=True), start=1):
        paint_tube(canvas, stem.curve, stem.radii, green, owner)
    _paint_wires(rng, canvas, size_wh, int(rng.integers(0, 2)))
    _paint_occluding_leaves(rng, canvas, stems, laterals, scale)
    sensed = None
    if relief:
        shoots = [stalk for lateral in laterals for stalk in lateral.stalks]
        solids = relief.add_plants(canvas.parts, stems, shoots)
        by_owner = [solids[stalk] for stalk in (*stems, *(lateral.stalks[0] for lateral in laterals))]
        sensed = relief.sense(canvas, dict(enumerate(by_owner, 1)))
    return Scene(
        photograph(rng, canvas), _read_labels(canvas, len(stems), laterals, size_wh), condition, sensed
    )


def _paint_wires(rng: np.random.Generator, canvas: Canvas, size_wh: tuple[int, int], count: int) -> None:
    """Hanging twine and level support wires, some of them as green as a lateral."""
    for _ in range(count):
        heading = rng.normal(np.pi / 2, 0.15) if rng.random() < 0.6 else rng.normal(0, 0.08)
        ends = rng.uniform(0, size_wh) + np.outer([-1, 1], np.hypot(*size_wh) * unit(heading))
        colour = (
            plant_green(rng) if rng.random() < 0.3 else hsv(45, rng.uniform(0, 0.3), rng.uniform(0.55, 0.9))
        )
        paint_wire(canvas, ends, rng.uniform(0.6, 1.6) * scale_of(size_wh), colour)


def _paint_truss(rng: np.random.Generator, canvas: Canvas, top_xy: np.ndarray, scale: float) -> None:
    radius, heading = rng.uniform(15, 24) * scale, rng.normal(np.pi / 2, 0.25)
    for index in reversed(range(rng.integers(2, 6))):
        offset = index * unit(heading) + (-1) ** index * 0.75 * unit(heading + np.pi / 2)
        paint_fruit(canvas, top_xy + radius * offset, radius * (1 - 0.06 * index), fruit_colour(rng))


def _paint_leaflets(rng: np.random.Generator, canvas: Canvas, lateral: Lateral, scale: float) -> None:
    """One at each tip, and pairs along the outer part."""
    green = plant_green(rng) * 0.9
    for stalk in lateral.stalks:
        headings = headings_of(stalk.curve)
        nodes = (rng.uniform(0.5, 0.95, rng.integers(0, 3)) * len(headings)).astype(int)
        for node, turn in [*((node, turn) for node in nodes for turn in (-1, 1)), (-2, 0)]:
            heading = headings[node] + turn + rng.normal(0, 0.2)
            shape = leaf_shape(rng, stalk.curve[node], heading, rng.uniform(36, 72) * scale)
            paint_leaf(canvas, shape, green * rng.uniform(0.8, 1.1))


def _paint_occluding_leaves(
    rng: np.random.Generator, canvas: Canvas, stems: list[Stalk], laterals: list[Lateral], scale: float
) -> None:
    """Leaves in front: on a few junctions, and across branches, though never over most of a lateral."""
    points = np.concatenate([stem.curve for stem in stems] + [lateral.points for lateral in laterals])
    points = points[in_frame(points, canvas.size_wh)]
    hiding = [lateral for lateral in laterals if rng.random() < _HIDDEN_JUNCTION_SHARE]
    spots: list[tuple[np.ndarray, Lateral | None]] = [(lateral.junction_xy, lateral) for lateral in hiding]
    spots += [(xy, None) for xy in rng.choice(points, rng.integers(3, 9))]
    covered = [np.zeros(len(lateral.points), bool) for lateral in laterals]
    for centre_xy, hidden in spots:
        heading, length = rng.normal(np.pi / 2, 1.2), rng.uniform(50, 95) * scale
        shape = leaf_shape(rng, centre_xy - 0.4 * length * unit(heading), heading, length)
        blade = shape.reshape(-1, 2)
        after = [
            before | (distances(lateral.points, blade) < 0.13 * length)
            for before, lateral in zip(covered, laterals, strict=True)
        ]
        others = np.array([lateral.junction_xy for lateral in laterals if lateral is not hidden]).reshape(
            -1, 2
        )
        if all(part.mean() < 0.45 for part in after) and (distances(others, blade) > 14 * scale).all():
            covered = after
            paint_leaf(canvas, shape, plant_green(rng))


def _read_labels(
    canvas: Canvas, stem_count: int, laterals: list[Lateral], size_wh: tuple[int, int]
) -> tuple[Label, ...]:
    junctions: list[tuple[float, float] | None] = [None] * stem_count
    for lateral in laterals:
        x, y = lateral.junction_xy.round(1).tolist()
        junctions.append((x, y) if in_frame(lateral.junction_xy, size_wh) else None)
    labels = []
    for index, junction_xy in enumerate(junctions):
        mask = Mask.crop(canvas.owners == index + 1)
        if mask.area:
            name = CLASSES[index >= stem_count]
            labels.append(Label(name, mask.box_xyxy, mask.to_rle(size_wh), junction_xy=junction_xy))
    return tuple(labels)
