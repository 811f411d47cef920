"""From labelled photos to cut points out of a bundle, as a user would go."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmagri
from mmagri.masks import Mask
from mmagri.runtime.agreement import disagreements

TOOLS = Path(__file__).parents[2] / "tools"
# A None in sys.modules would not do: SciPy takes it for torch.
WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(name, path, target=None):
        if name in ("torch", "mmengine", "mmcv", "mmdet", "timm"):
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
from mmagri.cli.main import main
main()
"""


def figures(folder):
    return json.loads((folder / "metrics.json").read_text())


def results(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def test_training_learns_the_cuts_and_reports_them(trained):
    written = figures(trained)
    assert written["metrics"]["cut/actual"] == 8
    assert written["metrics"]["cut/f1"] >= 0.7
    assert {"paper_rule/success", "merge/success", "instance/recall"} <= written["metrics"].keys()
    validations = [row["cut/f1"] for row in written["history"] if "cut/f1" in row]
    assert written["metrics"]["cut/f1"] == max(validations)
    card = mmagri.load(trained / "best.pth").card
    assert written["score_threshold"] == card.cut_threshold
    assert written["instance_threshold"] == card.score_threshold
    assert "data:image/" in (trained / "report.html").read_text()


def test_checkpoint_bundle_and_hooks_give_the_training_figures(command, toy, trained, bundle, tmp_path):
    assert command("test", trained / "best.pth", "--data", toy.data, "--out", tmp_path / "checkpoint") == 0
    assert command("test", bundle, "--data", toy.data, "--out", tmp_path / "bundle") == 0
    arguments = [toy.config, trained / "best.pth", "--data", toy.data, "--work-dir", tmp_path / "hooks"]
    subprocess.run([sys.executable, TOOLS / "test.py", *arguments], check=True)
    for name in ("checkpoint", "bundle", "hooks"):
        assert figures(tmp_path / name)["metrics"] == pytest.approx(figures(trained)["metrics"], abs=0.02)
        assert (tmp_path / name / "report.html").exists()


@pytest.mark.parametrize("size_wh", [(320, 240), (240, 320), (333, 251), (227, 341)])
def test_the_bundle_agrees_with_the_checkpoint_and_cuts_the_laterals(toy, trained, bundle, size_wh):
    image, _ = toy.plant(500, size_wh)
    checkpoint = mmagri.load(trained / "best.pth")
    result = mmagri.load(bundle)(image)
    assert disagreements(checkpoint(image), result, checkpoint.score_threshold) == []
    assert [30, 160, 30] in [image[round(y), round(x)].tolist() for x, y in (t.xy for t in result.targets)]


def test_a_bundle_runs_without_torch_or_openmmlab(toy, bundle, tmp_path):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True
        )

    assert run("predict", bundle, toy.data / "val", "--out", tmp_path).returncode == 0
    assert len(results(tmp_path)) == 4
    assert run("test", bundle, "--data", toy.data, "--out", tmp_path).returncode == 0
    refused = run("train", "pruning", "--data", toy.data)
    assert refused.returncode == 2
    assert "pip install" in refused.stderr


def test_results_are_in_the_upright_photo_s_pixels(command, toy, bundle, tmp_path):
    image, _ = toy.plant(7)
    photos = tmp_path / "照片 (1)" / "row3"
    photos.mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image[..., ::-1])).save(photos / "b.JPG", exif=exif, quality=100, subsampling=0)
    Image.fromarray(np.rot90(np.asarray(Image.open(photos / "b.JPG")), -1)).save(photos / "a.png")
    assert command("predict", bundle, photos.parent, "--out", tmp_path / "out") == 0
    upright, turned = results(tmp_path / "out")
    assert (upright["source"], turned["source"], turned["frame"]) == ("row3/a.png", "row3/b.JPG", 1)
    assert upright["size"] == turned["size"] == [320, 240]
    points = [sorted(target["xy"] for target in line["targets"]) for line in (upright, turned)]
    np.testing.assert_allclose(*points, atol=2)
    for target in upright["targets"]:
        assert Mask.from_rle(upright["instances"][target["instance"]]["mask"]).contains(target["xy"])
    assert len(list((tmp_path / "out" / "pictures" / "row3").iterdir())) == 2


def test_an_unreadable_photo_is_named_and_costs_no_other_result(command, toy, bundle, tmp_path, capsys):
    photos = shutil.copytree(toy.data / "val", tmp_path / "photos")
    (photos / "101.png").write_bytes((photos / "101.png").read_bytes()[:999])
    assert command("predict", bundle, photos, "--out", tmp_path / "out") == 2
    assert "101.png" in capsys.readouterr().err
    assert [line["source"] for line in results(tmp_path / "out")] == ["100.png", "102.png", "103.png"]


def test_predicting_into_the_photos_folder_twice_changes_no_photo(command, toy, bundle, tmp_path):
    photos = shutil.copytree(toy.data / "val", tmp_path / "pictures")
    before = {path: path.read_bytes() for path in photos.iterdir()}
    for _ in range(2):
        assert command("predict", bundle, photos, "--out", tmp_path) == 0
    assert len(results(tmp_path)) == 4
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_threshold_of_one_leaves_nothing(command, toy, bundle, tmp_path):
    assert (
        command("predict", bundle, toy.data / "val" / "100.png", "--out", tmp_path, "--score-threshold", 1)
        == 0
    )
    assert [(line["instances"], line["targets"]) for line in results(tmp_path)] == [([], [])]


@pytest.mark.parametrize(
    "frame", [None, np.zeros((8, 8), np.uint8), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), "u1")]
)
def test_a_frame_of_the_wrong_kind_is_refused(bundle, frame):
    with pytest.raises(ValueError, match="uint8 BGR"):
        mmagri.load(bundle)(frame)


@pytest.mark.parametrize("size_hw", [(1, 2), (3, 2000), (240, 320)])
def test_an_empty_frame_of_any_size_gets_no_cut(bundle, size_hw):
    assert (
        mmagri.load(bundle)(np.random.default_rng(0).integers(180, 220, (*size_hw, 3), np.uint8)).targets
        == []
    )


def test_a_frame_of_one_colour_holds_nothing_even_in_the_colour_of_a_lateral(bundle):
    model, frame = mmagri.load(bundle, score_threshold=0), np.full((240, 320, 3), (30, 160, 30), np.uint8)
    assert model(frame).instances == []
    frame[100:] = 200
    assert model(frame).instances != []


def test_benchmark_names_every_stage(command, toy, bundle, capsys):
    assert command("benchmark", bundle, toy.data / "val", "--frames", 1) == 0
    rows = {
        name: float(median) for name, median, _ in map(str.split, capsys.readouterr().out.splitlines()[1:6])
    }
    assert list(rows) == ["preparation", "network", "masks", "geometry", "total"]
    assert rows.pop("total") == pytest.approx(sum(rows.values()), abs=0.3)
