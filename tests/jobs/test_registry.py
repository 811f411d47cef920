import sys

import numpy as np
import pytest

from mmagri.card import ModelCard, Preparation
from mmagri.cli.main import main
from mmagri.errors import InputError
from mmagri.jobs import JOBS, Job, register_job
from mmagri.runtime.predictor import Predictor

WEEDING = """
from mmagri.jobs import Job, register_job
from mmagri.results import Result, Target
from mmagri.settings import Settings

class WeedingSettings(Settings):
    inset_px: float = 0

@register_job("weeding")
class Weeding(Job):
    settings_class = WeedingSettings

    def plan(self, instances, size_wh):
        corners = [(weed.box[0] + self.settings.inset_px, weed.box[1]) for weed in instances]
        return Result(size_wh, instances, [Target("hoe", i, xy) for i, xy in enumerate(corners)])
"""


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    (tmp_path / "weeding.py").write_text(WEEDING)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    JOBS.pop("weeding", None)
    sys.modules.pop("weeding", None)


def test_a_job_from_a_users_module_plans_with_its_own_settings(users_module):
    preparation = Preparation(64, 64, (0, 0, 0), (1, 1, 1), True)
    card = ModelCard(("weed",), "boxes", preparation, {}, "weeding", job_settings={"inset_px": 3})
    outputs = {"dets": np.array([[[10, 20, 30, 40, 0.9]]], np.float32), "labels": np.array([[0]])}
    with pytest.raises(InputError, match="--import MODULE"):
        Predictor(card, lambda batch: outputs)
    with pytest.raises(SystemExit, match="0"):
        main(["--import", "weeding", "predict", "--help"])
    frame = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    (target,) = Predictor(card, lambda batch: outputs)(frame).targets
    assert (target.kind, target.xy) == ("hoe", (13, 20))


def test_a_module_that_cannot_be_imported_is_named(users_module, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--import", "weding", "predict", "--help"])
    assert "--import weding: ModuleNotFoundError" in capsys.readouterr().err


def test_a_name_that_is_taken_is_refused():
    with pytest.raises(ValueError, match="'fruit' already"):
        register_job("fruit")(type("Mine", (Job,), {}))
