import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_a_built_wheel_trains_and_predicts_outside_the_checkout(toy, tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        ).stdout

    leave_out = shutil.ignore_patterns(
        ".git", ".venv*", "runs", "work_dirs", "build", "*.egg-info", "*_cache"
    )
    shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=leave_out)
    python("-m", "build", "--wheel", "--outdir", "dist", "checkout")
    shutil.rmtree(tmp_path / "checkout")
    python("-m", "pip", "install", "--no-deps", "--target", "site", *tmp_path.glob("dist/*.whl"))
    assert python("-c", "import mmagri; print(mmagri.__file__)").startswith(str(tmp_path / "site"))
    assert (tmp_path / "site/mmagri/data/labelling/page/index.html").is_file()

    options = ("--cfg-options", "train_cfg.max_iters=2", "model.backbone.pretrained=False")
    python("-m", "mmagri", "train", "pruning", "--data", toy.data, "--work-dir", "run", *options)
    python("-m", "mmagri", "predict", "run/best.pth", toy.data / "val", "--out", "found")
    assert len((tmp_path / "found/results.jsonl").read_text().splitlines()) == 4
