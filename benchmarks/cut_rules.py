"""Both cut rules on labelled masks, so that the figures are the geometry's alone.

    python benchmarks/cut_rules.py [--cherry DIR] [--tomato DIR] [--pictures DIR]

An actual point is a place where a lateral visibly meets a main stem. It is found when exactly one cut on
that lateral is nearer to it than to the lateral's other actual points. Every other cut is extra.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from mmagri.data import load_data
from mmagri.geometry import METHODS, plan_cuts
from mmagri.masks import Mask
from mmagri.scoring.cuts import score_cuts
from mmagri.scoring.plants import CONTACT_GAP_PX, find_contacts
from mmagri.synth.pruning import draw_scene
from mmagri.synth.writing import scene_seed

TOUCH_PX = 3
TOMATO_ROLES = {2: "main_stem", 4: "lateral"}
POLE = {3: "keep_out"}


@dataclass
class Case:
    name: str
    size_wh: tuple[int, int]
    masks: list[Mask]
    roles: list[str]
    actual: list[tuple[int, np.ndarray]]
    """The lateral's index, and the pixels (n, 2) at which it meets a stem."""
    once: bool = True
    """False where the labels do not say how many laterals a mask holds: any number of cuts finds it."""
    in_pieces: bool = False
    """Whether the rule gets each connected piece of a mask as a mask of its own."""


def plan(case: Case, method: str, roles_given: bool):
    parts = [
        (part, role if roles_given or role == "keep_out" else None)
        for mask, role in zip(case.masks, case.roles, strict=True)
        for part in (pieces_of(mask) if case.in_pieces else [mask])
    ]
    return plan_cuts(*zip(*parts, strict=True), case.size_wh, method)


def stem_distance(masks, roles, size_wh):
    stems = Mask.union([mask for mask, role in zip(masks, roles, strict=True) if role == "main_stem"])
    return cv2.distanceTransform((~stems.to_full(size_wh)).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def contacts(mask, to_stem, within_px):
    """The pixels (n, 2) of each connected place where the mask is within `within_px` of a stem."""
    x1, y1, x2, y2 = mask.box_xyxy
    labels, count = ndimage.label(mask.pixels & (to_stem[y1:y2, x1:x2] <= within_px), np.ones((3, 3)))
    return [np.argwhere(labels == label)[:, ::-1] + (x1, y1) for label in range(1, count + 1)]


def synthetic_cases(split: str, count: int) -> Iterator[Case]:
    """Each is turned by up to 60 degrees, on a canvas that holds all of it. Odd ones are mirrored."""
    for index in range(count):
        scene = draw_scene(scene_seed(0, split, index))
        height, width = scene.image.shape[:2]
        warp = cv2.getRotationMatrix2D((0, 0), np.random.default_rng(index).uniform(-60, 60), 1)
        warp[:, 0] *= (-1) ** index
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ warp[:, :2].T
        warp[:, 2] = -corners.min(axis=0)
        size_wh = tuple(np.ceil(np.ptp(corners, axis=0)).astype(int).tolist())
        upright = (label.mask().to_full((width, height)).view(np.uint8) for label in scene.labels)
        masks = [Mask.crop(cv2.warpAffine(one, warp, size_wh, flags=cv2.INTER_NEAREST)) for one in upright]
        roles = [label.name for label in scene.labels]
        to_stem = stem_distance(masks, roles, size_wh)
        actual = []
        for number, label in enumerate(scene.labels):
            if label.junction_xy is not None:
                junction = warp @ (*label.junction_xy, 1)
                touching = contacts(masks[number], to_stem, TOUCH_PX)
                if any(np.hypot(*(pixels - junction).T).min() < 8 for pixels in touching):
                    actual.append((number, junction[None]))
        yield Case(f"{split}_{index:04d}", size_wh, masks, roles, actual)


def pieces_of(mask: Mask) -> list[Mask]:
    labels, _ = ndimage.label(mask.pixels, np.ones((3, 3)))
    return [
        Mask.crop(labels[rows, columns] == label, mask.x + columns.start, mask.y + rows.start)
        for label, (rows, columns) in enumerate(ndimage.find_objects(labels), start=1)
    ]


def cherry_cases(folder: Path, split: str) -> Iterator[Case]:
    """Fused laterals are one mask, so each contact with the trunk is an actual point."""
    for sample in load_data(folder, splits=[split]).splits[split]:
        masks, roles = [label.mask() for label in sample.labels], [label.name for label in sample.labels]
        stems = [mask for mask, role in zip(masks, roles, strict=True) if role == "main_stem"]
        actual = [
            (index, np.array([xy]))
            for index, mask in enumerate(masks)
            if roles[index] == "lateral"
            for xy in find_contacts(mask, stems, CONTACT_GAP_PX)
        ]
        yield Case(sample.path.stem, sample.size_wh, masks, roles, actual)


def tomato_cases(folder: Path, role_of_value: dict[int, str]) -> Iterator[Case]:
    """Each connected piece is a mask. Those of 1,000 px or more within 8 px of the stem are to be cut."""
    for path in sorted((folder / "masks").glob("*.png")):
        classes = np.array(Image.open(path))
        masks, roles = [], []
        for value, role in role_of_value.items():
            pieces = pieces_of(Mask.crop(classes == value))
            masks += pieces
            roles += [role] * len(pieces)
        size_wh = classes.shape[::-1]
        to_stem = stem_distance(masks, roles, size_wh)
        actual = [
            (index, np.concatenate(touching))
            for index, mask in enumerate(masks)
            if roles[index] == "lateral" and mask.area >= 1000 and (touching := contacts(mask, to_stem, 8))
        ]
        yield Case(path.stem, size_wh, masks, roles, actual, once=False)


def score(case: Case, targets) -> tuple[Counter, list[int]]:
    """The counts, and the indices into `case.actual` that were missed."""
    counts, cuts_at = Counter(actual=len(case.actual), cuts=len(targets)), Counter()
    for target in targets:
        under = [index for index, mask in enumerate(case.masks) if mask.contains(target.xy)]
        counts["on_stem"] += any(case.roles[index] == "main_stem" for index in under)
        gaps = [
            (np.hypot(*(pixels - target.xy).T).min(), number)
            for number, (index, pixels) in enumerate(case.actual)
            if index in under
        ]
        if gaps and min(gaps)[0] <= 95 * max(case.size_wh) / 960:
            cuts_at[min(gaps)[1]] += 1
    found = [number for number, cuts in cuts_at.items() if cuts == 1 or not case.once]
    counts.update(found=len(found), extra=len(targets) - len(cuts_at))
    return counts, [number for number in range(len(case.actual)) if number not in found]


def draw(case: Case, targets, missed: list[int]) -> np.ndarray:
    """Stems white, keep-out grey, blades red, junctions yellow, missed points ringed."""
    picture = np.zeros((*case.size_wh[::-1], 3), np.uint8)
    colours = np.random.default_rng(0).integers((60, 90, 0), (230, 220, 90), (len(case.masks), 3))
    for mask, role, colour in zip(case.masks, case.roles, colours, strict=True):
        x1, y1, x2, y2 = mask.box_xyxy
        picture[y1:y2, x1:x2][mask.pixels] = {"main_stem": 255, "keep_out": 90}.get(role, colour)
    size = max(case.size_wh) // 70
    for target in targets:
        across = size * np.array([-target.direction[1], target.direction[0]])
        cv2.line(picture, *np.rint([target.xy - across, target.xy + across]).astype(int), (0, 0, 255), 2)
        cv2.circle(picture, np.rint(target.junction).astype(int), 2, (0, 200, 255), cv2.FILLED)
    for number in missed:
        cv2.circle(picture, case.actual[number][1].mean(axis=0).astype(int), 2 * size, (255, 0, 255), 2)
    return picture


def report(name: str, cases: list[Case], pictures: Path | None) -> None:
    for method in METHODS:
        for source in ("given", "inferred"):
            total = Counter()
            for case in cases:
                targets, _ = plan(case, method, source == "given")
                counts, missed = score(case, targets)
                total.update(counts)
                if pictures:
                    folder = pictures / f"{name}-{method}-{source}"
                    folder.mkdir(parents=True, exist_ok=True)
                    cv2.imwrite(folder / f"{case.name}.png", draw(case, targets, missed))
            found = f"{total['found']}/{total['actual']} ({total['found'] / total['actual']:.1%})"
            print(
                "",
                name,
                method,
                source,
                found,
                total["cuts"],
                total["extra"],
                total["on_stem"],
                sep="|",
                end="|\n",
            )


def report_as_a_model(folder: Path, split: str) -> None:
    """By the scorer of `mmagri test`, so that the figures can stand beside a model's."""
    samples = load_data(folder, splits=[split]).splits[split]
    roles = {"main_stem": "main_stem", "lateral": "lateral"}
    print(f"\n{folder.name} by the scorer of `mmagri test`:")
    for method in METHODS:
        targets = [
            plan_cuts([x.mask() for x in s.labels], [x.name for x in s.labels], s.size_wh, method)[0]
            for s in samples
        ]
        figures = score_cuts(samples, targets, roles, prefix=method)
        print(", ".join(f"{name} {value:.3g}" for name, value in figures.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenes", type=int, default=100, help="how many synthetic scenes")
    parser.add_argument("--split", default="test", help="of the synthetic scenes")
    parser.add_argument("--cherry", type=Path, help="the cherry-branches folder")
    parser.add_argument("--cherry-split", default="val")
    parser.add_argument("--tomato", type=Path, help="the tomato-stems folder")
    parser.add_argument("--pictures", type=Path, help="a folder to draw every case in")
    options = parser.parse_args()
    sets = {"synthetic": list(synthetic_cases(options.split, options.scenes))}
    sets["synthetic-in-pieces"] = [replace(case, in_pieces=True) for case in sets["synthetic"]]
    if options.cherry:
        sets["cherry-branches"] = list(cherry_cases(options.cherry, options.cherry_split))
    if options.tomato:
        sets["tomato-stems"] = list(tomato_cases(options.tomato, TOMATO_ROLES | POLE))
        sets["tomato-stems-no-pole"] = list(tomato_cases(options.tomato, TOMATO_ROLES))
    print("| data | rule | roles | found | cuts | extra | on a main stem |\n|---|---|---|---|---|---|---|")
    for name, cases in sets.items():
        if cases:
            report(name, cases, options.pictures)
    if options.cherry:
        report_as_a_model(options.cherry, options.cherry_split)


if __name__ == "__main__":
    main()
