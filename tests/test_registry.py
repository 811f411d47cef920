"""MMDetection's own tools open what mmagri trains."""

from mmagri.registry import MODELS, TASK_UTILS

# isort: split
import inspect
from pathlib import Path

import cv2
import mmengine.registry
import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector

import mmagri
from mmagri.engine.checkpoint import read_checkpoint, write_checkpoint
from mmagri.masks import Mask

PAPER = "mmagri::pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu.py"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_instances(detector, work_dir, photo):
    expected = mmagri.load(work_dir / "best.pth", score_threshold=0.05)(cv2.imread(str(photo))).instances
    assert expected
    for given in (str(photo), cv2.imread(str(photo))):
        found = inference_detector(detector, given).pred_instances
        found = found[found.masks.flatten(1).any(dim=1)]
        assert [detector.dataset_meta["classes"][x] for x in found.labels] == [x.label for x in expected]
        np.testing.assert_allclose(found.scores, [x.score for x in expected], atol=1e-4)
        for mask, instance in zip(found.masks.numpy(), expected, strict=True):
            assert Mask.crop(mask).iou(instance.mask) > 0.95


def test_the_papers_two_small_parts_are_built_by_name():
    assert MODELS.build(dict(type="ECA", channels=256)).conv.kernel_size == (5,)
    sizes = np.array([[10, 20]] * 3 + [[80, 40]] * 3)
    assert TASK_UTILS.build(dict(type="GIoUAnchorClustering"))(sizes, 2).tolist() == [[10, 20], [80, 40]]


def test_the_page_of_parts_lists_every_registered_part_with_its_arguments():
    rows = (Path(__file__).parents[1] / "docs" / "parts.md").read_text().splitlines()
    registries = [x for x in vars(mmengine.registry).values() if isinstance(x, mmengine.registry.Registry)]
    parts = {name: part for registry in registries for name, part in registry.module_dict.items()}
    ours = {name: part for name, part in parts.items() if part.__module__.startswith("mmagri.")}
    assert {"ECA", "CutPointHook", "RandomView", "MuonAdamW"} <= ours.keys()
    # What the runner or the enclosing model passes is no argument for a config.
    passed = {
        "runner",
        "dataloader",
        "evaluator",
        "optimizer",
        "params",
        "in_channels",
        "num_classes",
        "init_cfg",
    }
    for name, part in ours.items():
        own_rows = [row for row in rows if row.startswith("|") and f"`{name}`" in row.split("|")[1]]
        assert len(own_rows) == 1, f"docs/parts.md needs one row for {name}"
        for argument in inspect.signature(part).parameters.values():
            if argument.name not in passed and argument.kind not in (
                argument.VAR_KEYWORD,
                argument.VAR_POSITIONAL,
            ):
                assert f"`{argument.name}`" in own_rows[0], f"docs/parts.md lacks {name}'s {argument.name}"


def test_fieldnet_in_upstream_s_tools(toy, trained, tmp_path):
    photo, config, weights = toy.data / "val" / "101.png", trained / "config.py", str(trained / "best.pth")
    assert torch.load(weights, weights_only=True)["meta"]["dataset_meta"]["classes"] == (
        "lateral",
        "main_stem",
    )
    assert_same_instances(init_detector(config, weights, device="cpu"), trained, photo)
    found = DetInferencer(str(config), weights, "cpu", show_progress=False)(str(photo), out_dir=str(tmp_path))
    assert found["predictions"][0]["masks"] and (tmp_path / "vis" / "101.png").is_file()


def test_the_pruning_paper_s_model_in_upstream_s_tools(command, toy, tmp_path):
    options = """model.backbone.pretrained=False train_cfg.max_iters=1 train_dataloader.batch_size=1
        train_pipeline.2.crop_size=(96,96) model.train_cfg.rcnn.sampler.num=4
        model.test_cfg.rpn.max_per_img=20
        model.test_cfg.rcnn.max_per_img=4 preparation.long_side=150
        model.backbone.name=mobilenetv3_small_050"""
    arguments = ("--data", toy.data, "--work-dir", tmp_path, "--cfg-options", *options.split())
    assert command("train", PAPER, *arguments) == 0
    checkpoint = read_checkpoint(tmp_path / "best.pth")
    assert checkpoint.card.job_settings["method"] == "paper"
    # After one step all scores tie, and ties break in any order. Random weights spread them.
    torch.manual_seed(0)
    for name, weight in checkpoint.weights.items():
        if weight.ndim > 1 and "_reg" not in name:
            torch.nn.init.kaiming_normal_(weight, nonlinearity="linear")
    checkpoint.weights["roi_head.mask_head.conv_logits.bias"].fill_(3)
    write_checkpoint(tmp_path / "best.pth", checkpoint)
    detector = init_detector(tmp_path / "config.py", str(tmp_path / "best.pth"), device="cpu")
    assert_same_instances(detector, tmp_path, toy.data / "val" / "101.png")
