import errno
import json
import multiprocessing
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mmagri
from mmagri.engine import loops
from mmagri.engine.checkpoint import read_checkpoint
from mmagri.engine.validation import PredictorValLoop
from mmagri.files import sole_writer
from mmagri.models.detectors.fieldnet import FieldNet


def history(work_dir):
    return json.loads((work_dir / "metrics.json").read_text())["history"]


def before_step(monkeypatch, action):
    """Call `action(step number)` at the start of each training step."""
    steps, original = count(1), FieldNet.train_step

    def step(self, *args, **kwargs):
        action(next(steps))
        return original(self, *args, **kwargs)

    monkeypatch.setattr(FieldNet, "train_step", step)


def test_a_budget_holds_the_whole_schedule_and_a_last_validation(toy, tmp_path, monkeypatch):
    # A clock on which each step takes 2 s and nothing else takes any time.
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loops, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr("mmagri.cli.models.time", SimpleNamespace(monotonic=lambda: 0.0))
    before_step(monkeypatch, lambda _: setattr(clock, "now", clock.now + 2))
    assert toy.train(tmp_path, "--minutes", 1, steps=5000) == 0
    rows = history(tmp_path)
    rates = [row["lr"] for row in rows if "lr" in row]
    assert 50 <= clock.now <= 60
    assert rates[0] < 0.1 * max(rates) and rates[-1] < 0.15 * max(rates)
    assert "cut/f1" in rows[-1] and rows[-1]["step"] == clock.now / 2
    assert read_checkpoint(tmp_path / "last.pth").training["progress"] == 1


def test_a_budget_that_is_already_spent_still_saves_a_validated_model(toy, tmp_path):
    assert toy.train(tmp_path, "--minutes", 1e-6, steps=5000) == 0
    assert history(tmp_path)[-1]["step"] == 1
    assert "cut/f1" in read_checkpoint(tmp_path / "best.pth").metrics


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_and_resuming_goes_on_with_the_same_schedule(toy, tmp_path, monkeypatch, stop):
    assert toy.train(tmp_path / "whole", steps=8) == 0
    with monkeypatch.context() as patch:
        before_step(patch, lambda step: step == 3 and signal.raise_signal(stop))
        assert toy.train(tmp_path / "parts", steps=8) not in (0, 2)
    assert read_checkpoint(tmp_path / "parts" / "last.pth").training["step"] == 3
    assert toy.train(tmp_path / "parts", "--resume", "--minutes", 1e-6, steps=8) == 2
    fine_tuning = ("--cfg-options", f"load_from={tmp_path / 'whole' / 'last.pth'}")
    assert toy.train(tmp_path / "parts", "--resume", *fine_tuning, steps=8) == 0
    whole, parts = (
        [(r["step"], r["lr"]) for r in history(tmp_path / n) if "lr" in r] for n in ("whole", "parts")
    )
    assert len(whole) == 8 and parts == whole
    moments = read_checkpoint(tmp_path / "parts" / "last.pth").optimiser
    assert max(tensor for name, tensor in moments.items() if name.endswith(".step")) == 8


def test_resuming_with_a_longer_schedule_trains_on(toy, tmp_path, capsys):
    assert toy.train(tmp_path, steps=2) == 0
    assert toy.train(tmp_path, "--resume", steps=5) == 0
    assert [row["step"] for row in history(tmp_path) if "lr" in row] == [0, 1, 2, 3, 4]
    said = capsys.readouterr().err
    assert "Resuming at step 2, 40%" in said and "--minutes" not in said


def test_a_large_val_leaves_most_of_a_budget_to_the_training(toy, tmp_path, monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loops, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr("mmagri.cli.models.time", SimpleNamespace(monotonic=lambda: 0.0))
    before_step(monkeypatch, lambda _: setattr(clock, "now", clock.now + 7))
    monkeypatch.setattr(PredictorValLoop, "dry_run", lambda _: 15.0)  # all four would take the whole minute
    monkeypatch.setattr("mmagri.engine.loops.MIN_VAL_PHOTOS", 2)
    assert toy.train(tmp_path, "--minutes", 1, steps=5000) == 0
    assert 30 < clock.now <= 60
    assert "2 of the 4 val photos" in capsys.readouterr().err
    assert json.loads((tmp_path / "metrics.json").read_text())["photos"] == 2


def test_sigterm_to_the_loader_s_workers_too_still_saves(toy, tmp_path, monkeypatch):
    def signal_the_group(step):
        if step == 2:
            signal.raise_signal(signal.SIGTERM)
            for worker in multiprocessing.active_children():
                # Torch lets a worker end quietly on its own parent's SIGTERM, so another process sends it.
                subprocess.run(["kill", str(worker.pid)], check=True)
                worker.join()

    before_step(monkeypatch, signal_the_group)
    assert toy.train(tmp_path, "--cfg-options", "train_dataloader.num_workers=2", steps=50) == 130
    assert read_checkpoint(tmp_path / "last.pth").training["step"] == 2


def test_the_same_seed_gives_the_same_weights(toy, tmp_path):
    for name in "ab":
        assert toy.train(tmp_path / name, steps=3) == 0
    first, second = (read_checkpoint(tmp_path / name / "last.pth").weights for name in "ab")
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_run_is_never_overwritten(toy, trained, tmp_path, capsys):
    before = (trained / "best.pth").read_bytes()
    assert toy.train(trained) == 2
    assert "--resume" in capsys.readouterr().err
    assert toy.train(trained, "--resume", trained.parent / "other" / "last.pth") == 2
    assert (trained / "best.pth").read_bytes() == before
    (tmp_path / "best.pth").write_bytes(before)
    assert toy.train(tmp_path, "--resume") == 2
    assert (tmp_path / "best.pth").read_bytes() == before


def test_the_best_checkpoint_holds_the_averaged_weights_that_were_scored(toy, tmp_path):
    config = tmp_path / "ema.py"
    config.write_text(toy.config.read_text() + "custom_hooks = [dict(type='EMAHook')]")
    assert replace(toy, config=config).train(tmp_path, steps=3) == 0
    best, last = (
        read_checkpoint(tmp_path / name).weights["head.fine.weight"] for name in ("best.pth", "last.pth")
    )
    assert not torch.equal(best, last)


def test_a_config_in_the_work_folder_is_left_alone(command, toy, tmp_path):
    config = tmp_path / "config.py"
    config.write_text(text := toy.config.read_text().replace("max_iters=200", "max_iters=1"))
    assert command("train", config, "--data", toy.data, "--work-dir", tmp_path) == 0
    assert config.read_text() == text
    (resolved,) = tmp_path.glob("logs/*/config.py")
    assert command("train", resolved, "--work-dir", tmp_path / "again") == 0
    first, second = (read_checkpoint(folder / "best.pth") for folder in (tmp_path, tmp_path / "again"))
    assert first.card == second.card


def test_a_loss_that_is_not_a_number_stops_the_run(toy, tmp_path, capsys):
    assert toy.train(tmp_path, "--cfg-options", "model.head.box_weight=nan") == 2
    assert "learning rate" in capsys.readouterr().err
    assert not (tmp_path / "best.pth").exists()


def test_the_class_mapping_and_the_automatic_split_stay_with_the_model(command, toy, tmp_path):
    data = toy.write_photos(tmp_path / "data", range(10), names={"main_stem": "Bob's 干", "lateral": "twig"})
    mapping = ("--rename", "twig=shoot", "--role", "shoot=lateral", "--role", "bob's 干=main_stem")
    assert toy.train(tmp_path / "run", *mapping, data=data) == 0
    card = mmagri.load(tmp_path / "run" / "best.pth").card
    assert dict(card.roles) == {"Bob's 干": "main_stem", "shoot": "lateral"}
    assert str(tmp_path) not in json.dumps(card.to_json())
    gone = json.loads((tmp_path / "run" / "split.json").read_text())["val"][0]
    for suffix in (".png", ".json"):
        (data / gone).with_suffix(suffix).unlink()
    assert command("test", tmp_path / "run" / "best.pth", "--data", data, "--out", tmp_path / "test") == 0
    scored = json.loads((tmp_path / "test" / "metrics.json").read_text())
    assert 0 < scored["photos"] == len(card.held_out) - 1 < 9
    assert scored["metrics"]["class/shoot/instance/labels"] == 2 * scored["photos"]


def test_fine_tuning_on_other_classes_keeps_what_fits(toy, trained, tmp_path, capsys):
    options = ("--cfg-options", f"load_from={trained / 'best.pth'}", "optim_wrapper.optimizer.lr=0")
    assert toy.train(tmp_path, "--rename", "lateral=branch", "--rename", "main_stem=branch", *options) == 0
    said = capsys.readouterr().err
    assert "dropped: lateral, main_stem" in said and "new to it: branch" in said
    old, new = (read_checkpoint(folder / "best.pth").weights for folder in (trained, tmp_path))
    assert torch.equal(old["neck.fusers.0.conv.weight"], new["neck.fusers.0.conv.weight"])
    assert torch.equal(old["head.fine.weight"][-5:], new["head.fine.weight"][-5:])  # the boxes


def test_weights_that_are_not_numbers_are_never_saved(toy, tmp_path, capsys):
    assert toy.train(tmp_path, "--cfg-options", "optim_wrapper.optimizer.lr=inf", steps=1) == 2
    assert "no longer numbers" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.pth"))


def test_a_second_training_stays_out_of_a_folder_in_use(toy, tmp_path, capsys):
    with sole_writer(tmp_path):
        assert toy.train(tmp_path) == 2
    assert "Another run is writing" in capsys.readouterr().err


def test_a_full_disk_stops_a_run_that_can_be_resumed(toy, tmp_path, monkeypatch, capsys):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    every_step = ("--cfg-options", "default_hooks.checkpoint.interval_minutes=0")
    with monkeypatch.context() as patch:
        before_step(patch, lambda step: step == 3 and patch.setattr("os.fsync", no_room))
        assert toy.train(tmp_path, *every_step, steps=5) == 2
    assert "add --resume" in capsys.readouterr().err
    assert toy.train(tmp_path, "--resume", steps=5) == 0
    assert "Resuming at step 2" in capsys.readouterr().err


def test_a_config_outside_brings_a_module_of_its_own_and_logs_for_tensorboard(toy, tmp_path, capsys):
    (tmp_path / "own_neck.py").write_text(
        "from mmengine.registry import MODELS\n"
        "from mmagri.models.necks.taper import TaperNeck\n"
        "@MODELS.register_module()\n"
        "class OwnNeck(TaperNeck): pass\n"
    )
    config = tmp_path / "own.py"
    config.write_text(
        f"_base_ = [{str(toy.config)!r}]\n"
        "custom_imports = dict(imports=['own_neck'])\n"
        "model = dict(neck=dict(type='OwnNeck'))\n"
    )
    assert replace(toy, config=config).train(tmp_path / "run", "--tensorboard") == 0
    model = mmagri.load(tmp_path / "run" / "best.pth", config=config).network.model
    assert type(model.neck).__name__ == "OwnNeck"
    (events,) = tmp_path.glob("run/logs/**/events.out.*")
    assert {"loss", "cut/f1"} <= set(EventAccumulator(str(events)).Reload().Tags()["scalars"])


@pytest.mark.slow
@pytest.mark.smoke
def test_the_script_trains_quietly_with_spawned_workers(toy, tmp_path):
    script = Path(__file__).parents[2] / "tools" / "train.py"
    options = ["train_cfg.max_iters=2", "train_dataloader.num_workers=1"]
    options += ["train_dataloader.multiprocessing_context=spawn"]
    arguments = [toy.config, "--data", toy.data, "--work-dir", tmp_path, "--amp", "--cfg-options", *options]
    ran = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, check=True)
    assert "mmengine" not in ran.stdout + ran.stderr and "Warning" not in ran.stderr
    assert "System environment" in next(tmp_path.glob("logs/*/*.log")).read_text()


def test_the_chosen_labels_stay_with_the_model(command, toy, tmp_path):
    data = toy.write_photos(tmp_path / "data" / "left", range(5)).parent
    toy.write_photos(data / "right", range(5, 8), names={"main_stem": "pole", "lateral": "wire"})
    assert toy.train(tmp_path / "run", "--images", data / "left", "--labels", "left", data=data) == 0
    assert mmagri.load(tmp_path / "run" / "best.pth").card.layout == (("images", "left"), ("labels", "left"))
    assert command("test", tmp_path / "run" / "best.pth", "--data", data, "--out", tmp_path / "test") == 0
    assert json.loads((tmp_path / "test" / "metrics.json").read_text())["photos"] == 1
