"""From the masks of stems and laterals to cut points, by either rule."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmagri.errors import InputError
from mmagri.geometry.pruning import paper, skeleton
from mmagri.geometry.pruning.branch import ROLES, Branch
from mmagri.masks import Mask
from mmagri.results import Skipped, Target

METHODS = ("skeleton", "paper")


def find_cut_points(
    masks: ArrayLike, roles: Sequence[str | None] | None = None, method: str = "skeleton"
) -> list[Target]:
    """One cut per lateral. `masks` is (N, H, W), boolean or 0/1, as an array or a list of N masks.

    Each role is "main_stem", "lateral", "keep_out", or None to have it inferred.
    `plan_cuts` also gives the reasons for the laterals that get no point.

    >>> masks = np.zeros((2, 704, 960), bool)
    >>> masks[0, :, 400:430] = masks[1, 300:311, 430:600] = True
    >>> [(cut.instance, round(cut.xy[0]), round(cut.xy[1])) for cut in find_cut_points(masks)]
    [(1, 445, 305)]
    """
    cropped, size_wh = _crop_masks(masks)
    return plan_cuts(cropped, [None] * len(cropped) if roles is None else roles, size_wh, method)[0]


def plan_cuts(
    masks: Sequence[Mask],
    roles: Sequence[str | None],
    size_wh: Sequence[int],
    method: str = "skeleton",
    clearance_px: float | None = None,
    hidden_widths: float = skeleton.HIDDEN_WIDTHS,
    own_clearances_px: Mapping[int, float] | None = None,
) -> tuple[list[Target], list[Skipped]]:
    """The cuts, and the reason for each refusal. Their `instance` indexes `masks`.

    `clearance_px` is the stub to leave on the stem: by default 15 px x (long side / 960). The skeleton
    rule also cuts a lateral that points at a stem across a gap of up to `hidden_widths` of its own widths.
    `own_clearances_px` gives some laterals, each by the index of one of its masks, a clearance of their own.
    """
    _check_arguments(len(masks), roles, method)
    if clearance_px is not None and not 0 < clearance_px < math.inf:
        raise InputError(f"clearance_px is {clearance_px}. Give a positive number of pixels, or None.")
    if not 0 <= hidden_widths < math.inf:
        raise InputError(f"hidden_widths is {hidden_widths}. Give 0 or more.")
    own = own_clearances_px or {}

    def clearance_of(members: Sequence[int]) -> float | None:
        return max((own[index] for index in members if index in own), default=clearance_px)

    if method == "paper":
        return paper.plan_cuts(masks, roles, size_wh, clearance_of)
    return skeleton.plan_cuts(masks, roles, size_wh, clearance_of, hidden_widths)


def merge_branches(
    masks: Sequence[Mask], roles: Sequence[str | None], size_wh: Sequence[int], method: str = "skeleton"
) -> list[Branch]:
    """Which masks are pieces of one branch, and its role. Empty and keep-out masks are in no branch."""
    _check_arguments(len(masks), roles, method)
    if method == "paper":
        return paper.merge_branches(masks, roles)
    return skeleton.merge_branches(masks, roles, size_wh)


def _check_arguments(count: int, roles: Sequence[str | None], method: str) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Use 'skeleton' or 'paper'.")
    if isinstance(roles, str) or len(roles) != count:
        raise InputError(f"roles must be a list with one entry for each of the {count} masks, not {roles!r}.")
    for index, role in enumerate(roles):
        if role is not None and role not in ROLES:
            raise InputError(f"Mask {index} has the unknown role {role!r}. Use {', '.join(ROLES)} or None.")


def _crop_masks(masks: ArrayLike) -> tuple[list[Mask], tuple[int, int]]:
    """Checked one at a time, so that a list of large masks is never stacked."""
    stack = masks if isinstance(masks, list | tuple) else np.asarray(masks)
    if isinstance(stack, np.ndarray) and stack.ndim != 3 and stack.shape != (0,):
        raise InputError(f"masks has shape {stack.shape}, not (N, H, W). For one mask, pass mask[None].")
    cropped, shape = [], (0, 0)
    for index, pixels in enumerate(map(np.asarray, stack)):
        shape = shape if index else pixels.shape
        if pixels.ndim != 2 or pixels.shape != shape:
            raise InputError(f"Mask {index} has shape {pixels.shape}. All masks must have one shape (H, W).")
        mask = Mask.crop(pixels)
        if pixels.dtype != bool and not _is_binary(pixels[mask.y :, mask.x :], mask):
            raise InputError(f"Mask {index} is not binary. Threshold it first, as in masks > 0.5.")
        cropped.append(mask)
    return cropped, (shape[1], shape[0])


def _is_binary(corner: np.ndarray, mask: Mask) -> bool:
    height, width = mask.pixels.shape
    values = corner[:height, :width][mask.pixels]
    return bool((values == 1).all() or (values == 255).all())
