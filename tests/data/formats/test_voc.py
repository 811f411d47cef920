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
