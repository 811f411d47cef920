"""A plain `pip install .` has none of the extras, and must still train and predict."""

import json
import subprocess
import sys

import pytest

OPTIONAL = ("mmdeploy", "mmdeploy_runtime", "onnx", "openvino", "pyrealsense2", "transformers", "tensorboard")
DEVELOPMENT = ("supervision", "labelme", "playwright", "pytest")
# None in `sys.modules` makes both `import` and `find_spec` say that a package is absent.
WITHOUT_EXTRAS = f"""
import sys
sys.modules.update(dict.fromkeys({OPTIONAL + DEVELOPMENT}))
from mmagri.cli.main import main
main()
"""


def mmagri_without_extras(*arguments, status=0):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.slow
@pytest.mark.smoke
def test_training_and_prediction_need_no_extra_and_export_names_its_own(toy, bundle, tmp_path):
    options = ["--cfg-options", "train_cfg.max_iters=2"]
    mmagri_without_extras("train", toy.config, "--data", toy.data, "--work-dir", tmp_path / "run", *options)
    for name, model in (("checkpoint", tmp_path / "run/best.pth"), ("bundle", bundle)):
        mmagri_without_extras("predict", model, toy.data / "val", "--out", tmp_path / name)
        results = [json.loads(line) for line in (tmp_path / name / "results.jsonl").read_text().splitlines()]
        assert results
    assert any(result["targets"] for result in results)
    refused = mmagri_without_extras("export", tmp_path / "run/best.pth", "--out", tmp_path / "out", status=2)
    assert "pip install '.[export]'" in refused.stderr
