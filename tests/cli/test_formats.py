"""`predict --format`, read back by pycocotools and by labelme's own reader."""

import base64
import json
import os
import shutil
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmagri.apis import load as loading
from mmagri.data import load_data
from mmagri.data.images import read_image
from mmagri.masks import Mask
from tests.data.test_images import HEIC
from tests.streams import LATERAL, STEM, painted_model, row_frame

CATEGORIES = [{"id": 0, "name": "Shoot"}, {"id": 7, "name": "main_stem"}]


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    """Finds all that is painted, but is unsure of the lower laterals: they score under the threshold."""
    card, network = painted_model()
    card = replace(card, renames=(("shoot", "lateral"),), score_threshold=0.8)

    def unsure(batch):
        probabilities = network(batch)["probabilities"]
        probabilities[0, 2, 120:] *= 0.6
        # Scores differ between photos, since pycocotools breaks exact ties by the order of the ids.
        probabilities *= 1 - np.nonzero(probabilities[0, 1])[1].mean() / 5000
        probabilities[0, 0] = 1 - probabilities[0, 1:].sum(axis=0)
        return {"probabilities": probabilities}

    monkeypatch.setattr(loading, "_open", lambda *_: (card, unsure))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photos(tmp_path):
    """Three photos with COCO labels whose ids are in no order, and whose masks lie a little off."""
    folder = tmp_path / "val"
    folder.mkdir()
    images, annotations = [], []
    for shift, image_id in enumerate((31, 2, 17)):
        bgr, _ = row_frame(10 * shift)
        cv2.imwrite(str(folder / f"{shift}.png"), bgr)
        images.append({"id": image_id, "file_name": f"{shift}.png", "width": 320, "height": 240})
        for category_id, paint in ((7, STEM), (0, LATERAL)):
            count, pieces = cv2.connectedComponents((bgr == paint).all(axis=2).view(np.uint8))
            for piece in range(1, count):
                mask = Mask.crop(np.roll(pieces == piece, shift + 1, axis=0))
                box = [mask.x, mask.y, *mask.pixels.shape[::-1]]
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_id}
                shape = {"segmentation": mask.to_rle((320, 240)), "bbox": box, "area": mask.area}
                annotations.append(ids | shape | {"iscrowd": 0})
    content = {"info": {}, "images": images, "categories": CATEGORIES, "annotations": annotations}
    (folder / "labels.json").write_text(json.dumps(content))
    return folder


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("labels_elsewhere", [False, True])
def test_pycocotools_scores_the_results_as_mmagri_test_does(command, photos, tmp_path, labels_elsewhere):
    assert command("test", "model", "--data", photos, "--out", "tested") == 0
    metrics = json.loads((tmp_path / "tested/metrics.json").read_text())["metrics"]
    labels, options = photos / "labels.json", []
    if labels_elsewhere:
        labels = labels.rename(tmp_path / "instances_val.json")
        options = ["--coco-labels", labels]
    assert command("predict", "model", photos, "--out", "out", "--format", "coco", *options) == 0
    truth = COCO(labels)
    for kind, name in (("segm", "mask"), ("bbox", "box")):
        evaluation = COCOeval(truth, truth.loadRes("out/coco/results.json"), kind)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert evaluation.stats[:2] == pytest.approx([metrics[f"{name}/ap"], metrics[f"{name}/ap50"]])
        assert 0.4 < evaluation.stats[0] < 0.95

    dataset, lines = COCO("out/coco/annotations.json"), read_lines(tmp_path / "out/results.jsonl")
    assert {image["file_name"]: key for key, image in dataset.imgs.items()} == {
        "0.png": 31,
        "1.png": 2,
        "2.png": 17,
    }
    written = [
        (dataset.cats[x["category_id"]]["name"], x["score"], x["segmentation"]) for x in dataset.anns.values()
    ]
    assert written == [(x["label"], x["score"], x["mask"]) for line in lines for x in line["instances"]]
    assert len(written) < len(truth.anns)


def test_each_photo_gets_a_labelme_file_of_proposals_even_if_two_share_a_name(command, photos, tmp_path):
    shutil.copy(photos / "1.png", photos / "0.jpg")
    assert command("predict", "model", photos, "--out", "out", "--format", "labelme") == 0
    folder = tmp_path / "out/labelme"
    for name, line in zip(("0", "0-2", "1", "2"), read_lines(tmp_path / "out/results.jsonl"), strict=True):
        content = json.loads((folder / f"{name}.json").read_text())
        assert (folder / content["imagePath"]).read_bytes() == (photos / line["source"]).read_bytes()
        written = [(x["label"], x["points"][0], x["flags"]["proposed"]) for x in content["shapes"]]
        assert written == [(x["label"], x["box"][:2], True) for x in line["instances"]]


def test_labelme_reads_the_same_masks(command, photos, tmp_path):
    label_file = pytest.importorskip("labelme._label_file")
    assert command("predict", "model", photos / "1.png", "--out", "out", "--format", "labelme") == 0
    shapes = label_file.read_label_file("out/labelme/1.json").shapes
    [line] = read_lines(tmp_path / "out/results.jsonl")
    masks = [Mask.crop(shape["mask"], *shape["points"][0]).to_rle(line["size"]) for shape in shapes]
    assert masks == [instance["mask"] for instance in line["instances"]] != []


def test_a_run_can_be_repeated_but_never_replaces_a_corrected_file(command, photos, tmp_path):
    arguments = "predict", "model", photos, "--out", "out", "--format", "labelme"
    assert command(*arguments) == command(*arguments) == 0
    corrected = tmp_path / "out/labelme/1.json"
    corrected.write_text("corrected")
    os.utime(corrected, (time.time() + 5,) * 2)
    assert command(*arguments) == 2
    assert corrected.read_text() == "corrected"


def test_a_video_s_frames_are_saved_with_their_instances(command, tmp_path):
    video = cv2.VideoWriter("row.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for index in range(2):
        video.write(row_frame(6 * index)[0])
    video.release()
    assert (
        command("predict", "model", "row.avi", "--out", "out", "--format", "coco", "--format", "labelme") == 0
    )
    frames = ["row.avi.000000.jpg", "row.avi.000001.jpg"]
    assert [image["file_name"] for image in COCO("out/coco/annotations.json").imgs.values()] == frames
    assert sorted(path.name for path in (tmp_path / "out/coco").iterdir()) == ["annotations.json", *frames]
    assert json.loads((tmp_path / "out/labelme/row.avi.000001.json").read_text())["imagePath"] == frames[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "val/out", "--format", "labelme"], "taken for labels"),
        (["--out", "-", "--format", "coco"], "must be a folder"),
        (["--out", "out", "--coco-labels", "other.json"], "goes with --format coco"),
        (["--out", "out", "--format", "coco", "--coco-labels", "other.json"], "lists none of these photos"),
        (["--out", "out", "--format", "coco", "--coco-labels", "list.json"], "not a COCO file"),
        (["--out", "out", "--format", "coco", "--coco-labels", "missing.json"], "missing.json"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(command, photos, tmp_path, capsys, options, message):
    other = {"images": [{"id": 1, "file_name": "other.png"}], "categories": CATEGORIES}
    (tmp_path / "other.json").write_text(json.dumps(other))
    (tmp_path / "list.json").write_text("[]")
    assert command("predict", "model", photos, *options) == 2
    assert message in " ".join(capsys.readouterr().err.split())
    assert not list(tmp_path.rglob("out"))


@pytest.mark.parametrize("name", ["a.HEIC", "a.tif"])
def test_a_photo_that_labelme_cannot_show_is_written_as_the_model_saw_it(command, tmp_path, name):
    if name == "a.HEIC":
        pytest.importorskip("pi_heif")
        (tmp_path / name).write_bytes(base64.b64decode(HEIC))
    else:
        cv2.imwrite(name, row_frame(0)[0].astype(np.uint16) * 16 + 1)
    assert command("predict", "model", name, "--out", "out", "--format", "labelme") == 0
    assert json.loads((tmp_path / "out/labelme/a.json").read_text())["imagePath"] == "a.png"
    np.testing.assert_array_equal(cv2.imread("out/labelme/a.png"), read_image(tmp_path / name))


@pytest.mark.parametrize(
    ("photo", "label", "status"),
    [("p1.png", "p1.txt", 2), ("p1.png", "labels/p1.txt", 2), ("images/p1.png", "labels/p1.txt", 0)],
)
def test_predictions_never_replace_a_folder_s_labels(command, tmp_path, photo, label, status):
    data = tmp_path / "y"
    for name in (photo, label):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(data / photo), row_frame(0)[0])
    (data / label).write_text("0 .5 .5 .2 .2")
    assert command("predict", "model", data / photo, "--out", "y/out", "--format", "coco") == status
    assert (data / "out/coco/annotations.json").exists() == (status == 0)
    assert [one.name for one in load_data(data).splits["train"][0].labels] == ["class_0"]
