"""From a plant model's maps to its cuts, on a plant whose maps are drawn by hand."""

from dataclasses import replace

import numpy as np
import pytest

from mmagri.card import ModelCard, Preparation
from mmagri.errors import InputError
from mmagri.geometry import reasons
from mmagri.jobs.cutting import NO_MARKED_CUTS
from mmagri.jobs.variants import with_roles, with_settings
from mmagri.runtime.predictor import Predictor

ROLES = {
    "main_stem": "main_stem",
    "lateral": "lateral",
    "peduncle": "peduncle",
    "ripe": "pick",
    "unripe": "leave",
    "wire": "keep_out",
}
CLASSES = tuple(ROLES)
FRAME = np.random.default_rng(0).integers(0, 255, (640, 960, 3), np.uint8)
STALKS = [
    ("main_stem", (400, 0, 430, 640)),
    ("lateral", (430, 194, 600, 206)),
    ("peduncle", (300, 394, 400, 406)),
]
ON_LATERAL = "lateral", 0.8, (452, 197), (430, 200), (0, 0)
ON_PEDUNCLE = "peduncle", 0.8, (368, 400), (400, 400), (250, 440)
RIPE, UNRIPE = (200, 380, 300, 500), (20, 380, 120, 500)


def network(stalks, points, trusses):
    """`points` are (class, height, xy, junction, truss), and `trusses` (class, box, heat of each)."""
    probabilities = np.zeros((1 + len(CLASSES), 320, 480), np.float32)
    probabilities[0] = 1
    for name, (x1, y1, x2, y2) in stalks:
        probabilities[:, y1 // 2 : y2 // 2, x1 // 2 : x2 // 2] = 0
        probabilities[1 + CLASSES.index(name), y1 // 2 : y2 // 2, x1 // 2 : x2 // 2] = 1
    cells_xy = 4 * np.indices((160, 240))[::-1] + 1.5
    heatmap, offsets = np.zeros((len(CLASSES), 160, 240), np.float32), np.zeros((4, 160, 240), np.float32)
    for name, height, *points_xy in points:
        to_point, to_junction, to_truss = np.reshape(points_xy, (3, 2, 1, 1)) - cells_xy
        peak = np.exp(-(to_point**2).sum(axis=0) / 128)
        heatmap[CLASSES.index(name)] += height * peak
        offsets[:, peak > 0.1] = np.concatenate([to_junction, to_truss])[:, peak > 0.1]
    box_heatmap = np.zeros((len(CLASSES), 80, 120), np.float32)
    for _, (x1, y1, x2, y2), heats in trusses:
        box_heatmap[3:5, y1 // 8 : y2 // 8, x1 // 8 : x2 // 8] = np.reshape(heats, (2, 1, 1))
    outputs = {
        "probabilities": probabilities,
        "dets": np.array([(*box, max(heats)) for _, box, heats in trusses], np.float32).reshape(-1, 5),
        "labels": np.array([CLASSES.index(name) for name, _, _ in trusses], int),
        "box_heatmap": box_heatmap,
        "point_heatmap": heatmap,
        "point_offsets": offsets,
    }
    return lambda batch: {name: values[None] for name, values in outputs.items()}


def model(job, points, stalks=STALKS, trusses=(("ripe", RIPE, (0.9, 0)),), **settings):
    preparation = Preparation(960, 720, (0, 0, 0), (1, 1, 1), True)
    settings = {"method": "plant", **settings}
    card = ModelCard(CLASSES, "plant", preparation, {}, job, tuple(ROLES.items()), settings, marks_cuts=True)
    return Predictor(card, network(stalks, points, trusses))


def cuts(result):
    return [target for target in result.targets if target.kind == "cut"]


def test_a_lateral_near_the_frame_s_edge_scores_less():
    stalks = [*STALKS, ("lateral", (430, 34, 600, 46))]
    at_edge = "lateral", 0.8, (452, 40), (430, 40), (0, 0)
    near, far = sorted(model("pruning", [ON_LATERAL, at_edge], stalks)(FRAME).targets, key=lambda x: x.xy[1])
    assert near.score == pytest.approx(0.4 * far.score, rel=0.05)


def test_a_marked_point_becomes_a_cut_on_the_middle_of_its_lateral():
    result = model("pruning", [ON_LATERAL, ON_PEDUNCLE])(FRAME)
    (cut,) = result.targets
    assert cut.xy == pytest.approx((452, 199.5), abs=1) and cut.junction == pytest.approx(
        (430, 200), abs=0.01
    )
    assert cut.direction == pytest.approx((1, 0), abs=0.05)
    assert result.instances[cut.instance].label == "lateral"


@pytest.mark.parametrize("clearance_px", [10, 60, 140])
def test_a_stated_clearance_sets_the_stub(clearance_px):
    (cut,) = model("pruning", [ON_LATERAL], clearance_px=clearance_px)(FRAME).targets
    assert 0 <= cut.xy[0] - 430 - clearance_px <= 2


def test_a_cut_slides_clear_of_a_wire_or_is_refused():
    (cut,) = model("pruning", [ON_LATERAL], [*STALKS, ("wire", (440, 188, 458, 198))])(FRAME).targets
    assert cut.xy[0] >= 460
    result = model("pruning", [ON_LATERAL], [*STALKS, ("wire", (430, 186, 540, 198))])(FRAME)
    assert not result.targets and [x.reason for x in result.skipped] == [reasons.BLOCKED]


def test_a_peak_off_its_class_or_at_the_frames_edge_gives_no_cut():
    on_stem = "lateral", 0.9, (415, 300), (400, 300), (0, 0)
    result = model("pruning", [on_stem])(FRAME)
    assert not result.targets and [x.reason for x in result.skipped] == [reasons.NOT_MARKED]
    at_edge = "lateral", 0.9, (452, 6), (430, 6), (0, 0)
    result = model("pruning", [at_edge], [*STALKS, ("lateral", (430, 0, 600, 12))])(FRAME)
    assert not result.targets and reasons.AT_EDGE in [x.reason for x in result.skipped]


def test_a_lateral_that_may_be_a_peduncle_scores_less():
    (sure,) = model("pruning", [ON_LATERAL])(FRAME).targets
    (doubted,) = model("pruning", [ON_LATERAL, ("peduncle", 0.5, *ON_LATERAL[2:])])(FRAME).targets
    assert doubted.score < 0.6 * sure.score


def test_a_peduncle_is_cut_for_the_truss_that_it_leads_to_if_that_is_ripe():
    trusses = [("ripe", RIPE, (0.9, 0)), ("unripe", UNRIPE, (0, 0.9))]
    result = model("picking", [ON_LATERAL, ON_PEDUNCLE], trusses=trusses)(FRAME)
    (cut,) = cuts(result)
    assert cut.xy == pytest.approx((368, 399.5), abs=1) and cut.direction == pytest.approx((-1, 0), abs=0.05)
    assert result.instances[cut.details["truss"]].box == RIPE
    for aim_xy in ((70, 440), (800, 100)):
        assert not cuts(model("picking", [(*ON_PEDUNCLE[:4], aim_xy)], trusses=trusses)(FRAME))


def test_a_truss_that_is_nearly_unripe_lowers_the_score_of_its_cut():
    (sure,) = cuts(model("picking", [ON_PEDUNCLE])(FRAME))
    (turning,) = cuts(model("picking", [ON_PEDUNCLE], trusses=[("ripe", RIPE, (0.6, 0.5))])(FRAME))
    assert turning.score < 0.6 * sure.score


def test_each_tile_gives_the_cuts_of_its_own_core_with_the_stub_of_one_photo():
    tiled = model("pruning", [ON_LATERAL])
    tiled.use_tiles(960)
    # The tiles start at x = 0, 640 and 1280, and each shows the same plant.
    result = tiled(np.hstack([FRAME, FRAME, FRAME[:, :320]]))
    assert [cut.xy[0] for cut in result.targets] == pytest.approx([452, 1092, 1732], abs=1)
    assert [cut.junction[0] for cut in result.targets] == pytest.approx([430, 1070, 1710], abs=0.01)


def test_a_plant_model_that_marks_no_points_gives_its_instances_and_says_how_to_refit_it():
    marking = model("pruning", [ON_LATERAL], method="skeleton")
    assert marking(FRAME).targets
    result = Predictor(replace(marking.card, marks_cuts=False), marking.network)(FRAME)
    assert result.instances and not result.targets and result.refused == NO_MARKED_CUTS


def test_a_lateral_without_a_mark_keeps_its_rank():
    stalks = [*STALKS, ("lateral", (430, 494, 600, 506))]
    (cut,) = model("pruning", [ON_LATERAL], stalks, up="top", lowest_laterals=2)(FRAME).targets
    assert cut.details["rank"] == 2
    assert not model("pruning", [ON_LATERAL], stalks, up="top", lowest_laterals=1)(FRAME).targets


def test_a_doubtful_truss_lowers_the_score_and_still_gets_its_approach():
    (sure,) = cuts(model("picking", [ON_PEDUNCLE])(FRAME))
    approach, cut = model("picking", [ON_PEDUNCLE], trusses=[("ripe", RIPE, (0.06, 0))])(FRAME).targets
    assert cut.score < 0.7 * sure.score and approach.instance == cut.details["truss"]


def test_another_method_and_a_class_that_holds_the_main_stem_are_refused():
    card = model("pruning", []).card
    with pytest.raises(InputError, match="was fitted for plant"):
        with_settings(card, {"method": "skeleton"})
    with pytest.raises(InputError, match="only a class with the role `lateral`"):
        Predictor(with_roles(card, ["lateral=branch"]), None)
