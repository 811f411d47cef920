"""MMDeploy's own C++ SDK, on the papers' bundles."""

import ctypes
import json
import math
from ctypes import POINTER, byref, c_float, c_int, c_uint8, c_void_p
from pathlib import Path

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.capture import Capture
from mmagri.card import ModelCard, Preparation
from mmagri.deploy.sdk import write_sdk_files
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.runtime.agreement import agreement
from mmagri.runtime.decoding import Frame, decode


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


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Mat = structure(
    data=c_void_p, height=c_int, width=c_int, channel=c_int, format=c_int, type=c_int, device=c_void_p
)
SdkMask = structure(data=POINTER(c_uint8), height=c_int, width=c_int)
Detection = structure(label=c_int, score=c_float, box=c_float * 4, mask=POINTER(SdkMask))
Segmentation = structure(height=c_int, width=c_int, classes=c_int, mask=c_void_p, score=POINTER(c_float))


class Sdk:
    """Through the C API, which the C++ classes wrap. Its Python binding garbles arrays on NumPy 2."""

    def __init__(self, folder, card):
        package = pytest.importorskip("mmdeploy_runtime", reason="MMDeploy's SDK is not installed")
        self.library = ctypes.CDLL(str(Path(package.__file__).with_name("libmmdeploy.so.1")))
        self.card, self.handle = card, c_void_p()
        self.kind = "segmentor" if card.output == "semantic" else "detector"
        self.call("create_by_path", bytes(folder), b"cpu", 0, byref(self.handle))

    def call(self, name, *arguments):
        assert getattr(self.library, f"mmdeploy_{self.kind}_{name}")(*arguments) == 0

    def __call__(self, bgr):
        frame = self.handle, byref(Mat(bgr.ctypes.data, *bgr.shape, format=0, type=2)), 1  # BGR, uint8
        if self.kind == "segmentor":
            self.call("apply", *frame, byref(result := POINTER(Segmentation)()))
            scores = np.ctypeslib.as_array(result[0].score, (1, result[0].classes, *bgr.shape[:2]))
            size_wh = result[0].width, result[0].height
            return decode(
                {"probabilities": scores}, self.card, Frame(size_wh, size_wh), self.card.score_threshold
            )
        self.call("apply", *frame, byref(results := POINTER(Detection)()), byref(count := POINTER(c_int)()))
        return [
            Instance(self.card.classes[found.label], found.score, tuple(found.box), self.mask_of(found))
            for found in results[: count[0]]
        ]

    @staticmethod
    def mask_of(found):
        if not found.mask:
            return None
        pixels = np.ctypeslib.as_array(found.mask[0].data, (found.mask[0].height, found.mask[0].width))
        return Mask.crop(pixels, *(max(math.floor(side) - 1, 0) for side in found.box[:2]))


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
    assert command("export", learnt(name), "--out", tmp_path, "--compare-on", garden / "val") == 0
    ours = mmagri.load(tmp_path)
    read = Sdk(tmp_path, ours.card)
    photos = [cv2.imread(str(path)) for path in sorted(garden.glob("val/*.png"))]
    wall = np.random.default_rng(0).integers(180, 220, (128, 160, 3), np.uint8)
    counts = []
    for bgr in (*photos, cv2.resize(photos[0], (300, 240)), wall):
        expected = ours(bgr)
        instances = ours.job.inspect(read(bgr), Capture(bgr), ours.card)
        found = agreement(expected, ours.job.plan(instances, expected.size, ours.card), ours.score_threshold)
        assert found.problems == []
        counts.append(found.figures["targets"])
    assert all(counts[:-1]) and not instances
