from dataclasses import replace

import numpy as np
import pytest

from mmagri.card import ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.data.samples import Label, Sample
from mmagri.errors import InputError
from mmagri.jobs import JOBS, build_job
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.truss_and_stem import TrussAndStem
from mmagri.scoring import build_scorer
from mmagri.synth.picking import CLASSES, draw_scene

SIZE = (400, 400)


def card_for(job, classes, **settings):
    roles = tuple(JOBS[job].assign_roles(classes, {}).items())
    preparation = Preparation(400, 400, (0, 0, 0), (1, 1, 1), True)
    return ModelCard(tuple(classes), "dense", preparation, {}, job, roles, settings)


def bar(label, x1, y1, x2, y2):
    return Instance(label, 1.0, (x1, y1, x2, y2), Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)))


def labelled(instances):
    return Sample("a", None, SIZE, tuple(Label(x.label, x.box, x.mask.to_rle(SIZE)) for x in instances))


PLANT = [
    bar("ripe_truss", 50, 200, 150, 340),
    bar("unripe_truss", 250, 200, 350, 340),
    bar("stem", 97, 100, 104, 200),
    bar("stem", 297, 100, 304, 200),
]


@pytest.mark.parametrize(
    ("job", "classes", "roles", "unused"),
    [
        ("truss", ["green", "red"], ["leave", "pick"], []),
        ("truss", ["tomato", "truss", "Stem"], ["fruit", "truss", "peduncle"], ["Stem"]),
        ("truss", ["tomato"], ["truss"], []),
        ("stem", ["class_1"], ["peduncle"], []),
        ("stem", ["leaf", "peduncle"], [None, "peduncle"], ["leaf"]),
    ],
)
def test_each_model_learns_its_own_classes(job, classes, roles, unused):
    assigned = JOBS[job].assign_roles(classes, {})
    assert [assigned.get(name) for name in classes] == roles
    assert JOBS[job].unused_classes(classes, assigned) == unused


@pytest.mark.parametrize(
    ("job", "classes"),
    [
        ("truss", ["a", "b"]),
        ("truss", ["stem"]),
        ("stem", ["a", "b"]),
        ("picking", ["red"]),
        ("picking", ["stem", "lateral", "red"]),
    ],
)
def test_classes_that_cannot_do_the_job_are_refused(job, classes):
    with pytest.raises(InputError, match="--role"):
        JOBS[job].assign_roles(classes, {})


@pytest.mark.parametrize(
    ("classes", "role"),
    [
        (["stem", "ripe_truss"], "peduncle"),
        (["stem", "main_stem", "lateral", "ripe_truss"], "peduncle"),
        (["stem", "lateral", "peduncle", "ripe_truss"], "main_stem"),
        (["stem", "stalk", "ripe_truss"], "main_stem"),
        (["stem", "main_stem", "peduncle", "ripe_truss"], "keep_out"),
    ],
)
def test_a_class_named_stem_is_cut_only_where_it_can_be_nothing_but_the_peduncle(classes, role):
    assert JOBS["picking"].assign_roles(classes, {})["stem"] == role
    assert JOBS["picking"].assign_roles(classes, {"stem": "stem"})["stem"] == "peduncle"


@pytest.mark.parametrize("settings", [{"method": "x"}, {"clearance": 0}, {"min_red_share": 60}, {"typo": 1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        build_job(card_for("picking", CLASSES, **settings))


def test_only_the_ripe_truss_is_approached_and_cut():
    result = build_job(card_for("picking", CLASSES)).plan(PLANT, SIZE)
    approach, cut = result.targets
    assert (approach.kind, approach.instance, approach.xy) == ("approach", 0, (99.5, 269.5))
    assert (cut.kind, cut.instance, cut.details) == ("cut", 2, {"truss": 0})
    assert [(refusal.instance, refusal.reason) for refusal in result.skipped] == [(1, "not ripe")]


def test_no_stem_no_cut():
    result = build_job(card_for("picking", CLASSES)).plan(PLANT[:1], SIZE)
    assert [target.kind for target in result.targets] == ["approach"]
    assert [(refusal.kind, refusal.instance) for refusal in result.skipped] == [("cut", 0)]


def test_without_a_ripeness_class_the_red_truss_is_picked():
    photo = np.full((400, 400, 3), (40, 160, 40), np.uint8)
    photo[:, 200:] = (30, 30, 200)
    job = build_job(card_for("truss", ["truss"]))
    found = job.inspect([bar("truss", *x.box) for x in PLANT[:2]], Capture(photo))
    assert [x.details["red_share"] for x in found] == [0, 1]
    assert [target.instance for target in job.plan(found, SIZE).targets] == [1]


@pytest.mark.parametrize(
    ("cuts", "counts"),
    [
        ([((100, 150), 0)], (1, 0, 0, 0)),
        ([((100, 150), 0), ((100, 160), 0)], (1, 1, 0, 0)),
        ([((100, 150), 1)], (0, 1, 0, 1)),  # planned for another truss
        ([((120, 150), 0)], (0, 1, 0, 1)),
        ([((300, 150), 0), ((100, 250), 0)], (0, 0, 2, 1)),  # on the unripe stem, and on the fruit
    ],
)
def test_a_cut_is_right_only_on_its_own_ripe_stem(cuts, counts):
    result = Result(SIZE, PLANT, [Target("cut", 2, xy, details={"truss": truss}) for xy, truss in cuts])
    matches = build_scorer(card_for("picking", CLASSES)).matcher_for(labelled(PLANT))(result)
    assert (len(matches.right), len(matches.false), len(matches.harmful), len(matches.missed)) == counts


def test_harm_is_named_by_what_the_cut_hits():
    sample = labelled([*PLANT, bar("main_stem", 0, 110, 400, 120)])
    cuts = [Target("cut", 2, xy, details={"truss": 0}) for xy in ((100, 115), (300, 150), (100, 250))]
    matches = build_scorer(card_for("picking", CLASSES)).matcher_for(sample)(Result(SIZE, PLANT, cuts))
    assert [part for _, part in matches.harmful] == ["main_stem", "peduncle", "other"]


def test_a_truss_whose_stem_is_hidden_is_not_missed():
    sample = labelled([PLANT[0], bar("stem", 97, 190, 104, 200)])
    assert build_scorer(card_for("picking", CLASSES)).matcher_for(sample)(Result(SIZE)).actual == 0


def test_the_close_up_cuts_only_the_stem_in_the_middle():
    found = [bar("stem", 20, 100, 27, 300), bar("stem", 197, 100, 204, 300)]
    result = build_job(card_for("stem", ["stem"])).plan(found, SIZE)
    assert [(cut.instance, cut.xy) for cut in result.targets] == [(1, pytest.approx((200, 200), abs=4))]
    assert [refusal.instance for refusal in result.skipped] == [0]


def test_the_stem_model_records_its_stems_width_as_it_sees_them():
    sample = labelled([bar("stem", 100, 0, 110, 400)])
    card = card_for("stem", ["stem"])
    halved = ModelCard(**{**vars(card), "preparation": Preparation(200, 200, (0, 0, 0), (1, 1, 1), True)})
    assert build_job(halved).measure_settings([sample]) == {"stem_width_px": 5}


def test_labelled_scenes_are_picked_without_a_wrong_cut():
    scenes = [draw_scene((1, seed)) for seed in range(20)]
    samples = [Sample("a", None, (640, 480), scene.labels, scene.condition) for scene in scenes]
    found = [[Instance(x.name, 1, x.box_xyxy, x.mask()) for x in scene.labels] for scene in scenes]
    metrics = build_scorer(card_for("picking", CLASSES)).evaluate(samples, found)
    assert metrics["cut/actual"] > 15 and metrics["cut/success"] > 0.85 and metrics["cut/precision"] == 1
    assert np.array_equal(draw_scene((1, 0)).image, scenes[0].image)
    assert draw_scene(0, (200, 333)).image.shape == (333, 200, 3)


def test_the_close_up_passes_over_a_speck_but_not_over_a_stem_that_it_cannot_cut():
    other, card = bar("stem", 20, 100, 27, 300), card_for("stem", ["stem"])
    assert len(build_job(card).plan([other, bar("stem", 199, 199, 201, 201)], SIZE).targets) == 1
    assert not build_job(card).plan([other, bar("stem", 185, 185, 215, 215)], SIZE).targets


def test_a_high_threshold_does_not_hide_green_fruit_from_the_ripeness():
    photo = np.full((400, 400, 3), (40, 160, 40), np.uint8)
    photo[:200] = (30, 30, 200)
    dets = [[100, 150, 200, 300, 0.95], [110, 155, 150, 195, 0.9], [110, 210, 150, 250, 0.6]]
    outputs = {"dets": np.array([dets], np.float32), "labels": np.array([[0, 1, 1]])}
    card = replace(card_for("truss", ["truss", "tomato"]), output="boxes")
    result = Predictor(card, lambda batch: outputs, score_threshold=0.8)(photo)
    assert [x.details.get("red_share") for x in result.instances] == [0.5, None] and not result.targets


def test_the_pair_asks_a_frame_for_what_either_model_reads():
    truss = replace(card_for("truss", ["ripe_truss"]), output="boxes")
    stem = replace(card_for("stem", ["stem"]), output="semantic")
    stem = replace(stem, preparation=replace(stem.preparation, channels=("rgb", "depth"), depth_scale=1e-4))
    planes = []

    def find_truss(batch):
        planes.append(batch.shape[1])
        return {"dets": np.array([[[100, 150, 200, 300, 0.9]]], np.float32), "labels": np.array([[0]])}

    def find_stem(batch):
        planes.append(batch.shape[1])
        return {"probabilities": np.ones((1, 1, *batch.shape[2:]), np.float32)}

    pair = TrussAndStem((truss, find_truss), (stem, find_stem))
    assert (pair.card.preparation.channels, pair.card.preparation.depth_scale) == (("rgb", "depth"), 1e-4)
    pair(np.random.default_rng(0).integers(0, 255, (400, 400, 3), np.uint8), np.full(SIZE, 5000, np.uint16))
    assert planes == [3, 4]
    other = replace(truss, preparation=replace(truss.preparation, depth_scale=1e-3))
    with pytest.raises(InputError, match="one scale"):
        TrussAndStem((other, find_truss), (stem, find_stem))


@pytest.mark.parametrize(
    ("others", "cuts"),
    [
        ([bar("stem", 97, 60, 104, 135)], 1),
        ([bar("stem", 97, 40, 104, 110)], 0),
        ([bar("stem", 97, 60, 104, 135), bar("unripe_truss", 110, 190, 210, 330)], 0),
    ],
    ids=["0.65 widths above", "0.9 widths above", "a second truss as near"],
)
def test_a_stem_whose_lower_part_is_hidden_is_cut_only_where_it_is_clearly_the_trusss(others, cuts):
    result = build_job(card_for("picking", CLASSES)).plan([PLANT[0], *others], SIZE)
    assert sum(target.kind == "cut" for target in result.targets) == cuts
