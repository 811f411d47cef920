from dataclasses import replace

import numpy as np

from mmagri.card import ModelCard
from mmagri.geometry.picking.peduncles import TWO_TRUSSES
from mmagri.jobs import build_job, job_class
from mmagri.jobs.variants import fit_other_jobs, for_job
from mmagri.masks import Mask
from mmagri.results import Instance


def card_for(job, classes, given=None, **settings):
    roles = tuple(job_class(job).assign_roles(classes, given or {}).items())
    return ModelCard(classes, "plant", None, {}, job, roles, {"method": "plant", **settings})


def test_each_class_plays_the_same_part_in_the_other_job():
    classes = ("stem", "lateral", "stalk", "ripe_truss", "unripe_truss", "leaf", "wire")
    pruning = card_for("pruning", classes, {"stalk": "peduncle", "leaf": "none"})
    picking = for_job(fit_other_jobs(pruning, [{"name": "picking"}], [], []), "picking")
    parts = ["main_stem", "lateral", "stem", "pick", "leave", None, "keep_out"]
    assert [dict(picking.roles).get(name) for name in classes] == parts
    assert for_job(fit_other_jobs(picking, [{"name": "pruning"}], [], []), "pruning").roles == pruning.roles


def test_a_faint_unripe_truss_keeps_its_peduncle_and_a_box_is_no_peduncle():
    job = build_job(card_for("picking", ("peduncle", "ripe_truss", "unripe_truss")))
    peduncle = Instance("peduncle", 0.9, (295, 100, 305, 200), Mask(295, 100, np.ones((100, 10), bool)))
    ripe = Instance("ripe_truss", 0.9, (320, 190, 420, 290))
    unripe = Instance("unripe_truss", 0.1, (250, 190, 350, 290))

    def kinds(*instances):
        return [target.kind for target in job.plan(list(instances), (640, 480)).targets]

    assert kinds(peduncle, ripe) == ["approach", "cut"]
    assert kinds(replace(peduncle, mask=None), ripe) == ["approach"]
    assert [x.reason for x in job.plan([peduncle, ripe, unripe], (640, 480)).skipped] == [TWO_TRUSSES]
