"""A labelme file, as `mmagri label` writes, takes the place of its photo's labels in any other format."""

import pytest

from mmagri.data import load_data
from mmagri.errors import InputError

LATERAL = {"label": "lateral"}
FINISHED = {"unfinished": False}


def names_by_photo(data):
    return {
        (split, sample.path.stem): [label.name for label in sample.labels]
        for split, samples in data.splits.items()
        for sample in samples
    }


def write_set(write, format_name):
    """Photos a and b for training and c for validation, all in `images/`."""
    write.text("classes.txt", "leaf\nstem")
    if format_name == "coco":
        content = write.coco("../scratch")
        for split, stems in (("train", "ab"), ("val", "c")):
            images = [{"id": stem, "file_name": f"{stem}.jpg"} for stem in stems]
            annotations = [one | {"image_id": stem} for stem in stems for one in content["annotations"]]
            write.json(f"annotations/{split}.json", content | {"images": images, "annotations": annotations})
    for stem in "abc":
        if format_name == "yolo":
            write.yolo(f"images/{stem}.jpg")
        elif format_name == "masks":
            write.mask(write.indices(), f"{stem}.png")
        elif format_name == "voc":
            write.voc(stem)
            (write.root / f"JPEGImages/{stem}.jpg").unlink()
        write.photo(f"images/{stem}.jpg")
    if format_name == "yolo":
        write.text("data.yaml", "names: [leaf, stem]\ntrain: one.txt\nval: two.txt")
    if format_name != "coco":
        write.text("one.txt" if format_name == "yolo" else "train.txt", "images/a.jpg\nimages/b.jpg")
        write.text("two.txt" if format_name == "yolo" else "val.txt", "images/c.jpg")


@pytest.mark.parametrize("format_name", ["coco", "yolo", "voc", "masks"])
def test_corrected_photos_keep_their_split_and_the_others_their_labels(write, format_name):
    write_set(write, format_name)
    write.labelme("images/a", [{}, LATERAL], photo=False, flags=FINISHED)
    write.labelme("images/c", [LATERAL], photo=False, flags=FINISHED)
    write.labelme("images/new", [LATERAL])
    data = load_data(write.root)
    assert data.format == format_name
    assert names_by_photo(data) == {
        ("train", "a"): ["stem", "lateral"],
        ("train", "b"): ["leaf", "stem"],
        ("train", "new"): ["lateral"],
        ("val", "c"): ["lateral"],
    }
    assert names_by_photo(load_data(write.root, splits=["val"])) == {("val", "c"): ["lateral"]}


def test_an_unfinished_correction_removes_its_photo(write, found):
    write_set(write, "coco")
    write.labelme("images/a", photo=False, flags={"unfinished": True})
    data = load_data(write.root)
    assert list(names_by_photo(data)) == [("train", "b"), ("val", "c")]
    assert "a.json: is not finished" in found(data, "unfinished")[0]


@pytest.mark.parametrize("format_name", ["coco", "yolo", "voc", "masks"])
def test_another_program_s_file_may_not_hide_the_other_labels(write, format_name):
    write_set(write, format_name)
    write.labelme("images/a", photo=False)
    assert names_by_photo(load_data(write.root))["train", "a"] == ["leaf", "stem"]
    write.labelme("images/a", [LATERAL], photo=False)
    with pytest.raises(InputError, match=r"a\.json: lacks 1 object"):
        load_data(write.root)


def test_a_broken_correction_is_an_error(write):
    write_set(write, "yolo")
    write.text("images/a.json", "{")
    with pytest.raises(InputError, match=r"a\.json: broken JSON"):
        load_data(write.root)


def test_only_accepted_shapes_of_finished_photos_are_read(write):
    proposal = LATERAL | {"flags": {"proposed": True}}
    write.labelme("a", [proposal])
    with pytest.raises(InputError, match="no photo's labels are finished"):
        load_data(write.root)
    write.labelme("b", [{}, proposal])
    write.labelme("c", [proposal], flags={"unfinished": False})
    assert names_by_photo(load_data(write.root)) == {("train", "b"): ["stem"], ("train", "c"): []}
