"""MMDeploy's own C++ SDK, on the papers' bundles."""

import json

import cv2
import numpy as np
import pytest

from benchmarks.sdk_agreement import Sdk
from mmagri.card import ModelCard, Preparation
from mmagri.deploy.sdk import write_sdk_files


@pytest.mark.parametrize(
    ("output", "channels", "task"),
    [
        ("roi_masks", ("rgb",), "Detector"),
        ("semantic", ("rgb",), "Segmentor"),
        ("roi_masks", ("rgb", "depth"), None),
        ("dense", ("rgb",), None),
    ],
)
def test_only_bundles_that_the_sdk_can_run_get_its_files(output, channels, task, tmp_path):
    preparation = Preparation(64, 64, (0, 0, 0), (1, 1, 1), True, channels=channels)
    write_sdk_files(tmp_path, ModelCard(("a",), output, preparation, {}))
    written = {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()}
    assert written.keys() == ({"deploy.json", "pipeline.json"} if task else set())
    assert written.get("deploy.json", {}).get("task") == task


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "pruning/mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu.py",
        "picking/dc-yolov4_cspd53-dw_1000e_truss_cpu.py",
        "picking/icnet_mnv2_500e_stem_cpu.py",
        "picking/fieldnet-box_mnv4-s_truss.py",
        "picking/fieldnet-class_mnv4-s_stem.py",
    ],
)
def test_the_sdk_loads_the_bundle_and_agrees(name, learnt, garden, command, tmp_path):
    pytest.importorskip("mmdeploy_runtime", reason="MMDeploy's SDK is not installed")
    assert command("export", learnt(name), "--out", tmp_path, "--compare-on", garden / "val") == 0
    sdk = Sdk(tmp_path)
    photos = [cv2.imread(str(path)) for path in sorted(garden.glob("val/*.png"))]
    for bgr in (*photos, cv2.resize(photos[0], (300, 240))):
        found = sdk.compare(bgr)
        assert found.problems == [] and found.metrics["targets"]
    assert sdk(np.random.default_rng(0).integers(180, 220, (128, 160, 3), np.uint8)) == []
