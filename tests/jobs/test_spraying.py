import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmagri.card import ModelCard
from mmagri.data.capture import FROZEN_FRAME, Capture
from mmagri.data.samples import Label, Sample
from mmagri.errors import InputError
from mmagri.jobs.pipeline import locate
from mmagri.jobs.spraying import NO_NOZZLE, Spraying
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.scoring.sprays import SprayScorer

SIZE_WH = (200, 100)
LEFT, RIGHT, BETWEEN = (20, 25, 60, 75), (140, 0, 200, 50), (80, 0, 120, 100)


def card(output="dense", classes=("ball", "vase"), **settings):
    settings = {"nozzles": 4, "view_height_m": 1.0, **settings}
    return ModelCard(classes, output, None, {}, "spraying", tuple((x, "crown") for x in classes), settings)


def mask(box):
    return Mask.crop(np.ones((box[3] - box[1], box[2] - box[0])), *box[:2])


def crown(form, box, score=0.9):
    return Instance(form, score, box, mask(box))


def sample(*labels, condition=None):
    labels = [Label(name, box, mask(box).to_rle(SIZE_WH), ignore=not name) for name, box in labels]
    return Sample("a", Path("a"), SIZE_WH, tuple(labels), condition)


@pytest.mark.parametrize(
    ("classes", "given", "crowns"),
    [
        (["Open heart", "Y-shape", "trunk"], {}, ["Open heart", "Y-shape"]),
        (["anything"], {}, ["anything"]),
        (["blue", "green", "red"], {"green": "crown"}, ["green"]),
    ],
)
def test_only_crowns_are_learnt(classes, given, crowns):
    roles = Spraying.assign_roles(classes, given)
    assert (
        [name for name in classes if name not in Spraying.unused_classes(classes, roles)]
        == list(roles)
        == crowns
    )


def test_classes_that_name_no_crown_are_refused():
    with pytest.raises(InputError, match="--role NAME=crown"):
        Spraying.assign_roles(["blue", "green", "red"], {})


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"nozzles": 2.5}, "nozzles must"),
        ({"min_coverage": 10}, "min_coverage must"),
        ({"speed_m_s": "1,5"}, "speed_m_s must"),
        ({"speed": 1}, "speed is no setting .did you mean speed_m_s"),
        ({"travel": "up"}, "travel must"),
        ({"bands_m": [[0, 1]]}, "but nozzles is 8"),
        ({"nozzles": 1, "bands_m": [[50, 120]]}, "reach into"),
        ({"nozzles": 1, "bands_m": 3}, "bands_m must"),
        ({"forms": {"ball": {"speed_m_s": 2}}}, "forms.ball speed_m_s is no setting"),
        ({"forms": {"ball": {"flow": -1}}}, "flow must"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(InputError, match=named):
        Spraying.settings_class.parse(settings)


def test_a_misspelt_form_is_refused_before_training():
    with pytest.raises(InputError, match=r"names bal\. .* 'ball', 'vase'"):
        Spraying(card(forms={"bal": {}}))


def test_the_result_holds_windows_and_commands():
    found = [
        crown("pole", BETWEEN),
        crown("ball", LEFT),
        Instance("vase", 0.9, RIGHT),
        crown("ball", (0, 90, 1, 91)),
    ]
    job = Spraying(card(travel="left", speed_m_s=2, valve_delay_s=0.1, camera_lead_m=2))
    result = job.plan(found, SIZE_WH)
    assert [(target.instance, target.xy, target.details) for target in result.targets] == [
        (1, (39.5, 49.5), {"form": "ball", "window_xyxy": [*LEFT], "size_m": [0.4, 0.5], "nozzles": [1, 2]}),
        (
            2,
            (169.5, 24.5),
            {"form": "vase", "window_xyxy": [*RIGHT], "size_m": [0.6, 0.5], "nozzles": [2, 3]},
        ),
    ]
    assert [(skipped.instance, skipped.reason) for skipped in result.skipped] == [(3, NO_NOZZLE)]
    summary = json.loads(json.dumps(result.to_json()))["summary"]
    assert (summary["spray_saved"], summary["canopy_covered"]) == (0.75, 5000 / 5001)
    assert summary["nozzles"][2] == {
        "rows": [25, 50],
        "openings": [
            {"columns": [140, 200], "flow": 1, "open_s": 0.4, "close_s": 0.7},
            {"columns": [20, 60], "flow": 1, "open_s": 1.1, "close_s": 1.3},
        ],
    }
    job.draw(picture := np.zeros((100, 200, 3), np.uint8), result)
    assert picture[60, 40, 0] > 50 and not picture[60, 100].any()


BOOM = {"nozzles": 4, "view_height_m": 1.0, "speed_m_s": 2, "travel": "left", "camera_lead_m": 2}


@pytest.mark.parametrize("missing", BOOM)
def test_there_are_no_valve_times_until_the_boom_is_stated(missing):
    stated = {key: value for key, value in BOOM.items() if key != missing}
    result = Spraying(replace(card(), job_settings=stated)).plan([crown("ball", LEFT)], SIZE_WH)
    openings = [opening for nozzle in result.summary["nozzles"] for opening in nozzle["openings"]]
    assert {(opening["open_s"], opening["close_s"]) for opening in openings} == {(None, None)}
    assert result.summary["no_times"] == f"the boom is not stated: give {missing}"
    assert (result.targets[0].details["size_m"] is None) == (missing == "view_height_m")


def test_a_frozen_frame_opens_no_nozzle():
    job, frame = Spraying(card(**BOOM)), np.random.default_rng(0).integers(0, 255, (100, 200, 3), np.uint8)
    plan = job.plan([crown("ball", LEFT)], SIZE_WH)
    assert locate(job, plan, Capture(frame)).summary["nozzles"][1]["openings"][0]["open_s"] > 0
    result = locate(job, plan, Capture(frame, is_frozen=True))
    assert (result.targets, result.summary["spray_saved"], result.summary["no_times"]) == (
        [],
        None,
        FROZEN_FRAME,
    )
    assert not any(nozzle["openings"] for nozzle in result.summary["nozzles"])
    job.draw(frame, result)


def test_metrics_by_hand():
    samples = [
        sample(("ball", LEFT), ("vase", RIGHT), condition="weak + hedge"),
        sample(("ball", LEFT), condition="weak+far"),
    ]
    job = Spraying(card())
    metrics = SprayScorer(job).evaluate(
        samples, [[crown("vase", LEFT)], [crown("ball", LEFT), crown("ball", BETWEEN)]]
    )
    expected = {
        "spray/covered": 4000 / 7000,
        "spray/saved": (0.9 + 0.7) / 2,
        "spray/saved_by_labels": (0.75 + 0.9) / 2,
        "spray/saving_ratio": 1.6 / 1.65,
        "spray/score": (4 / 7) ** 4 * 1.6 / 1.65,
        "spray/condition/hedge/covered": 0.4,
        "spray/condition/weak/covered": 4 / 7,
        "crown/accuracy": 1 - 7000 / 40000,
        "crown/form/ball/accuracy": 1 - 7000 / 40000,
        "crown/form/vase/accuracy": 1 - 3000 / 20000,
        "crown/mean_accuracy": (0.825 + 0.85) / 2,
        "crown/condition/far/mean_accuracy": 1 - 4000 / 20000,
        "crown/iou": 4000 / 11000,
        "form/accuracy": 0.5,
        "form/condition/far/accuracy": 1,
        "mask/condition/far/ap50": 1,
        "mask/condition/hedge/ap50": 0,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
    matrix = SprayScorer(job).tables(metrics)[-1]
    assert matrix.columns == ["ball", "vase", "Missed"]
    assert {name: "".join(cell.text for cell in cells) for name, cells in matrix.rows} == {
        "ball": "110",
        "vase": "001",
        "No labelled crown": "10\N{EN DASH}",
    }


def test_filled_boxes_are_scored_against_the_labelled_masks():
    half = Label("ball", LEFT, mask((20, 25, 60, 50)).to_rle(SIZE_WH))
    metrics = SprayScorer(Spraying(card("boxes"))).metrics(
        [Sample("a", Path("a"), SIZE_WH, (half,))], [[Instance("ball", 1, LEFT)]]
    )
    assert (metrics["crown/iou"], metrics["spray/covered"], metrics["form/accuracy"]) == (0.5, 1, 1)


def test_an_ignore_region_excuses_what_is_found_in_it():
    found = [[crown("ball", LEFT), crown("ball", BETWEEN)]]
    metrics = SprayScorer(Spraying(card())).metrics([sample(("ball", LEFT), ("", BETWEEN))], found)
    assert (metrics["spray/score"], metrics["crown/accuracy"]) == (1, 1)
    assert metrics["form/found/ball/labelled/(none)"] == 0


def test_the_threshold_would_rather_waste_spray_than_miss_a_crown():
    samples = [sample(("ball", LEFT), ("ball", RIGHT))]
    found = [crown("ball", RIGHT), crown("ball", BETWEEN, 0.6), crown("ball", LEFT, 0.3)]
    assert SprayScorer(Spraying(card())).choose_threshold(samples, [found]) <= 0.3
    found[1] = crown("ball", BETWEEN, 0.12)
    assert 0.12 < SprayScorer(Spraying(card())).choose_threshold(samples, [found]) <= 0.3


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (card(), "mask/ap"),
        (card("boxes"), "box/ap"),
        (card("semantic"), "spray/score"),
        (card(classes=("ball",)), "spray/score"),
    ],
)
def test_the_main_metric_is_scored_even_when_nothing_is_found(model, metric):
    assert SprayScorer(Spraying(model)).main_metric() == metric
    assert SprayScorer(Spraying(model)).evaluate([sample(("ball", LEFT))], [[]])[metric] == 0
