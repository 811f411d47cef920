"""Photos and labels in separate folders or under different names, and `--images` and `--labels`."""

from pathlib import Path

import numpy as np
import pytest

from mmagri.data import inspect_data, load_data
from mmagri.data.layout import Layout
from mmagri.data.photos import find_pictures
from mmagri.errors import InputError
from mmagri.runtime.sources import open_source

ROWS = "0 0.7 0.3 0.4 0.4\n1 0.175 0.55 0.15 0.7\n"


def write_pair(write, photo, label):
    write.photo(photo)
    write.text("classes.txt", "leaf\nstem")
    if label.endswith(".png"):
        write.photo(label, write.indices())
    elif label.endswith(".txt"):
        write.text(label, ROWS)
    elif label.endswith(".json"):
        write.labelme(label.removesuffix(".json"), photo=False, imagePath="stale.jpg")
    else:
        write.voc(folder="../scratch")
        write.text(label, (write.root / "../scratch/Annotations/a.xml").read_text())


def pairs_of(data, root):
    return {
        (split, sample.path.relative_to(root).as_posix(), sample.label_path.relative_to(root).as_posix())
        for split, samples in data.splits.items()
        for sample in samples
    }


def layout(images=(), labels=()):
    return Layout(tuple(map(Path, images)), tuple(map(Path, labels)))


@pytest.mark.parametrize(
    ("photo", "label"),
    [
        ("{split}/images/{n}_image.png", "{split}/annotations/{n}_annotation.png"),
        ("images/{split}/img{n}.jpg", "masks/{split}/mask{n}.png"),
        ("{split}/images/p{n}.png", "{split}/semantics/p{n}.png"),
        ("{split}/Felder/p{n}.jpg", "{split}/Umrisse/p{n}.png"),
        ("Field_Photos/{split}/p{n}.jpg", "Stem_Masks/{split}/p{n}.png"),
        ("{split}/p{n}_jpg.rf.0a1b.jpg", "{split}/p{n}_jpg.rf.0a1b_mask.png"),
        ("{split}/p{n}.jpg", "{split}/p{n}.png"),
        ("{split}/plant{n}/image.png", "{split}/plant{n}/mask.png"),
        ("{split}/images/p{n}.jpg", "{split}/masks/p{n}.jpg.png"),
        ("Field_Photos/{split}/p{n}.png", "Stem_Boxes/{split}/p{n}.txt"),
        ("{split}/Pics/day{n}/a.jpg", "{split}/Drawn/day{n}/a.txt"),
        ("{split}_data/p{n}.jpg", "Stem_Boxes/{split}/p{n}.xml"),
        ("seg/{split}/p{n}.jpg", "seg/{split}/p{n}.json"),
        ("{split}/Pics/p{n}.jpg", "{split}/Drawn/p{n}.json"),
    ],
)
def test_files_are_paired_by_name(write, boxes_of, photo, label):
    expected = {
        (split, photo.format(split=split, n=n), label.format(split=split, n=n))
        for split in ("train", "val")
        for n in (1, 2)
    }
    for _, *pair in sorted(expected):
        write_pair(write, *pair)
    data = load_data(write.root)
    assert pairs_of(data, write.root) == expected
    assert all(boxes_of(sample) == write.boxes for sample in data.splits["val"])
    assert all(problem.level == "note" for problem in data.problems)
    assert set(find_pictures(write.root).photos) == {write.root / photo for _, photo, _ in expected}


@pytest.mark.parametrize(
    ("orphan", "photo"),
    [
        ("day2/labels/b.txt", "day3/images/b.jpg"),
        ("val/labels/b.txt", "train/Pics/b.jpg"),
        ("day1/labels/IMG_7.txt", "day1/images/7.jpg"),
    ],
)
def test_labels_whose_photo_is_missing_take_no_other(write, found, orphan, photo):
    write_pair(write, "day1/images/a.jpg", "day1/labels/a.txt")
    write_pair(write, photo, orphan)
    data = load_data(write.root)
    assert [one.name for one in data.splits["train"] if one.labels] == ["day1/images/a.jpg"]
    assert orphan in found(data, "missing-image")[0]


def test_other_text_files_with_the_photos_names_are_not_labels(write):
    write.mask(write.indices())
    write.text("poses/a.txt", "1 0 0 0\n0 1 0 0")
    assert load_data(write.root).format == "masks"


def test_two_photo_folders_need_the_option(write):
    write_pair(write, "Left/a.jpg", "Drawn/a.txt")
    write.photo("Right/a.jpg")
    with pytest.raises(InputError, match=r"Left/a.jpg or to .*Right/a.jpg.*--images"):
        load_data(write.root)
    data = load_data(write.root, layout=layout(images=["Right"]))
    assert pairs_of(data, write.root) == {("train", "Right/a.jpg", "Drawn/a.txt")}


def test_a_folder_name_chooses_the_masks_of_every_split(write, found):
    for split in ("train", "val"):
        for masks in ("semantics", "leaves"):
            write_pair(write, f"{split}/images/a.png", f"{split}/{masks}/a.png")
    assert "leaves/a.png" in found(load_data(write.root), "other-format")[0]
    data = load_data(write.root, layout=layout(labels=["leaves"]))
    assert pairs_of(data, write.root) == {
        (x, f"{x}/images/a.png", f"{x}/leaves/a.png") for x in ("train", "val")
    }


def test_unknown_endings_are_named_and_the_options_pair_them(write):
    write_pair(write, "images/7_foto.jpg", "masks/7_umriss.png")
    with pytest.raises(InputError, match=r"7_umriss.png and .*7_foto.jpg.*--images and --labels"):
        load_data(write.root)
    data = load_data(write.root, layout=layout(["images"], ["masks"]))
    assert pairs_of(data, write.root) == {("train", "images/7_foto.jpg", "masks/7_umriss.png")}


@pytest.mark.parametrize("suffix", [".txt", ".png", ".xml", ".json"])
def test_the_labels_may_lie_outside_the_data_folder(write, boxes_of, monkeypatch, suffix):
    write_pair(write, "val/a.jpg", f"../drawn/val/a{suffix}")
    write_pair(write, "train/a.jpg", f"../drawn/train/a{suffix}")
    monkeypatch.chdir(write.root.parent)
    data = load_data(Path("data"), layout=layout(labels=["drawn"]))
    assert [(one.name, boxes_of(one)) for one in data.splits["val"]] == [("val/a.jpg", write.boxes)]


def test_the_option_chooses_one_coco_file(write):
    content = write.coco()
    write.json("train/stems.json", content | {"annotations": content["annotations"][1:]})
    with pytest.raises(InputError, match="choose with --labels"):
        load_data(write.root)
    assert load_data(write.root, layout=layout(labels=["train/stems.json"])).classes == ("stem",)
    with pytest.raises(InputError, match="--labels gone is neither in"):
        load_data(write.root, layout=layout(labels=["gone"]))


def test_the_finder_keeps_every_photo_and_nothing_else(write):
    photos = ["cam0/1.png", "cam1/1.png", "no_mask/2.jpg", "row_images/3.jpg", "shallow_depth/4.jpg"]
    for name in (*photos, "depth/1.png", "row_depth/3.png", "masks/1.png", "cam0/1.result.jpg"):
        write.photo(name)
    write.photo("cam1/1.png", np.zeros((60, 80, 3), np.uint8))
    assert find_pictures(write.root).photos == [write.root / name for name in photos]


def test_a_source_gives_the_photos_that_check_counts_and_names_those_it_cannot_read(write):
    write.mask(write.indices())
    write.text("images/b.dng", "raw")
    with pytest.warns(UserWarning, match=r"b\.dng is a DNG picture"):
        frames = list(open_source(write.root))
    assert [frame.source for frame in frames] == [one.name for one in load_data(write.root).splits["train"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("annotations.xml", "<annotations>\n <version>1.1</version></annotations>", "CVAT XML.*COCO 1.0"),
        ("annotations/default.xml", "<annotations><version>1.1</version></annotations>", "CVAT XML"),
        ("ds0/ann/a.jpg.json", '{"objects": [{"classTitle": "stem"}]}', "Supervisely JSON.*Export to COCO"),
        ("via.json", '{"a.jpg1": {"regions": [{"shape_attributes": {}}]}}', r"VIA \(VGG.*COCO format"),
        ("tasks.json", '[{"annotations": [{"result": [{"from_name": "label"}]}]}]', "Label Studio"),
        ("_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax", "CSV table of boxes"),
    ],
)
def test_a_format_that_is_not_read_is_named(write, name, text, message):
    write.photo("ds0/img/a.jpg")
    write.text(name, text)
    with pytest.raises(InputError, match=f"{name}: this is .*{message}"):
        load_data(write.root)
    assert sum(problem.level == "error" for problem in inspect_data(write.root).problems) == 1


@pytest.mark.parametrize("suffix", [".txt", ".png", ".xml", ".json"])
def test_percent_encoded_names_find_their_photos(write, boxes_of, suffix):
    write_pair(write, "images/row.jpg", f"labels/row{suffix}")
    write_pair(write, "images/récolte 1.jpg", f"labels/r%C3%A9colte%201{suffix}")
    assert [boxes_of(one) for one in load_data(write.root).splits["train"]] == [write.boxes] * 2


def test_a_stored_layout_holds_paths_from_the_data_folder(write, monkeypatch):
    for name in ("Left/a.jpg", "train/leaves/a.png", "val/leaves/a.png", "../drawn/a.png"):
        write.photo(name)
    monkeypatch.chdir(write.root.parent)
    for root in (write.root, Path("data")):
        for images in (write.root / "Left", "data/Left", "Left"):
            stored = layout([images], ["leaves"]).to_stored(root)
            assert stored == (("images", "Left"), ("labels", "leaves"))
        assert Layout().with_stored(stored, root) == layout(["Left"], ["train/leaves", "val/leaves"])
        assert layout(labels=["x"]).with_stored(stored, root) == layout(["Left"], ["x"])
        assert Layout().with_stored(stored, Path("drawn")) == Layout()

        outside = layout(labels=[write.root.parent / "drawn"]).to_stored(root)
        assert outside == (("labels", "../drawn"),)
        with pytest.raises(InputError, match="Give --labels again"):
            Layout().with_stored(outside, root)


def test_a_dot_names_the_whole_data_folder(write, boxes_of):
    write.scene("yolo")
    assert boxes_of(load_data(write.root, layout=layout(["."], ["."])).splits["train"][0]) == write.boxes
