"""Labels of other formats as labelme files, so that the page can show and correct them."""

from mmagri.data.formats.labelme_writer import (
    IGNORE,
    UNFINISHED,
    LabelmeShape,
    box_shape,
    mask_shape,
    new_file,
)
from mmagri.data.samples import Label, Sample
from mmagri.labelling.document import Content, with_flags


def as_labelme(sample: Sample) -> Content:
    """Return a finished labelme file from which training reads the same labels as from the sample."""
    numbers = {id(label): number for number, label in enumerate(sample.labels, 1)}
    links = {id(label): numbers[id(truss)] for label in sample.labels if (truss := sample.truss_of(label))}
    shapes = []
    for number, label in enumerate(sample.labels, 1):
        first, *others = _shapes_of(label, number)
        extras = {
            "id": number if number in links.values() else None,
            "truss_id": links.get(id(label)),
            "junction": label.junction_xy and list(label.junction_xy),
            "centre_lines": [line.tolist() for line in label.centre_lines],
        }
        shapes += [first | {key: value for key, value in extras.items() if value}, *others]
    content = with_flags(new_file(sample.size_wh, shapes), {UNFINISHED: False})
    return content | {"condition": sample.condition} if sample.condition else content


def _shapes_of(label: Label, group_id: int) -> list[LabelmeShape]:
    name, mask = label.name or "__ignore__", label.mask()
    if mask is None:
        shapes = [box_shape(name, label.box_xyxy)]
    elif label.polygons and not label.centre_lines:
        common = {"label": name, "group_id": group_id if len(label.polygons) > 1 else None}
        shapes = [common | {"shape_type": "polygon", "points": part.tolist()} for part in label.polygons]
    else:
        shapes = [mask_shape(name, mask)]
    return [with_flags(shape, {IGNORE: True}) for shape in shapes] if label.ignore else shapes
