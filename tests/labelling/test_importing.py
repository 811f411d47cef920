"""Labels of other formats show on the page, and training reads their corrections."""

import json
from dataclasses import replace

import pytest

from mmagri.data import load_data
from mmagri.data.layout import Layout
from mmagri.errors import InputError
from mmagri.masks import Mask

BOX = "<bndbox><xmin>32</xmin><ymin>24</ymin><xmax>96</xmax><ymax>72</ymax></bndbox>"


def write_coco(scene, folder="."):
    """The split is in each file's name alone."""
    annotations = [
        {"id": 5, "category_id": 1, "bbox": [10.5, 20, 30, 40]},
        {"id": 6, "category_id": 2, "segmentation": Mask.crop(scene.ring).to_rle((320, 240)), "truss_id": 5},
        {"id": 7, "category_id": 2, "segmentation": [[0, 200, 20, 200, 9, 220], [30, 200, 40, 200, 40, 220]]},
        {"id": 8, "category_id": 2, "bbox": [100, 200, 30, 30], "iscrowd": 1},
    ]
    annotations[2]["junction"] = [3, 201]
    (scene.root / folder).mkdir(exist_ok=True)
    for split, name in (("train", "a.png"), ("val", "b.png")):
        content = {
            "categories": [{"id": 1, "name": "truss"}, {"id": 2, "name": "stalk"}],
            "images": [{"id": 1, "file_name": name, "condition": "dusk"}],
            "annotations": [one | {"image_id": 1} for one in annotations],
        }
        (scene.root / folder / f"instances_{split}.json").write_text(json.dumps(content))


def write_yolo(scene):
    (scene.root / "classes.txt").write_text("truss\n")
    for stem in "ab":
        (scene.root / f"{stem}.txt").write_text("0 0.2 0.2 0.2 0.2\n")


def write_voc(scene):
    for stem in "ab":
        text = f"<annotation><object><name>truss</name>{BOX}</object></annotation>"
        (scene.root / f"{stem}.xml").write_text(text)


def read(root, **options):
    splits = load_data(root, **options).splits
    return {x.path.name: (split, x.condition, x.labels) for split, samples in splits.items() for x in samples}


@pytest.mark.parametrize("write", [write_coco, write_yolo, write_voc])
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_correction_changes_one_label_and_none_of_their_files(scene, photo, tmp_path, write, is_copied):
    write(scene)
    out = tmp_path / "out" if is_copied else None
    expected, files = read(scene.root), {path: path.read_bytes() for path in scene.root.glob("*.*")}
    split, condition, (truss, *others) = expected["b.png"]
    page = photo(scene.root, out, index=1)
    assert (page.progress, page.shown("label")) == ("finished", [x.name for x in (truss, *others)])

    page.do("change_box", (12, 22), (51, 61), selected=0)
    moved = (12, 22, 52, 62)
    others = [replace(x, truss_box_xyxy=moved) if x.truss_box_xyxy else x for x in others]
    expected["b.png"] = split, condition, (replace(truss, box_xyxy=moved), *others)
    assert read(out or scene.root) == expected
    assert {path: path.read_bytes() for path in files} == files
    assert photo(scene.root, out, index=1).shown("box")[0] == list(moved)


def test_deleted_labels_do_not_come_back(scene, photo):
    write_voc(scene)
    page = photo(scene.root).do("delete", selected=0)
    assert (photo(scene.root).state["objects"], scene.trained_on()) == ([], ["b.png"])
    assert (page.do("undo").progress, scene.trained_on()) == ("finished", ["a.png", "b.png"])


def test_labels_that_cannot_be_shown_stop_the_page(scene, photo):
    write_yolo(scene)
    (scene.root / "a.txt").write_text("0 0.2 0.2 0.2 0.2\n0 64 48 64 48\n")
    with pytest.raises(InputError, match=r"cannot be shown:\n.*a\.txt"):
        photo(scene.root)


def test_labels_from_a_named_folder_are_corrected_in_another(scene, photo, tmp_path):
    write_coco(scene, "../exports")
    layout = Layout(labels=(tmp_path / "exports",))
    with pytest.raises(InputError, match="--out"):
        photo(scene.root, layout=layout)
    photo(scene.root, tmp_path / "out", layout=layout)
    assert read(tmp_path / "out") == read(scene.root, layout=layout)
