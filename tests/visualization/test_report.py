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
from mmagri.scoring.cuts import PruningScorer, score_cuts
from mmagri.scoring.instances import score_instances
from mmagri.scoring.verdict import Provenance
from mmagri.visualization.report import write_report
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
        self.verdict = next(x for x in self.texts if x.startswith(("Ready", "Not ready")))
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
        "It made 5 cuts: 2 right (40%; interval 12-77%), 2 wrong (40%; interval 12-77%), "
        "and 1 harmful "
        "(20%; interval 4-62%): 1 on a main stem. "
        "It cut 2 of the 4 labelled places (50%; interval 15-85%)."
    ) in summary
    assert "Next: Do not let this model move a blade." in summary
    # Wilson's interval for 1 of 563 ends at 0.9992%, and for 1 of 562 at 1.001%.
    assert "It would take 558 more cuts without harm to show that under 1% are harmful." in summary


def many(right, wrong=0, harmful=0):
    """So many photos with one cut of each kind."""
    cuts = [ON_SHOOT] * right + [ON_NOTHING] * wrong + [ON_STEM] * harmful
    return {str(number): [cut(xy)] for number, xy in enumerate(cuts)}


def test_enough_right_cuts_on_new_photos_are_ready(report):
    # Wilson's interval for 0 of 73 ends at 4.999%.
    assert report(many(73)).verdict == "Ready for a supervised trial."
    assert report(many(72)).verdict.startswith("Not ready: 72 cuts are too few to rule out harm")


@pytest.mark.parametrize(
    ("provenance", "caveat", "next_step"),
    [
        (Provenance(is_synthetic=True), "The photos are synthetic", "Label photos of your own crop"),
        (Provenance(chose_model=True), "also chose the checkpoint", "played no part in the training"),
        (Provenance(leaked=("a.png",)), "leaks from train: the model has seen 1 of", "has never seen"),
        (Provenance(is_training_split=True), "was trained on these photos", "has never seen"),
    ],
)
def test_photos_that_flatter_a_model_never_show_it_ready(report, provenance, caveat, next_step):
    page = report(many(73), provenance=provenance)
    assert page.verdict.startswith("Not ready")
    assert caveat in page.summary
    assert next_step in page.summary.partition("Next:")[2]


def test_wrong_cuts_may_be_harmful_where_only_main_stems_are_labelled(report):
    page = report(many(59, wrong=41))
    assert "the labels cannot show whether its 41 wrong cuts are harmful" in page.verdict
    assert "its precision is 59.0%, under the bar of 80%" in page.verdict
    assert "harmless" not in page.summary

    with_peduncle = [*LABELS, make.label("peduncle", (700, 0, 720, 50))]
    assert report(many(95, wrong=5)).verdict.startswith("Not ready")
    assert report(many(95, wrong=5), labels=with_peduncle).verdict.startswith("Ready")


def test_a_silent_model_is_not_ready_and_its_harm_under_the_threshold_is_named(report):
    page = report({"a": [cut(ON_STEM, 0.3), cut(ON_SHOOT, 0.2)]})
    assert page.verdict.startswith("Not ready: it made no cut, and 1 of the 2 cuts under its threshold are")


def test_refused_photos_lead(report):
    class RefusesAll(CutsAtCorners):
        def results(self, samples, predictions):
            return (Result(make.size_wh, refused="the scene is odd") for _ in samples)

    page = report(many(3), RefusesAll)
    assert page.verdict.startswith("Not ready: it refused 3 of the 3 photos, since the scene is odd;")
    assert "Next: Fine-tune it" in page.summary


def test_a_class_without_labels_is_not_ready(report):
    assert "no stem is labelled" in report(many(1), labels=LABELS[1:]).verdict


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


def test_each_precision_has_its_lowest_threshold(report):
    # From the top: 10 right cuts, a harmful one, 8 right, 3 wrong. So 18 of 21 is the last over 85%.
    places = [ON_SHOOT] * 10 + [ON_STEM] + [ON_SHOOT] * 8 + [ON_NOTHING] * 3
    page = report({str(rank): [cut(xy, 0.9005 - rank / 32)] for rank, xy in enumerate(places)})
    rows = [page.after(f"For {x}% precision", 7, below="The score threshold") for x in (85, 90, 99)]
    assert rows == [
        ["0.275", "81.8%", "18 of 22", "85.7%", "18 of 21", "2", "1"],
        ["0.306", "81.8%", "18 of 22", "90.0%", "18 of 20", "1", "1"],
        ["0.619", "45.5%", "10 of 22", "100.0%", "10 of 10", "0", "0"],
    ]
    assert report(MIXED).after("For 85% precision", 1, below="The score threshold") == ["not reached"]


def test_the_published_rule_s_column_says_whose_cuts_it_shows(report):
    assert "The robot gets only the cuts of the first column." in report(MIXED).text


def test_harm_and_the_named_mistakes_are_on_paper_and_on_a_phone(report, browser, tmp_path):
    from pypdf import PdfReader

    report(MIXED)
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = " ".join(" ".join(x.extract_text() for x in PdfReader(tmp_path / "report.pdf").pages).split())
    mistake = "Harmful cut on a main stem (score 0.60)"
    for text in ("1 of its 5 cuts is harmful", mistake, "Missed cut, refused", "Labels", "Labelled place"):
        assert text in printed

    def right_edge(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"]

    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert right_edge(page.locator(".thresholds td.alarm").first) <= 390
    small = page.locator(".photo > svg").first
    small.click()
    assert right_edge(page.get_by_text(mistake)) <= 390
    assert page.locator("#photo-1 figure svg").first.bounding_box()["width"] >= small.bounding_box()["width"]
    page.close()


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
    page = report({"a": [make.instance(SHOOT, 0.9, BOXES[SHOOT])]}, Areas)
    assert "Pixel IoU: 33.9% (3,080 of 9,080 px)." in page.summary
    assert page.verdict.startswith("Not ready: its recall is 33.9%, under the bar of 70%")
