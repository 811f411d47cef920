"""Running a trained model with other roles, or for another job that it was calibrated for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmagri.card import JobCard, ModelCard
from mmagri.data.capture import Capture
from mmagri.data.classes import class_key
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.jobs.base import NO_ROLE, Predictions
from mmagri.jobs.registry import build_job, job_class

_SAME_PARTS = {
    "picking": {"peduncle": "stem", "branch": "keep_out"},
    "pruning": {"stem": "peduncle", "pick": "truss", "leave": "truss", "fruit": "keep_out"},
}
"""For each job, its own word for a role of the other's."""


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
    """Return the card by which the model does the job `name`. None is the one that it was trained for."""
    if name in (None, card.job):
        return card
    others = {other.job: other for other in card.other_jobs}
    if name not in others:
        jobs = " and ".join(str(job) for job in (card.job or "no job", *others))
        raise InputError(f"--job {name}: this model was calibrated for {jobs}.")
    chosen = others.pop(name)
    return replace(card, **vars(chosen), other_jobs=(JobCard.of(card), *others.values()))


def fit_other_jobs(
    card: ModelCard, jobs: Sequence[Mapping[str, Any]], samples: Sequence[Sample], predictions: Predictions
) -> ModelCard:
    """Calibrate the model for those of a config's `other_jobs` that its classes can do."""
    fitted = []
    for entry in jobs:
        settings = dict(entry)
        name = settings.pop("name")
        try:
            roles = job_class(name).assign_roles(card.classes, _carried_roles(card, name))
        except InputError:
            continue
        job = build_job(replace(card, job=name, roles=tuple(roles.items()), job_settings=settings))
        inspected = [
            job.inspect(list(found), Capture(sample.read()))
            for sample, found in zip(samples, predictions, strict=True)
        ]
        fitted.append(JobCard.of(job.fit(samples, inspected)))
    return replace(card, other_jobs=tuple(fitted))


def _carried_roles(card: ModelCard, job: str) -> dict[str, str]:
    """Names alone would not do: `stem` is a main stem to pruning, and the stalk to cut to picking."""
    roles = dict.fromkeys(card.classes, NO_ROLE)
    for name, role in card.roles:
        roles[name] = _SAME_PARTS.get(job, {}).get(role, role)
        if roles[name] == "truss":  # only its name tells whether it is ripe
            by_name = job_class(job).role_by_name(name)
            roles[name] = by_name if by_name in ("pick", "leave") else "truss"
    return roles
