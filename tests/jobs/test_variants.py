from dataclasses import replace
from pathlib import Path

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.samples import Label, Sample
from mmagri.geometry.picking.peduncles import TWO_TRUSSES
from mmagri.jobs import build_job, job_class
from mmagri.jobs.variants import fit_other_jobs, for_job, with_roles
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


def test_the_picking_threshold_also_keeps_unripe_trusses_cuts_off_the_main_stem():
    job = build_job(card_for("picking", ("main_stem", "peduncle", "ripe_truss", "unripe_truss")))
    ripe_box, size_wh = (50, 190, 150, 290), (640, 480)
    stalks = [Mask(x, 100, np.ones((100, 10), bool)) for x in (95, 395)]
    labels = (
        Label("peduncle", stalks[0].box_xyxy, stalks[0].to_rle(size_wh), truss_box_xyxy=ripe_box),
        Label("ripe_truss", ripe_box),
        Label("main_stem", stalks[1].box_xyxy, stalks[1].to_rle(size_wh)),
    )
    found = [Instance("peduncle", 0.9, mask.box_xyxy, mask) for mask in stalks]
    found += [Instance("ripe_truss", 0.8, ripe_box), Instance("unripe_truss", 0.9, (350, 190, 450, 290))]
    samples = [Sample("a", Path("a.jpg"), size_wh, labels)]
    card = with_roles(job.fit(samples, [found]), ["unripe_truss=pick"])
    (lenient,) = build_job(replace(card, cut_threshold=0.0)).match_all(samples, [found])
    (fitted,) = build_job(card).match_all(samples, [found])
    assert (len(lenient.harmful), len(fitted.harmful)) == (1, 0)
