import pytest

from mmagri.data import load_data
from mmagri.errors import InputError

NAMES = "names: [leaf, stem]"


@pytest.mark.parametrize(
    ("train", "val", "file", "text"),
    [
        ("train/images", "val/images", "data.yaml", NAMES),
        ("images/train", "images/val", "set.yml", "names:\n  1: stem\n  0: leaf"),
        (
            "train/images",
            "valid/images",
            "data.yaml",
            f"train: ../train/images\nval: ../valid/images\n{NAMES}",
        ),
        ("images/train", "images/valid", "classes.txt", "leaf\nstem"),
        (
            "may/images",
            "june/images",
            "data.yaml",
            f"path: C:\\old\ntrain: [may/images]\nval: /x/june/images\n{NAMES}",
        ),
    ],
)
def test_layouts(write, boxes_of, train, val, file, text):
    write.yolo(f"{train}/a.jpg")
    write.yolo(f"{val}/a.jpg", "0 .5 .1 .9 .1 .9 .5 .5 .5\n1.0 1e-1 0.2 0.25 0.2 0.25 0.9 0.1 0.9")
    write.text(file, text)
    data = load_data(write.root)
    assert boxes_of(data.splits["train"][0]) == boxes_of(data.splits["val"][0]) == write.boxes


def test_lists_of_photos(write):
    for name in "ab":
        write.yolo(f"images/{name}.jpg")
    write.text("data.yaml", f"train: one.txt\nval: two.txt\n{NAMES}")
    write.text("one.txt", "./images/b.jpg")
    write.text("two.txt", "/old/images/a.jpg")
    assert [sample.name for sample in load_data(write.root).splits["val"]] == ["images/a.jpg"]


def test_one_split_finds_the_names_above_it(write, boxes_of):
    write.yolo("val/images/a.jpg")
    write.text("data.yaml", f"val: val/images\n{NAMES}")
    assert boxes_of(load_data(write.root / "val").splits["train"][0]) == write.boxes


def test_yaml_tags_do_nothing_and_names_stay_text(write, tmp_path):
    write.yolo()
    write.text("data.yaml", f"names: [no, 01]\nx: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    assert load_data(write.root).classes == ("01", "no")
    assert not (tmp_path / "ran").exists()


def test_a_photo_without_a_file_is_background(write, found):
    write.yolo()
    write.photo("images/b.jpg")
    data = load_data(write.root)
    assert [len(sample.labels) for sample in data.splits["train"]] == [2, 0]
    assert "b.jpg" in found(data, "unlabelled-image")[0]
    assert data.classes == ("class_0", "class_1")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 40 30 10 10", "in pixels"),
        ("2 .5 .5 .1 .1", "class id 2 is not one of the 2"),
        ("-1 .5 .5 .1 .1", "class id -1"),
        ("0 .5 .5 .1 .1 .93", "confidence"),
        ("0 0,5 0,5 0,1 0,1", "'0,5' is not a number"),
        ("0 nan .5 .1 .1", "not a number"),
        ("0 .5 .5 .1 .1", "boxes only"),
    ],
)
def test_a_fault_names_the_file_and_cause(write, line, cause):
    write.yolo(text=line)
    write.text("data.yaml", NAMES)
    with pytest.raises(InputError, match=f"a.txt: .*{cause}"):
        load_data(write.root, need_masks=True)
