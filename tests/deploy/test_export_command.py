"""`mmagri export` and `tools/deploy.py`, on the toy pruning model."""

import json
import pickle
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import mmagri
from mmagri.apis import export
from mmagri.cli.export import _summarise, deploy
from mmagri.cli.main import run_alone
from mmagri.deploy.export import backend_of, read_deploy_config
from mmagri.engine.checkpoint import read_checkpoint, write_checkpoint
from mmagri.runtime.backends import has_fast_openvino
from mmagri.upstream.configs import config_folder

onnx = pytest.importorskip("onnx", reason="needs the export extra")


def comparison(bundle):
    return json.loads((bundle / "comparison.json").read_text())


def run_deploy(*arguments):
    with pytest.raises(SystemExit) as stopped:
        run_alone(deploy, [str(argument) for argument in arguments])
    return stopped.value.code


@pytest.fixture
def traced(bundle, monkeypatch):
    """Tracing takes seconds, and for this model always gives the graph in `bundle`."""
    monkeypatch.setattr(export, "export_onnx", lambda *given: shutil.copy(bundle / "end2end.onnx", given[2]))


def test_an_export_that_found_nothing_says_so(capsys):
    frames = [{"instances": 0, "targets": 0}]
    _summarise({"frames": frames, "backend": "cpu", "int8": None}, Path("bundle"))
    printed = capsys.readouterr().out
    assert "No result was compared" in printed and "agrees" not in printed


def test_the_bundle_holds_its_comparison(bundle):
    stored = comparison(bundle)
    drawn, photos = stored["frames"][:3], stored["frames"][3:]
    assert [frame["size"] for frame in drawn] == [[640, 480], [405, 719], [320, 240]]
    assert len(photos) == 4 and all(photo["targets"] for photo in photos)  # the run's own `val`
    # One input of 96x160 and six of 160x128; 2 maps at stride 2, 2 + 5 at stride 4, and each frame's novelty.
    assert stored["outputs"]["values"] == 160 * (96 + 6 * 128) * (2 / 4 + 7 / 16) + 7
    assert 0 < stored["outputs"]["largest_gap"] < 1e-4
    assert stored["backend"].endswith("CPUExecutionProvider") and stored["int8"] is None


def test_remembered_photos_that_are_gone_or_changed_are_left_out(traced, trained, command, tmp_path):
    kept = json.loads((trained / "val-photos.json").read_text())[0]
    assert kept.encode() not in (trained / "best.pth").read_bytes()
    shutil.copy(trained / "best.pth", tmp_path)
    (tmp_path / "changed.png").write_bytes(b"no photo")
    listed = [str(tmp_path / "gone.png"), str(tmp_path / "changed.png"), kept]
    (tmp_path / "val-photos.json").write_text(json.dumps(listed))
    assert command("export", tmp_path / "best.pth", "--out", tmp_path / "out") == 0
    assert [frame["name"] for frame in comparison(tmp_path / "out")["frames"][3:]] == ["photo 1 of val"]


def test_a_wrong_graph_is_refused_though_neither_finds_anything(traced, trained, command, tmp_path, capsys):
    stored = read_checkpoint(trained / "best.pth")
    weights = stored.weights | {"head.fine.bias": stored.weights["head.fine.bias"] + 0.2}
    blind = replace(stored, card=replace(stored.card, score_threshold=1.0))
    write_checkpoint(tmp_path / "same.pth", blind)
    write_checkpoint(tmp_path / "other.pth", replace(blind, weights=weights))
    assert command("export", tmp_path / "same.pth", "--out", tmp_path / "same") == 0
    assert command("export", tmp_path / "other.pth", "--out", tmp_path / "other") == 2
    assert "outputs differ" in capsys.readouterr().err
    assert not (tmp_path / "other").exists()


@pytest.mark.skipif(find_spec("openvino") is None, reason="needs the openvino extra")
def test_deploy_takes_mmdeploy_s_arguments_and_compares_on_its_back_end(traced, toy, trained, tmp_path):
    configs = config_folder() / "deploy/openvino_dynamic.py", toy.config
    options = "--work-dir", tmp_path, "--device", "cpu", "--dump-info"
    assert run_deploy(*configs, trained / "best.pth", toy.data / "val/101.png", *options) == 0
    stored = comparison(tmp_path)
    assert stored["backend"].startswith("OpenVINO")
    photo = stored["frames"][-1]
    assert (photo["name"], photo["instances"], photo["targets"]) == ("101.png", 3, 2)


def test_each_deploy_config_names_its_back_end_and_those_that_never_ran_say_so():
    paths = list((config_folder() / "deploy").glob("*.py"))
    backends = {backend_of(read_deploy_config(path)): "UNTESTED" in path.read_text() for path in paths}
    assert backends == {"cpu": False, "openvino": False, "tensorrt": True, "tensorrt-fp16": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model = dict()", "not a deploy config"),
        ("backend_config = dict(", "not a deploy config"),
        ("backend_config = dict(type='ncnn')", "cannot make a bundle"),
        ("backend_config = dict(type='onnxruntime')\nonnx_config = dict(opset_version=11)", "opset 16"),
        (
            "backend_config = dict(type='tensorrt')\nonnx_config = dict(input_shape=(64, 64))",
            "no fixed shape",
        ),
    ],
)
def test_a_deploy_config_that_cannot_make_a_bundle_is_named(text, message, tmp_path, capsys):
    (path := tmp_path / "mine.py").write_text(text)
    assert run_deploy(path, "model.py", "best.pth", "--work-dir", tmp_path / "out") == 2
    assert message in (error := capsys.readouterr().err) and "mine.py" in error


def test_a_pickle_is_refused_and_nothing_in_it_runs(command, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    torch.save({"state_dict": Touch()}, tmp_path / "zipped.pth")
    (tmp_path / "plain.pth").write_bytes(pickle.dumps(Touch()))
    for name in ("zipped.pth", "plain.pth"):
        assert command("export", tmp_path / name, "--out", tmp_path / "out") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plain.pth", "zipped.pth"]


def test_int8_learns_its_ranges_on_train_and_is_scored_on_val(
    traced, toy, trained, bundle, command, tmp_path
):
    out = tmp_path / "int8"
    assert command("export", trained / "best.pth", "--out", out, "--int8", "--data", toy.data) == 0
    loss = comparison(out)["int8"]
    assert (loss["metric"], loss["train_photos"], loss["val_photos"]) == ("cut/f1", 8, 4)
    assert command("test", out, "--data", toy.data, "--out", tmp_path / "test", "--backend", "cpu") == 0
    assert (
        json.loads((tmp_path / "test/metrics.json").read_text())["metrics"]["cut/f1"] == loss["int8"] >= 0.9
    )
    assert (out / "end2end.onnx").stat().st_size < 0.5 * (bundle / "end2end.onnx").stat().st_size
    model = mmagri.load(out)
    assert len(model(toy.plant(3)[0]).targets) == 2
    assert model.network.description.startswith("OpenVINO") == has_fast_openvino() == ("openvino" in loss)


def test_int8_that_ruins_the_scores_is_refused(traced, toy, trained, command, tmp_path, monkeypatch, capsys):
    """The ranges come from inputs far fainter than the photos, as from calibration photos of a blank wall."""
    original = export.inputs_seen
    monkeypatch.setattr(export, "inputs_seen", lambda *given: (x / 100 for x in original(*given)))
    assert (
        command("export", trained / "best.pth", "--out", tmp_path / "out", "--int8", "--data", toy.data) == 2
    )
    assert "int8 is refused: it takes cut/f1 on val (4 photos) from" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--int8", "--data"),
        ("--data DATA", "--compare-on"),
        ("--int8 --data VAL", "with its train and val"),
        ("--compare-on nowhere", "nowhere"),
        ("--backend tpu", "openvino"),
    ],
)
def test_a_mistake_is_named_before_the_tracing(options, message, toy, trained, command, tmp_path, capsys):
    (only_train := tmp_path / "data").mkdir()
    shutil.copytree(toy.data / "train", only_train / "train")
    arguments = [{"DATA": toy.data, "VAL": only_train}.get(word, word) for word in options.split()]
    assert command("export", trained / "best.pth", "--out", tmp_path / "out", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_cuts_are_compared_though_a_clearance_in_millimetres_needs_depth(
    command, toy, trained, traced, tmp_path
):
    (tmp_path / "robot.yaml").write_text("clearance_mm: 8")
    options = (
        "--settings",
        tmp_path / "robot.yaml",
        "--compare-on",
        toy.data / "val",
        "--out",
        tmp_path / "bundle",
    )
    assert command("export", trained / "best.pth", *options) == 0
    assert sum(frame["targets"] for frame in comparison(tmp_path / "bundle")["frames"]) >= 8
    assert mmagri.load(tmp_path / "bundle").card.job_settings["clearance_mm"] == 8
