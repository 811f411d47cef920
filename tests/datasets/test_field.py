import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import TRANSFORMS

from mmagri.data.images import write_image
from mmagri.data.samples import Label, Sample
from mmagri.datasets.field import IGNORED_ID, RandomView
from mmagri.datasets.field_paste import PasteObjects
from mmagri.datasets.labelled import LabelledDataset
from mmagri.engine.config import read_config
from mmagri.masks import Mask


@pytest.fixture
def sample(tmp_path):
    def label(name, x1, y1, x2, y2, **kind):
        return Label(
            name, (x1, y1, x2, y2), Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)).to_rle((64, 32)), **kind
        )

    write_image(tmp_path / "a.png", np.zeros((32, 64, 3), np.uint8))
    labels = (label("b", 8, 8, 24, 24), label("a", 24, 8, 40, 16), label("", 48, 0, 64, 32, ignore=True))
    return Sample("a.png", tmp_path / "a.png", (64, 32), labels)


def load(sample, *pipeline):
    return LabelledDataset([sample], metainfo={"classes": ("a", "b")}, pipeline=pipeline)[0]


def test_targets_match_a_hand_calculation(sample):
    item = load(
        sample, {"type": "LoadIdMap", "long_side": 64, "short_side": 64}, {"type": "PackFieldTargets"}
    )
    targets = item["data_samples"]
    assert targets["coverage"].sum() == (16 * 16 + 16 * 8) / 4
    assert targets["seam"][5].nonzero().flatten().tolist() == [10, 11, 12, 13]
    assert targets["labels"][2, 2:10].tolist() == [1] * 4 + [0] * 4
    assert targets["distances"][2, 3].tolist() == [6, 2, 10, 14]
    assert (targets["cell_weight"] > 0).sum() == 16 + 8
    assert (targets["pixel_weight"] == 0).sum() == 8 * 16


def test_upstream_pipelines_get_boxes_masks_or_a_class_map(sample):
    objects = load(sample, {"type": "LoadSample"})
    assert objects["gt_bboxes_labels"][:2].tolist() == [1, 0]
    assert objects["gt_ignore_flags"].tolist() == [False, False, True]
    assert objects["gt_masks"].areas.tolist() == [256, 128, 512]
    class_map = load(sample, {"type": "LoadSample", "semantic": True})["gt_seg_map"]
    assert class_map[10, [0, 10, 30, 50]].tolist() == [0, 2, 1, 255]


@pytest.mark.parametrize("seed", range(10))
def test_a_view_moves_the_photo_and_its_ids_together(seed):
    torch.manual_seed(seed)
    ids = np.zeros((100, 140), np.uint16)
    ids[30:70, 40:90] = 1
    photo = np.dstack([255 * ids] * 3).astype(np.uint8)
    by_id = {"id_labels": np.zeros(2), "id_boxes": np.zeros((2, 4))}
    view = RandomView((96, 64), on_object=1)({"img": photo, "ids": ids, **by_id})
    assert view["ids"].shape == (64, 96) and view["ids"].sum() > 100
    assert Mask.crop(view["img"][..., 0] > 140).iou(Mask.crop(view["ids"])) > 0.95


def test_a_quarter_turn_keeps_a_long_box_on_its_object():
    ids = np.zeros((64, 64), np.uint16)
    ids[12:52, 27:37] = 1
    view = RandomView((64, 64), scale=(1, 1), stretch=1, max_degrees=0, on_object=0, any_side_up=True)
    torch.manual_seed(0)
    widths = set()
    for _ in range(12):
        boxes = np.array([[0, 0, 0, 0], [27, 12, 37, 52]], np.float32)
        seen = view(
            {"img": np.zeros((64, 64, 3), np.uint8), "ids": ids, "id_labels": [0, 0], "id_boxes": boxes}
        )
        x, y, width, height = cv2.boundingRect(seen["ids"].astype(np.uint8))
        np.testing.assert_allclose(seen["id_boxes"][1], (x, y, x + width, y + height), atol=0.6)
        widths.add(width)
    assert widths == {10, 40}


@pytest.mark.parametrize("name", ["pruning", "mmagri::pruning/fieldnet-plant_mnv4-s_pruning.py"])
def test_a_pruning_model_is_shown_stems_that_lie_across_the_picture(name):
    torch.manual_seed(0)
    view = TRANSFORMS.build(read_config(name).train_pipeline[1])
    ids = np.zeros((320, 320), np.uint16)
    ids[:, 150:170] = 1
    lies_across = []
    for _ in range(40):
        loaded = {"img": np.zeros((320, 320, 3), np.uint8), "id_labels": [0, 0], "id_boxes": np.zeros((2, 4))}
        rows, columns = np.nonzero(view({"ids": ids, **loaded})["ids"])
        lies_across.append(np.ptp(columns) > np.ptp(rows))
    assert 4 <= sum(lies_across) <= 20


def painted_view(grey, label, window):
    """One object of one grey on black, and an ignore region in a corner."""
    view = {"img": np.zeros((64, 64, 3), np.uint8), "ids": np.zeros((64, 64), np.uint16)}
    view["img"][window], view["ids"][window], view["ids"][:4, :4] = grey, 1, IGNORED_ID
    return view | {"id_labels": np.array([0, label])}


@pytest.mark.parametrize(
    ("behind", "own_area", "pasted_area"), [(1, 32 * 32, 16 * 32), (0, 16 * 32, 32 * 32)]
)
def test_a_pasted_object_keeps_its_class_and_hides_or_is_hidden(behind, own_area, pasted_area):
    paste = PasteObjects(scale=(1, 1), behind=behind)
    paste(painted_view(200, 2, np.s_[16:48, 8:40]))
    view = paste(painted_view(100, 1, np.s_[16:48, 24:56]))
    assert (view["ids"] == IGNORED_ID).sum() == 16
    labels = view["id_labels"][np.where(view["ids"] == IGNORED_ID, 0, view["ids"])]
    assert [(labels == 1).sum(), (labels == 2).sum()] == [own_area, pasted_area]
    assert [np.median(view["img"][labels == label]) for label in range(3)] == [0, 100, 200]


def test_pasting_shrinks_objects_and_leaves_views_with_depth_alone():
    paste = PasteObjects(scale=(0.5, 0.5), behind=0)
    paste(painted_view(200, 2, np.s_[16:48, 8:40]))
    with_depth = paste(painted_view(100, 1, np.s_[60:, 60:]) | {"planes": np.zeros((64, 64, 1))})
    assert with_depth["img"].max() == 100
    assert (paste(painted_view(100, 1, np.s_[60:, 60:]))["ids"] == 3).sum() == 16 * 16
