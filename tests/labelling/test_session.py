"""What reaches the label files, and what never does."""

import base64
import io
import json
import os

import cv2
import numpy as np
import pytest
from PIL import Image

from mmagri.errors import InputError

SQUARE = {"label": "叶", "shape_type": "polygon", "points": [[0, 200], [20, 200], [20, 220], [0, 220]]}
THEIRS = {
    "version": "5.0.1",
    "flags": {"sunny": True},
    "shapes": [
        {**SQUARE, "group_id": 3, "difficult": 1},
        {"label": "tip", "shape_type": "point", "points": [[5.25, 5]]},
        {**SQUARE, "group_id": 3, "points": [[30, 200], [40, 200], [40, 220], [30, 220]]},
    ],
    "imagePath": "a.png",
    "imageData": None,
    "farm": {"row": 7},
}


def test_holes_and_pieces_are_the_same_in_labelme_and_in_training(scene, photo):
    photo(scene.root).do("add_regions", (245, 45)).do("add_regions", (160, 185), join=True).do("finish")
    [(name, mask)] = scene.saved()
    assert name == "ripe"
    assert scene.iou(mask, scene.ring | scene.green) > 0.97
    content = json.loads((scene.root / "a.json").read_text())
    assert {"version", "flags", "imagePath", "imageData", "imageHeight", "imageWidth"} <= content.keys()
    # As labelme's `shapes_to_label` fills it.
    [shape] = content["shapes"]
    (x1, y1), (x2, y2) = shape["points"]
    theirs = np.zeros_like(mask)
    theirs[y1 : y2 + 1, x1 : x2 + 1] = np.asarray(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))))
    np.testing.assert_array_equal(theirs, mask)


def test_what_was_in_the_file_stays(scene, photo):
    (path := scene.root / "a.json").write_text(json.dumps(THEIRS))
    path.chmod(0o660)
    page = photo(scene.root).do("add_regions", (245, 45))
    content = json.loads(path.read_text())
    assert {**content, "shapes": content["shapes"][:3]} == THEIRS
    assert path.stat().st_mode & 0o777 == 0o660

    page.do("erase", (35, 195), (35, 225), radius=8)
    edited, point, _ = json.loads(path.read_text())["shapes"]
    assert (edited["label"], edited["difficult"], point) == ("叶", 1, THEIRS["shapes"][1])
    assert scene.saved()[0][1].sum() == 400
    page.do("undo").do("undo")
    assert json.loads(path.read_text()) == THEIRS


def test_looking_writes_nothing_and_undo_takes_back_the_file(scene, photo):
    page = photo(scene.root)
    assert {path.name for path in scene.root.iterdir()} == {"a.png", "b.png", "depth"}
    page.do("add_regions", (245, 45)).do("undo")
    assert not (scene.root / "a.json").exists()
    page.do("redo").do("finish")
    assert len(scene.saved()) == 1


def test_a_new_class_does_not_fuse_two_objects_of_one_group(scene, photo):
    (scene.root / "a.json").write_text(
        json.dumps({"shapes": [THEIRS["shapes"][0], THEIRS["shapes"][2] | {"label": "x"}]})
    )
    photo(scene.root).do("rename", selected=1, label="叶")
    assert [(name, mask.sum()) for name, mask in scene.saved()] == [("叶", 400), ("叶", 200)]


def test_merging_keeps_the_class_of_the_selected_object(scene, photo):
    page = photo(scene.root).do("add_regions", (245, 45)).do("add_regions", (160, 185), label="green")
    page.do("finish")
    [ring, green] = (mask for _, mask in scene.saved())
    page.do("merge", (245, 45), selected=1)
    [(name, mask)] = scene.saved()
    assert name == "green"
    np.testing.assert_array_equal(mask, ring | green)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"shapes": [', "broken JSON"),
        ('{"exposure": 3}', "not a labelme file"),
        ('{"shapes": [], "gain": NaN}', "NaN"),
        ('{"shapes": [], "imageWidth": 640}', "another size"),
        ('{"shapes": [{"label": "x"}]}', "'points' is missing"),
        ('{"shapes": [7]}', "wrong form"),
    ],
)
def test_a_file_that_is_not_understood_is_never_written(scene, photo, text, message):
    (scene.root / "a.json").write_text(text)
    page = photo(scene.root)
    assert message in page.state["locked"]
    with pytest.raises(InputError, match=message):
        page.do("paint", (50, 50))
    assert (scene.root / "a.json").read_text() == text


def test_another_programs_change_is_neither_overwritten_nor_undone(scene, photo):
    page = photo(scene.root).do("add_regions", (245, 45))
    (scene.root / "a.json").write_text(json.dumps(THEIRS))
    with pytest.raises(InputError, match="changed elsewhere"):
        page.do("paint", (50, 50))
    page.state = page.session.labels(page.request)
    page.do("undo")
    assert json.loads((scene.root / "a.json").read_text()) == THEIRS


def test_a_failed_save_leaves_the_old_file(scene, photo, monkeypatch):
    page = photo(scene.root).do("add_regions", (245, 45))
    before = {path: path.read_bytes() for path in scene.root.glob("*.json")}

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        page.do("delete")
    assert {path: path.read_bytes() for path in scene.root.glob("*.json")} == before


def test_a_read_only_folder_is_labelled_into_another(scene, photo, tmp_path, command, capsys):
    (scene.root / "b.json").write_text(text := json.dumps(THEIRS))
    scene.root.chmod(0o555)
    assert command("label", scene.root) == 2
    assert "is read-only. Keep the labels in another folder with --out" in capsys.readouterr().err

    photo(scene.root, out := tmp_path / "out").do("add_regions", (245, 45)).do("finish")
    assert [[name for name, _ in scene.saved(photo, out)] for photo in ("a.png", "b.png")] == [
        ["ripe"],
        ["叶"],
    ]
    assert [path.read_text() for path in scene.root.glob("*.json")] == [text]
    assert len(photo(scene.root, out).state["objects"]) == 1


def test_a_label_file_in_a_folder_of_its_own_is_found(scene, photo):
    (scene.root / "labels").mkdir()
    (scene.root / "labels/a.json").write_text(json.dumps(THEIRS))
    photo(scene.root).do("add_regions", (245, 45))
    assert json.loads((scene.root / "labels/a.json").read_text())["imagePath"] == "../a.png"
    assert len(scene.saved()) == 2


def test_two_photos_never_share_a_label_file(scene, photo):
    cv2.imwrite(str(scene.root / "a.jpg"), np.zeros((240, 320, 3), np.uint8))
    assert "Rename one" in photo(scene.root).state["locked"]


def test_links_do_not_lead_out_of_the_folder(scene, photo, tmp_path):
    (tmp_path / "private.json").write_text(json.dumps(THEIRS))
    (scene.root / "a.json").symlink_to(tmp_path / "private.json")
    for name in ("b.png", "depth/a.png"):
        (scene.root / name).symlink_to((scene.root / name).rename(tmp_path / name.replace("/", "-")))
    page = photo(scene.root)
    described = page.session.describe({})
    assert ([photo["name"] for photo in described["photos"]], described["classes"]) == (["a.png"], [])
    assert (page.state["objects"], page.state["missing"]) == ([], ["depth", "ir"])
    assert "outside" in page.state["locked"]


def test_unaligned_depth_is_named_and_colour_still_works(scene, photo):
    cv2.imwrite(str(scene.root / "depth/a.png"), np.full((100, 120), 500, np.uint16))
    page = photo(scene.root).do("add_regions", (245, 45), k=2).do("finish")
    assert "mmagri register" in page.state["notes"][0]
    assert scene.iou(scene.saved()[0][1], scene.ring) > 0.95
