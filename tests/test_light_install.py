"""The install for a robot, in environments of their own. The slow tests download from PyPI."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.streams import COLOUR, DEPTH, INFO, Ros

ROOT = Path(__file__).parents[1]
REQUIREMENTS = ROOT / "requirements-robot.txt"
OLDEST = ROOT / ".venv-robot"
"""`make test-smoke` builds it."""


def run(*arguments, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def names_in(path):
    return {
        re.match(r"[\w-]+", line)[0] for line in path.read_text().splitlines() if not line.startswith("#")
    }


def test_a_robot_s_requirements_are_among_those_of_the_full_install():
    robot_only = names_in(REQUIREMENTS) - names_in(ROOT / "requirements.txt")
    assert robot_only == {"opencv-python-headless", "openvino"}  # the latter comes with the `export` extra


@pytest.mark.slow
@pytest.mark.smoke
def test_the_install_kept_the_oldest_numpy_and_opencv_and_they_run_an_exported_bundle(toy, bundle, tmp_path):
    python = OLDEST / "bin/python"
    listed = json.loads(run(python, "-m", "pip", "list", "--format=json", cwd=tmp_path).stdout)
    versions = {package["name"]: package["version"] for package in listed}
    assert (versions["numpy"], versions["opencv-python-headless"]) == ("1.21.5", "4.5.4.60")
    assert {name for name in versions if name.startswith(("torch", "mm"))} == {"mmagri"}
    run(python, "-c", "import rclpy", cwd=tmp_path)  # or the node's tests would be left out without a word
    # From the checkout, whose code may be newer than the copy that was installed.
    compare_with_this_environment([python, "-m", "mmagri"], ROOT, toy, bundle, tmp_path)


@pytest.mark.slow
def test_a_new_environment_is_small_and_runs_an_exported_bundle(toy, bundle, tmp_path):
    run(sys.executable, "-m", "venv", "robot", cwd=tmp_path)
    run("env", f"PYTHON={tmp_path}/robot/bin/python", ROOT / "tools/install_robot.sh", cwd=tmp_path)
    megabytes = sum(path.lstat().st_blocks for path in (tmp_path / "robot").rglob("*")) * 512 / 1e6
    print(f"The environment takes {megabytes:.0f} MB.")
    assert megabytes < 700
    compare_with_this_environment([tmp_path / "robot/bin/mmagri"], tmp_path, toy, bundle, tmp_path)


def compare_with_this_environment(robot, cwd, toy, bundle, tmp_path):
    ros = Ros("mcap")
    records = [(0, INFO, ros.info(0))]
    for index in range(4):
        bgr, seconds = toy.plant(501 + 2 * index)[0], index / 10
        depth = np.where(bgr.min(axis=2) < 100, 500, 2000).astype(np.uint16)
        records += [
            (seconds, COLOUR, ros.image(seconds, bgr)),
            (seconds, DEPTH, ros.image(seconds, depth, "16UC1")),
        ]
    bag, points, metrics = ros.write(tmp_path, records), [], []
    for name, program in (("robot", robot), ("here", [sys.executable, "-m", "mmagri"])):
        folder, video, out = (
            cwd if name == "robot" else ROOT,
            tmp_path / f"{name}.mp4",
            tmp_path / f"{name}-test",
        )
        lines = run(*program, "predict", bundle, bag, "--out", "-", "--video", video, cwd=folder).stdout
        points.append([x["xyz"] for line in lines.splitlines() for x in json.loads(line)["targets"]])
        run(*program, "test", bundle, "--data", toy.data, "--out", out, cwd=folder)
        metrics.append(json.loads((out / "metrics.json").read_text())["metrics"]["cut/f1"])
        assert points[-1] and video.stat().st_size
    np.testing.assert_allclose(*points, atol=0.002)
    assert metrics[0] == pytest.approx(metrics[1])
    refused = run(*robot, "train", "pruning", "--data", toy.data, cwd=cwd, status=2).stderr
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


@pytest.mark.parametrize(("needs", "status"), [("numpy<2", 0), ("libGL", 1)])
def test_the_install_mends_an_opencv_that_numpy_2_broke_or_fails(tmp_path, needs, status):
    """With a stand-in for pip, and one for an OpenCV that imports once pip was asked for what it `needs`."""
    asked = tmp_path / "asked.txt"
    asked.touch()
    (tmp_path / "pip.py").write_text(f"import sys; open({str(asked)!r}, 'a').write(' '.join(sys.argv))")
    (tmp_path / "cv2.py").write_text(f"assert {needs!r} in open({str(asked)!r}).read()")
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([ROOT / "tools/install_robot.sh"], env=environment, capture_output=True)
    assert done.returncode == status and "numpy==" not in asked.read_text()
