import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmagri.card import ModelCard
from mmagri.data.samples import Label, Sample
from mmagri.errors import InputError
from mmagri.jobs import rate_log
from mmagri.jobs.calibration import Calibration
from mmagri.jobs.impurity import OUT_OF_RANGE, Impurity
from mmagri.masks import Mask
from mmagri.results import Instance, Result
from mmagri.scoring import build_scorer

SIZE_WH = (100, 100)
LINE = Calibration(0.5, 0.001, 0.02, 0.1, 6, 0.002).to_json()


def card(**settings):
    return ModelCard(("straw",), "dense", None, {}, "impurity", (("straw", "impurity"),), settings)


def bar(x1, y1, x2, y2, name="straw"):
    return Instance(name, 0.9, (x1, y1, x2, y2), Mask.crop(np.ones((y2 - y1, x2 - x1)), x1, y1))


def sample(*bars, condition=None):
    labels = [Label(x.label, x.box, x.mask.to_rle(SIZE_WH), ignore=not x.label) for x in bars]
    return Sample("a", Path("a"), SIZE_WH, tuple(labels), condition)


@pytest.mark.parametrize(
    ("classes", "given", "unused"),
    [
        (["Straw", "chaff", "grain"], {}, ["grain"]),
        (["rice", "other"], {}, ["rice"]),
        (["anything"], {}, []),
        (["1", "2"], {"2": "impurity"}, ["1"]),
    ],
)
def test_grain_is_not_learnt(classes, given, unused):
    assert Impurity.unused_classes(classes, Impurity.assign_roles(classes, given)) == unused


@pytest.mark.parametrize("classes", [["grain"], ["1", "2"]])
def test_classes_that_name_no_impurity_are_refused(classes):
    with pytest.raises(InputError, match="--role NAME=impurity"):
        Impurity.assign_roles(classes, {})


def test_overlaps_count_once_and_grain_not_at_all():
    found = [bar(0, 0, 100, 100, "grain"), bar(10, 40, 71, 45), bar(30, 10, 34, 90)]
    result = Impurity(card(mm_per_px=0.5)).plan(found, SIZE_WH)
    assert result.summary == {"area_rate": (305 + 320 - 20) / 10000, "pieces": 2}
    assert [target.instance for target in result.targets] == [1, 2]
    assert (result.targets[0].xy, result.targets[0].details) == (
        (40, 42),
        {"area_px": 305, "length_px": 61, "width_px": 5, "length_mm": 30.5, "width_mm": 2.5},
    )


@pytest.mark.parametrize(
    ("rows", "mass", "note"), [(4, 0.021, None), (1, None, OUT_OF_RANGE), (11, None, OUT_OF_RANGE)]
)
def test_a_mass_rate_is_never_extrapolated(rows, mass, note):
    summary = Impurity(card(calibration=LINE)).plan([bar(0, 0, 100, rows)], SIZE_WH).summary
    assert (summary["mass_rate"], summary["mass_note"]) == (pytest.approx(mass), note)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"smoothing_s": 0}, "smoothing_s must be greater than 0"),
        ({"calibration": "line.json"}, "mmagri calibrate"),
        ({"calibration": LINE | {"format_version": 3}}, "Upgrade"),
        ({"calibration": LINE | {"slope": "steep"}}, "damaged"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(InputError, match=named):
        Impurity(card(**settings))


def test_a_calibration_of_version_1_opens_and_says_that_it_names_no_model():
    stored = {"format_version": 1, "slope": 0.39, "intercept": 0.0002, "min_area_rate": 0.012}
    stored |= {"max_area_rate": 0.08, "samples": 5, "held_out_error": 0.0009}
    job = Impurity(card(calibration=stored))
    with pytest.warns(UserWarning, match="names no model"):
        job.check_threshold(0.5)
    assert job.plan([bar(0, 0, 100, 4)], SIZE_WH).summary["mass_rate"] == pytest.approx(0.0158)


def test_the_held_out_error_is_that_of_fitting_without_each_sample():
    rng = np.random.default_rng(0)
    area = rng.uniform(0, 0.1, 9)
    mass = 0.4 * area + rng.normal(0.01, 0.002, 9)
    misses = [
        np.polyval(np.polyfit(np.delete(area, i), np.delete(mass, i), 1), area[i]) - mass[i] for i in range(9)
    ]
    assert Calibration.fit(area.tolist(), mass.tolist()).held_out_error == pytest.approx(
        np.abs(misses).mean()
    )


@pytest.mark.parametrize(
    ("area", "mass", "named"),
    [
        ([1, 2, 3, 4], [1, 2, 3, 4], "too few"),
        ([1, 1, 1, 1, 2], [1, 1, 1, 1, 2], "three different"),
        ([1, 2, 3, 4, 5], [5, 4, 3, 2, 1], "does not rise"),
        ([1, 2, 3, 4, 5], [2, 2, 2, 2, 2], "does not rise"),
        ([1, 2, 3, 4, 5], [2, 5, 1, 4, 3], "does not rise"),
    ],
)
def test_samples_that_support_no_line_are_refused(area, mass, named):
    with pytest.raises(ValueError, match=named):
        Calibration.fit([x / 100 for x in area], [x / 100 for x in mass])


def test_the_error_of_the_rate():
    samples = [
        sample(bar(0, 0, 100, 4), condition="dim"),
        sample(bar(0, 0, 100, 1), bar(0, 50, 100, 100, "")),
    ]
    job = Impurity(card())
    metrics = build_scorer(job.card).evaluate(
        samples, [[bar(0, 0, 100, 1)], [bar(0, 0, 100, 2), bar(0, 60, 100, 70)]]
    )
    expected = {
        "error": 0.025,
        "bias": -0.005,
        "worst_error": 0.03,
        "relative_error": 5 / 6,
        "labelled": 0.03,
    }
    assert {key: metrics[f"rate/{key}"] for key in expected} == pytest.approx(expected)
    assert (metrics["rate/condition/dim/bias"], metrics["pixel/f1"]) == pytest.approx((-0.03, 0.5))
    assert build_scorer(job.card).tables(metrics)[0].rows[0][1][0].text == "2.50%"


@pytest.mark.parametrize(
    ("times", "smoothed"),
    [([None] * 4, [2, 3, 5, 9]), ([0, 0.5, 0.9, 5], [2, 3, 4, 12])],
    ids=["photos", "video"],
)
def test_a_run_smooths_and_writes_a_table_and_a_plot(tmp_path, times, smoothed):
    pytest.importorskip("matplotlib")  # a robot's install has none
    model = card(smoothing_s=1, smoothing_frames=2, calibration=LINE)
    job = Impurity(model)
    run = job.start_run(model)
    for frame, (percent, seconds) in enumerate(zip([2, 4, 6, 12], times, strict=True)):
        result = job.plan([bar(0, 0, 100, percent)], SIZE_WH)
        result = run.add(replace(result, source="=稻,1.jpg", frame=frame, timestamp=seconds))
        assert result.summary["smoothed_area_rate"] == pytest.approx(smoothed[frame] / 100)
    table, plot = run.write(tmp_path)
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [float(row["smoothed_area_percent"]) for row in rows] == smoothed
    assert [row["mass_percent"] for row in rows] == ["1.1000", "2.1000", "3.1000", ""]
    assert rows[0]["source"] == "'=稻,1.jpg"
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_an_endless_run_keeps_no_rows(tmp_path):
    run = Impurity(card()).start_run(card())
    run.keeps_history = False
    results = [run.add(Result(SIZE_WH, summary={"area_rate": frame / 10}, frame=frame)) for frame in range(3)]
    assert (results[-1].summary["smoothed_area_rate"], run.write(tmp_path)) == (pytest.approx(0.1), [])


def test_a_long_run_keeps_every_row_and_few_points(tmp_path, monkeypatch):
    monkeypatch.setattr(rate_log, "_MOST_POINTS", 20)
    run = Impurity(card()).start_run(card())
    for frame in range(500):
        run.add(Result(SIZE_WH, summary={"area_rate": 0.01}, frame=frame))
    assert [point[0] for point in run._points] == list(range(0, 500, 32))
    assert len(run.write(tmp_path)[0].read_text().splitlines()) == 501
