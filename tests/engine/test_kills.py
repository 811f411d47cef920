import json
import multiprocessing
import random
import time

import pytest

from mmagri.cli.main import main
from mmagri.engine.checkpoint import read_checkpoint

INTERVAL_S = 0.6
STEPS = 400
DIARY = """
from pathlib import Path
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class Diary(Hook):
    priority = "LOWEST"  # after SaveHook

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        state = runner.train_loop.state
        frozen = not runner.model.backbone.training
        with Path(__file__).with_name("diary").open("a") as file:
            file.write(f"{state.step} {state.seconds} {runner.optim_wrapper.get_lr()['lr'][-1]} {frozen}\\n")
"""


def wait_for(condition, process):
    while not condition():
        assert process.is_alive()
        time.sleep(0.001)


@pytest.mark.slow
def test_twenty_kills_each_resume_and_lose_at_most_one_interval(toy, trained, tmp_path):
    (tmp_path / "diary_hook.py").write_text(DIARY)
    config, run, diary = tmp_path / "killed.py", tmp_path / "run", tmp_path / "diary"
    config.write_text(
        f"_base_ = [{str(toy.config)!r}]\n"
        "custom_imports = dict(imports=['diary_hook'])\n"
        "custom_hooks = [dict(type='FreezeHook', until=0.1), dict(type='Diary')]\n"
        f"default_hooks = dict(checkpoint=dict(type='SaveHook', interval_minutes={INTERVAL_S / 60}))\n"
        f"load_from = {str(trained / 'best.pth')!r}\n"
        f"train_cfg = dict(max_iters={STEPS}, validations=10)\n"
    )
    arguments = ["train", str(config), "--data", str(toy.data), "--work-dir", str(run), "--resume"]
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["mmagri.apis.train", "torch._dynamo"])
    moments, saved, best, in_a_save, seen = random.Random(0), {"step": 0, "seconds": 0}, 0, 0, set()
    for kill in range(21):
        diary.write_text("")
        (process := processes.Process(target=main, args=(arguments,))).start()
        if kill < 20:
            wait_for(diary.read_text, process)
            time.sleep(moments.uniform(0, 2 * INTERVAL_S))
            if kill % 2:
                wait_for(lambda: any(run.glob(".*.partial*")), process)
            process.kill()
        process.join()
        in_a_save += any(run.glob(".*.partial*"))
        steps = [line.split() for line in diary.read_text().splitlines()]
        assert int(steps[0][0]) == saved["step"] and float(steps[0][1]) >= saved["seconds"]
        seen |= {(int(step), rate, frozen) for step, _, rate, frozen in steps}
        if (run / "last.pth").exists():
            saved = read_checkpoint(run / "last.pth").training
        lost = [float(seconds) for step, seconds, *_ in steps if int(step) > saved["step"]]
        assert not lost or lost[-1] - lost[0] <= INTERVAL_S
        if (run / "best.pth").exists():
            assert best <= (best := read_checkpoint(run / "best.pth").metrics["cut/f1"])

    assert process.exitcode == 0 and in_a_save >= 5 and not any(run.glob(".*.partial*"))
    # A step that was taken again had the same rate and the same frozen layers.
    assert sorted(step for step, _, _ in seen) == list(range(STEPS))
    assert {step for step, _, frozen in seen if frozen == "True"} == set(range(STEPS // 10))
    assert json.loads((run / "metrics.json").read_text())["metrics"]["cut/f1"] == best > 0.5
