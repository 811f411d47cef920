import os
from pathlib import Path

import numpy as np
import pytest
from skimage.draw import polygon2mask

from mmagri.data import inspect_data, load_data, parsing
from mmagri.data.classes import ClassMap
from mmagri.errors import InputError
from mmagri.masks import Mask

FORMATS = ["coco", "labelme", "yolo", "voc", "masks"]
SHARED = Path(os.environ.get("MMAGRI_DATA", Path(__file__).parents[3] / "shared" / "data"))


@pytest.mark.parametrize("seed", range(5))
def test_five_formats_load_the_same_objects(write, seed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    outlines = {
        name: (x, 30) + rng.uniform(12, 18, (9, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        for name, x in (("leaf", 20), ("stem", 60))
    }
    truth = {name: polygon2mask((60, 80), points[:, ::-1] - 0.5) for name, points in outlines.items()}
    write.coco(
        "coco",
        [
            {"category_id": i, "segmentation": [p.ravel().tolist()]}
            for i, p in enumerate(outlines.values(), 1)
        ],
    )
    write.labelme("labelme/a", [{"label": name, "points": p.tolist()} for name, p in outlines.items()])
    lines = [[index, *(p / (80, 60)).ravel()] for index, p in enumerate(outlines.values())]
    write.yolo("yolo/images/a.jpg", "\n".join(" ".join(map(str, line)) for line in lines))
    write.voc(folder="voc", boxes={name: (*p.min(axis=0), *p.max(axis=0)) for name, p in outlines.items()})
    write.photo("masks/images/a.jpg")
    write.photo("masks/masks/a.png", (truth["leaf"] + 2 * truth["stem"]).astype(np.uint8))
    for format_name in ("yolo", "masks"):
        write.text(f"{format_name}/classes.txt", "leaf\nstem")

    for format_name in FORMATS:
        data = load_data(write.root / format_name)
        assert (data.format, data.classes) == (format_name, ("leaf", "stem"))
        for label, (name, pixels) in zip(data.splits["train"][0].labels, truth.items(), strict=True):
            assert label.name == name
            assert label.box_xyxy == pytest.approx(Mask.crop(pixels).box_xyxy, abs=1.5)
            assert format_name == "voc" or label.mask().iou(Mask.crop(pixels)) > 0.97


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("newline", ["\r\n", "\r", " \n\n"])
def test_a_bom_line_ends_blank_lines_tabs_and_junk_change_nothing(write, boxes_of, format_name, newline):
    write.scene(format_name)
    for path in list(write.root.rglob("*.*")):
        if path.suffix in (".json", ".txt", ".xml"):
            path.write_bytes(("\ufeff" + path.read_text().replace(" ", "\t").replace("\n", newline)).encode())
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    data = load_data(write.root)
    assert boxes_of(data.splits["train"][0]) == write.boxes
    assert all(problem.level == "note" for problem in data.problems)


def test_spellings_merge_and_chinese_names_work(write, found):
    for stem, name in (("一", "Stem"), ("二", "stem"), ("三", "stem "), ("四", "侧枝")):
        write.labelme(f"番茄/{stem}", [{"label": name}])
    data = load_data(write.root)
    assert data.classes == ("stem", "侧枝")
    assert {s.name: s.labels[0].name for s in data.splits["train"]} == {
        "番茄/一.jpg": "stem",
        "番茄/二.jpg": "stem",
        "番茄/三.jpg": "stem",
        "番茄/四.jpg": "侧枝",
    }
    assert "'Stem'" in found(data, "spelling")[0]


@pytest.mark.parametrize(
    ("renames", "drops", "names"),
    [
        (["LEAF=plant", "stem = plant"], [], ["plant", "plant"]),
        (["leaf=stem", "stem=leaf"], [], ["stem", "leaf"]),
        ([], ["Leaf"], ["stem"]),
    ],
)
def test_rename_merge_and_drop(write, renames, drops, names):
    write.labelme()
    data = load_data(write.root, ClassMap.parse(renames, drops))
    assert [label.name for label in data.splits["train"][0].labels] == names
    assert data.classes == tuple(sorted(set(names)))


@pytest.mark.parametrize(
    ("renames", "drops"), [(["a"], []), (["=b"], []), (["a=b", "A=c"], []), (["a=b"], ["a"])]
)
def test_a_contradictory_mapping_is_refused(renames, drops):
    with pytest.raises(InputError):
        ClassMap.parse(renames, drops)


def test_only_a_stored_mapping_may_name_absent_classes(write):
    write.labelme()
    mapping = ClassMap.parse(["trunk=stem"], [])
    with pytest.raises(InputError, match="names 'trunk', but the classes are 'leaf', 'stem'"):
        load_data(write.root, mapping)
    data = load_data(write.root, mapping, known_classes=["Stem", "pole", "Leaf"])
    assert data.classes == ("Stem", "pole", "Leaf")
    assert [label.name for label in data.splits["train"][0].labels] == ["Leaf", "Stem"]


def test_a_class_that_train_or_the_model_lacks_is_named(write, found):
    write.labelme("train/a", [{}])
    write.labelme("val/a")
    data = load_data(write.root)
    assert "'leaf' is in val but not in train" in found(data, "untrained-class")[0]
    assert len(data.splits["val"][0].labels) == 2
    with pytest.raises(InputError, match="does not know the class 'leaf'"):
        load_data(write.root, known_classes=["stem"])


def test_empty_tiny_and_odd_photos_are_kept(write):
    for stem, size_wh, shapes in (("a", (24, 80), [{}]), ("b", (683, 512), []), ("c", (1, 1), [])):
        write.photo(f"{stem}.jpg", size_wh=size_wh)
        write.labelme(stem, shapes, photo=False)
    samples = load_data(write.root).splits["train"]
    assert [(s.size_wh, len(s.labels)) for s in samples] == [((24, 80), 1), ((683, 512), 0), ((1, 1), 0)]


def test_orphans_are_named_and_a_wrong_size_is_an_error(write, found):
    write.labelme("a")
    write.labelme("b", photo=False)
    write.photo("c.jpg")
    write.labelme("d", imageWidth=160, imageHeight=120)
    data = inspect_data(write.root)
    assert [(p.level, p.kind, p.path.name) for p in data.problems] == [
        ("error", "wrong-size", "d.json"),
        ("warning", "missing-image", "b.json"),
        ("warning", "unlabelled-image", "c.jpg"),
    ]
    assert "160x120, but it is 80x60" in found(data, "wrong-size")[0]


@pytest.mark.parametrize(
    ("format_name", "label_file"), [("labelme", "{}.json"), ("voc", "Annotations/{}.xml")]
)
def test_all_damage_is_named_at_once(write, format_name, label_file):
    for stem in "abcd":
        getattr(write, format_name)(stem)
    for path in (next(write.root.rglob("a.jpg")), write.root / label_file.format("b")):
        path.write_bytes(path.read_bytes()[:-60])
    write.text(label_file.format("c"), "<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> other\n")
    with pytest.raises(
        InputError, match=r"(?s)3 error.*a\.jpg: the image is damaged.*b\.\w+: broken.*merge-conflict"
    ):
        load_data(write.root)


def test_only_the_named_splits_are_read(write):
    write.coco("val")
    write.text("train/annotations.json", "{")
    assert list(load_data(write.root, splits=["val", "test"]).splits) == ["val"]
    assert list(load_data(write.root / "val").splits) == ["train"]
    assert list(load_data(write.root / "val", splits=["val"]).splits) == ["val"]
    with pytest.raises(InputError, match="no test split"):
        load_data(write.root, splits=["test"])


def test_a_stray_folder_is_not_trained_on(write, found):
    write.labelme("train/a")
    write.labelme("holdout/a")
    data = load_data(write.root)
    assert list(data.splits) == ["train", "holdout"]
    assert found(data, "other-split")


def test_split_and_kind_in_one_folder_name(write):
    for split in ("train", "valid"):
        write.photo(f"{split}_images/a.jpg")
        write.photo(f"{split}_masks/a_mask.png", write.indices())
    assert [sample.name for sample in load_data(write.root).splits["val"]] == ["valid_images/a.jpg"]


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("spelt", [".", "../data", "../data/../data"])
def test_any_spelling_of_the_folder(write, boxes_of, monkeypatch, format_name, spelt):
    write.scene(format_name)
    monkeypatch.chdir(write.root)
    data = load_data(Path(spelt))
    assert boxes_of(data.splits["train"][0]) == write.boxes
    assert all(problem.level == "note" for problem in data.problems)


def test_a_mask_model_is_warned_of_rectangles(write, found):
    write.labelme("a", [{"shape_type": "rectangle", "points": [[1.3, 1.6], [9.2, 20.9]]}])
    assert "filled rectangle" in found(load_data(write.root, need_masks=True), "box-only")[0]
    write.labelme("b", [{"points": [[1, 1], [9, 1], [9, 9]]}])
    assert not load_data(write.root, need_masks=True).problems


def test_a_repeated_label_counts_once(write, found):
    write.labelme(shapes=[{}, {}])
    data = load_data(write.root)
    assert len(data.splits["train"][0].labels) == len(found(data, "repeated-label")) == 1


def test_a_photo_labelled_twice_is_an_error(write):
    write.labelme("a")
    write.labelme("b", photo=False, imagePath="a.jpg")
    with pytest.raises(InputError, match=r"b\.json: a\.jpg is already labelled in"):
        load_data(write.root)


def test_a_folder_without_labels(write):
    write.photo("a.jpg")
    with pytest.raises(InputError, match=r"found 1 photo\(s\), but no COCO"):
        load_data(write.root)
    with pytest.raises(InputError, match="gone does not exist"):
        load_data(write.root / "gone")


def test_an_oversized_label_file_is_refused(write):
    write.labelme()
    with (write.root / "a.json").open("r+b") as file:
        file.truncate(parsing.MAX_LABEL_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        load_data(write.root)


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.is_dir(), reason="MMAGRI_DATA does not name the public data sets")
@pytest.mark.parametrize(
    ("name", "counts", "classes"),
    [
        ("cherry-branches", [106, 28], "lateral main_stem"),
        ("tomato-stems", [6], "class_1 class_2 class_3 class_4"),
        ("tomato-boxes", [48, 12], "green red"),
        ("grape-stems", [170, 30], "class_1"),
        ("fibre-impurities", [313, 78], "impurity"),
        ("vine-canopy", [61, 12], "blue green red white"),
        ("tomato-masks", [99, 25], "green half_ripe ripe"),
        ("peach-rgbdi", [12, 4], "peach"),
        ("apple-rgbdi", [3], "class_1"),
    ],
)
def test_public_sets_load_unedited(name, counts, classes):
    data = load_data(SHARED / name)
    assert ([len(samples) for samples in data.splits.values()], data.classes) == (
        counts,
        tuple(classes.split()),
    )
