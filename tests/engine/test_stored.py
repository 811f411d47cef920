"""Checkpoints and bundles are data: a damaged or edited one is refused, and nothing in it runs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer

import mmagri.runtime.bundle
from mmagri.card import ModelCard, Preparation
from mmagri.engine.checkpoint import Checkpoint, read_checkpoint, read_weights, write_checkpoint
from mmagri.errors import InputError


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def edited(source, path, edit):
    """An edited copy in format version 1, which has no checksum to give the edit away."""
    content = torch.load(source, weights_only=True)
    stored = json.loads(content["meta"]["mmagri"]) | {"format_version": 1}
    edit(stored)
    tensors = {f"weights/{name}": tensor for name, tensor in content["state_dict"].items()}
    tensors |= {f"optimiser/{name}": tensor for name, tensor in content["optimiser"].items()}
    safetensors.torch.save_file(tensors, path, {"mmagri": json.dumps(stored)})
    return path


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    card = ModelCard(("stem",), "dense", Preparation(64, 64, (0,) * 3, (1,) * 3, True), {})
    weights = {"weight": torch.arange(600.0), "count": torch.tensor(3), "none": torch.zeros(0)}
    write_checkpoint(tmp_path / "whole.pth", Checkpoint(card, weights))
    content, refused = (tmp_path / "whole.pth").read_bytes(), 0
    places = range(0, len(content), 13)
    for place in places:
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        (tmp_path / "flipped.pth").write_bytes(flipped)
        try:
            read = read_checkpoint(tmp_path / "flipped.pth")
        except InputError:
            refused += 1
        else:  # the bit was in the archive's padding, or in a part that mmagri does not read
            assert replace(read.card, weights_id=None) == card
            torch.testing.assert_close(read.weights, weights, rtol=0, atol=0)
    assert refused > len(places) / 2


@pytest.mark.parametrize("form", ["mmengine", "mmengine, not zipped", "state dict", "safetensors"])
def test_the_tensors_of_other_tools_files_are_read(tmp_path, form):
    weights, path = {"neck.weight": torch.rand(2, 3)}, tmp_path / "theirs.pth"
    log = HistoryBuffer([0.5], [1])
    content = {
        "meta": {"dataset_meta": ConfigDict(classes=("a",)), "seed": np.int64(3)},
        "message_hub": {"log_scalars": {"train/loss": log}},
        "state_dict": {"module.neck.weight": weights["neck.weight"]},
    }
    if form == "safetensors":
        safetensors.torch.save_file(weights, path)
    else:
        zipped = "not zipped" not in form
        torch.save(weights if form == "state dict" else content, path, _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read_weights(path).tensors, weights)
    with pytest.raises(InputError, match="--from"):
        mmagri.load(path)


def test_a_pickle_is_not_opened_to_load_or_to_resume(toy, tmp_path, capsys):
    torch.save({"state_dict": {}, "meta": LeavesAMark(tmp_path / "mark")}, tmp_path / "last.pth")
    with pytest.raises(InputError, match="not an mmagri checkpoint"):
        mmagri.load(tmp_path / "last.pth")
    assert toy.train(tmp_path, "--resume") == 2
    assert "not an mmagri checkpoint" in capsys.readouterr().err
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("kept", [0, 5, 2000, -1])
def test_a_truncated_checkpoint_is_refused(trained, tmp_path, kept):
    (tmp_path / "cut.pth").write_bytes((trained / "best.pth").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut\.pth is truncated"):
        mmagri.load(tmp_path / "cut.pth")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda stored: stored.update(format_version=4), "Upgrade mmagri"),
        (lambda stored: stored.pop("classes"), "damaged"),
        (lambda stored: stored["preparation"].update(long_side=10**9), "damaged"),
        (lambda stored: stored["config"]["model"]["neck"].update(type="os.getcwd"), "os.getcwd"),
        (lambda stored: stored["config"].update(default_scope="this"), "scope"),
        (lambda stored: stored["config"]["model"]["head"].update(num_classes=9), "does not fit"),
        (lambda stored: stored.update(job="mowing"), "mowing"),
    ],
)
def test_an_edited_checkpoint_is_refused(trained, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        mmagri.load(edited(trained / "best.pth", tmp_path / "edited.pth", edit))


def test_stored_imports_are_ignored_when_loading_and_resuming(toy, trained, tmp_path, monkeypatch):
    (tmp_path / "leaves_a_mark.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    imports = {"custom_imports": {"imports": ["leaves_a_mark"]}}
    path = edited(
        trained / "last.pth", tmp_path / "last.pth", lambda stored: stored["config"].update(imports)
    )
    assert mmagri.load(path).card.job == "pruning"
    assert toy.train(tmp_path, "--resume", steps=200) == 0
    assert not (tmp_path / "mark").exists()


def test_a_trusted_config_opens_what_the_allow_list_refuses(toy, trained, tmp_path):
    path = edited(
        trained / "best.pth", tmp_path / "own.pth", lambda s: s["config"]["model"].update(type="Mine")
    )
    with pytest.raises(InputError, match="--config"):
        mmagri.load(path)
    assert len(mmagri.load(path, config=toy.config)(toy.plant(3)[0]).targets) == 2


def test_a_failed_save_leaves_the_old_checkpoint(trained, tmp_path, monkeypatch):
    path = shutil.copy(trained / "best.pth", tmp_path / "best.pth")
    checkpoint = read_checkpoint(path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(InputError, match=r"No space.*--resume"):
        write_checkpoint(path, replace(checkpoint, metrics={}))
    assert read_checkpoint(path).metrics == checkpoint.metrics != {}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("end2end.onnx", lambda content: content[:-9], "truncated"),
        ("mmagri.json", lambda content: content[:-9], "not valid JSON"),
        ("mmagri.json", lambda content: b"[]", "damaged"),
        ("mmagri.json", lambda content: content.replace(b'_version": 3', b'_version": 4'), "Upgrade mmagri"),
        ("mmagri.json", lambda content: content.replace(b'_version": 3', b'_version": 1'), "checksum"),
        (
            "mmagri.json",
            lambda content: content.replace(b'"long_side": 160', b'"long_side": 190'),
            "checksum",
        ),
    ],
)
def test_a_damaged_bundle_is_refused(bundle, tmp_path, name, edit, message):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    (copy / name).write_bytes(edit((copy / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        mmagri.load(copy)


def test_a_bundle_s_network_cannot_read_another_file(bundle, tmp_path, monkeypatch):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    card = mmagri.load(copy).card
    network = onnx.load(copy / "end2end.onnx")
    onnx.save(network, copy / "end2end.onnx", save_as_external_data=True, location="outside.bin")
    mmagri.runtime.bundle.seal_bundle(copy, card)
    monkeypatch.chdir(copy)
    with pytest.raises(InputError, match="cannot load"):
        mmagri.load(copy)


def test_an_export_that_disagrees_leaves_no_bundle(command, toy, trained, tmp_path, monkeypatch, capsys):
    def blind(self, batch, run=mmagri.runtime.backends.OnnxNetwork.__call__):
        return run(self, batch[..., ::-1].copy())

    monkeypatch.setattr(mmagri.runtime.backends.OnnxNetwork, "__call__", blind)
    assert (
        command("export", trained / "best.pth", "--out", tmp_path / "b", "--compare-on", toy.data / "val")
        == 2
    )
    assert "disagrees" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_format_version_1_is_as_released():
    """Users keep these files. To change the format, add a version and a migration, and keep this test."""
    stored = {
        "format_version": 1,
        "classes": ["trunk", "枝"],
        "output": "dense",
        "preparation": {
            "long_side": 64,
            "short_side": 32,
            "mean": [1, 2, 3],
            "std": [4, 5, 6],
            "rgb": True,
            "size_divisor": 32,
            "channels": ["rgb"],
            "depth_scale": None,
            "depth_mean_std": [1.0, 1.0],
            "ir_mean_std": [1.0, 1.0],
        },
        "config": {"model": {"sizes": {"__tuple__": [1, [2]]}}},
        "job": "pruning",
        "roles": [["trunk", "main_stem"], ["枝", "lateral"]],
        "job_settings": {"method": "skeleton"},
        "renames": [["twig", "枝"]],
        "drops": ["leaf"],
        "unused": [],
        "score_threshold": 0.3,
        "held_out": ["0123456789abcdef"],
    }
    card = ModelCard.from_json(stored, Path("card"))
    assert card.preparation == Preparation(64, 32, (1, 2, 3), (4, 5, 6), rgb=True)
    assert card.config == {"model": {"sizes": (1, [2])}}
    again = json.loads(json.dumps(card.to_json())) | {"format_version": 1}
    assert {key: again[key] for key in stored} == stored
