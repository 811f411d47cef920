import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmagri.data import load_data
from mmagri.data.convert import write_coco
from mmagri.errors import InputError


@pytest.mark.parametrize("format_name", ["coco", "labelme", "yolo", "voc", "masks"])
def test_pycocotools_reads_it_and_a_perfect_prediction_scores_one(write, tmp_path, format_name):
    write.scene(format_name)
    write_coco(load_data(write.root), tmp_path / "out")
    coco = COCO(tmp_path / "out/train/annotations.json")
    assert [category["name"] for category in coco.dataset["categories"]] == ["leaf", "stem"]
    perfect = [
        {"image_id": 1, "category_id": index, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": 1}
        for index, (x1, y1, x2, y2) in enumerate(write.boxes.values(), 1)
    ]
    scoring = COCOeval(coco, coco.loadRes(perfect), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)
    if format_name not in ("yolo", "voc"):
        assert np.array_equal(
            sum(coco.annToMask(a) * a["category_id"] for a in coco.anns.values()), write.indices()
        )


def test_a_round_trip_keeps_everything(write, tmp_path):
    crowd = {"segmentation": [[0, 0, 9, 0, 9, 9]], "iscrowd": 1}
    peduncle = {"segmentation": [[9.3, 9.7, 50, 12, 30.5, 44]], "junction": [3, 4], "truss_id": 2}
    write.coco("train", [crowd, peduncle, {"bbox": [5, 6, 7, 8], "category_id": 1}], condition="晴")
    write.coco("val", [{"segmentation": [[9, -9, 99, 12, 30, 44]]}])
    before = load_data(write.root)
    write_coco(before, tmp_path / "out")
    after = load_data(tmp_path / "out")
    for split, (sample,) in before.splits.items():
        assert [(s.labels, s.condition) for s in after.splits[split]] == [(sample.labels, sample.condition)]
    assert (tmp_path / "out/train/annotations.json").read_bytes().isascii()


def test_photos_are_upright_and_names_do_not_collide(write, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    write.photo("one/a.jpg", size_wh=(60, 80), exif=turned)
    write.labelme("one/a", photo=False)
    write.labelme("two/a")
    data = load_data(write.root)
    write_coco(data, tmp_path / "out")
    for sample, name in zip(data.splits["train"], ("a.png", "a-2.jpg"), strict=True):
        stored = cv2.imread(
            str(tmp_path / "out/train" / name), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
        )
        assert np.abs(stored.astype(int) - sample.read()).max() <= 2


def test_the_data_folder_is_never_written_to(write):
    write.labelme()
    with pytest.raises(InputError, match="inside the data folder"):
        write_coco(load_data(write.root), write.root / "out")


@pytest.mark.slow
@pytest.mark.parametrize("format_name", ["labelme", "masks"])
def test_stock_mmdetection_reads_it(write, tmp_path, format_name):
    import mmagri.datasets  # noqa: F401 (lets mmdet import without a compiled mmcv)

    # isort: split
    from mmdet.datasets import CocoDataset
    from mmdet.datasets.transforms import LoadAnnotations

    write.scene(format_name)
    write_coco(load_data(write.root), tmp_path / "out")
    dataset = CocoDataset(
        data_root=str(tmp_path / "out/train"),
        ann_file="annotations.json",
        data_prefix={"img": ""},
        metainfo={"classes": ("leaf", "stem")},
    )
    info = dataset.get_data_info(0)
    item = LoadAnnotations(with_mask=True, box_type=None)(info | {"ori_shape": (60, 80)})
    assert cv2.imread(item["img_path"]).shape == (60, 80, 3)
    assert item["gt_bboxes"].tolist() == [list(box) for box in write.boxes.values()]
    assert np.array_equal(
        np.tensordot(item["gt_bboxes_labels"] + 1, item["gt_masks"].masks, 1), write.indices()
    )
