"""Running a trained model with other roles, or for another job that it was calibrated for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmagri.card import JobCard, ModelCard
from mmagri.data.classes import class_key
from mmagri.errors import InputError
from mmagri.jobs.base import NO_ROLE
from mmagri.jobs.cutting import RobotSettings
from mmagri.jobs.registry import job_class


def parse_roles(pairs: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    """Read the values of `--role CLASS=ROLE`."""
    by_key = {class_key(name): name for name in classes}
    roles = {}
    for pair in pairs:
        name, _, role = pair.rpartition("=")
        if class_key(name) not in by_key:
            raise InputError(
                f"--role {pair}: write CLASS=ROLE, with one of the classes {', '.join(classes)}."
            )
        roles[by_key[class_key(name)]] = role.strip()
    return roles


def with_roles(card: ModelCard, pairs: Sequence[str]) -> ModelCard:
    """Return the card with the roles that `--role` changes. The other classes keep theirs."""
    if not pairs:
        return card
    stored = dict.fromkeys(card.classes, NO_ROLE) | dict(card.roles)
    roles = job_class(card.job).assign_roles(card.classes, stored | parse_roles(pairs, card.classes))
    return replace(card, roles=tuple(roles.items()))


def for_job(card: ModelCard, name: str | None) -> ModelCard:
    """Return the card by which the model does the job `name`. None is the one that it was trained for.

    The roles, the tool and the workspace stay. The thresholds and the job's other settings change.
    """
    if name in (None, card.job):
        return card
    others = {other.job: other for other in card.other_jobs}
    if name not in others:
        jobs = " and ".join(str(job) for job in (card.job or "no job", *others))
        raise InputError(f"--job {name}: this model was calibrated for {jobs}.")
    chosen = others.pop(name)
    chosen = replace(chosen, job_settings=chosen.job_settings | _robot_settings(card))
    return replace(card, **vars(chosen), other_jobs=(JobCard.of(card), *others.values()))


def _robot_settings(card: ModelCard) -> dict[str, Any]:
    return {key: value for key, value in card.job_settings.items() if key in RobotSettings.model_fields}
