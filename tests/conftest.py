"""A toy pruning set that a small model learns in seconds, and that model, shared by the end-to-end tests."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmagri.cli.main import main

TOY_CONFIG = """
_base_ = ["mmagri::pruning/fieldnet_mnv4-s_pruning.py"]
model = dict(backbone=dict(name="mobilenetv4_conv_small_050", pretrained=False))
preparation = dict(long_side=160, short_side=160)
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(128, 128), scale=(0.9, 1.1), max_degrees=5),
    dict(type="PackFieldTargets"),
]
train_cfg = dict(max_iters=200, validations=2)
# Eight labelled cuts cannot show that harm is under 1%.
job = dict(max_harm=0.2)
"""


def toy_plant(seed, size_wh=(320, 240)):
    """A brown stem with a green lateral on each side: the picture, and its labelme shapes."""
    random = np.random.default_rng(seed)
    width, height = size_wh
    x = width // 2 + int(random.integers(-15, 15))
    upper, lower = (int(height * share + random.integers(-15, 15)) for share in (0.3, 0.7))
    image = random.integers(180, 220, (height, width, 3), np.uint8)
    shapes = []
    for label, bgr, (x1, y1, x2, y2) in (
        ("main_stem", (30, 60, 120), (x - 14, 0, x + 14, height)),
        ("lateral", (30, 160, 30), (x + 14, upper - 7, x + 95, upper + 7)),
        ("lateral", (30, 160, 30), (x - 95, lower - 7, x - 14, lower + 7)),
    ):
        image[y1:y2, x1:x2] = bgr
        corners = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]
        shapes.append({"label": label, "shape_type": "polygon", "points": corners})
    return image, shapes


def write_toy_photos(folder, seeds, names=None):
    folder.mkdir(parents=True)
    for seed in seeds:
        size_wh = (320, 240) if seed % 2 else (240, 320)
        image, shapes = toy_plant(seed, size_wh)
        for shape in shapes:
            shape["label"] = (names or {}).get(shape["label"], shape["label"])
        cv2.imwrite(str(folder / f"{seed}.png"), image)
        sizes = {"imageWidth": size_wh[0], "imageHeight": size_wh[1]}
        (folder / f"{seed}.json").write_text(
            json.dumps({"shapes": shapes, "imagePath": f"{seed}.png", **sizes})
        )
    return folder


def run_command(*arguments):
    """The exit status of `mmagri ARGUMENTS`, run in this process."""
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code


@dataclass
class Toy:
    data: Path
    config: Path
    plant = staticmethod(toy_plant)
    write_photos = staticmethod(write_toy_photos)

    def train(self, work_dir, *arguments, steps=2, data=None):
        options = ("--cfg-options", f"train_cfg.max_iters={steps}")
        return run_command(
            "train", self.config, "--data", data or self.data, "--work-dir", work_dir, *arguments, *options
        )


@pytest.fixture
def command():
    return run_command


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright, of the dev extra, is missing")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    write_toy_photos(folder / "data" / "train", range(8))
    write_toy_photos(folder / "data" / "val", range(100, 104))
    (folder / "toy.py").write_text(TOY_CONFIG)
    return Toy(folder / "data", folder / "toy.py")


@pytest.fixture(scope="session")
def trained(toy, tmp_path_factory):
    """The work folder of a model that has learnt the toy set."""
    work_dir = tmp_path_factory.mktemp("trained")
    assert toy.train(work_dir, steps=200) == 0
    return work_dir


@pytest.fixture(scope="session")
def bundle(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "bundle"
    assert run_command("export", trained / "best.pth", "--out", folder) == 0
    return folder
