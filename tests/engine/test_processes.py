import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "dist_train.sh"
PROBE = """
from pathlib import Path
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class Probe(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.pixels = float(data_batch["inputs"].sum())

    def after_train(self, runner):
        weights = sum(float(x.double().sum()) for x in runner.model.state_dict().values())
        Path(__file__).with_name(f"rank{runner.rank}").write_text(f"{weights} {self.pixels} {runner.iter}")
"""


@pytest.mark.slow
@pytest.mark.smoke
def test_two_processes_train_one_model_and_score_it_as_one_does(command, toy, trained, tmp_path):
    data = toy.write_photos(tmp_path / "data" / "train", range(8)).parent
    toy.write_photos(data / "val", range(100, 105))  # five, so that one process gets a photo twice
    (tmp_path / "probe.py").write_text(PROBE)
    config = tmp_path / "two.py"
    config.write_text(
        f"_base_ = [{str(toy.config)!r}]\n"
        "custom_imports = dict(imports=['probe'])\n"
        "custom_hooks = [dict(type='FreezeHook', until=0.4), dict(type='Probe')]\n"
        f"load_from = {str(trained / 'best.pth')!r}\n"
        "train_cfg = dict(_delete_=True, max_epochs=6)\n"  # two batches of four are one pass
        "optim_wrapper = dict(optimizer=dict(lr=2e-4))\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    ran = subprocess.run(
        [SCRIPT, config, "2", "--data", data, "--work-dir", "run", "--minutes", "10"],
        env=os.environ | {"PYTHON": sys.executable, "PORT": port, "CUDA_VISIBLE_DEVICES": ""},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.count("Report:") == ran.stderr.count("8 photos, 5 more") == 1

    first, second = ((tmp_path / f"rank{rank}").read_text().split() for rank in (0, 1))
    assert first[0] == second[0] and first[1] != second[1] and first[2] == second[2] == "6"
    assert command("test", tmp_path / "run" / "best.pth", "--data", data, "--out", tmp_path / "one") == 0
    two, one = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("run", "one"))
    assert two["photos"] == 5 and two["metrics"]["cut/f1"] > 0.5
    assert two["metrics"] == pytest.approx(one["metrics"], abs=1e-4)


def test_a_launcher_without_its_processes_is_refused(toy, tmp_path, capsys):
    assert toy.train(tmp_path, "--launcher", "pytorch") == 2
    assert "dist_train.sh" in capsys.readouterr().err
