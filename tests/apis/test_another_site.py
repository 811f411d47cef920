"""Taking a model to other photos: its verdict, another threshold, refitting, comparing and fine-tuning."""

import json
from dataclasses import replace

import pytest

import mmagri
from mmagri.jobs.variants import with_threshold
from mmagri.runtime.bundle import seal_bundle
from mmagri.scoring.comparison import compare_models
from mmagri.scoring.outcomes import OutcomeCounts
from tests.painted_bundle import write_painted_bundle
from tests.streams import painted_model


def written(folder):
    return json.loads((folder / "metrics.json").read_text())


def painted(folder, **changes):
    """A bundle that cuts both laterals of every toy plant, unless its card stops it."""
    seal_bundle(write_painted_bundle(folder), replace(painted_model()[0], **changes))
    return folder


@pytest.fixture(scope="module")
def site(toy, tmp_path_factory):
    return toy.write_photos(tmp_path_factory.mktemp("site") / "photos", range(200, 220))


def test_the_verdict_leads_and_the_run_is_recorded(command, site, tmp_path, capsys):
    model = painted(tmp_path / "model", cut_threshold=0.25)
    assert command("test", model, "--data", site, "--out", tmp_path / "out") == 0
    run = written(tmp_path / "out")
    assert capsys.readouterr().out.splitlines()[0] == run["verdict"]
    assert run["verdict"].startswith("Not ready: 40 cuts are too few")
    assert (run["is_ready"], run["score_threshold"], run["instance_threshold"]) == (False, 0.25, 0.5)
    assert run["photo_counts"]["200.png"] == {"right": 2, "wrong": 0, "harmful": 0, "actual": 2}
    assert run["date"] in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("name", ["peduncle", "果梗"])
def test_a_cut_on_a_dropped_peduncle_is_harmful(command, toy, tmp_path, name):
    data = toy.write_photos(tmp_path / "data", [1], names={"lateral": name})
    model = painted(tmp_path / "model")
    assert command("test", model, "--data", data, "--drop", name, "--out", tmp_path / "out") == 0
    run = written(tmp_path / "out")
    assert (run["metrics"]["cut/on_peduncle"], run["dropped_classes"]) == (2, [name])


def test_a_chosen_threshold_is_tested_and_exported(command, toy, trained, tmp_path):
    model = trained / "best.pth"
    assert command("test", model, "--data", toy.data, "--score-threshold", 1, "--out", tmp_path / "out") == 0
    assert written(tmp_path / "out")["metrics"]["cut/points"] == 0 < written(trained)["metrics"]["cut/points"]
    assert command("export", model, "--score-threshold", 0.123, "--out", tmp_path / "bundle") == 0
    card = mmagri.load(tmp_path / "bundle").card
    assert (card.cut_threshold, card.score_threshold) == (0.123, written(trained)["instance_threshold"])


@pytest.mark.parametrize(
    ("job", "has_stem_model", "expected"),
    [("fruit", False, (0.9, 0)), ("truss", False, (0.9, 0)), ("truss", True, (0.5, 0.9))],
)
def test_a_threshold_applies_to_the_targets_that_a_job_gives(job, has_stem_model, expected):
    card = with_threshold(replace(painted_model()[0], job=job), 0.9, has_stem_model)
    assert (card.score_threshold, card.cut_threshold) == expected


def test_refitting_a_bundle_wakes_it_and_leaves_the_old_one(command, site, tmp_path):
    silent = painted(tmp_path / "silent", cut_threshold=1.0, cut_calibration=(1.0, -9.0))
    assert command("refit", silent, "--data", site, "--out", tmp_path / "new") == 0
    assert len(mmagri.load(tmp_path / "new")(site / "200.png").targets) == 2
    assert not mmagri.load(silent)(site / "200.png").targets

    assert command("test", tmp_path / "new", "--data", site) == 0
    assert "these photos chose the model or its threshold" in written(tmp_path / "new_test")["verdict"]
    assert command("refit", silent, "--data", site, "--max-harm", 0, "--out", tmp_path / "strict") == 0
    assert mmagri.load(tmp_path / "strict").card.cut_threshold == 1


def test_refitting_a_checkpoint_on_its_own_val_changes_nothing(command, toy, trained, tmp_path, capsys):
    model, new = trained / "best.pth", tmp_path / "new.pth"
    assert command("refit", model, "--data", toy.data, "--out", new) == 0
    before, after = mmagri.load(model).card, mmagri.load(new).card
    assert (after.weights_id, after.score_threshold) == (before.weights_id, before.score_threshold)
    assert after.cut_threshold == pytest.approx(before.cut_threshold, abs=0.02)
    assert after.novelty_limit == pytest.approx(before.novelty_limit, rel=0.01)

    assert command("refit", model, "--data", toy.data, "--out", model) == 2
    assert command("refit", model, "--data", toy.data, "--split", "train", "--out", tmp_path / "x.pth") == 2
    assert "has photos of train" in capsys.readouterr().err


def test_a_model_equals_itself_and_beats_a_silent_one(command, site, tmp_path, capsys):
    model = painted(tmp_path / "model")
    silent = painted(tmp_path / "silent", cut_threshold=1.0, cut_calibration=(1.0, -9.0))
    for first, second, better in ((model, model, None), (model, silent, "model"), (silent, model, "other")):
        options = ("--data", site, "--against", second, "--out", tmp_path / "out", "--overwrite")
        assert command("test", first, *options) == 0
        against = written(tmp_path / "out")["against"]
        assert (against["better"], len(against["differing_photos"])) == (better, 6 if better else 0)
    assert "The other model is better: F1 0.0% against 100.0%" in capsys.readouterr().out
    assert "The other model: 2 right, 0 wrong" in (tmp_path / "out" / "report.html").read_text()


def test_the_bootstrap_is_paired_and_weighs_harm():
    def photos(rights, harmful=0):
        return {str(name): OutcomeCounts(right, 0, harmful, 20) for name, right in enumerate(rights)}

    # The photos differ far more than the models do, so only a paired test sees the gain.
    assert compare_models(photos(range(1, 21)), photos(range(20))).better == "model"
    assert compare_models(photos(range(20)), photos(range(19, -1, -1))).better is None
    bolder = compare_models(photos([19] * 20, harmful=1), photos([5] * 20))
    assert bolder.better is None and "This model has the better F1, but does more harm" in str(bolder)
    assert compare_models(photos([19] * 3), photos([5] * 3)).better is None


def test_fine_tuning_on_two_sites_validates_on_both(toy, trained, site, tmp_path, capsys):
    assert toy.train(tmp_path / "run", "--from", trained / "best.pth", "--data", site, steps=1) == 0
    run = written(tmp_path / "run")
    held_out = json.loads((tmp_path / "run" / "split-2.json").read_text())["val"]
    own_val = [f"val/{seed}.png" for seed in range(100, 104)]
    assert list(run["photo_counts"]) == own_val + [f"2:{name}" for name in held_out]
    assert f"{8 + 20 - len(held_out)} photos, " in capsys.readouterr().err
    assert run["metrics"]["cut/ap"] > 0.5  # one step from random weights finds nothing


def test_a_second_site_may_bring_no_new_class(toy, tmp_path, capsys):
    other = toy.write_photos(tmp_path / "other", [1, 2], names={"lateral": "twig"})
    assert toy.train(tmp_path / "run", "--data", other) == 2
    assert "twig" in capsys.readouterr().err
