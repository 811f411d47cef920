from dataclasses import replace

import pytest

from mmagri.card import ModelCard
from mmagri.data.samples import Label
from mmagri.jobs.pruning import Pruning
from mmagri.results import Result, Target
from mmagri.scoring.counts import wilson_interval
from mmagri.scoring.cuts import PruningScorer, judge_cuts, score_cuts

ROLES = {"stem": "main_stem", "shoot": "lateral", "wire": "keep_out"}
STEM, SHOOT, LOWER_SHOOT = (100, 0, 120, 300), (120, 50, 400, 61), (120, 200, 400, 211)


def cuts(*points):
    return [Target("cut", 0, xy) for xy in points]


@pytest.mark.parametrize(
    ("xy", "verdict"),
    [
        ((135, 55), "right"),
        ((214, 55), "right"),  # 95 px from the stem's last column
        ((215, 55), "false"),
        ((135, 62), "false"),
        ((119, 55), "main_stem"),
        ((151, 55), "other"),
        ((600, 150), None),
    ],
)
def test_verdict_on_one_point(make, xy, verdict):
    others = make.label("wire", (150, 0, 153, 300)), make.label("", (500, 100, 700, 200), ignore=True)
    judged = judge_cuts(
        make.sample(make.label("stem", STEM), make.label("shoot", SHOOT), *others), cuts(xy), ROLES
    )
    given = [name for name in ("right", "false") if getattr(judged, name)]
    given += [part for _, part in judged.harmful]
    assert given == ([verdict] if verdict else [])
    assert judged.missed == ([] if verdict == "right" else [(120, 55)])


@pytest.mark.parametrize(("start", "junctions"), [(110, [(120, 55)]), (124, [(124, 55)]), (125, [])])
def test_labels_may_overlap_or_leave_a_small_gap(make, start, junctions):
    sample = make.sample(make.label("stem", STEM), make.label("shoot", (start, 50, 400, 61)))
    assert judge_cuts(sample, [], ROLES).missed == junctions


def test_fused_laterals_have_a_point_per_contact_each_credited_once(make):
    sample = make.sample(
        make.label("stem", STEM), make.label("shoot", SHOOT, LOWER_SHOOT, (390, 50, 400, 211))
    )
    judged = judge_cuts(sample, cuts((160, 55), (135, 55)), ROLES)
    assert (judged.right, judged.false) == (cuts((135, 55)), cuts((160, 55)))
    assert (judged.missed, judged.distances) == ([(120, 205)], [15])


def test_a_hidden_junction_counts_and_belongs_to_its_own_stem(make):
    sample = make.sample(
        make.label("stem", (410, 0, 430, 300)),
        make.label("stem", (100, 0, 120, 30), (100, 90, 120, 300)),
        make.label("shoot", (150, 50, 400, 61), junction_xy=(120, 55)),
        make.label("shoot", LOWER_SHOOT),
    )
    assert judge_cuts(sample, cuts((160, 55)), ROLES).distances == [40]
    assert judge_cuts(sample, cuts((390, 55)), ROLES).missed == [(120, 55), (120, 205)]


def test_roles_of_a_single_class_are_inferred(make):
    sample = make.sample(make.label("branch", STEM), make.label("branch", (120, 50, 260, 61)))
    judged = judge_cuts(sample, cuts((135, 55), (110, 150)), {"branch": "branch"})
    assert (judged.right, judged.harmful) == (cuts((135, 55)), [(*cuts((110, 150)), "main_stem")])


def test_figures_by_hand(make):
    labels = make.label("stem", STEM), make.label("shoot", SHOOT), make.label("shoot", LOWER_SHOOT)
    samples = [make.sample(*labels, condition=tag) for tag in ("sunny", "cloudy")]
    figures = score_cuts(
        samples, [cuts((130, 55), (140, 205)), cuts((180, 55), (110, 9), (9, 9))], ROLES, "rule"
    )
    expected = {
        "success": 3 / 4,
        "precision": 3 / 5,
        "f1": 6 / 9,
        "junction_distance_px": 20,
        "on_main_stem": 1,
    }
    expected |= {"points": 5, "actual": 4, "condition/sunny/success": 1, "condition/cloudy/precision": 1 / 3}
    assert {key: figures[f"rule/{key}"] for key in expected} == pytest.approx(expected)
    assert score_cuts(samples, [[], []], ROLES)["cut/junction_distance_px"] == 0


@pytest.mark.parametrize(
    ("found", "threshold"),
    [
        ([], 0.5),
        ([(0.35, (135, 55))], 0.2),
        ([(0.95, (135, 55)), (0.45, (9, 9))], 0.7),
        # A second right cut is worth one false cut, but not one on the stem.
        ([(0.95, (135, 55)), (0.35, (135, 205)), (0.35, (9, 9))], 0.2),
        ([(0.95, (135, 55)), (0.35, (135, 205)), (0.35, (110, 9))], 0.7),
    ],
)
def test_threshold_is_the_middle_of_the_best_plateau(make, found, threshold):
    sample = make.sample(
        make.label("stem", STEM), make.label("shoot", SHOOT), make.label("shoot", LOWER_SHOOT)
    )
    instances = [make.instance("shoot", score, (x, y, x + 1, y + 1)) for score, (x, y) in found]
    sizes = []

    class CutsAtCorners(Pruning):
        def plan(self, kept, size_wh):
            sizes.append(len(kept))
            return Result(size_wh, kept, cuts(*(instance.box[:2] for instance in kept)))

    card = ModelCard(tuple(ROLES), "dense", None, {}, "pruning", tuple(ROLES.items()))
    assert PruningScorer(CutsAtCorners(card)).choose_threshold([sample], [instances]) == threshold
    assert len(sizes) == len(set(sizes))


@pytest.mark.parametrize("roles", [ROLES, ROLES | {"Peduncle": "keep_out", "rachis": "keep_out"}])
@pytest.mark.parametrize("is_crowd", [False, True])
def test_harm_is_counted_by_what_it_hits_even_if_the_model_lacks_the_class(make, roles, is_crowd):
    sample = make.sample(
        make.label("wire", (0, 100, 960, 110), ignore=is_crowd),
        make.label("rachis", (280, 100, 400, 110), ignore=is_crowd),
        make.label("Peduncle", (110, 100, 300, 110), ignore=is_crowd),
        make.label("stem", STEM, ignore=is_crowd),
        make.label("shoot", (0, 90, 960, 130), ignore=True),
    )
    on_parts = [(x, 105) for x in (115, 200, 290, 310, 320, 330, 500, 510, 520, 530)]
    metrics = score_cuts([sample], [cuts(*on_parts, (500, 120))], roles)
    expected = {"on_main_stem": 1, "on_peduncle": 2, "on_rachis": 3, "on_other": 4, "on_keep_out": 9}
    expected |= {"harmful": 10, "points": 10, "false": 0, "actual": 0, "labelled_rachis": 1}
    assert {key: metrics[f"cut/{key}"] for key in expected} == expected


def test_a_box_round_a_truss_makes_no_cut_harmful(make):
    sample = make.sample(make.label("stem", STEM), make.label("shoot", SHOOT), Label("wire", (0, 0, 300, 99)))
    metrics = score_cuts([sample], [cuts((135, 55))], ROLES)
    assert [metrics[f"cut/{key}"] for key in ("right", "harmful", "labelled_other")] == [1, 0, 0]


def test_success_is_split_at_a_width_of_12_px_in_a_960_px_photo(make):
    shoots = [make.label("shoot", (120, y, 400, y + width)) for y, width in ((20, 11), (80, 12), (140, 23))]
    sample = make.sample(make.label("stem", STEM), *shoots)
    keys = [f"cut/{group}/{key}" for group in ("thin", "thick") for key in ("right", "actual", "success")]
    metrics = score_cuts([sample], [cuts((135, 85))], ROLES)
    assert [metrics[key] for key in keys] == [0, 1, 0, 1, 2, 0.5]
    metrics = score_cuts([replace(sample, size_wh=(1920, 300))], [cuts((135, 85))], ROLES)
    assert [metrics[key] for key in keys] == [1, 3, 1 / 3, 0, 0, 0]


@pytest.mark.parametrize(("hits", "trials"), [(0, 20), (16, 27), (29, 29)])
def test_the_interval_holds_the_shares_that_a_score_test_accepts(hits, trials):
    shares = [step / 10_000 for step in range(10_001)]
    accepted = [p for p in shares if (hits / trials - p) ** 2 <= 1.96**2 * p * (1 - p) / trials]
    assert wilson_interval(hits, trials) == pytest.approx((accepted[0], accepted[-1]), abs=2e-4)
    assert wilson_interval(0, 0) == (0, 1)
