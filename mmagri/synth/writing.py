"""A job's scenes as a COCO data set on disk."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmagri.data.coco_writer import CocoWriter
from mmagri.data.images import write_image
from mmagri.errors import InputError
from mmagri.files import atomic_folder, write_json
from mmagri.synth import fruit, impurity, picking, pruning, spraying
from mmagri.synth.greenhouse import Scene
from mmagri.synth.sensor import Sensed, Solid

_GENERATORS = {
    "pruning": pruning,
    "picking": picking,
    "impurity": impurity,
    "spraying": spraying,
    "fruit": fruit,
}
"""Each module has `CLASSES` and `draw_scene(seed, size_wh, depth)`."""
JOBS = tuple(_GENERATORS)


def scene_seed(seed: int, split: str, index: int) -> tuple[int, int, int]:
    """What `write_scenes` passes to `draw_scene`. No two splits or seeds share a scene."""
    return zlib.crc32(split.encode()), index, seed


def draw_scene(
    job: str, seed: int | Sequence[int], size_wh: tuple[int, int] = (640, 480), depth: bool = False
) -> Scene:
    """With `depth`, the scene is also `sensed`. Its colours and labels are the same either way."""
    return _GENERATORS[job].draw_scene(seed, size_wh, depth)


def write_scenes(
    job: str,
    out: Path,
    seed: int = 0,
    *,
    counts: Mapping[str, int],
    on_scene: Callable[[], object] | None = None,
    depth: bool = False,
) -> None:
    """Write `out/<split>/annotations.json` with the JPEGs beside it, calling `on_scene()` after each.

    With `depth`, and always for fruit, each split also has `depth/` and `ir/`, and `out` has `camera.json`.
    `out` must be new or empty, and appears only once it is complete.
    """
    if job not in _GENERATORS:
        raise InputError(f"There are no synthetic scenes for {job!r}. Choose from: {', '.join(JOBS)}.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number of 0 or more.")
    with atomic_folder(out) as folder:
        for split, count in counts.items():
            writer = CocoWriter(_GENERATORS[job].CLASSES, f"Synthetic {job} scenes, seed {seed}")
            for index in range(count):
                scene = draw_scene(job, scene_seed(seed, split, index), depth=depth or job == "fruit")
                name = f"{split}_{index:04d}"
                write_image(folder / split / f"{name}.jpg", scene.image)
                image_id = writer.add_image(
                    f"{name}.jpg", scene.image.shape[1::-1], condition=scene.condition
                )
                if scene.sensed:
                    _write_sensed(folder, split, f"{name}.png", scene.sensed)
                solids = scene.sensed.solids if scene.sensed else {}
                for place, label in enumerate(scene.labels):
                    writer.add_label(image_id, label, **_truth(solids.get(place)))
                if on_scene:
                    on_scene()
            if count:
                content = writer.content()
                content["info"]["synthetic"] = True
                write_json(folder / split / "annotations.json", content)


def _write_sensed(folder: Path, split: str, name: str, sensed: Sensed) -> None:
    write_image(folder / split / "depth" / name, sensed.depth_mm)
    write_image(folder / split / "ir" / name, sensed.ir)
    if not (folder / "camera.json").exists():
        write_json(folder / "camera.json", sensed.camera.to_json())


def _truth(solid: Solid | None) -> dict[str, Any]:
    """A fruit's centre and diameter."""
    if solid is None or len(solid.axis_xyz) > 1:
        return {}
    return {"centre_xyz": solid.axis_xyz[0].round(5).tolist(), "diameter_m": round(2 * solid.radii_m[0], 5)}
