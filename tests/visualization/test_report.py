import re
from html.parser import HTMLParser

import numpy as np
import pytest

from mmagri.card import ModelCard
from mmagri.data.images import write_image
from mmagri.jobs.base import Job
from mmagri.jobs.pruning import Pruning
from mmagri.results import Result, Skipped, Target
from mmagri.scoring.cuts import judge_cuts, score_cuts
from mmagri.scoring.instances import score_instances
from mmagri.scoring.merging import score_merging
from mmagri.visualization.report import Shown, write_report

SHOOT = "侧枝/<em>{{7*7}}&"
ROLES = {"stem": "main_stem", SHOOT: "lateral"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())

    def after(self, text, count):
        start = self.texts.index(text) + 1
        return self.texts[start : start + count]

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


@pytest.fixture
def report(make, tmp_path):
    """Three photos: all right; the lateral not found; everything found, but a cut on the stem."""
    boxes = {"stem": (100, 0, 120, 300), SHOOT: (120, 50, 400, 61)}
    labels = [make.label(name, box) for name, box in boxes.items()]
    found = [make.instance(name, 0.9, box) for name, box in boxes.items()]
    samples = [
        make.sample(*labels, path=tmp_path / f"{n}.png", condition="晴<em>") for n in ("好&", "miss", "harm")
    ]
    for sample in samples:
        write_image(sample.path, np.zeros((300, 960, 3), np.uint8))
    results = [
        Result(make.size_wh, found, [Target("cut", 1, (135, 55), (1, 0))]),
        Result(make.size_wh, found[:1]),
        Result(make.size_wh, found, [Target("cut", 1, (110, 55))], [Skipped("cut", 1, "<em>")]),
    ]
    predictions = [result.instances for result in results]

    def write(roles, history=()):
        metrics = score_instances(samples, predictions, list(boxes), 0.5)
        if roles:
            metrics |= score_cuts(samples, [result.targets for result in results], roles)
            metrics |= score_cuts(samples, [[], [], []], roles, "paper_rule")
            metrics |= score_merging(samples, predictions, roles, "paper")
        shown = {"title": "<em>", "facts": {"<em>": "<em>"}, "metrics": metrics, "history": history}
        job = (Pruning if roles else Job)(ModelCard(tuple(boxes), "dense", None, {}))
        photos = [
            Shown(sample, result, judge_cuts(sample, result.targets, roles) if roles else None)
            for sample, result in zip(samples, results, strict=True)
        ]
        own = {"headlines": job.headlines, "tables": job.tables(metrics), "draw": job.draw}
        write_report(tmp_path / "report.html", **shown, **own, photos=photos)
        return Page(tmp_path / "report.html")

    return write


def test_figures_stand_in_their_rows(report):
    page = report(ROLES)
    assert page.after("Cut points", 5) == ["This model's rule", "Published rule", "Success", "33.3%", "0.0%"]
    assert page.after("Median distance from the junction", 2) == ["15.0 px", "\N{EN DASH}"]
    assert page.after(SHOOT, 4) == ["3", "100.0%", "66.7%", "80.0%"]
    assert page.after("晴<em>", 4) == ["100.0%", "83.3%", "33.3%", "50.0%"]


def test_names_stay_text_and_nothing_is_fetched(report):
    page = report(ROLES)
    assert not {"em", "script", "link"} & {tag for tag, _ in page.tags}
    assert all(link.startswith(("#", "data:")) for link in page.values("href") + page.values("src"))


def test_worst_images_come_first_with_their_errors_marked(report):
    page = report(ROLES)
    assert page.values("aria-label")[-3:] == ["harm.png", "miss.png", "好&.png"]
    marks = [(a["href"], a["transform"].split(" scale")[0]) for _, a in page.tags if "transform" in a]
    missed = ("#missed", "translate(120.0 55.0)")
    assert marks == [missed, ("#harmful", "translate(110 55)"), missed]


def test_without_roles_instances_are_ranked_and_marked(report):
    page = report({})
    assert page.values("aria-label")[-3] == "miss.png"
    assert ("rect", {"class": "missed", "x": "120", "y": "50", "width": "280", "height": "11"}) in page.tags
    assert "Cut points" not in page.texts
    assert "Training loss" not in page.texts


def test_curves_survive_a_diverged_step_and_a_single_validation(report):
    history = [{"step": i, "minutes": i, "loss": loss, "lr": 0.0} for i, loss in enumerate([4, np.nan, 2])]
    page = report(ROLES, [*history, {"step": 2, "minutes": 2, "cut/f1": 0.25}])
    loss, validation = (re.findall(r"[\d.]+", points) for points in page.values("points")[:2])
    assert (loss, validation) == (["52.0", "10.0", "386.0", "90.0"], ["386.0", "130.0"])
