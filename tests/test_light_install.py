"""The README's install for a robot, in a new environment. These download from PyPI."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.streams import CAMERA, COLOUR, DEPTH, INFO, LATERAL, Ros

ROOT = Path(__file__).parents[1]
REQUIREMENTS = ROOT / "requirements-robot.txt"


def run(*arguments, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_a_robot_s_requirements_are_those_of_the_full_install():
    robot, full = (
        {line for line in path.read_text().splitlines() if not line.startswith("#")}
        for path in (REQUIREMENTS, ROOT / "requirements.txt")
    )
    assert robot - full == {"opencv-python-headless"}


@pytest.mark.slow
def test_a_bundle_runs_on_a_bag_in_a_small_environment_without_torch(toy, bundle, tmp_path):
    checkout = tmp_path / "checkout"  # pip builds inside the folder that it is given
    shutil.copytree(ROOT / "mmagri", checkout / "mmagri", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    run(sys.executable, "-m", "venv", "robot", cwd=tmp_path)
    python, mmagri = tmp_path / "robot/bin/python", tmp_path / "robot/bin/mmagri"
    run(python, "-m", "pip", "install", "-r", REQUIREMENTS, cwd=tmp_path)
    run(python, "-m", "pip", "install", "--no-deps", ".", cwd=checkout)
    megabytes = sum(path.lstat().st_blocks for path in (tmp_path / "robot").rglob("*")) * 512 / 1e6
    print(f"The environment takes {megabytes:.0f} MB.")
    assert megabytes < 700
    installed = {
        x["name"] for x in json.loads(run(python, "-m", "pip", "list", "--format=json", cwd=tmp_path).stdout)
    }
    assert {name for name in installed if name.startswith(("torch", "mm"))} == {"mmagri"}

    ros, (bgr, _) = Ros("mcap"), toy.plant(501)
    depth = np.where(bgr.min(axis=2) < 100, 500, 2000).astype(np.uint16)
    records = [(0, INFO, ros.info(0))]
    for seconds in (0, 0.1, 0.2):
        records += [
            (seconds, COLOUR, ros.image(seconds, bgr)),
            (seconds, DEPTH, ros.image(seconds, depth, "16UC1")),
        ]
    done = run(
        mmagri,
        "predict",
        bundle,
        ros.write(tmp_path, records),
        "--out",
        "-",
        "--video",
        "a.mp4",
        cwd=tmp_path,
    )
    *_, last = lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(lines) == 3 and len(last["targets"]) == 2 and (tmp_path / "a.mp4").stat().st_size
    for cut in last["targets"]:
        column, row = np.rint(CAMERA.points_to_pixels(cut["xyz"])[0]).astype(int)
        assert cut["confirmed"] and tuple(bgr[row, column]) == LATERAL and 0.499 < cut["xyz"][2] < 0.52

    run(mmagri, "test", bundle, "--data", toy.data, "--out", "scores", cwd=tmp_path)
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["metrics"]["cut/f1"] >= 0.9
    script = "import cv2, mmagri, sys; print(len(mmagri.load(sys.argv[1])(cv2.imread(sys.argv[2])).targets))"
    assert run(python, "-c", script, bundle, toy.data / "val/101.png", cwd=tmp_path).stdout == "2\n"
    refused = run(mmagri, "train", "pruning", "--data", toy.data, cwd=tmp_path, status=2).stderr
    assert "pip install ." in refused and "Traceback" not in refused


@pytest.mark.slow
def test_the_requirements_resolve_to_wheels_for_aarch64(tmp_path):
    """With glibc 2.28 or later, as on Ubuntu 20.04 and Raspberry Pi OS 11."""
    platforms = ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 29))]
    options = [
        "--dry-run",
        "--only-binary=:all:",
        "--python-version=3.11",
        "--target=none",
        "--report=wheels.json",
    ]
    options += [f"--platform={platform}" for platform in platforms]
    run(sys.executable, "-m", "pip", "install", *options, "-r", REQUIREMENTS, cwd=tmp_path)
    report = json.loads((tmp_path / "wheels.json").read_text())
    wheels = {x["metadata"]["name"].lower(): x["download_info"]["url"] for x in report["install"]}
    assert all("aarch64" in wheels[name] for name in ("numpy", "onnxruntime", "opencv-python-headless"))
    assert all(url.endswith(("aarch64.whl", "any.whl")) for url in wheels.values())
    assert "rosbags" in wheels and "torch" not in wheels
