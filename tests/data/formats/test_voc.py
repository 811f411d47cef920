import pytest

from mmagri.data import load_data
from mmagri.errors import InputError


def test_image_sets_difficult_objects_and_parts(write, boxes_of):
    write.voc("a", extra="<part><name>tip</name><bndbox><xmin>1</xmin></bndbox></part>")
    write.voc("b", extra="<difficult>1</difficult>")
    write.text("ImageSets/Main/train.txt", "a\n")
    write.text("ImageSets/Main/val.txt", "b\n")
    data = load_data(write.root)
    assert boxes_of(data.splits["train"][0]) == write.boxes
    assert [label.ignore for label in data.splits["val"][0].labels] == [True, True]


def test_a_mask_model_reads_the_class_masks(write):
    write.voc()
    write.photo("SegmentationClass/a.png", write.indices())
    assert load_data(write.root).format == "voc"
    assert load_data(write.root, need_masks=True).classes == ("class_1", "class_2")


def test_entities_are_not_expanded(write):
    write.voc(boxes={"&name;": (1, 1, 9, 9)})
    text = (write.root / "Annotations/a.xml").read_text()
    write.text("Annotations/a.xml", f'<!DOCTYPE annotation [<!ENTITY name "stem">]>{text}')
    with pytest.raises(InputError, match=r"a\.xml: XML entities"):
        load_data(write.root)


def test_a_turned_cvat_box_is_enclosed(write, boxes_of):
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    write.voc(boxes={"truss": (20, 24, 60, 36)}, extra=turned)
    assert boxes_of(load_data(write.root).splits["train"][0]) == {"truss": (34, 10, 46, 50)}


def test_polygons_are_outlines(write):
    corners = "<x1>8</x1><y1>12</y1><x2>20</x2><y2>12</y2><x3>20</x3><y3>54</y3><x4>8</x4><y4>54</y4>"
    write.voc(boxes={"stem": (8, 12, 20, 54)}, extra=f"<polygon>{corners}</polygon>")
    (label,) = load_data(write.root, need_masks=True).splits["train"][0].labels
    assert (label.box_xyxy, label.mask().area) == ((8, 12, 20, 54), 12 * 42)


def test_an_outline_in_another_form_is_named(write, found, boxes_of):
    write.voc(extra="<polygon><pt><x>8</x><y>12</y></pt></polygon>")
    data = load_data(write.root)
    assert boxes_of(data.splits["train"][0]) == write.boxes
    assert "a.xml: object 1 has an outline in a form that is not read" in found(data, "unsupported-format")[0]


def test_fractions_are_refused(write):
    write.voc(boxes={"stem": (0.1, 0.2, 0.25, 0.9)})
    with pytest.raises(InputError, match=r"a\.xml: object 1: .*fractions"):
        load_data(write.root)
