import math

import pytest
import torch
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData

import mmagri.models  # noqa: F401

ANCHORS = [[(40, 40), (64, 16)], [(16, 16), (8, 24)]]
MAP_SIZES = [(2, 3), (4, 6)]


@pytest.fixture
def head():
    settings = dict(
        type="YOLOV4Head",
        num_classes=2,
        in_channels=[4, 4],
        out_channels=[4, 4],
        featmap_strides=[32, 16],
        anchor_generator=dict(type="YOLOAnchorGenerator", base_sizes=ANCHORS, strides=[32, 16]),
        bbox_coder=dict(type="YOLOV4BBoxCoder"),
        one_hot_smoother=0.2,
        loss_bbox=dict(type="CIoULoss"),
    )
    with DefaultScope.overwrite_default_scope("mmdet"):
        return MODELS.build(settings)


def losses(head, boxes, logit=0.0, ignored=None):
    maps = [torch.zeros(1, 2, 7, *size) for size in MAP_SIZES]
    for level in maps:
        level[:, :, 4:] = logit
    truth = InstanceData(bboxes=torch.tensor(boxes).reshape(-1, 4), labels=torch.ones(len(boxes)).long())
    regions = ignored and [InstanceData(bboxes=torch.tensor(ignored))]
    found = head.loss_by_feat([level.flatten(1, 2) for level in maps], [truth], [{}], regions)
    return {name: value.item() for name, value in found.items()}


@pytest.mark.parametrize("seed", range(5))
def test_matching_is_that_of_brute_force(head, seed):
    random = torch.Generator().manual_seed(seed)
    centres = torch.rand(12, 2, generator=random) * torch.tensor([96, 64])
    sizes = (torch.rand(12, 2, generator=random) * 4.5).exp()
    priors = torch.cat(head.prior_generator.grid_priors(MAP_SIZES, device="cpu")).tolist()
    claims = {}
    for box, ((x, y), (w, h)) in enumerate(zip(centres.tolist(), sizes.tolist(), strict=True)):
        own = {}
        for index, (x1, y1, x2, y2) in enumerate(priors):
            reach = 16 if index < 12 else 8
            if max(abs((x1 + x2) / 2 - x), abs((y1 + y2) / 2 - y)) < reach:
                shared = min(w, x2 - x1) * min(h, y2 - y1)
                own[index] = shared / (w * h + (x2 - x1) * (y2 - y1) - shared)
        for index, iou in own.items():
            if iou > 0.213 or iou == max(own.values()):
                claims[index] = max(claims.get(index, (0, 0)), (iou, box))
    matched, owners = head.match(torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1), MAP_SIZES)
    assert dict(zip(matched.tolist(), owners.tolist(), strict=True)) == {k: v[1] for k, v in claims.items()}


def test_losses_by_hand(head):
    # A 12x4 box, 2 px right of its one match: the 16x16 anchor, which a prediction of zeros gives back.
    found = losses(head, [[4.0, 6, 16, 10]], logit=1.0)
    as_one, as_zero = math.log(1 + math.exp(-1)), math.log(1 + math.e)
    assert found["loss_bbox"] == pytest.approx(1 - 48 / 256 + 2**2 / (2 * 16**2), rel=1e-4)
    assert found["loss_conf"] == pytest.approx(as_one + 59 * as_zero, rel=1e-4)
    assert found["loss_cls"] == pytest.approx(as_one + as_zero, rel=1e-4)


def test_labels_are_smoothed(head):
    logits = torch.zeros(1, 14, 4, 6, requires_grad=True)
    truth = InstanceData(bboxes=torch.tensor([[4.0, 6, 16, 10]]), labels=torch.tensor([1]))
    head.loss_by_feat([torch.zeros(1, 14, 2, 3), logits], [truth], [{}])["loss_cls"].backward()
    # The gradient of cross-entropy is the probability, 0.5, less the target.
    assert (0.5 - logits.grad[0, 5:7, 0, 0]).tolist() == pytest.approx([0.1, 0.9])


def test_empty_photos_teach_only_background_and_ignore_regions_nothing(head):
    assert losses(head, []) == pytest.approx({"loss_conf": 60 * math.log(2), "loss_cls": 0, "loss_bbox": 0})
    assert losses(head, [], ignored=[[-50.0, -50, 150, 150]])["loss_conf"] == 0


def test_a_centre_reaches_past_its_cell_and_coding_is_undone(head):
    anchor, box = torch.tensor([[0.0, 0, 16, 16]]), torch.tensor([[9.0, 1, 19, 7]])
    coder = head.bbox_coder
    torch.testing.assert_close(coder.decode(anchor, coder.encode(anchor, box, 16), 16), box)
    assert coder.decode(anchor, torch.tensor([[1.0, 0.5, 0, 0]]), 16)[0, 0].item() == pytest.approx(8.8)
    assert coder.decode(anchor, torch.full((1, 4), 1e3), 16).isfinite().all()
