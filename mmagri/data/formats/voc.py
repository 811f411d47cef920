"""Pascal VOC: one XML file per photo, with boxes, and with polygons where Roboflow wrote it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element

from mmagri.data.folder import Entry, Folder
from mmagri.data.parsing import class_name, number, read_xml
from mmagri.data.samples import Label, Sample
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError


def label_files(folder: Folder) -> list[Path]:
    paths = folder.with_suffix(".xml")
    is_voc = folder.layout.labels or any(
        folder.photos_paired_with(path) or path.parent.name.lower() == "annotations" for path in paths
    )
    return paths if is_voc else []


def entries(folder: Folder) -> Iterator[Entry]:
    for path in label_files(folder):
        yield folder.entry(path, partial(_photo, folder, path), partial(_read, folder, path))


def _text(element: Element, *tags: str) -> str:
    return element.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()


def _photo(folder: Folder, path: Path) -> Path:
    """The photo of the same name wins over a stated name, since files get renamed in pairs."""
    if len(paired := folder.photos_paired_with(path)) == 1:
        return paired[0]
    annotation = read_xml(path)
    if not _is_voc(annotation):
        return path  # `_read` says so
    stated = _text(annotation, "filename") or path.stem
    return (
        folder.own_photo(path, stated) if paired else folder.find_photo(path, stated, folder.split_of(path))
    )


def _is_voc(root: Element) -> bool:
    return root.tag.rpartition("}")[2] == "annotation"


def _rotation(element: Element) -> float:
    """CVAT writes a turned box unturned, with its angle among the attributes."""
    for attribute in element.iterfind("{*}attributes/{*}attribute"):
        if _text(attribute, "name") == "rotation":
            return number(_text(attribute, "value") or 0)
    return 0


def _read(folder: Folder, path: Path, photo: Path) -> Sample | None:
    annotation = read_xml(path)
    if not _is_voc(annotation):
        folder.problems.warn("other-format", path, "not a Pascal VOC <annotation>, so it is not read.")
        return None
    width, height = (number(_text(annotation, "size", side) or 0) for side in ("width", "height"))
    sample = folder.open_sample(photo, path, (width, height))
    if sample is None:
        return None

    objects = annotation.findall("{*}object")
    check_object_count(len(objects))
    labels = []
    for index, element in enumerate(objects, 1):
        where = f"object {index}"
        with folder.problems.reading(path, where):
            shape = Shape(class_name(_text(element, "name")), sample.size_wh, path, where, folder.problems)
            if label := _label(element, shape):
                is_difficult = _text(element, "difficult").lower() in ("1", "1.0", "true")
                labels.append(replace(label, ignore=is_difficult))
    return replace(sample, labels=tuple(labels))


def _label(element: Element, shape: Shape) -> Label | None:
    polygons = [_vertices(polygon) for polygon in element.iterfind("{*}polygon")]
    if polygons and all(polygons):
        return shape.polygons(polygons)
    if polygons or any(element.find(f"{{*}}{tag}") is not None for tag in ("segm", "segmentation")):
        message = f"{shape.where} has an outline in a form that is not read, so only its box is."
        shape.problems.warn("unsupported-format", shape.path, f"{message} Export the labels as COCO.")
    sides = [_text(element, "bndbox", side) for side in ("xmin", "ymin", "xmax", "ymax")]
    if not all(sides):
        raise InputError("it has no <bndbox> with xmin, ymin, xmax and ymax. Export the labels as COCO.")
    return shape.turned_box([number(side) for side in sides], _rotation(element))


def _vertices(polygon: Element) -> list[tuple[float, float]]:
    """Return the points of <x1>, <y1>, <x2> and so on. A polygon in another form has none."""
    vertices = []
    for index in count(1):
        x, y = _text(polygon, f"x{index}"), _text(polygon, f"y{index}")
        if not (x or y):
            break
        vertices.append((number(x), number(y)))
    return vertices
