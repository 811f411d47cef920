from dataclasses import replace

from mmagri.card import ModelCard
from mmagri.jobs import build_job, job_class
from mmagri.jobs.variants import for_job, with_roles
from mmagri.scoring.cut_scorer import fit_other_jobs

CLASSES = ("stem", "lateral", "stalk", "ripe_truss", "unripe_truss", "leaf", "wire")


def plant_card():
    roles = job_class("pruning").assign_roles(CLASSES, {"stalk": "peduncle", "leaf": "none"})
    card = ModelCard(CLASSES, "plant", None, {}, "pruning", tuple(roles.items()), {"method": "plant"})
    return fit_other_jobs(card, [{"name": "picking", "method": "plant"}], [], [])


def test_each_class_plays_the_same_part_in_the_other_job():
    picking = for_job(plant_card(), "picking")
    parts = ["main_stem", "lateral", "peduncle", "pick", "leave", None, "keep_out"]
    assert [dict(picking.roles).get(name) for name in CLASSES] == parts
    assert for_job(picking, "pruning") == plant_card()


def test_the_tool_the_workspace_and_the_roles_hold_in_the_other_job():
    limits = {"tool_size_mm": (8, 20, 60), "workspace_box_m": (0, 0, 0, 1, 1, 1), "max_depth_m": 0.6}
    card = with_roles(plant_card(), ["unripe_truss=keep_out"])
    card = replace(card, job_settings=card.job_settings | limits | {"lowest_laterals": 2})
    picking = build_job(for_job(card, "picking"))
    assert picking.settings.model_dump(include=set(limits)) == limits
    assert picking.roles["unripe_truss"] == "keep_out"


def test_a_job_that_the_classes_cannot_do_is_not_offered():
    roles = (("stem", "main_stem"), ("lateral", "lateral"))
    card = ModelCard(("stem", "lateral"), "plant", None, {}, "pruning", roles)
    assert fit_other_jobs(card, [{"name": "picking"}], [], []).other_jobs == ()
