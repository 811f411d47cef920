"""Pascal VOC: one XML file of boxes per photo."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from mmagri.data.folder import Entry, Folder
from mmagri.data.parsing import class_name, number, read_xml
from mmagri.data.samples import Sample
from mmagri.data.shapes import Shape, check_object_count
from mmagri.errors import InputError


def label_files(folder: Folder) -> list[Path]:
    paths = folder.with_suffix(".xml")
    is_voc = any(
        folder.photos_paired_with(path) or path.parent.name.lower() == "annotations" for path in paths
    )
    return paths if is_voc else []


def entries(folder: Folder) -> Iterator[Entry]:
    for path in label_files(folder):
        yield Entry(folder.split_of(path), path, partial(_read, folder, path))


def _text(element: Element, *tags: str) -> str:
    return element.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()


def _read(folder: Folder, path: Path) -> Iterator[Sample]:
    folder.mentioned.update(folder.photos_paired_with(path))
    annotation = read_xml(path)
    if annotation.tag.rpartition("}")[2] != "annotation":
        folder.problems.warn("other-format", path, "not a Pascal VOC <annotation>, so it is not read.")
        return
    stated = _text(annotation, "filename") or path.stem
    photo = folder.own_photo(path, stated) or folder.find_photo(path, stated, folder.split_of(path))
    if photo is None:
        folder.report_missing(path, stated)
        return
    width, height = (number(_text(annotation, "size", side) or 0) for side in ("width", "height"))
    sample = folder.open_sample(photo, path, (width, height))
    if sample is None:
        return

    objects = annotation.findall("{*}object")
    check_object_count(len(objects))
    labels = []
    for index, element in enumerate(objects, 1):
        where = f"object {index}"
        with folder.problems.reading(path, where):
            shape = Shape(class_name(_text(element, "name")), sample.size_wh, path, where, folder.problems)
            sides = [_text(element, "bndbox", side) for side in ("xmin", "ymin", "xmax", "ymax")]
            if not all(sides):
                raise InputError("its <bndbox> needs xmin, ymin, xmax and ymax. Draw it again.")
            if label := shape.box([number(side) for side in sides]):
                labels.append(
                    replace(label, ignore=_text(element, "difficult").lower() in ("1", "1.0", "true"))
                )
    yield replace(sample, labels=tuple(labels))
