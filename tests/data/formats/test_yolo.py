import numpy as np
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


def test_only_an_empty_file_says_that_a_photo_shows_nothing(write, found):
    write.yolo()
    write.photo("images/b.jpg")
    write.yolo("images/c.jpg", "")
    data = load_data(write.root)
    assert {one.path.stem: len(one.labels) for one in data.splits["train"]} == {"a": 2, "c": 0}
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


def row(points, class_id=0):
    return " ".join(map(str, [class_id, *np.ravel(points).round(6)]))


def test_a_listed_photo_without_a_file_keeps_its_split_once_it_is_labelled(write, found):
    write.yolo()
    write.photo("images/b.jpg")
    write.text("data.yaml", f"train: one.txt\nval: two.txt\n{NAMES}")
    write.text("one.txt", "images/a.jpg")
    write.text("two.txt", "images/b.jpg")
    data = load_data(write.root)
    assert (list(data.splits), len(found(data, "unlabelled-image"))) == (["train"], 1)
    write.labelme("images/b", photo=False)
    assert [sample.name for sample in load_data(write.root).splits["val"]] == ["images/b.jpg"]


@pytest.mark.parametrize("name", ["#1 grade", "# 1", "#ripe"])
def test_a_class_name_may_start_with_a_hash(write, boxes_of, name):
    write.yolo()
    write.text("classes.txt", f"# our classes\n{name}\nstem\npole")
    assert list(boxes_of(load_data(write.root).splits["train"][0])) == [name, "stem"]


def test_names_that_yaml_would_cut_to_one_are_refused(write):
    write.yolo()
    write.text("data.yaml", "names:\n  0: grade #1\n  1: grade #2")
    with pytest.raises(InputError, match="Put the name in quotes"):
        load_data(write.root)


@pytest.mark.parametrize("folders", [("obj_train_data", "obj_Validation_data"), ("may", "june")])
def test_lists_tell_apart_frames_of_the_same_name(write, found, folders):
    for folder, listing, count in zip(folders, ("train.txt", "Validation.txt"), (3, 2), strict=True):
        for index in range(count):
            write.yolo(f"{folder}/frame_{index}.jpg")
        write.text(listing, "\n".join(f"data/{folder}/frame_{index}.jpg" for index in range(count)))
    data = load_data(write.root)
    assert [sample.name for sample in data.splits["val"]] == [f"{folders[1]}/frame_{i}.jpg" for i in (0, 1)]
    assert (len(data.splits["train"]), found(data, "leak")) == (3, [])


@pytest.mark.parametrize(
    ("second", "area"),
    [([[50, 40], [70, 40], [70, 50], [50, 50]], 600), ([[25, 25], [25, 15], [15, 15], [15, 25]], 300)],
)
def test_a_line_there_and_back_joins_parts_or_makes_a_hole(write, found, second, area):
    first = [[30, 30], [10, 30], [10, 10], [30, 10]]
    write.yolo(text=row(np.array([*first, first[0], *second, second[0]]) / (80, 60)))
    data = load_data(write.root)
    assert (data.splits["train"][0].labels[0].mask().area, found(data, "self-crossing")) == (area, [])


@pytest.mark.parametrize("shape", [[1, 2], [2, 2], [3, 2], [1, 3], [2, 3], [5, 3]])
def test_pose_rows_are_never_read_as_polygons(write, shape):
    rng = np.random.default_rng(0)
    boxes = np.c_[rng.uniform(0.25, 0.75, (8, 2)), rng.uniform(0.1, 0.5, (8, 2))]
    rows = []
    for box in boxes:
        keypoints = np.c_[box[:2] + box[2:] * rng.uniform(-0.5, 0.5, (shape[0], 2)), np.full(shape[0], 2)]
        rows.append(row([*box, *keypoints[:, : shape[1]].ravel()]))
    write.yolo(text="\n".join(rows))
    with pytest.raises(InputError, match=rf"a.txt: these look like pose labels.*\[{shape[0]}, {shape[1]}\]"):
        load_data(write.root)
    write.text("data.yaml", f"kpt_shape: {shape}")
    found = [label.box_xyxy for label in load_data(write.root).splits["train"][0].labels]
    corners = np.c_[boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2] * (80, 60, 80, 60)
    assert np.allclose(found, corners, atol=0.001)


@pytest.mark.parametrize("corners", [3, 4, 5, 8])
@pytest.mark.parametrize("radius", [0.05, 0.15, 0.3])
def test_polygons_of_one_length_are_not_taken_for_pose_rows(write, corners, radius):
    rng = np.random.default_rng(0)
    rows = []
    for centre in rng.uniform(radius, 1 - radius, (10, 2)):
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 6)
        rows.append(row(centre + radius * np.c_[np.cos(angles), np.sin(angles)]))
    write.yolo(text="\n".join(rows))
    assert all(label.rle for label in load_data(write.root).splits["train"][0].labels)


@pytest.mark.parametrize(
    ("rest", "shape"),
    [
        (".45 .1 .98 .45 .9 .91", "2, 3"),
        (".45 .1 .98 0 0 .02 .44 .9 .91", "3, 3"),
        (".45 .1 .98 .87", "1, 3"),
        (".45 .1 .98 .46 .5 .7 .44 .9 .91 .87", "3, 3"),
    ],
)
def test_a_pose_model_s_confidences_make_no_polygon(write, rest, shape):
    write.yolo(text=f"0 .458 .5 .083 .875 {rest}")
    with pytest.raises(InputError, match=rf"a.txt: these look like pose labels.*\[{shape}\]"):
        load_data(write.root)
