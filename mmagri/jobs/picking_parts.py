"""One frame's instances by the part that each plays in picking, and the cut that frees one truss."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from mmagri.geometry.picking.cut_points import hough_cut, skeleton_cut, stem_region, truss_width
from mmagri.geometry.reasons import ON_OBSTACLE, Cut, NoCut
from mmagri.masks import Mask
from mmagri.results import SCORE_FLOOR, Instance
from mmagri.roles import BRANCH, FRUIT, KEEP_OUT, MAIN_STEM, PEDUNCLE, TRUSS_ROLES


class PickingParts:
    """Cuts are planned from the instances that reach `threshold`, and keep off fainter obstacles too.

    The lists and the keys of `stems` are indices of instances.
    """

    def __init__(self, instances: Sequence[Instance], roles: Mapping[str, str], threshold: float) -> None:
        self.instances, self.roles = instances, roles
        self.trusses = self.with_roles(TRUSS_ROLES, threshold)
        self.stems = {i: mask for i in self.with_roles((PEDUNCLE,), threshold) if (mask := instances[i].mask)}
        self.fruit = self.with_roles((FRUIT,))
        self.obstacles = [instances[i].region for i in self.with_roles((MAIN_STEM, BRANCH, KEEP_OUT))]

    def with_roles(self, roles: Sequence[str], threshold: float = SCORE_FLOOR) -> list[int]:
        return [
            index
            for index, instance in enumerate(self.instances)
            if self.roles.get(instance.label) in roles and instance.score >= threshold
        ]

    def cut_above(self, truss: int, size_wh: tuple[int, int], clearance_px: float | None) -> tuple[int, Cut]:
        """Cut the stem that ends at the top of the truss's box: by the Hough rule, with no `clearance_px`.

        Returns the index of the stem's instance with the cut, or raises `NoCut`.
        """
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

    @cached_property
    def _all_stems(self) -> Mask:
        return Mask.union(list(self.stems.values()))
