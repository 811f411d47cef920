import numpy as np
import pytest
import torch
import torchvision

from mmagri.datasets.field import IGNORED_ID, RandomView
from mmagri.datasets.field_targets import PackBoxTargets, PackClassTargets
from mmagri.models.heads.field_box import FieldBoxHead
from mmagri.models.heads.field_class import FieldClassHead


def view(boxes, labels, ids=None):
    return {
        "img": np.zeros((96, 128, 3), np.uint8),
        "ids": np.zeros((96, 128), np.uint16) if ids is None else ids,
        "id_boxes": np.array([(0, 0, 0, 0), *boxes], np.float32),
        "id_labels": np.array([0, *labels]),
        "class_count": 2,
    }


def detections(boxes, labels):
    """What the head finds in the very maps that it is taught."""
    targets = PackBoxTargets()(view(boxes, labels))["data_samples"]
    tilt = torch.linspace(0.9, 0.8, targets["heatmap"].numel()).view_as(targets["heatmap"])
    maps = {
        "heatmap": (targets["heatmap"] * tilt).logit()[None],
        "distances": (targets["distances"] / 24).log()[None],
    }
    found = FieldBoxHead([1, 1], 2).predict(maps)
    kept = found["dets"][0, :, 4] > 0.5
    return sorted(
        zip(found["labels"][0, kept].tolist(), found["dets"][0, kept, :4].round().tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("boxes", "labels", "expected"),
    [
        ([(10, 20, 50, 44), (70, 8, 120, 90)], [1, 0], [(0, [70, 8, 120, 90]), (1, [10, 20, 50, 44])]),
        ([(20, 8, 100, 88), (48, 36, 72, 60)], [0, 1], [(0, [20, 8, 100, 88]), (1, [48, 36, 72, 60])]),
        ([(20, 8, 100, 88), (20, 8, 100, 88)], [0, 1], [(0, [20, 8, 100, 88])]),  # one object, one label
        ([(100, 10, 140, 50), (-50, 10, 10, 50)], [0, 0], [(0, [100, 10, 128, 50])]),  # cut off; a sliver
        ([], [], []),
    ],
)
def test_box_targets_decode_to_their_boxes(boxes, labels, expected):
    assert detections(boxes, labels) == expected


def test_ignore_regions_and_slivers_teach_nothing():
    ids = np.zeros((96, 128), np.uint16)
    ids[:32, 96:] = IGNORED_ID
    weight = PackBoxTargets()(view([(-50, 40, 10, 80)], [0], ids))["data_samples"]["cell_weight"]
    assert not weight[:4, 12:].any() and weight[7, 0] == 0 and weight[:, 3:12].all()


@pytest.mark.parametrize("seed", range(10))
def test_a_turned_view_keeps_the_box_of_an_ellipse_tight(seed):
    torch.manual_seed(seed)
    rows, columns = np.indices((96, 128)) + 0.5
    ids = (((columns - 64) / 30) ** 2 + ((rows - 48) / 15) ** 2 <= 1).astype(np.uint16)
    turned = RandomView((192, 192), max_degrees=90)(view([(34, 33, 94, 63)], [0], ids))
    rows, columns = np.nonzero(turned["ids"])
    tight = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert turned["id_boxes"][1] == pytest.approx(tight, abs=1.3)


def test_the_class_head_is_least_wrong_on_its_targets():
    ids = np.zeros((96, 128), np.uint16)
    ids[8:40, 8:40], ids[50:90, 60:64], ids[:20, 100:] = 1, 2, IGNORED_ID
    targets = PackClassTargets()(view([(0, 0, 0, 0)] * 2, [1, 0], ids))["data_samples"]
    batch, head = {name: target[None] for name, target in targets.items()}, FieldClassHead([1, 1], 2)
    wanted = torch.from_numpy(np.select([ids == 1, ids == 2, ids == IGNORED_ID], [2, 1, 1])[::2, ::2])
    logits = 20.0 * torch.nn.functional.one_hot(wanted).permute(2, 0, 1)[None]
    assert head.loss({"logits": logits}, batch)["loss_region"] < 1e-3
    assert head.loss({"logits": logits[:, [0, 2, 1]]}, batch)["loss_region"] > 1
    assert head.predict({"logits": logits})["probabilities"][0, :, [20, 70, 70], [20, 61, 10]].argmax(
        0
    ).tolist() == [2, 1, 0]


def test_the_box_head_suppresses_as_greedy_nms_does():
    head = FieldBoxHead([8, 8], num_classes=1)
    row = torch.tensor([[x, 0.0, x + 100, 100] for x in (0, 30, 60)])
    assert head._survives(row, torch.zeros(3)).tolist() == [1, 0, 1]
    corners = 200 * torch.rand(300, 2, generator=torch.Generator().manual_seed(0))
    boxes = torch.cat([corners, corners + 60], dim=1)
    expected = torchvision.ops.nms(boxes, torch.linspace(1, 0, 300), 0.5)
    assert head._survives(boxes, torch.zeros(300)).nonzero()[:, 0].tolist() == expected.tolist()
