"""`--channels`, from the command line to a loaded model."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch

import mmagri
from mmagri.engine.checkpoint import read_checkpoint

FIVE = ("--channels", "rgb,depth,ir")
STEM = "backbone.network.conv_stem.weight"
STILL = ("--cfg-options", "optim_wrapper.optimizer.lr=0")


@pytest.fixture(scope="module")
def data(toy, tmp_path_factory):
    """Depth in 0.1 mm. In `train`, a third each is 0.25 m, 1 m and no reading; `val` is far brighter."""
    root = tmp_path_factory.mktemp("five")
    for split, seeds, ir in (("train", range(2), 400), ("val", [100], 40_000)):
        toy.write_photos(root / split, seeds)
        for photo in sorted((root / split).glob("*.png")):
            height, width = cv2.imread(str(photo)).shape[:2]
            depth = np.array([2500, 10_000, 0], np.uint16)[3 * np.arange(height) // height, None].repeat(
                width, 1
            )
            for name, values in (("depth", depth), ("ir", np.where(depth, ir, 0).astype(np.uint16))):
                (root / split / name).mkdir(exist_ok=True)
                cv2.imwrite(str(root / split / name / photo.name), values)
    return root


@pytest.fixture(scope="module")
def five(toy, data, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("five-run")
    assert toy.train(work_dir, *FIVE, "--depth-scale", "0.0001", data=data) == 0
    return work_dir / "best.pth"


def test_the_card_holds_the_scale_and_what_was_measured_on_train(five):
    checkpoint = read_checkpoint(five)
    settings = checkpoint.card.preparation
    assert (settings.channels, settings.depth_scale) == (("rgb", "depth", "ir"), 0.0001)
    damping = 127.5 / 58  # this backbone wants its colour from -1 to 1
    assert settings.depth_mean_std == pytest.approx((2.5, 1.5 * damping), rel=0.05)
    assert settings.ir_mean_std == pytest.approx((20, 5 * damping), rel=0.02)
    assert checkpoint.weights[STEM][:, 3].any() and checkpoint.weights[STEM][:, 4].any()


def test_the_model_loads_and_wants_all_its_channels(five, toy, data, command, tmp_path):
    bgr, depth = toy.plant(0)[0], np.full((240, 320), 5000, np.uint16)
    for model in (mmagri.load(five), mmagri.load(five, config=toy.config)):
        assert model(bgr, depth, depth).size == (320, 240)
        with pytest.raises(ValueError, match="no infrared"):
            model(bgr, depth)
        with pytest.raises(ValueError, match="no depth"):
            model(bgr * 0)
    for name, options in (("plain", ()), ("configured", ("--config", toy.config))):
        assert command("test", five, "--data", data, "--out", tmp_path / name, *options) == 0
    assert command("test", five, "--data", toy.data, "--out", tmp_path / "colour") == 2


def test_fine_tuning_keeps_the_filters_and_normalisation_of_known_channels(five, toy, data, tmp_path, capsys):
    colour, tuned = (tmp_path / name / "best.pth" for name in ("colour", "tuned"))
    scale = ("--depth-scale", "0.0002")
    assert toy.train(colour.parent, *STILL, f"load_from={five}", steps=1, data=data) == 0
    assert "are dropped: depth, ir" in capsys.readouterr().err
    assert read_checkpoint(colour).card.preparation.depth_scale == 0.0001  # inherited
    first = read_checkpoint(five)
    for source, expected in ((colour, 0 * first.weights[STEM][:, 3]), (five, first.weights[STEM][:, 3])):
        shutil.rmtree(tuned.parent, ignore_errors=True)
        options = (
            "--channels",
            "depth,RGB",
            *scale,
            *STILL,
            f"load_from={source}",
            "first_convolution=gaussian",
        )
        assert toy.train(tuned.parent, *options, steps=1, data=data) == 0
        last = read_checkpoint(tuned)
        assert last.card.preparation.depth_scale == 0.0002
        assert torch.equal(last.weights[STEM], torch.cat([first.weights[STEM][:, :3], expected[:, None]], 1))
        kept = last.card.preparation.depth_mean_std == first.card.preparation.depth_mean_std
        assert kept == (source == five)


def test_mistakes_are_named_before_training(five, toy, data, tmp_path, capsys):
    broken = shutil.copytree(data, tmp_path / "broken")
    (broken / "val/ir/100.png").unlink()
    cv2.imwrite(str(broken / "train/depth/0.png"), np.ones((24, 32), np.uint16) * 900)
    for work_dir, options, root, words in (
        (tmp_path / "a", FIVE, broken, ["100.png: has no infrared", "mmagri register"]),
        (tmp_path / "b", ("--channels", "rgb,heat"), data, ["depth, ir or both"]),
        (tmp_path / "c", ("--depth-scale", "1000"), data, ["depth scale 1000"]),
        (five.parent, ("--resume", "--channels", "rgb,ir"), data, ["rgb,depth,ir and --depth-scale 0.0001"]),
    ):
        assert toy.train(work_dir, *options, data=root) == 2
        printed = " ".join("".join(capsys.readouterr()).split())
        assert all(word in printed for word in words)


def test_fruit_takes_its_box_form_for_boxes(data, command, tmp_path):
    boxes = shutil.copytree(data, tmp_path / "boxes")
    for path in boxes.glob("*/*.json"):
        content = json.loads(path.read_text())
        for shape in content["shapes"]:
            shape.update(shape_type="rectangle", points=shape["points"][::2])
        path.write_text(json.dumps(content))
    small = ("model.backbone.pretrained=False", "train_cfg.max_iters=1", "train_dataloader.batch_size=2")
    assert (
        command(
            "train", "fruit", "--data", boxes, "--work-dir", tmp_path / "run", *FIVE, "--cfg-options", *small
        )
        == 0
    )
    checkpoint = read_checkpoint(tmp_path / "run/best.pth")
    assert checkpoint.card.output == "boxes" and "fruit/accuracy" in checkpoint.metrics


UNFETCHED = "model.backbone.pretrained=False"
OTHERS = {
    "mmagri::fruit/mask-rcnn_r50_fpn_40e_ripe-tomato-rgbdi_cpu.py": UNFETCHED,
    "mmagri::fruit/yolov3_mnv4-s_ripe-tomato_cpu.py": UNFETCHED,
    "mmagri::fruit/yolov3_d53_273e_ripe-tomato.py": "",
    "mmagri::picking/dc-yolov4_cspd53-dw_1000e_truss_cpu.py": "job=None",
    "mmagri::picking/icnet_mnv2_500e_stem_cpu.py": "job=None model.backbone.backbone_cfg.pretrained=False",
    "mmdet::yolox/yolox_nano_8xb8-300e_coco.py": "",
    "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py": "model.backbone.init_cfg=None",
}
SMALL = """train_cfg.max_iters=2 train_dataloader.batch_size=2 train_dataloader.num_workers=0
    preparation.long_side=96 preparation.short_side=96"""


@pytest.mark.slow
@pytest.mark.parametrize("config", OTHERS)
def test_other_models_take_the_same_setting(config, toy, data, command, tmp_path):
    options = (*FIVE, "--depth-scale", "0.0001", "--cfg-options", *SMALL.split(), *OTHERS[config].split())
    assert command("train", config, "--data", data, "--work-dir", tmp_path / "run", *options) == 0
    model = mmagri.load(tmp_path / "run/best.pth")
    firsts = [part.weight for part in model.network.model.modules() if hasattr(part, "input_names")]
    assert firsts and all(weight.unflatten(1, (-1, 5))[:, :, 3].any() for weight in firsts)
    depth = np.full((240, 320), 5000, np.uint16)
    assert model(toy.plant(0)[0], depth, depth).size == (320, 240)
