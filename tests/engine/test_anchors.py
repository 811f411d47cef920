import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.data import load_data
from mmagri.engine import anchors
from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.config import read_config
from mmagri.errors import InputError

# On photos of 256x192, which the model sees at half size.
SIZES = [(8, 8), (8, 16), (24, 8), (20, 20), (16, 40), (48, 20), (40, 40), (32, 80), (120, 60)]
SEEN = [[[20, 20], [16, 40], [60, 30]], [[10, 10], [8, 20], [24, 10]], [[4, 4], [4, 8], [12, 4]]]
YOLO = """
_base_ = ["mmdet::yolo/yolov3_mobilenetv2_8xb24-320-300e_coco.py"]
model = dict(
    backbone=dict(widen_factor=0.25, init_cfg=None),
    neck=dict(in_channels=[80, 24, 8], out_channels=[8, 8, 8]),
    bbox_head=dict(in_channels=[8, 8, 8], out_channels=[8, 8, 8]),
    test_cfg=dict(conf_thr=0, score_thr=0, max_per_img=5),
)
train_dataloader = dict(batch_size=2, num_workers=0)
train_cfg = dict(max_iters=1)
preparation = dict(long_side=128, short_side=96)
fit_anchors = dict(distance="giou")
"""
RPN = "mmagri::pruning/mask-rcnn_mnv3_fpn_200e_tomato-branch_cpu.py"


def write_boxes(folder, sizes):
    for seed, split in enumerate(("train", "val")):
        (folder / split).mkdir(parents=True)
        noise = np.random.default_rng(seed).integers(0, 255, (192, 256, 3), np.uint8)
        cv2.imwrite(str(folder / split / "a.png"), noise)
        shapes = [
            {"label": "truss", "shape_type": "polygon", "points": [[9, 9], [x, 9], [x, y], [9, y]]}
            for x, y in np.add(sizes, 9).tolist()
        ]
        labels = {"shapes": shapes, "imagePath": "a.png", "imageWidth": 256, "imageHeight": 192}
        (folder / split / "a.json").write_text(json.dumps(labels))
    return folder


@pytest.fixture
def yolo(tmp_path):
    (tmp_path / "yolo.py").write_text(YOLO)
    return tmp_path / "yolo.py"


def stored_sizes(path):
    return np.array(read_checkpoint(path).card.config["model"]["bbox_head"]["anchor_generator"]["base_sizes"])


def test_fitted_anchors_stay_with_the_model(yolo, tmp_path, command, monkeypatch):
    data, run = write_boxes(tmp_path / "data", SIZES), tmp_path / "run"
    assert command("train", yolo, "--data", data, "--work-dir", run) == 0
    assert stored_sizes(run / "best.pth").tolist() == SEEN

    other = write_boxes(tmp_path / "other", np.add(SIZES, 10))
    assert command("train", yolo, "--data", other, "--work-dir", run, "--resume") == 0
    assert stored_sizes(run / "last.pth").tolist() == SEEN

    for config in (None, yolo):
        generator = mmagri.load(run / "best.pth", config=config).network.model.bbox_head.prior_generator
        assert np.array(generator.base_sizes).tolist() == SEEN

    tested = []
    monkeypatch.setattr("mmagri.engine.restore.load_weights", lambda model, *_: tested.append(model))
    assert command("test", run / "best.pth", "--data", data, "--config", yolo) == 0
    assert np.array(tested[0].bbox_head.prior_generator.base_sizes).tolist() == SEEN

    card = read_checkpoint(run / "best.pth").card
    for damaged in ("text", [[1, 2]], np.negative(SEEN).tolist()):
        model = {"bbox_head": {"anchor_generator": {"base_sizes": damaged}}}
        with pytest.raises(InputError, match="does not have the anchors"):
            anchors.restore_anchors(read_config(yolo), replace(card, config={"model": model}), run)


def test_an_rpn_gets_as_many_ratios_and_none_turns_fitting_off(tmp_path, capsys):
    samples = load_data(write_boxes(tmp_path, [(40, 10), (80, 20), (20, 40), (10, 50)])).splits["train"]
    for setting, used, ratios in (
        (None, samples, [0.3, 1.0, 3.3]),
        ({}, samples, [0.25, 2, 5]),
        ({}, [replace(samples[0], labels=samples[0].labels[:3])], [0.3, 1.0, 3.3]),
    ):
        config = read_config(RPN)
        config.fit_anchors = setting
        anchors.fit_anchors(config, used)
        assert config.model.rpn_head.anchor_generator.ratios == ratios
    assert "own anchors are kept" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        (RPN, {"distance": "ciou"}, "giou, iou, euclidean"),
        (RPN, {"count": 3}, "Write None"),
        ("pruning", {}, "no anchors"),
    ],
)
def test_a_wrong_request_is_refused(name, setting, message):
    config = read_config(name)
    config.fit_anchors = setting
    with pytest.raises(InputError, match=message):
        anchors.fit_anchors(config, [])


def test_the_command_writes_a_config_that_has_the_anchors(yolo, tmp_path, command, capsys):
    data, out = write_boxes(tmp_path / "data", SIZES), tmp_path / "out"
    assert command("anchors", data, "--config", yolo, "--out", out) == 0
    rows = [line.split()[-2:] for line in capsys.readouterr().out.splitlines() if "K-means" in line]
    assert rows == [["1.000", "1.000"]] * 3
    written = read_config(out / "anchors.py")
    assert np.array(anchors.Anchors.of(written).value).tolist() == SEEN and written.fit_anchors is None
    assert cv2.imread(str(out / "anchors.png")).std() > 0

    assert command("anchors", data, "--config", yolo, "--out", out) == 2
    few = write_boxes(tmp_path / "few", SIZES[:4])
    assert command("anchors", few, "--config", yolo, "--out", tmp_path / "none") == 2
    assert "too few labels" in capsys.readouterr().err and not (tmp_path / "none").exists()
