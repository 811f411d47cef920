from dataclasses import replace

import numpy as np
import pytest

from mmagri.card import ModelCard, Preparation
from mmagri.errors import InputError
from mmagri.geometry import reasons
from mmagri.jobs.pruning import Pruning
from mmagri.masks import Mask, SoftMask
from mmagri.results import Instance


@pytest.mark.parametrize(
    ("classes", "given", "roles"),
    [
        (["Main Stem", "side-shoot", "leaf", "wire"], {}, ["main_stem", "lateral", "keep_out", "keep_out"]),
        (["anything"], {}, ["branch"]),
        (
            ["1", "2", "wire"],
            {"1": "lateral", "2": "main_stem", "wire": "none"},
            ["lateral", "main_stem", None],
        ),
    ],
)
def test_roles_come_from_the_user_or_the_names(classes, given, roles):
    assigned = Pruning.assign_roles(classes, given)
    assert [assigned.get(name) for name in classes] == roles


@pytest.mark.parametrize("classes", [["1", "2"], ["lateral"], ["main_stem", "leaf"]])
def test_classes_that_do_not_tell_stem_from_lateral_are_refused(classes):
    with pytest.raises(InputError, match="--role"):
        Pruning.assign_roles(classes, {})


def bar(label, x1, y1, x2, y2, score=1.0):
    return Instance(label, score, (x1, y1, x2, y2), Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)))


STEM, LATERAL = bar("main_stem", 200, 0, 230, 480), bar("lateral", 230, 200, 400, 212)


def plan(instances, given=None, **settings):
    classes = tuple(dict.fromkeys(["main_stem", "lateral", *(instance.label for instance in instances)]))
    roles = tuple(Pruning.assign_roles(classes, given or {}).items())
    preparation = Preparation(640, 480, (0, 0, 0), (1, 1, 1), True)
    return Pruning(ModelCard(classes, "dense", preparation, {}, "pruning", roles, settings)).plan(
        instances, (640, 480)
    )


def outcome(result):
    return [target.instance for target in result.targets], [refusal.reason for refusal in result.skipped]


@pytest.mark.parametrize(
    ("name", "score"),
    [("twine", 1.0), ("twine", 0.06), ("peduncle", 0.06), ("truss", 0.06), ("main_stem", 0.06)],
)
def test_every_other_class_is_kept_out_of_however_faint(name, score):
    assert outcome(plan([STEM, LATERAL])) == ([1], [])
    assert outcome(plan([STEM, LATERAL, bar(name, 232, 150, 330, 202, score)])) == ([], [reasons.BLOCKED])


def test_a_class_plays_no_part_only_if_the_user_says_so():
    plant = [bar("leaf", 220, 170, 400, 240), STEM, LATERAL]
    assert outcome(plan(plant)) == ([], [reasons.BLOCKED])
    assert outcome(plan(plant, {"leaf": "none"})) == ([2], [])


@pytest.mark.parametrize(("name", "is_cut"), [("hand", False), ("ripe_truss", True)])
def test_a_box_is_kept_out_of_unless_it_is_a_truss(name, is_cut):
    assert bool(plan([Instance(name, 0.9, (220, 100, 400, 300)), STEM, LATERAL]).targets) == is_cut


def test_a_faint_lateral_is_not_cut_and_a_faint_second_guess_does_not_block():
    assert outcome(plan([STEM, replace(LATERAL, score=0.3)])) == ([], [])
    assert outcome(plan([STEM, LATERAL, replace(LATERAL, label="main_stem", score=0.1)])) == ([1], [])


def test_the_papers_rule_gives_no_cut_on_a_main_stem():
    crossing = bar("main_stem", 236, 0, 250, 480, score=0.1)
    assert outcome(plan([STEM, LATERAL], method="paper")) == ([1], [])
    assert outcome(plan([STEM, LATERAL, crossing], method="paper")) == ([], [reasons.ON_OBSTACLE])


def test_a_cut_scores_by_the_lateral_at_the_cut_and_the_stem_at_the_junction():
    stem = replace(STEM, soft_mask=SoftMask(np.array([[0.5]]), STEM.box))
    along = np.array([[0.8] * 5 + [0.1] * 5])
    (cut,) = plan([stem, replace(LATERAL, soft_mask=SoftMask(along, LATERAL.box))]).targets
    assert cut.score == pytest.approx(0.8**3 * 0.5)
