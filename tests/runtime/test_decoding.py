"""Decoding, with the maps of a perfect FieldNet: its own training targets."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from mmagri.card import ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.datasets.field_targets import PackFieldTargets
from mmagri.masks import Mask
from mmagri.runtime.decoding import Frame, decode
from mmagri.runtime.fieldnet.grouping import BOX_UNIT_PX
from mmagri.runtime.preparation import prepare

PREPARATION = Preparation(64, 48, (10, 20, 30), (1, 2, 4), rgb=True)


def card(output):
    return ModelCard(("a", "b"), output, PREPARATION, {})


def perfect_maps(ids, labels):
    results = {"img": np.zeros((*ids.shape, 3), np.uint8), "ids": ids, "id_labels": np.array([0, *labels])}
    targets = {name: x.numpy() for name, x in PackFieldTargets()(results)["data_samples"].items()}
    distances = np.log(targets["distances"] / BOX_UNIT_PX).transpose(2, 0, 1)
    return {
        "shape": 12 * np.stack([targets["coverage"] - 0.49, targets["seam"] - 0.5])[None],
        "classes": 9.0 * np.eye(2, dtype=np.float32)[targets["labels"]].transpose(2, 0, 1)[None],
        "boxes": np.concatenate([distances, np.full_like(distances[:1], 5)])[None],
    }


def found_in(maps, size_wh, scale=1):
    frame = Frame((size_wh[0] * scale, size_wh[1] * scale), size_wh)
    return decode(maps, card("dense"), frame, 0.3)


@pytest.mark.parametrize("seams_are_seen", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_touching_discs_come_back_apart_with_their_classes(seed, seams_are_seen):
    random = np.random.default_rng(seed)
    ids = np.zeros((128, 192), np.uint16)
    for number in range(1, 5):
        cv2.circle(ids, (38 * number, int(random.integers(55, 75))), int(random.integers(21, 25)), number, -1)
    labels = random.integers(0, 2, 4)
    maps = perfect_maps(ids, labels)
    if not seams_are_seen:
        maps["shape"][0, 1] = -9
    found = sorted(found_in(maps, (192, 128), scale=3), key=lambda x: x.box)
    assert [instance.label for instance in found] == ["ab"[label] for label in labels]
    for number, instance in enumerate(found, 1):
        assert instance.mask.iou(Mask.crop(np.kron(ids == number, np.ones((3, 3))))) > 0.85


def test_a_thin_diagonal_is_one_connected_mask():
    ids = cv2.line(np.zeros((416, 416), np.uint16), (8, 8), (408, 408), 1, 2)
    (instance,) = found_in(perfect_maps(ids, [0]), (416, 416))
    assert instance.mask.iou(Mask.crop(ids)) > 0.6
    assert ndimage.label(instance.mask.pixels, np.ones((3, 3)))[1] == 1


def test_thin_lines_that_cross_both_survive():
    ids = np.zeros((416, 416), np.uint16)
    cv2.line(ids, (100, 250), (330, 150), 1, 5)
    cv2.line(ids, (8, 8), (408, 408), 2, 2)
    lower, upper = sorted(found_in(perfect_maps(ids, [0, 0]), (416, 416)), key=lambda x: -x.box[0])
    assert lower.mask.iou(Mask.crop(ids == 1)) > 0.7
    assert upper.mask.iou(Mask.crop(ids == 2)) > 0.6


def test_an_object_split_by_a_leaf_or_by_a_doubt_about_its_class_is_one():
    ids = np.zeros((96, 96), np.uint16)
    ids[20:80, 20:80] = 1
    ids[44:56] = 0
    maps = perfect_maps(ids, [0])
    maps["classes"][..., :8] = maps["classes"][:, ::-1, :, :8]
    (instance,) = found_in(maps, (96, 96))
    assert (instance.label, instance.box) == ("a", (20, 20, 80, 80))
    assert instance.mask.iou(Mask.crop(ids)) > 0.98


def test_nothing_is_found_in_the_padding():
    ids = np.zeros((64, 64), np.uint16)
    ids[:, 44:] = 1
    assert found_in(perfect_maps(ids, [0]), (40, 64)) == []


def test_a_roi_mask_is_stretched_over_its_box_in_the_source():
    masks = np.zeros((1, 2, 28, 28), np.float32)
    masks[0, :, :, 14:] = 1
    outputs = {"dets": np.array([[[10, 5, 38, 19, 0.9], [0, 0, 9, 9, 0.2]]]), "labels": np.array([[1, 0]])}
    frame = Frame((200, 100), (100, 50))
    (instance,) = decode({**outputs, "masks": masks}, card("roi_masks"), frame, 0.5)
    assert (instance.label, instance.box, instance.mask.area) == ("b", (48, 10, 76, 38), 28 * 28)
    (box,) = decode(outputs, card("boxes"), frame, 0.5)
    assert (box.box, box.mask) == ((20, 10, 76, 38), None)


def test_a_semantic_map_gives_one_instance_for_each_piece():
    classes = np.zeros((32, 32), int)
    classes[2:6, 2:6] = classes[10:14, 2:8] = 1
    classes[20:24, 20:30] = 2
    outputs = {"probabilities": np.eye(3)[classes].transpose(2, 0, 1)[None]}
    found = decode(outputs, card("semantic"), Frame((64, 64), (32, 32)), 0.5)
    assert [(x.label, x.box) for x in found] == [
        ("a", (4, 4, 12, 12)),
        ("a", (4, 20, 16, 28)),
        ("b", (40, 40, 60, 48)),
    ]


@pytest.mark.parametrize(
    ("size_hw", "input_wh", "padded_hw"), [((100, 400), (64, 16), (32, 64)), ((90, 90), (48, 48), (64, 64))]
)
def test_preparation_fits_normalises_and_pads(size_hw, input_wh, padded_hw):
    batch, size = prepare(Capture(np.full((*size_hw, 3), (70, 40, 11), np.uint8)), PREPARATION)
    assert (size, batch.shape) == (input_wh, (1, 3, *padded_hw))
    assert batch[0, :, 0, 0].tolist() == [1, 10, 10]
    assert np.count_nonzero(batch) == 3 * input_wh[0] * input_wh[1]


@pytest.mark.parametrize(
    ("output", "outputs", "box"),
    [
        # The box is 10.8 to 29.2 in the frame: the centres of pixels 10 and 29 are outside it.
        (
            "roi_masks",
            {"dets": [[1.08, 0, 2.92, 1, 1]], "labels": [0], "masks": np.ones((1, 28, 28))},
            (11, 29),
        ),
        # Between centres 10 px apart, the lines from 0.4 to 0.9 and from 0.9 to 0.1 pass 0.5 at 7 and 20.
        ("semantic", {"probabilities": [[[0.6, 0.1, 0.9, 1]], [[0.4, 0.9, 0.1, 0]]]}, (7, 20)),
    ],
)
def test_edges_lie_between_the_network_s_pixels(output, outputs, box):
    card = ModelCard(("a",), output, Preparation(4, 4, (0, 0, 0), (1, 1, 1), True), {})
    arrays = {name: np.float32([values]) for name, values in outputs.items()}
    (found,) = decode(arrays, card, Frame((40, 10), (4, 1)), 0.5)
    assert found.box[::2] == box
