"""Whether a branch that the model gave as several masks ends as one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from mmagri.data.samples import Sample
from mmagri.geometry import merge_branches
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.roles import KEEP_OUT, LATERAL, MAIN_STEM, geometry_role
from mmagri.scoring.counts import overall_and_by_condition, prefixed, ratio
from mmagri.scoring.plants import LabelledPart, labelled_parts


def score_merging(
    samples: Sequence[Sample],
    predictions: Sequence[Sequence[Instance]],
    roles: Mapping[str, str],
    method: str,
    prefix: str = "merge",
) -> dict[str, float]:
    """The merge metrics of docs/scoring.md, for predictions that are already thresholded."""
    counts = [
        _count(sample, found, roles, method) for sample, found in zip(samples, predictions, strict=True)
    ]
    return overall_and_by_condition(prefix, samples, counts, _summarise)


def _count(
    sample: Sample, instances: Sequence[Instance], roles: Mapping[str, str], method: str
) -> Counter[str]:
    parts = [part for part in labelled_parts(sample, roles) if part.role in (MAIN_STEM, LATERAL)]
    pieces = [x for x in instances if geometry_role(roles.get(x.label, KEEP_OUT)) != KEEP_OUT]
    masks = [piece.region for piece in pieces]
    owners = [_owner(mask, parts) for mask in masks]
    pieces_of: dict[int, set[int]] = defaultdict(set)
    for piece, owner in enumerate(owners):
        if owner is not None:
            pieces_of[owner].add(piece)
    branches = merge_branches(
        masks, [geometry_role(roles[one.label]) for one in pieces], sample.size_wh, method
    )
    groups = [{piece for piece in branch.members if owners[piece] is not None} for branch in branches]
    counts = Counter(wrong_joins=sum(len({owners[piece] for piece in group}) > 1 for group in groups))
    for owner, own_pieces in pieces_of.items():
        if len(own_pieces) > 1:
            counts[f"split {parts[owner].role}"] += 1
            counts[f"merged {parts[owner].role}"] += own_pieces in groups
    return counts


def _owner(mask: Mask, parts: Sequence[LabelledPart]) -> int | None:
    """The labelled branch that holds most of the mask, if that is at least half."""
    shared, index = max(
        ((mask.overlap(part.mask), index) for index, part in enumerate(parts)), default=(0, 0)
    )
    return index if shared and 2 * shared >= mask.area else None


def _summarise(counts: Sequence[Counter[str]]) -> dict[str, float]:
    total: Counter[str] = sum(counts, Counter())

    def of(*roles: str) -> dict[str, float]:
        merged, split = (sum(total[f"{kind} {role}"] for role in roles) for kind in ("merged", "split"))
        return {"success": ratio(merged, split), "split_branches": split, "merged": merged}

    metrics = of(MAIN_STEM, LATERAL) | {"wrong_joins": total["wrong_joins"]}
    return metrics | prefixed(MAIN_STEM, of(MAIN_STEM)) | prefixed(LATERAL, of(LATERAL))
