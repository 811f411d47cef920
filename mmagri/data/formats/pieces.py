"""What COCO's annotations and labelme's shapes share: extra keys, links, groups and background cut-outs."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.data.parsing import number
from mmagri.data.problems import Problems
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import join, mask_label
from mmagri.masks import Mask

# labelme's two special names, which its converters carry into COCO.
BACKGROUND = "_background_"
_IGNORE = "__ignore__"


def as_id(value: Any) -> str:
    """Exporters write the same id as 7, 7.0 or "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True, slots=True)
class Piece:
    """One annotation or shape. Those with the same `group` are one object."""

    label: Label
    group: Hashable
    id: Any
    truss_id: Any

    @classmethod
    def read(cls, record: dict[str, Any], label: Label, group: Hashable) -> Self:
        """Add the record's `junction`, `centre_lines`, `id` and `truss_id` to the label of its outline."""
        if record.get("junction") is not None:
            x, y = map(number, record["junction"])
            label = replace(label, junction_xy=(x, y))
        if lines := record.get("centre_lines"):
            stretches = [np.array([list(map(number, point)) for point in line]) for line in lines if line]
            # Each point is x, y and the width.
            label = replace(label, centre_lines=tuple(x.reshape(len(x), 3) for x in stretches))
        return cls(label, group, record.get("id"), record.get("truss_id"))


def assemble(pieces: Sequence[Piece], sample: Sample, problems: Problems) -> tuple[Label, ...]:
    """Return the objects of one photo, from its pieces in the order in which they were drawn."""
    groups: dict[Hashable, list[Piece]] = defaultdict(list)
    for piece in _cut_out_background(pieces, sample.size_wh):
        groups[piece.group].append(piece)
    labels = {group: _joined([piece.label for piece in members]) for group, members in groups.items()}

    # The peduncles that name their truss.
    links = [piece for members in groups.values() for piece in members if piece.truss_id is not None]
    groups_by_id = defaultdict(set)
    for piece in pieces if links else ():
        if piece.id is not None and piece.group in labels:
            groups_by_id[as_id(piece.id)].add(piece.group)
    for piece in links:
        trusses = list(groups_by_id[as_id(piece.truss_id)] - {piece.group})
        if len(trusses) == 1:
            labels[piece.group] = replace(labels[piece.group], truss_box_xyxy=labels[trusses[0]].box_xyxy)
        else:
            message = f"the truss_id {piece.truss_id!r} fits {len(trusses)} objects of {sample.path.name}"
            path = sample.label_path or sample.path
            problems.warn("broken-link", path, f"{message}, so the link is left out. Correct it.")
    return tuple(labels.values())


def _joined(parts: list[Label]) -> Label:
    label = parts[0]
    if len(parts) > 1:
        label = replace(
            join(parts),
            ignore=any(part.ignore for part in parts),
            junction_xy=next(filter(None, (part.junction_xy for part in parts)), None),
            centre_lines=tuple(line for part in parts for line in part.centre_lines),
        )
    return replace(label, name="", ignore=True) if label.name.strip().lower() == _IGNORE else label


def _cut_out_background(pieces: Sequence[Piece], size_wh: tuple[int, int]) -> list[Piece]:
    """A background shape erases what was drawn before it, as it does when labelme renders its masks."""
    kept = []
    erased = None
    for piece in reversed(pieces):
        if piece.label.name.strip().lower() == BACKGROUND:
            erased = Mask.union([mask for mask in (erased, piece.label.mask()) if mask])
        elif erased and (mask := piece.label.mask()) and mask.overlap(erased):
            rest = Mask.crop(mask.pixels & ~erased.window(mask.box_xyxy), mask.x, mask.y)
            if rest.area:
                cut = mask_label(piece.label.name, rest.to_rle(size_wh))
                label = replace(piece.label, box_xyxy=cut.box_xyxy, rle=cut.rle, polygons=())
                kept.append(replace(piece, label=label))
        else:
            kept.append(piece)
    return kept[::-1]
