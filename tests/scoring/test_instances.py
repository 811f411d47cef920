import math

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmagri.scoring.instances import choose_instance_threshold, choose_pixel_threshold, score_instances
from mmagri.scoring.matching import box_xywh, match_instances

A, B, C = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)


@pytest.mark.parametrize("masks", [True, False])
def test_figures_by_hand(make, masks, capsys):
    sample = make.sample(make.label("a", A), make.label("a", B), make.label("b", C), condition="sunny")
    found = [make.instance("a", 0.9, A), make.instance("a", 0.8, C), make.instance("a", 0.4, B)]
    figures = score_instances([sample], [found], ["a", "b", "unused"], 0.3, masks)
    # Precision is 1 at 51 of COCO's 101 recalls, and 2/3 at the others.
    ap = (51 + 50 * 2 / 3) / 101
    expected = {
        "class/a/box/ap": ap,
        "box/ap50": ap / 2,
        "instance/precision": 2 / 3,
        "instance/recall_at_0.5": 1 / 3,
        "instance/f1_at_0.5": 2 / 5,
        "instance/condition/sunny/recall": 2 / 3,
        "class/a/instance/recall": 1,
        "class/a/pixel/iou": 2 / 3,
        "class/b/pixel/recall": 0,
        "pixel/iou": 1,
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected)
    assert figures.get("mask/ap") == (pytest.approx(ap / 2) if masks else None)
    assert capsys.readouterr().out == ""


def test_masks_and_boxes_are_scored_apart(make):
    corners = make.instance("a", 0.9, (0, 0, 2, 2), (8, 8, 10, 10))
    figures = score_instances([make.sample(make.label("a", A))], [[corners]], ["a"], 0.5)
    assert (figures["mask/ap"], figures["instance/recall"], figures["box/ap"]) == (0, 0, pytest.approx(1))


@pytest.mark.parametrize("labelled", [0, 1])
@pytest.mark.parametrize("images", [0, 2])
def test_no_predictions_give_plain_zeros(make, labelled, images):
    samples = [make.sample(*[make.label("a", A)] * labelled)] * images
    figures = score_instances(samples, [[]] * images, ["a"], 0.5)
    assert all(type(value) in (int, float) and math.isfinite(value) for value in figures.values())
    with_background = ("labels", "photos", "labelled", "union", "miou", "mpa", "accuracy")
    assert {value for key, value in figures.items() if not key.endswith(with_background)} == {0}
    assert choose_instance_threshold(samples, [[]] * images) == 0.5


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize(("ignored_class", "precision"), [("", 1), ("a", 1), ("b", 0.5)])
def test_ignore_labels_excuse_their_own_class(make, masks, ignored_class, precision):
    sample = make.sample(make.label(ignored_class, (15, 0, 100, 100), ignore=True), make.label("a", A))
    figures = score_instances(
        [sample], [[make.instance("a", 0.9, B), make.instance("a", 0.8, A)]], "ab", 0.5, masks
    )
    assert figures["instance/recall"] == 1
    for key in ("instance/precision", "pixel/precision", "mask/ap" if masks else "box/ap"):
        assert figures[key] == pytest.approx(precision)


def test_threshold_falls_between_the_right_and_the_false(make):
    found = [make.instance("a", 0.4, A), make.instance("a", 0.3, B), make.instance("a", 0.1, C)]
    sample = make.sample(make.label("a", A), make.label("a", B))
    assert choose_instance_threshold([sample], [found]) == pytest.approx(0.2)


@pytest.mark.parametrize("seed", range(10))
def test_matching_agrees_with_pycocotools(make, seed):
    rng = np.random.default_rng(seed)
    boxes = [
        (x, y, x + w, y + h)
        for x, y, w, h in rng.integers((0, 0, 20, 20), (25, 25, 40, 40), (18, 4)).tolist()
    ]
    labels = [make.label("a", box, ignore=index == 0) for index, box in enumerate(boxes[:6])]
    found = [make.instance("a", rng.random(), box) for box in boxes[6:]]
    truth = COCO()
    common = {"image_id": 1, "category_id": 1, "area": 1}
    annotations = [common | {"id": i + 1, "bbox": box_xywh(boxes[i]), "iscrowd": i == 0} for i in range(6)]
    truth.dataset = {"info": {}, "images": [{"id": 1}], "categories": [{"id": 1}], "annotations": annotations}
    truth.createIndex()
    reference = COCOeval(
        truth, truth.loadRes([common | {"bbox": box_xywh(i.box), "score": i.score} for i in found]), "bbox"
    )
    reference.evaluate()
    image = reference.evalImgs[0]
    expected = [int(match) - 2 if match else None for match in image["dtMatches"][0][~image["dtIgnore"][0]]]
    for masks in (True, False):
        assert match_instances(make.sample(*labels), found, masks).label_indices == expected


def test_mean_pixel_figures_match_a_confusion_matrix(make):
    sample = make.sample(make.label("a", (0, 0, 20, 10)), make.label("", (100, 0, 150, 10), ignore=True))
    figures = score_instances([sample], [[make.instance("a", 0.9, (10, 0, 40, 10))]], ["a", "b"], 0.5)
    total = math.prod(make.size_wh) - 500
    neither = total - 400
    assert figures["pixel/iou"] == 100 / 400
    assert figures["pixel/miou"] == pytest.approx((100 / 400 + neither / (neither + 300)) / 2, abs=1e-12)
    assert figures["pixel/mpa"] == pytest.approx((100 / 200 + neither / (neither + 200)) / 2, abs=1e-12)
    assert figures["pixel/accuracy"] == pytest.approx((100 + neither) / total, abs=1e-12)


def test_the_pixel_threshold_keeps_a_right_fragment_and_drops_a_wrong_blob(make):
    found = [make.instance("a", 0.42, (0, 0, 5, 10)), make.instance("a", 0.27, (50, 0, 90, 10))]
    assert (
        choose_pixel_threshold([make.sample(make.label("a", (0, 0, 20, 10)))], [found], ["a"], True) == 0.35
    )
