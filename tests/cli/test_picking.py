"""Both picking models, from one labelled folder to one bundle.

What else a brief training finds depends on the seed and the processor, so it is not counted.
"""

import json
import shutil

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.cli.main import main
from mmagri.errors import InputError
from mmagri.runtime.agreement import disagreements

SMALL = """
_base_ = ["mmagri::picking/{base}"]
model = dict(backbone=dict(name="mobilenetv4_conv_small_050", pretrained=False))
preparation = dict(long_side=160, short_side=160)
train_pipeline = [
    dict(type="LoadIdMap"),
    dict(type="RandomView", size_wh=(96, 96), scale=(0.8, 1.25), max_degrees=5),
    dict(type="{targets}"),
]
train_cfg = dict(max_iters={steps}, validations=1)
"""


def vine(seed, size_wh=(160, 128)):
    """A red and a green truss, each under a dark stem: the picture, and its labelme shapes."""
    random = np.random.default_rng(seed)
    image, shapes = random.integers(180, 220, (*size_wh[::-1], 3), np.uint8), []
    kinds = random.permutation(2)
    for place, kind in enumerate(kinds):
        x, y = int(size_wh[0] * (0.25 + place / 2) + random.integers(-5, 5)), int(random.integers(50, 70))
        for label, bgr, (x1, y1, x2, y2) in (
            (("red", "green")[kind], ((30, 30, 200), (30, 160, 30))[kind], (x - 22, y, x + 22, y + 50)),
            ("peduncle", (60, 20, 20), (x - 2, y - 40, x + 2, y)),
        ):
            image[y1:y2, x1:x2] = bgr
            shapes.append({"label": label, "points": [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]})
    return image, shapes


def succeed(*arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("picking")
    for split, seeds in (("train", range(8)), ("val", range(100, 104))):
        (folder / "data" / split).mkdir(parents=True)
        for seed in seeds:
            image, shapes = vine(seed)
            cv2.imwrite(str(folder / "data" / split / f"{seed}.png"), image)
            labels = {"shapes": shapes, "imagePath": f"{seed}.png"}
            (folder / "data" / split / f"{seed}.json").write_text(json.dumps(labels))
    for name, base, targets, steps in (
        ("truss", "fieldnet-box_mnv4-s_truss.py", "PackBoxTargets", 200),
        ("stem", "fieldnet-class_mnv4-s_stem.py", "PackClassTargets", 80),
    ):
        (config := folder / f"{name}.py").write_text(SMALL.format(base=base, targets=targets, steps=steps))
        succeed("train", config, "--data", folder / "data", "--work-dir", folder / name)
    succeed(
        "export", folder / "truss/best.pth", "--stem", folder / "stem/best.pth", "--out", folder / "bundle"
    )
    return folder


def test_each_model_learns_its_own_classes_and_is_tested_alone(runs):
    for name, classes, figure in (
        ("truss", ("green", "red"), "box/ap50"),
        ("stem", ("peduncle",), "pixel/iou"),
    ):
        assert mmagri.load(runs / name / "best.pth").card.classes == classes
        succeed("test", runs / name / "best.pth", "--data", runs / "data")
        assert json.loads((runs / name / "best_test/metrics.json").read_text())["metrics"][figure] > 0.5


def test_one_test_scores_both_models(runs):
    succeed("test", runs / "bundle", "--data", runs / "data", "--out", runs / "test")
    metrics = json.loads((runs / "test/metrics.json").read_text())["metrics"]
    assert metrics["cut/actual"] == 4 and metrics["cut/right"] >= 2
    assert "Hough rule" in (runs / "test/report.html").read_text()


def test_one_predict_runs_both_with_the_users_settings(runs, tmp_path):
    heights = []
    for clearance in (0.35, 0.6):
        (settings := tmp_path / "settings.yaml").write_text(f"clearance: {clearance}")
        out = tmp_path / str(clearance)
        succeed("predict", runs / "bundle", runs / "data/val", "--out", out, "--settings", settings)
        heights.append({})
        for line in map(json.loads, (out / "results.jsonl").read_text().splitlines()):
            trusses = [x["instance"] for x in line["targets"] if x["kind"] == "approach"]
            for cut in (x for x in line["targets"] if x["kind"] == "cut"):
                assert cut["details"]["truss"] in trusses
                truss, stem = (
                    line["instances"][index] for index in (cut["details"]["truss"], cut["instance"])
                )
                assert cut["score"] == pytest.approx(truss["score"] * stem["score"])
                heights[-1][line["source"], cut["details"]["truss"]] = cut["xy"][1]
    rises = [heights[0][truss] - heights[1][truss] for truss in heights[0].keys() & heights[1].keys()]
    assert np.median(rises) == pytest.approx(0.25 * 44, abs=4)


@pytest.mark.parametrize("size_wh", [(160, 128), (141, 163)])
def test_the_bundle_agrees_with_the_checkpoints(runs, size_wh):
    both = mmagri.load(runs / "truss/best.pth", stem=runs / "stem/best.pth")
    bundle, kinds = mmagri.load(runs / "bundle"), set()
    for seed in range(4):
        expected = both(frame := vine(seed, size_wh)[0])
        assert not disagreements(expected, bundle(frame), both.score_threshold)
        kinds |= {target.kind for target in expected.targets}
    assert kinds == {"approach", "cut"}


def test_the_stem_model_runs_alone_out_of_the_bundle(runs):
    results = mmagri.load(runs / "bundle/stem")([vine(seed)[0] for seed in range(4)])
    assert {target.kind for result in results for target in result.targets} == {"cut"}


def test_a_bundle_that_lost_its_stem_model_and_swapped_models_are_refused(runs, tmp_path):
    shutil.copytree(runs / "bundle", tmp_path / "bundle", ignore=shutil.ignore_patterns("stem"))
    with pytest.raises(InputError, match="stem is missing"):
        mmagri.load(tmp_path / "bundle")
    with pytest.raises(InputError, match="goes with a truss model"):
        mmagri.load(runs / "stem/best.pth", stem=runs / "truss/best.pth")
