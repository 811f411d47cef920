"""The paper's two models learn three real photos each, from random weights, and export."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

import mmagri
from mmagri.apis.train import TrainingRequest, train_model
from mmagri.data import load_data
from mmagri.engine.checkpoint import read_checkpoint
from mmagri.runtime.agreement import disagreements

SHARED = Path(os.environ.get("MMAGRI_DATA", Path(__file__).parents[2] / "shared" / "data"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not SHARED.is_dir(), reason="MMAGRI_DATA does not name the public data sets"),
]


def resize(side):
    return dict(type="Resize", scale=(side, side), keep_ratio=True)


def overfit(folder, config, data, steps, options):
    for sample in load_data(SHARED / data, splits=["train"]).splits["train"][:3]:
        for split in ("train", "val"):
            for path in (sample.path, sample.label_path):
                (folder / "data" / split / path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / "data" / split / path.parent.name / path.name)
    options = options | {
        "train_cfg": dict(max_iters=steps, validations=1),
        "train_dataloader.batch_size": 3,
    }
    request = TrainingRequest(f"mmagri::picking/{config}", folder / "data", folder / "run", options=options)
    return train_model(request).model


@pytest.fixture(scope="module")
def truss(tmp_path_factory):
    options = {
        "train_pipeline": [dict(type="LoadSample", with_mask=False), resize(256), dict(type="PackDetInputs")],
        "preparation": dict(long_side=256, short_side=256),
    }
    config = "dc-yolov4_cspd53-dw_1000e_truss_cpu.py"
    return overfit(tmp_path_factory.mktemp("truss"), config, "tomato-boxes", 150, options)


@pytest.fixture(scope="module")
def stem(tmp_path_factory):
    options = {
        "train_pipeline": [dict(type="LoadSample", semantic=True), resize(384), dict(type="PackSegInputs")],
        "model.backbone.backbone_cfg.pretrained": False,
        "optim_wrapper.optimizer.lr": 0.01,
    }
    return overfit(
        tmp_path_factory.mktemp("stem"), "icnet_mnv2_500e_stem_cpu.py", "grape-stems", 100, options
    )


def test_dc_yolo_overfits(truss):
    assert read_checkpoint(truss).metrics["box/ap50"] >= 0.9


def test_icnet_overfits(stem):
    assert read_checkpoint(stem).metrics["pixel/iou"] >= 0.7


@pytest.mark.parametrize("name", ["truss", "stem"])
def test_the_bundle_agrees_on_wide_tall_and_small_frames(name, request, tmp_path, command):
    pytest.importorskip("mmdeploy", reason="needs the export extra")
    checkpoint = request.getfixturevalue(name)
    assert command("export", checkpoint, "--out", tmp_path / "bundle") == 0
    original, exported = mmagri.load(checkpoint), mmagri.load(tmp_path / "bundle")
    photo = load_data(checkpoint.parents[1] / "data").splits["val"][0].read()
    assert original(photo).instances
    half = min(photo.shape[:2]) // 2
    for frame in (photo, photo[:half], photo[:, :half], cv2.resize(photo, (64, 48))):
        assert not disagreements(original(frame), exported(frame), original.score_threshold)


@pytest.mark.parametrize("step", [1, -1], ids=["detector first", "segmentor first"])
def test_both_load_in_one_fresh_process(truss, stem, step):
    paths = [truss, stem][::step]
    photos = [load_data(path.parents[1] / "data").splits["val"][0] for path in paths]
    program = (
        "import sys, cv2, mmagri; models = [mmagri.load(path) for path in sys.argv[1:3]]; "
        "print([len(model(cv2.imread(photo)).instances) for model, photo in zip(models, sys.argv[3:])])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *paths, *(x.path for x in photos)], capture_output=True, text=True
    )
    counts = [len(mmagri.load(path)(x.read()).instances) for path, x in zip(paths, photos, strict=True)]
    assert all(counts) and (done.stdout, done.stderr) == (f"{counts}\n", "")
