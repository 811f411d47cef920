import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from mmagri.apis.report import Subject, build_report
from mmagri.card import ModelCard, Preparation
from mmagri.data.images import write_image
from mmagri.jobs.pruning import Pruning
from mmagri.results import Result, Skipped, Target
from mmagri.scoring import Scorer
from mmagri.scoring.counts import wilson_interval
from mmagri.scoring.cuts import PruningScorer, score_cuts
from mmagri.scoring.instances import score_instances
from mmagri.visualization.report import write_report
from mmagri.visualization.summary import CUTS_FOR_ONE_PERCENT, Provenance
from tests.scoring.conftest import Rectangles

make = Rectangles()
SHOOT = "侧枝/<em>{{7*7}}&"
ROLES = {"stem": "main_stem", SHOOT: "lateral"}
BOXES = {"stem": (100, 0, 120, 300), SHOOT: (120, 50, 400, 61)}
LABELS = [make.label(name, box) for name, box in BOXES.items()]
ON_SHOOT, ON_STEM, ON_NOTHING = (135, 55), (110, 55), (600, 200)
PREPARATION = Preparation(1, 1, (0, 0, 0), (1, 1, 1), rgb=False)
CARD = ModelCard(tuple(BOXES), "dense", PREPARATION, {}, "pruning", tuple(ROLES.items()), cut_threshold=0.5)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)
        self.summary = self.text[self.text.index("The pruning model") : self.text.index("Worst photos")]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(" ".join(data.split()))

    def after(self, text, count, below="All metrics"):
        start = self.texts.index(text, self.texts.index(below)) + 1
        return self.texts[start : start + count]

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


class CutsAtCorners(PruningScorer):
    """Cuts at each small instance's corner and refuses the others, so that a test can put cuts anywhere."""

    def results(self, samples, predictions):
        for found in predictions:
            result = Result(make.size_wh, [x for x in found if x.score >= self.card.cut_threshold])
            for index, instance in enumerate(result.instances):
                if instance.mask.area == 1:
                    result.targets.append(Target("cut", index, instance.box[:2], score=instance.score))
                else:
                    result.skipped.append(Skipped("cut", index, "too <em>short"))
            yield result


def cut(xy, score=0.9):
    return make.instance(SHOOT, score, (*xy, xy[0] + 1, xy[1] + 1))


@pytest.fixture
def report(tmp_path):
    def write(photos, scorer_type=CutsAtCorners, provenance=None, labels=LABELS, history=()):
        samples = [make.sample(*labels, path=tmp_path / f"{name}.png", condition="晴<em>") for name in photos]
        for sample in samples:
            write_image(sample.path, np.zeros((300, 960, 3), np.uint8))
        scorer, predictions = scorer_type(Pruning(CARD)), list(photos.values())
        metrics = score_instances(samples, predictions, CARD.classes, 0.5) | {
            "coco/bbox_mAP": -1.0,
            "mIoU": 70,
        }
        if scorer_type is CutsAtCorners:
            metrics |= score_cuts(samples, [x.targets for x in scorer.results(samples, predictions)], ROLES)
        subject = Subject(Path("<em>.pth"), Path("rows"), "val", provenance or Provenance())
        write_report(
            tmp_path / "report.html", build_report(subject, scorer, samples, predictions, metrics, history)
        )
        return Page(tmp_path / "report.html")

    return write


MIXED = {
    "好&": [cut(ON_SHOOT)],
    "weak": [cut(ON_SHOOT, 0.2), cut(ON_NOTHING), cut((390, 55), 0.8)],
    "refused": [make.instance(SHOOT, 0.9, BOXES[SHOOT])],
    "harm": [cut(ON_SHOOT), cut(ON_STEM, 0.6)],
}


def test_the_paragraph_gives_counts_intervals_and_the_next_step(report):
    summary = report(MIXED).summary.replace("\N{EN DASH}", "-")
    # Wilson's intervals of 2/5, 1/5 and 2/4 are 11.8-76.9%, 3.6-62.4% and 15.0-85.0%.
    assert "tested on 4 photos of rows (split: val)" in summary
    assert (
        "It made 5 cuts: 2 right (40%; interval 12-77%), 2 wrong but harmless (40%; interval 12-77%), "
        "and 1 harmful "
        "(20%; interval 4-62%): 1 on a main stem. "
        "It cut 2 of the 4 labelled places (50%; interval 15-85%)."
    ) in summary
    assert "Next: Do not let this model move a blade." in summary
    assert "A threshold of 0.61 would remove them here and keep 2 right cuts" in summary


@pytest.mark.parametrize(
    ("provenance", "caveat", "next_step"),
    [
        (Provenance(), None, "it takes 381 cuts without harm"),
        (Provenance(is_synthetic=True), "The photos are synthetic", "Label photos of your own crop"),
        (Provenance(chose_model=True), "also chose the checkpoint", "played no part in the training"),
        (Provenance(leaked=("a.png",)), "leaks from train: the model has seen 1 of", "has never seen"),
        (Provenance(is_training_split=True), "was trained on these photos", "has never seen"),
    ],
)
def test_the_paragraph_says_what_flatters_the_numbers(report, provenance, caveat, next_step):
    page = report({"a": [cut(ON_SHOOT)]}, provenance=provenance)
    assert caveat in page.summary if caveat else "mark" not in dict(page.tags)
    assert next_step in page.summary.partition("Next:")[2]


def test_so_many_cuts_bring_the_interval_under_one_percent():
    assert (
        wilson_interval(0, CUTS_FOR_ONE_PERCENT)[1] < 0.01 < wilson_interval(0, CUTS_FOR_ONE_PERCENT - 1)[1]
    )


def test_a_percentage_stands_with_its_meaning_and_its_counts(report):
    page = report(MIXED)
    meaning, *cells = page.after("Success", 3)
    assert meaning.startswith("Labelled places")
    assert cells == ["50.0%", "2 of 4 (15\N{EN DASH}85%)"]
    assert page.after("On a main stem", 2)[1] == "1"
    assert page.after(SHOOT, 5) == ["4", "16.7%", "1 of 6", "25.0%", "1 of 4"]
    assert page.after("晴<em>", 6)[:5] == ["16.7%", "1 of 6", "12.5%", "1 of 8", "50.0%"]


def test_what_could_not_be_measured_says_so(report):
    assert report(MIXED).after("On a peduncle", 3)[1:] == ["not measured", "no such label is scored"]
    page = report({"a": []}, labels=[])
    assert "It made no cut. No place to cut is labelled" in page.summary
    assert "Harm could not be measured" in page.summary
    assert page.after("Precision", 3)[1:] == ["not measured", "no cut was made"]
    assert "0.0%" not in page.texts


def test_each_threshold_has_its_counts(report):
    page = report(MIXED)
    rows = [page.after(x, 6, below="The score threshold") for x in ("0.1", "0.5 (the model's)", "0.7")]
    assert rows == [
        ["75%", "3 of 4", "50%", "3 of 6", "2", "1"],
        ["50%", "2 of 4", "40%", "2 of 5", "2", "1"],
        ["50%", "2 of 4", "50%", "2 of 4", "2", "0"],
    ]


def test_harmful_photos_come_first_and_each_mistake_is_named(report):
    page = report(MIXED)
    assert [x for x in page.values("aria-label") if x.endswith(".png")] == [
        f"{name}.png" for name in ("harm", "weak", "refused", "好&")
    ]
    panels = [attrs["id"] for _, attrs in page.tags if "popover" in attrs]
    assert page.values("popovertarget")[::2] == panels
    assert page.texts.count("Prediction") == len(panels) == 4
    assert [text for text in page.texts if re.match(r"(Harmful|Wrong|Missed) cut\b", text)] == [
        "Harmful cut on a main stem (score 0.60)",
        "Wrong cut on no labelled mask (score 0.90)",
        f"Wrong cut on {SHOOT}, but not at a place that needs one (score 0.80)",
        "Missed cut: a right one scored only 0.20",
        "Missed cut, refused: too <em>short",
    ]


def test_a_job_without_cuts_counts_and_names_objects(report):
    photos = {
        "right": [make.instance(name, 0.9, box) for name, box in BOXES.items()],
        "wrong": [
            make.instance(SHOOT, 0.8, BOXES["stem"]),
            make.instance(SHOOT, 0.7, (120, 50, 190, 61)),
            make.instance("stem", 0.6, (700, 0, 720, 300)),
            make.instance("stem", 0.1, BOXES["stem"]),
        ],
    }
    page = report(photos, Scorer)
    assert "It found 2 of the 4 labelled objects (50%" in page.summary
    assert "Of its 5 predictions, 2 matched a label (40%" in page.summary
    assert page.after("Prediction", 5, below="Close") == [
        "Missed stem: a match scored only 0.10",
        f"Missed {SHOOT}",
        f"Wrong class: {SHOOT} (score 0.80) is labelled stem",
        f"Poor outline of {SHOOT} (score 0.70): IoU 0.25, where 0.5 is needed",
        "False stem (score 0.60)",
    ]
    assert ("rect", {"x": "120", "y": "50", "width": "280", "height": "11"}) in page.tags
    assert "Harmful" not in page.text
    assert "Training loss" not in page.texts


def test_names_stay_text_and_nothing_is_fetched(report):
    page = report(MIXED, provenance=Provenance(leaked=("<em>",)))
    assert not {"em", "script", "link"} & {tag for tag, _ in page.tags}
    assert all(link.startswith(("#", "data:")) for link in page.values("href") + page.values("src"))


def test_curves_survive_a_diverged_step_and_a_single_validation(report):
    history = [{"step": i, "minutes": i, "loss": loss, "lr": 0.0} for i, loss in enumerate([4, np.nan, 2])]
    page = report({"a": []}, history=[*history, {"step": 2, "minutes": 2, "cut/f1": 0.25}])
    loss, validation = (re.findall(r"[\d.]+", points) for points in page.values("points")[2:4])
    assert (loss, validation) == (["52.0", "10.0", "386.0", "90.0"], ["386.0", "130.0"])


def test_a_job_that_measures_areas_leads_with_pixels(report):
    class Areas(Scorer):
        def main_metric(self):
            return "pixel/iou"

    # The stem is 20 x 300 px, and the shoot 280 x 11 px.
    summary = report({"a": [make.instance(SHOOT, 0.9, BOXES[SHOOT])]}, Areas).summary
    assert "Pixel IoU: 33.9% (3,080 of 9,080 px). Next: The model is weak." in summary
