import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def shipped_files(package):
    """Code, pages and templates. The configs are behind a link, and the demo needs them."""
    files = [path.relative_to(package) for path in package.rglob("*") if path.is_file()]
    return {path for path in files if not {"__pycache__", ".mim"} & set(path.parts)}


@pytest.mark.slow
@pytest.mark.smoke
def test_a_built_wheel_runs_a_short_demo_outside_the_checkout(tmp_path):
    """The demo draws scenes, trains, exports, tests and predicts. It downloads ImageNet weights."""

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    leave_out = shutil.ignore_patterns(
        ".git", ".venv*", "runs", "work_dirs", "build", "*.egg-info", "*_cache"
    )
    shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=leave_out)
    python("-m", "build", "--wheel", "--outdir", "dist", "checkout")
    shutil.rmtree(tmp_path / "checkout")
    python("-m", "pip", "install", "--no-deps", "--target", "site", *tmp_path.glob("dist/*.whl"))
    assert python("-c", "import mmagri; print(mmagri.__file__)").startswith(str(tmp_path / "site"))
    assert shipped_files(tmp_path / "site/mmagri") == shipped_files(ROOT / "mmagri")

    python("-m", "mmagri", "demo", "--out", "demo", "--scenes", 20, "--minutes", 0.3)
    assert "data:image/" in (tmp_path / "demo/test/report.html").read_text()
    assert len((tmp_path / "demo/predictions/results.jsonl").read_text().splitlines()) == 5
