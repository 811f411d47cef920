"""Where a lateral meets a stem, and the place to cut it there. All work is in a window round the meeting."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmagri.geometry import reasons
from mmagri.geometry.centre_line import is_ridge
from mmagri.geometry.outline import dot, paint, unit
from mmagri.geometry.pixels import distance_to_edge, set_pixels
from mmagri.geometry.pruning.limb import Limb

_SPLINTER = 0.7
"""A stretch narrower than this share of its lateral's mean width is probably partly hidden."""


@dataclass(frozen=True)
class Distances:
    """The skeleton rule's lengths, in pixels."""

    clearance: float
    """From the junction to the cut."""
    touch: float
    """The widest gap across which a lateral counts as attached."""
    margin: float
    """The least distance from a cut to a stem or a keep-out mask."""
    slide: float
    """How far beyond the clearance a cut may move to find room."""


@dataclass(frozen=True)
class Contact:
    stem: Limb
    junction: complex
    outward: complex
    """The stem's unit normal."""
    width: float
    """Of the lateral, close to this contact; 0 if too little of it stands clear of the stem."""
    point: complex = 0j
    direction: complex = 0j
    refusal: str | None = None
    """Why there is no `point`."""


def find_contacts(
    lateral: Limb, stem: Limb, distances: Distances, obstacles: Callable[[Sequence[int]], np.ndarray | None]
) -> list[Contact]:
    """One per separate place where they touch. `obstacles(box)` paints what else a cut must keep off."""
    step = max(int(distances.touch / lateral.spacing), 1)
    probes_xy = np.concatenate([part[::step] for outline in lateral.outlines for part in outline.parts])
    close_xy = probes_xy[stem.near(probes_xy, distances.touch + step * lateral.spacing)]
    if not len(close_xy):
        return []
    border = int(max(distances.touch, distances.margin, lateral.width)) + 3
    x, y, width, height = cv2.boundingRect(close_xy)
    left, top, right, bottom = lateral.box_xyxy
    # Most cuts need not slide, and a window that allows for sliding has three times the pixels.
    for reach in (int(distances.clearance + distances.margin), int(distances.clearance + distances.slide)):
        x1, y1 = max(x - reach, left) - border, max(y - reach, top) - border
        x2, y2 = min(x + width + reach, right) + border, min(y + height + reach, bottom) + border
        window = _Window(lateral, stem, (x1, y1, x2, y2), border, distances, obstacles((x1, y1, x2, y2)))
        contacts = [window.contact(index) for index in range(len(window.roots))]
        if all(not one.refusal and one.width > _SPLINTER * lateral.width for one in contacts):
            break
    return contacts


def width_around(limb: Limb, point: complex, radius: float) -> float:
    """The limb's median width, in pixels, within about `radius` of a point; 0 if it is not there."""
    x, y, half = round(point.real), round(point.imag), int(radius + limb.width)
    depth = distance_to_edge(paint(limb.masks, (x - half, y - half, x + half, y + half)))
    return _width(depth[is_ridge(depth)])


@dataclass(frozen=True)
class _Root:
    pixel: tuple[int, int]
    """Row and column of the lateral's pixel nearest to the stem."""
    junction: complex
    outward: complex


class _Window:
    """Points are relative to the window's corner, until `contact` returns them."""

    def __init__(
        self,
        lateral: Limb,
        stem: Limb,
        box_xyxy: tuple[int, int, int, int],
        border: int,
        distances: Distances,
        obstacles: np.ndarray | None,
    ) -> None:
        self.stem, self.distances, self.lateral_width = stem, distances, lateral.width
        self.corner = complex(*box_xyxy[:2])
        off_stem = 1 - stem.body(box_xyxy)
        self.free = paint(lateral.masks, box_xyxy) & off_stem
        self.free[0] = self.free[-1] = self.free[:, 0] = self.free[:, -1] = 0
        self.to_stem = _distance_to_zero(off_stem)
        self.depth = _distance_to_zero(self.free)
        self.roots = self._find_roots()

        # Nothing is known beyond the window, so its border is no place for a cut.
        rows, columns = set_pixels(is_ridge(self.depth)[border:-border, border:-border])
        rows, columns = rows + border, columns + border
        # The blade spans the lateral, so its whole width has to stand clear.
        room = np.maximum(distances.margin, self.depth[rows, columns] + distances.margin / 3)
        clear = self.to_stem[rows, columns] >= room
        self.line = rows[clear], columns[clear]
        self.points = self.line[1] + 1j * self.line[0]
        self.depths = self.depth[self.line]
        self.is_safe = np.ones(len(self.points), bool)
        if obstacles is not None:
            self.is_safe = _distance_to_zero(1 - obstacles)[self.line] >= room[clear]

    def contact(self, index: int) -> Contact:
        root = self.roots[index]
        junction = root.junction + self.corner
        spans = np.abs(self.points - root.junction)
        # A wire or a leaf can pare the first stretch to a splinter: then the next one is the better place.
        measured = []
        for stretch in self._stretches(root, spans):
            width = _width(self.depths[stretch])
            usable = stretch & self.is_safe & (self.depths > width / 4)
            measured.append((bool(usable.any()), width, usable))
            if measured[-1][0] and width > _SPLINTER * self.lateral_width:
                break
        can_cut, width, usable = max(measured, key=lambda entry: entry[:2])
        if not can_cut:
            refusal = reasons.BLOCKED if width else reasons.NO_ROOM
            return Contact(self.stem, junction, root.outward, width, refusal=refusal)
        point = self._choose(usable, spans)
        direction = self._direction(point, width, point - root.junction)
        return Contact(self.stem, junction, root.outward, width, point + self.corner, direction)

    def _find_roots(self) -> list[_Root]:
        touching = self.free & (self.to_stem <= self.distances.touch + 1)
        count, labels = cv2.connectedComponents(touching)
        all_rows, all_columns = set_pixels(touching.view(bool))
        owners = labels[all_rows, all_columns]
        roots = []
        for label in range(1, count):
            rows, columns = all_rows[owners == label], all_columns[owners == label]
            gaps = self.to_stem[rows, columns]
            nearest = gaps.argmin()
            # Weights that fade with the gap keep the junction still when an edge pixel comes or goes.
            weights = np.maximum(gaps[nearest] + 3 - gaps, 0)
            weights /= weights.sum()
            slope_x = self.to_stem[rows, columns + 1] - self.to_stem[rows, columns - 1]
            slope_y = self.to_stem[rows + 1, columns] - self.to_stem[rows - 1, columns]
            outward = unit(complex(weights @ slope_x, weights @ slope_y))
            junction = complex(weights @ columns, weights @ rows) - outward * (float(weights @ gaps) - 0.5)
            roots.append(_Root((int(rows[nearest]), int(columns[nearest])), junction, outward))
        return roots

    def _stretches(self, root: _Root, spans: np.ndarray) -> Iterator[np.ndarray]:
        """Ever wider choices among `points`: next to the root, further along, then past an occlusion."""
        own = spans <= self.distances.clearance + self.distances.slide
        own &= spans >= self.distances.clearance / 2
        for other in self.roots:
            if other is not root:
                own &= (spans <= np.abs(self.points - other.junction)) | (
                    dot(root.outward, other.outward) < 0
                )
        # Linked within a small disc, so that a neighbour fused with it further out is not taken for it.
        radius = 1.5 * self.distances.clearance + self.distances.touch
        disc = np.zeros_like(self.free)
        cv2.circle(disc, (round(root.junction.real), round(root.junction.imag)), int(radius), 1, cv2.FILLED)
        labels = cv2.connectedComponents(self.free & disc)[1]
        if labels[root.pixel]:
            yield own & (labels[self.line] == labels[root.pixel])
        labels = cv2.connectedComponents(self.free)[1]
        yield own & (labels[self.line] == labels[root.pixel])
        ahead = ((self.points - root.junction) * root.outward.conjugate()).real > 0.3 * spans
        yield own & ahead & ~np.isin(labels[self.line], [labels[other.pixel] for other in self.roots])

    def _choose(self, usable: np.ndarray, spans: np.ndarray) -> complex:
        points, depths, beyond = (
            self.points[usable],
            self.depths[usable],
            spans[usable] - self.distances.clearance,
        )
        # Too long a stub does less harm than a cut too near the stem.
        best = np.argmin(np.maximum(beyond, -4 * beyond) - 2 * depths)
        at_clearance = points[np.abs(beyond) < 1.5]
        if (np.abs(at_clearance - points[best]) > 2 * depths[best] + 2).any() and (beyond < -1.5).any():
            # It forks before the clearance: one cut below the fork takes both arms.
            best = np.argmax(np.where(beyond < -1.5, depths, 0))
        point = complex(points[np.abs(points - points[best]) < 1.5].mean())
        return point if np.abs(points - point).min() < 0.7 and depths[best] > 1.5 else complex(points[best])

    def _direction(self, point: complex, width: float, away: complex) -> complex:
        """Square to the depth's gradient, which points across the lateral on both sides of the centre."""
        half = int(max(0.7 * width, self.distances.clearance / 2, 4))
        x, y = round(point.real), round(point.imag)
        patch = np.s_[max(y - half, 0) : y + half + 1, max(x - half, 0) : x + half + 1]
        depth = self.depth[patch]
        gradient = cv2.Sobel(depth, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(depth, cv2.CV_32F, 0, 1)
        # Where the stem is the nearest edge, the gradient says nothing about the lateral.
        moment = complex((gradient[self.to_stem[patch] > depth + 1.5] ** 2).sum())
        axis = unit((-moment) ** 0.5) or unit(away)
        return axis if dot(axis, away) >= 0 else -axis


def _distance_to_zero(pixels: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(pixels, cv2.DIST_L2, cv2.DIST_MASK_5)


def _width(depths: np.ndarray) -> float:
    """From depths along the centre line. The mean of their middle half is finer than a median of pixels."""
    quarter = len(depths) // 4
    middle = np.sort(depths)[quarter : len(depths) - quarter]
    return 2 * float(middle.sum()) / len(middle) - 0.5 if len(middle) else 0.0
