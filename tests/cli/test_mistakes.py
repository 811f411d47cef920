"""A user's mistake gives status 2 and a message that names it."""

import shutil

import pytest

from mmagri.cli.options import parse_options, spread_options


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("train pruning --data nowhere", "nowhere"),
        ("train pruning", "--data"),
        ("train prunning --data DATA", "prunning"),
        ("train CONFIG --data DATA --minutes 0", "--minutes"),
        ("train CONFIG --data DATA --role twig=lateral", "twig"),
        ("train CONFIG --data DATA --role lateral=arm", "keep_out"),
        ("train CONFIG --data DATA --rename lateral=a --rename main_stem=b", "--role"),
        ("train CONFIG --data DATA --cfg-options oops", "KEY=VALUE"),
        ("train CONFIG --data DATA --cfg-options job.method=guess", "guess"),
        ("train CONFIG --data DATA --cfg-options model.backbone.name=nonet", "nonet"),
        ("train CONFIG --data DATA --cfg-options model.neck.type=NoNeck", "NoNeck"),
        ("train CONFIG --data DATA --cfg-options load_from=gone.pth", "gone.pth"),
        ("train CONFIG --data DATA --cfg-options train_dataloader.batchsize=8", "batchsize"),
        ("train CONFIG --data DATA --cfg-options optim_wrapper.optimizer.type=Adamw", "Adamw"),
        ("train CONFIG --data DATA --cfg-options param_scheduler.0.type=Slope", "Slope"),
        ("train CONFIG --data DATA --cfg-options train_pipeline.1.size_wh=(100,100)", "multiples of 32"),
        ("train CONFIG --data DATA --cfg-options preparation.longside=64", "longside"),
        ("train CONFIG --data .", "inside the data folder"),
        ("test gone.pth --data DATA", "gone.pth"),
        ("test BUNDLE --data nowhere", "nowhere"),
        ("test BUNDLE --data DATA --split winter", "winter"),
        ("predict BUNDLE nowhere --out out", "nowhere"),
        ("predict DATA DATA --out out", "not a bundle"),
        ("predict BUNDLE DATA --out out --score-threshold 7", "between 0 and 1"),
        ("predict BUNDLE DATA --out CONFIG", "toy.py"),
        ("export gone.pth --out out", "gone.pth"),
        ("export BUNDLE --out out", "bundle"),
        ("synth mowing --out out", "mowing"),
    ],
)
def test_mistake(command, toy, bundle, tmp_path, monkeypatch, capsys, arguments, named):
    monkeypatch.chdir(tmp_path)
    paths = {"DATA": toy.data, "CONFIG": toy.config, "BUNDLE": bundle}
    assert command(*(paths.get(word, word) for word in arguments.split())) == 2
    assert named in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_broken_files_are_named_together_before_training(toy, tmp_path, capsys):
    data = shutil.copytree(toy.data, tmp_path / "data")
    (data / "train" / "1.json").write_text('{"shapes": [')
    (data / "val" / "100.png").write_bytes(b"not a picture")
    assert toy.train(tmp_path / "run", data=data) == 2
    message = capsys.readouterr().err
    assert "1.json" in message and "100.png" in message
    assert not (tmp_path / "run").exists()


def test_a_class_that_the_model_does_not_know_is_named(command, toy, bundle, tmp_path, capsys):
    photos = toy.write_photos(tmp_path / "photos", [1], names={"lateral": "twig"})
    assert command("test", bundle, "--data", photos, "--out", tmp_path / "out") == 2
    assert "twig" in capsys.readouterr().err
    assert (
        command("test", bundle, "--data", photos, "--out", tmp_path / "out", "--rename", "twig=lateral") == 0
    )


def test_options_are_read_as_mmdetection_reads_them():
    typed = "C --cfg-options a=1 b.c=[1,2] --resume x/last.pth --amp --resume auto"
    assert " ".join(spread_options(typed.split())) == (
        "C --cfg-options a=1 --cfg-options b.c=[1,2] --resume-from x/last.pth --amp --resume"
    )
    assert parse_options(["a=1e-3", "b=(1,2)", "c=None", "d=x"]) == {
        "a": 0.001,
        "b": (1, 2),
        "c": None,
        "d": "x",
    }
