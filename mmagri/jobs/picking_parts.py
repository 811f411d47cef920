"""One frame's instances by the part that each plays in picking, and the cut that frees one truss."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from mmagri.geometry.boxes import box_iou
from mmagri.geometry.picking import peduncles
from mmagri.geometry.picking.cut_points import Cut, NoCut, hough_cut, skeleton_cut, stem_region, truss_width
from mmagri.geometry.pruning.branch import KEEP_OUT, MAIN_STEM
from mmagri.geometry.reasons import ON_OBSTACLE
from mmagri.geometry.whole_plant import peduncle_likeness
from mmagri.masks import Mask
from mmagri.results import SCORE_FLOOR, Instance, Target
from mmagri.scoring.harm import RACHIS
from mmagri.scoring.matching import instance_region

TRUSS_ROLES = ("pick", "truss", "leave")


class PickingParts:
    """Cuts are planned from the instances that reach `threshold`, and keep off fainter obstacles too.

    Each method returns the index of the stem's instance with the cut, or raises `NoCut`.
    """

    def __init__(self, instances: Sequence[Instance], roles: Mapping[str, str], threshold: float) -> None:
        self.instances, self.roles = instances, roles
        self.trusses = self._with_roles(TRUSS_ROLES, threshold)
        self.stems = {i: mask for i in self._with_roles(("stem",), threshold) if (mask := instances[i].mask)}
        self.fruit = self._with_roles(("fruit",), SCORE_FLOOR)
        self.obstacles = list(self._masks((MAIN_STEM, KEEP_OUT), SCORE_FLOOR).values())

    def cut_above(self, truss: int, size_wh: tuple[int, int], clearance_px: float | None) -> tuple[int, Cut]:
        """Cut the stem that ends at the top of the truss's box: by the Hough rule, with no `clearance_px`."""
        box = self.instances[truss].box
        region = stem_region(box, size_wh)
        in_view = Mask.crop(self._all_stems.window(region), *region[:2])
        if clearance_px is None:
            cut = hough_cut(in_view, box)
        else:
            others = [self.instances[index].box for index in self.trusses if index != truss]
            fruit = [self.instances[index].box for index in self.fruit]
            cut = skeleton_cut(in_view, box, others, fruit, clearance_px / truss_width(box))
        if any(mask.contains(cut.xy) for mask in self.obstacles):
            raise NoCut(ON_OBSTACLE)
        return next(index for index, mask in self.stems.items() if mask.contains(cut.xy)), cut

    def cut_along_plant(self, truss: int, to_pick: Sequence[int], clearance_px: float) -> tuple[int, Cut]:
        """Cut the peduncle that leads to the truss, from whichever side."""
        link = self._links.get(self.trusses.index(truss))
        if link is None:
            raise NoCut(peduncles.NO_PEDUNCLE)
        if link.peduncle in self._of_faint_trusses or any(
            self.trusses[x] not in to_pick for x in link.rivals
        ):
            raise NoCut(peduncles.TWO_TRUSSES)
        stem = list(self.stems)[link.peduncle]
        obstacles = [*self.obstacles, *(instance_region(self.instances[index]) for index in self.fruit)]
        sureness = self.instances[stem].score_at
        return stem, peduncles.peduncle_cut(self.stems[stem], link.base_xy, obstacles, sureness, clearance_px)

    def likeness(self, cut: Target, truss: int, size_wh: tuple[int, int]) -> float:
        """Of a cut that `cut_along_plant` gave. Where boxes overlap, its peduncle may be another truss's."""
        box = self.instances[truss].box
        others = [self.instances[index] for index in self.trusses if index != truss]
        overlap = max((other.score * float(box_iou(box, other.box)) for other in others), default=0)
        of_link = self._links[self.trusses.index(truss)].likeness * (1 - overlap) ** 2
        return of_link * peduncle_likeness(cut, self._main_stems, size_wh)

    @cached_property
    def _main_stems(self) -> list[Mask]:
        return list(self._masks((MAIN_STEM,), SCORE_FLOOR).values())

    @cached_property
    def _all_stems(self) -> Mask:
        return Mask.union(list(self.stems.values()))

    @cached_property
    def _links(self) -> dict[int, peduncles.Link]:
        return self._link(self.trusses)

    @cached_property
    def _of_faint_trusses(self) -> set[int]:
        """The peduncles that suit a truss better which is too faint to plan from, and may be unripe."""
        faint = [x for x in self._with_roles(("leave", "truss"), SCORE_FLOOR) if x not in self.trusses]
        links = self._link([*self.trusses, *faint]) if faint else {}
        return {link.peduncle for truss, link in links.items() if truss >= len(self.trusses)}

    def _link(self, trusses: Sequence[int]) -> dict[int, peduncles.Link]:
        rachises = list(self._masks((RACHIS,), SCORE_FLOOR).values())
        boxes = [self.instances[index].box for index in trusses]
        return peduncles.link_trusses(list(self.stems.values()), rachises, self._main_stems, boxes)

    def _with_roles(self, roles: Sequence[str], threshold: float) -> list[int]:
        return [
            i
            for i, x in enumerate(self.instances)
            if self.roles.get(x.label) in roles and x.score >= threshold
        ]

    def _masks(self, roles: Sequence[str], threshold: float) -> dict[int, Mask]:
        masks = {
            index: instance_region(self.instances[index]) for index in self._with_roles(roles, threshold)
        }
        return {index: mask for index, mask in masks.items() if mask.area}
