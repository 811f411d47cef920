"""A limit that a user sets is obeyed or refused, and never lapses."""

import errno
import re
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.card import ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.files import atomic_file
from mmagri.geometry.reasons import ON_OBSTACLE
from mmagri.jobs import JOBS, build_job, register_job
from mmagri.jobs.cutting import CutSettings, CuttingJob
from mmagri.jobs.pipeline import LOW_SCORE, find_targets
from mmagri.jobs.variants import parse_roles, read_settings_file, with_settings
from mmagri.jobs.workspace import OUTSIDE_REGION
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.tracking import Tracker
from tests.solids import CAMERA, NOISE, finder, locate, plant

PREPARATION = Preparation(320, 320, (0, 0, 0), (1, 1, 1), True)


@pytest.mark.parametrize("settings", [{}, {"max_depth_m": 0.6}, {"min_depth_m": 0.2, "max_depth_m": None}])
@pytest.mark.parametrize("fault", [0, np.nan, 65535, "no camera"])
def test_a_depth_limit_that_cannot_be_checked_refuses_the_cut(settings, fault):
    instances, depth_m = plant()
    model, depth_mm = finder("pruning", instances, **settings), (1000 * depth_m).astype(np.uint16)
    assert model(NOISE, depth_mm, camera=CAMERA).targets
    if fault == "no camera":
        result = model(NOISE, depth_mm)
    else:
        result = model(
            NOISE, np.full(depth_m.shape, fault, float if np.isnan(fault) else np.uint16), camera=CAMERA
        )
    assert not result.targets and "_depth_m" in result.skipped[0].reason


def test_only_the_default_depth_limit_spares_a_photo_without_depth():
    instances, _ = plant()
    assert locate("pruning", instances, None).targets
    assert not locate("pruning", instances, None, max_depth_m=1.0).targets


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("a.yaml", "max_depth_m: 0.6\nmax_depth_m: 2", "max_depth_m is given 2 times"),
        ("a.json", '{"max_depth_m": 0.6, "max_depth_m": 2}', "max_depth_m is given 2 times"),
        ("a.yaml", "max_depth_m:\nmin_depth_m: 0.1", "max_depth_m has no value"),
        ("a.yaml", "max_depth_m: 700", "max_depth_m must be from"),
        ("a.yaml", "max_depth_m: 70", "max_depth_m must be from"),
        ("a.yaml", "workspace_box_m: [200, -300, 0, 800, 300, 900]", "workspace_box_m is in metres"),
        ("a.yaml", "tool_size_mm: [true, true, true]", "tool_size_mm is not a switch"),
    ],
)
def test_settings_that_would_turn_a_limit_off_are_refused(tmp_path, name, text, key):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=key):
        CutSettings.parse(read_settings_file(tmp_path / name))


def test_a_limit_can_be_turned_off_and_a_workspace_can_be_a_whole_row(tmp_path):
    (tmp_path / "a.yaml").write_text("max_depth_m: null\nworkspace_box_m: [0, -1, 0, 120, 1, 3]")
    settings = CutSettings.parse(read_settings_file(tmp_path / "a.yaml"))
    assert settings.max_depth_m is None and settings.workspace_box_m[3] == 120


@pytest.mark.parametrize("key", ["min_precision", "max_harm", "novelty_margin"])
def test_a_setting_of_the_training_is_refused_on_a_trained_model(key):
    card = ModelCard(("lateral",), "dense", PREPARATION, {}, "pruning")
    with pytest.raises(InputError, match=f"{key} only guides the training"):
        with_settings(card, {key: 1.0})


def test_a_role_finds_its_class_whatever_its_separators():
    assert parse_roles(["Main Stem=main_stem"], ["main_stem"]) == {"main_stem": "main_stem"}
    assert parse_roles(["a b=x", "a_b=y"], ["a b", "a_b"]) == {"a b": "x", "a_b": "y"}


def blob(label, score, x):
    return Instance(label, score, (x, 100, x + 20, 120), Mask.of_box((x, 100, x + 20, 120)))


@pytest.fixture
def own_jobs():
    known = set(JOBS)
    yield
    for name in set(JOBS) - known:
        del JOBS[name]


def test_the_job_in_the_manual_obeys_the_threshold_the_workspace_and_keep_out_objects(own_jobs):
    manual = (Path(__file__).parents[2] / "docs/adding-a-job.md").read_text()
    exec(re.search(r"```python\n(# weeding.py.*?)```", manual, re.DOTALL)[1], {"__name__": "weeding"})
    classes = ("weed", "pipe")
    roles = JOBS["weeding"].assign_roles(classes, {"pipe": "keep_out"})
    settings = {"workspace_region": (0, 0, 0.8, 1)}
    card = ModelCard(classes, "boxes", PREPARATION, {}, "weeding", tuple(roles.items()), settings)
    boxes = [(10, 0.9, 0), (60, 0.3, 0), (110, 0.9, 0), (110, 0.1, 1), (290, 0.9, 0)]
    outputs = {
        "dets": np.array([[(x, 100, x + 20, 120, score) for x, score, _ in boxes]], np.float32),
        "labels": np.array([[label for _, _, label in boxes]]),
    }
    result = Predictor(card, lambda batch: outputs)(NOISE)
    assert [target.xy for target in result.targets] == [(20, 110)]
    assert [(x.xy[0], x.reason) for x in result.skipped] == [(120, ON_OBSTACLE), (300, OUTSIDE_REGION)]


def test_a_cutting_job_that_only_plans_cannot_skip_the_threshold_or_the_scene_check(own_jobs):
    @register_job("snipping")
    class Snipping(CuttingJob):
        def plan(self, instances, size_wh):
            cuts = [Target("cut", index, x.box[:2], (1, 0)) for index, x in enumerate(instances)]
            return Result(size_wh, instances, cuts)

    card = ModelCard(("a",), "dense", PREPARATION, {}, "snipping", cut_threshold=0.9, novelty_limit=2.0)
    found = [blob("a", 0.07, 10), blob("a", 0.95, 60)]
    result = find_targets(build_job(card), found, Capture(NOISE))
    assert [cut.instance for cut in result.targets] == [1] and result.skipped[0].reason == LOW_SCORE
    strange = [replace(x, novelty=3.0) for x in found]
    assert not find_targets(build_job(card), strange, Capture(NOISE)).targets


def test_a_row_beyond_the_limit_is_not_confirmed_once_the_depth_drops_out():
    instances, depth_m = plant(z=1.5, radius=0.015, x=0)
    frames = np.random.default_rng(0).integers(0, 255, (6, *NOISE.shape), np.uint8)
    assert Tracker(finder("pruning", instances))(frames[0]).targets
    tracker = Tracker(finder("pruning", instances))
    results = [tracker(frames[0], depth_m, camera=CAMERA), *(tracker(x, camera=CAMERA) for x in frames[1:])]
    assert all(result.skipped and not result.targets for result in results)


def test_a_stored_depth_limit_beyond_any_reach_still_opens():
    card = ModelCard(("a",), "dense", PREPARATION, {}, "fruit", job_settings={"max_depth_m": 100})
    released = ModelCard.from_json(card.to_json() | {"format_version": 2}, Path("card"))
    assert build_job(released).settings.max_depth_m == 20


def test_a_pose_says_whether_it_was_checked_with_a_tool():
    for settings in ({}, {"tool_size_mm": (4, 10, 40)}):
        (cut,) = locate("pruning", *plant(), **settings).targets
        assert cut.orientation and cut.details["tool_checked"] == bool(settings)


def test_pythons_first_guesses_work_or_name_their_cause(tmp_path, monkeypatch):
    instances, _ = plant()
    cv2.imwrite(str(tmp_path / "a.png"), NOISE)
    assert finder("pruning", instances).predict(tmp_path / "a.png").targets
    with pytest.raises(InputError, match="`roles` takes a dict"):
        mmagri.load(tmp_path, roles=["stem=main_stem"])
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"a\.png is a checkpoint, which needs torch"):
        mmagri.load(tmp_path / "a.png")


def test_a_full_disk_is_named_with_its_folder(tmp_path):
    with pytest.raises(OSError, match=tmp_path.name), atomic_file(tmp_path / "a"):
        raise OSError(errno.ENOSPC, "No space left on device")
