import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_mask
from shapely import affinity

from mmagri.data import load_data
from mmagri.errors import InputError


def test_classes_match_by_name_whatever_the_ids_and_order(write, boxes_of):
    write.coco("train")
    content = write.coco("val")
    content["categories"] = [
        {"id": 7.0, "name": "stem"},
        {"id": 3, "name": "unused"},
        {"id": 0, "name": "leaf"},
    ]
    for annotation, category in zip(content["annotations"], ("0", 7), strict=True):
        annotation["category_id"] = category
    write.json("val/annotations.json", content)
    data = load_data(write.root)
    assert data.classes == ("leaf", "stem")
    assert boxes_of(data.splits["train"][0]) == boxes_of(data.splits["val"][0]) == write.boxes


def test_parts_run_lengths_and_crowds(write):
    expected = np.zeros((60, 80), bool)
    expected[:10, :2] = expected[50:, 78:] = True
    parts = [np.ravel(write.outline(box)).tolist() for box in ((0, 0, 2, 10), (78, 50, 80, 60))]
    plain = [0, 10, 50, 10, 76 * 60 + 100, 10, 50, 10]
    compressed = coco_mask.encode(np.asfortranarray(expected))["counts"].decode()
    annotations = [
        {"segmentation": parts, "junction": [1.5, 2]},
        {"segmentation": {"size": [60, 80], "counts": plain}, "iscrowd": 1},
        {"segmentation": {"size": [60, 80], "counts": compressed}, "iscrowd": "0", "category_id": 1},
    ]
    write.coco(annotations=annotations, condition="dull")
    (sample,) = load_data(write.root).splits["train"]
    assert [label.ignore for label in sample.labels] == [False, True, False]
    assert all(np.array_equal(label.mask().to_full((80, 60)), expected) for label in sample.labels)
    assert (sample.condition, sample.labels[0].junction_xy) == ("dull", (1.5, 2))


@pytest.mark.parametrize(
    ("labels", "photos", "stated"),
    [
        ("annotations/instances_{}2017.json", "{}2017/a.jpg", "a.jpg"),
        ("{}.json", "images/{}/a.JPG", "C:\\old\\a.jpg"),
        ("{}/_annotations.coco.json", "{}/images/a.jpg", "a.jpg"),
    ],
)
def test_usual_layouts(write, labels, photos, stated):
    content = write.coco(".", file_name=stated)
    for name in ("a.jpg", "annotations.json"):
        (write.root / name).unlink()
    for split in ("train", "val"):
        write.json(labels.format(split), content)
        write.photo(photos.format(split))
    data = load_data(write.root)
    assert {split: [s.name for s in samples] for split, samples in data.splits.items()} == {
        split: [photos.format(split)] for split in ("train", "val")
    }


def test_a_photo_in_two_files_is_a_leak(write, found):
    write.json("val.json", write.coco("."))
    data = load_data(write.root)
    assert len(found(data, "leak")) == 1
    assert data.splits["train"][0].name != data.splits["val"][0].name


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"category_id": 9, "bbox": [1, 1, 5, 5]}, "category 9 is not listed"),
        ({}, "'bbox' is missing"),
        ({"bbox": [1, 1, "wide", 5]}, "'wide' is not a number"),
        ({"segmentation": [[1, 1, 5, 5, 9]]}, "x, y pairs"),
        ({"segmentation": [[1, 1, 5, None, 9, 1]]}, "not a number"),
        ({"segmentation": [[1, 1, 1e9, 5, 9, 1]]}, "past 1,000,000"),
        ({"segmentation": [[0, 0, 9e5, 5] * 3]}, "longer than"),
        ({"segmentation": [[1, 2] * 100_001]}, "more than 100,000 vertices"),
        ({"segmentation": {"size": [80, 60], "counts": [4800]}}, "its mask has the size"),
    ],
)
def test_a_bad_annotation_is_named(write, annotation, message):
    write.coco(annotations=[annotation])
    with pytest.raises(InputError, match=f"annotations.json: annotation 0 of a.jpg: .*{message}"):
        load_data(write.root)


def test_repeated_ids_are_refused(write):
    content = write.coco()
    content["categories"][0]["id"] = 2
    write.json("train/annotations.json", content)
    with pytest.raises(InputError, match="two categories have the id 2"):
        load_data(write.root)


def test_a_peduncle_is_linked_to_its_truss(write, found):
    outline = [[1, 1, 9, 1, 9, 9]]
    write.coco(
        annotations=[
            {"bbox": [10, 20, 30, 30], "category_id": 1},
            {"segmentation": outline, "truss_id": "0"},
            {"segmentation": [[20, 1, 29, 1, 29, 9]], "truss_id": 77},
        ]
    )
    data = load_data(write.root)
    (sample,) = data.splits["train"]
    truss, linked, loose = sample.labels
    assert linked.truss_box_xyxy == (10, 20, 40, 50)
    assert [sample.truss_of(label) for label in sample.labels] == [None, truss, None]
    assert loose.truss_box_xyxy is None
    assert "truss_id 77" in found(data, "broken-link")[0]


def test_boxes_are_a_fault_only_in_a_class_that_has_outlines(write, found):
    mixed = [{"segmentation": [[1, 1, 9, 1, 9, 9]]}, {"bbox": [10, 20, 30, 30], "category_id": 1}]
    write.coco(annotations=mixed)
    data = load_data(write.root)
    assert (data.box_classes, data.problems) == (("leaf",), ())
    write.coco(annotations=[*mixed, {"bbox": [1, 1, 5, 5]}])
    assert "1 label(s) are boxes only" in found(load_data(write.root), "box-only")[0]


@pytest.mark.parametrize(("extra", "is_crowd"), [({"attributes": {"occluded": False}}, False), ({}, True)])
def test_cvat_brush_masks_are_objects(write, extra, is_crowd):
    brush = {"segmentation": {"size": [60, 80], "counts": [100, 10, 4690]}, "iscrowd": 1}
    write.coco(annotations=[brush | extra])
    (label,) = load_data(write.root).splits["train"][0].labels
    assert (label.ignore, label.mask().area) == (is_crowd, 10)


@pytest.mark.parametrize("degrees", [0, 30, 90, 135.5, 180, 300])
def test_a_turned_cvat_box_is_enclosed(write, degrees):
    attributes = {"occluded": False, "rotation": degrees}
    write.coco(annotations=[{"bbox": [20, 24, 40, 12], "segmentation": [], "attributes": attributes}])
    (label,) = load_data(write.root).splits["train"][0].labels
    assert label.box_xyxy == pytest.approx(affinity.rotate(shapely.box(20, 24, 60, 36), degrees).bounds)


@pytest.mark.parametrize(
    "annotation", [{"bbox": [0.42, 0.06, 0.08, 0.87]}, {"segmentation": [[0.1, 0.1, 0.9, 0.1, 0.9, 1.0]]}]
)
def test_fractions_are_refused(write, annotation):
    write.coco(annotations=[annotation])
    with pytest.raises(InputError, match=r"annotations\.json: .*fractions of the photo, where pixels"):
        load_data(write.root)


def test_a_keypoint_file_is_read_only_if_it_is_alone(write, boxes_of):
    content = write.coco(".")
    keypoints = [{"id": 1, "image_id": 0, "category_id": 2, "bbox": [8, 12, 12, 42], "keypoints": [9, 13, 2]}]
    write.json("annotations/person_keypoints_default.json", content | {"annotations": keypoints})
    assert boxes_of(load_data(write.root).splits["train"][0]) == write.boxes
    (write.root / "annotations.json").unlink()
    assert boxes_of(load_data(write.root).splits["train"][0]) == {"stem": (8, 12, 20, 54)}


@pytest.mark.parametrize(("supercategory", "is_crowd"), [("common-objects", False), ("plant", True)])
def test_supervision_s_masks_in_pieces_or_with_holes_are_objects(write, supercategory, is_crowd):
    masks = np.zeros((3, 60, 80), np.uint8)
    masks[:, 10:50, 20:30] = 1
    masks[0, 28:32] = masks[1, 28:32, 24:26] = 0
    rles = [coco_mask.encode(np.asfortranarray(mask)) for mask in masks]
    rles = [rle | {"counts": rle["counts"].decode()} for rle in rles]
    content = write.coco(annotations=[{"segmentation": rle, "iscrowd": 1} for rle in rles])
    categories = [one | {"supercategory": supercategory} for one in content["categories"]]
    write.json("train/annotations.json", content | {"categories": categories})
    labels = load_data(write.root).splits["train"][0].labels
    assert [(one.mask().area, one.ignore) for one in labels] == [
        (360, is_crowd),
        (392, is_crowd),
        (400, True),
    ]
