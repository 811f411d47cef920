import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import mmagri
from mmagri.engine.checkpoint import read_checkpoint, write_checkpoint
from tests.streams import painted_model

FORK = """
import os, signal, sys
import cv2, mmagri
model, bgr = mmagri.load(sys.argv[1], threads=2), cv2.resize(cv2.imread(sys.argv[2]), None, fx=4, fy=4)
count = len(model(bgr).instances)
for _ in range(3):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(len(model(bgr).instances) != count)
    assert os.wait()[1] == 0 and len(model(bgr).instances) == count
"""


def report(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_training_s_report_is_never_replaced(command, toy, trained, capsys):
    before = [(trained / name).read_bytes() for name in ("metrics.json", "report.html")]
    assert command("test", trained / "best.pth", "--data", toy.data, "--out", trained) == 2
    assert "Name another --out" in capsys.readouterr().err
    assert [(trained / name).read_bytes() for name in ("metrics.json", "report.html")] == before


def test_photos_that_were_trained_on_are_named(command, toy, trained, tmp_path, capsys):
    data = shutil.copytree(toy.data, tmp_path / "data")
    for path in data.glob("val/101.*"):
        shutil.copy(path, data / "train")
    assert (
        command("test", trained / "best.pth", "--data", data, "--split", "val", "--out", tmp_path / "out")
        == 0
    )
    assert "1 val photo(s) are in train too" in capsys.readouterr().err
    assert report(tmp_path / "out")["leaked"] == ["val/101.png"]
    assert "val/101.png" in (tmp_path / "out" / "report.html").read_text()


def test_training_and_testing_give_the_same_metrics(command, toy, trained, tmp_path):
    """Picking leaves its stems out of the instance metrics, so it shows if either goes its own way."""
    config = tmp_path / "picking.py"
    config.write_text(toy.config.read_text().replace("pruning", "picking"))
    roles = ("--role", "main_stem=pick", "--role", "lateral=stem")
    options = ("train_cfg.max_iters=1", f"load_from={trained / 'best.pth'}")
    run = tmp_path / "run"
    assert (
        command("train", config, "--data", toy.data, "--work-dir", run, *roles, "--cfg-options", *options)
        == 0
    )
    assert command("test", run / "best.pth", "--data", toy.data, "--split", "val") == 0
    assert report(run / "best_test")["metrics"] == pytest.approx(report(run)["metrics"])


def test_a_config_s_settings_rule_in_test_and_in_predict(command, toy, trained, tmp_path):
    config = tmp_path / "paper.py"
    config.write_text(
        toy.config.read_text() + "job = dict(method='paper')\npreparation.update(long_side=192)"
    )
    card = mmagri.load(trained / "best.pth", config=config).card
    assert (card.job_settings["method"], card.preparation.long_side) == ("paper", 192)
    # Without a threshold for cuts, since a toy's `val` is too small to show that any cut is safe.
    stored, model = read_checkpoint(trained / "best.pth"), tmp_path / "model.pth"
    write_checkpoint(model, replace(stored, card=replace(stored.card, cut_threshold=0.0)))
    assert command("test", model, "--data", toy.data, "--config", config) == 0
    metrics = report(tmp_path / "model_test")["metrics"]
    # The robot gets the published rule's cuts, less those that lie on a stem.
    assert 0 < metrics["cut/points"] <= metrics["paper_rule/points"]
    assert 0 < metrics["cut/junction_distance_px"] == metrics["paper_rule/junction_distance_px"]


@pytest.mark.parametrize("kind", [pytest.param("trained", marks=pytest.mark.slow), "bundle"])
def test_a_forked_child_predicts_too(kind, toy, request):
    folder = request.getfixturevalue(kind)
    model = folder if kind == "bundle" else folder / "best.pth"
    subprocess.run([sys.executable, "-c", FORK, model, toy.data / "val" / "101.png"], check=True)


@pytest.mark.parametrize("tile_px", [None, 100])
def test_the_metrics_name_the_tile_size(command, toy, monkeypatch, tmp_path, tile_px):
    monkeypatch.setattr("mmagri.apis.load._open", lambda *_: painted_model())
    options = ["--tile", tile_px] if tile_px else []
    assert command("test", "model", "--data", toy.data, "--out", tmp_path / "out", *options) == 0
    assert report(tmp_path / "out")["tile_px"] == tile_px
