"""Running a trained model with other roles or settings, or for another job that it was calibrated for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from mmagri.card import JobCard, ModelCard, check_score_threshold
from mmagri.data.classes import class_key
from mmagri.data.parsing import read_json, read_yaml
from mmagri.errors import InputError
from mmagri.jobs.base import NO_ROLE, role_key
from mmagri.jobs.cutting import RobotSettings
from mmagri.jobs.registry import build_job, job_class

FITTING_SETTINGS = ("min_precision", "max_harm", "novelty_margin")


def parse_roles(pairs: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    """Read the values of `--role CLASS=ROLE`."""
    # An exact name comes last, so that it wins over one that differs in its separators.
    by_key = {role_key(name): name for name in classes} | {class_key(name): name for name in classes}
    roles = {}
    for pair in pairs:
        name, _, role = pair.rpartition("=")
        own_class = by_key.get(class_key(name)) or by_key.get(role_key(name))
        if own_class is None:
            raise InputError(
                f"--role {pair}: write CLASS=ROLE, with one of the classes {', '.join(classes)}."
            )
        roles[own_class] = role.strip()
    return roles


def with_roles(card: ModelCard, pairs: Sequence[str]) -> ModelCard:
    """Return the card with the roles that `--role` changes. The other classes keep theirs."""
    if not pairs:
        return card
    stored = dict.fromkeys(card.classes, NO_ROLE) | dict(card.roles)
    roles = job_class(card.job).assign_roles(card.classes, stored | parse_roles(pairs, card.classes))
    return replace(card, roles=tuple(roles.items()))


def with_settings(card: ModelCard, settings: Mapping[str, Any]) -> ModelCard:
    """Return the card with some of its job's settings replaced. Raises InputError if one would do nothing."""
    for key in FITTING_SETTINGS:
        if key in settings and settings[key] != getattr(build_job(card).settings, key, None):
            raise InputError(
                f"{key} only guides the training, so it cannot change a trained model. Use `mmagri refit`, "
                f"--score-threshold or refuse_unfamiliar, or train with --cfg-options job.{key}=VALUE."
            )
    refuse_other_scores(card, settings)
    return replace(card, job_settings={**card.job_settings, **settings})


def with_threshold(card: ModelCard, threshold: float | None, has_stem_model: bool = False) -> ModelCard:
    """Return the card with another least score for its targets: its cuts if it gives any."""
    if threshold is None:
        return card
    check_score_threshold(threshold)
    if has_stem_model or job_class(card.job).gives_cuts:
        return replace(card, cut_threshold=threshold)
    return replace(card, score_threshold=threshold)


def refuse_other_scores(card: ModelCard, settings: Mapping[str, Any]) -> None:
    """Marked points and the rules on masks score differently, so one threshold cannot serve both."""
    stored = card.job_settings.get("method")
    if "method" in settings and (settings["method"] == "plant") != (stored == "plant"):
        raise InputError(
            f"method={settings['method']} does not suit this model, whose threshold for cuts was fitted for "
            f"{stored or 'another method'}. Train with --cfg-options job.method={settings['method']}."
        )


def read_settings_file(path: Path) -> dict[str, Any]:
    """Read YAML or JSON. A key that is given twice or left empty is refused, since a limit could lapse."""
    is_json = path.suffix.lower() == ".json"
    settings = read_json(path, _without_repeats) if is_json else read_yaml(path, _SettingsLoader)
    if not isinstance(settings, dict) or not all(isinstance(key, str) for key in settings):
        raise InputError(f"{path} holds no settings. Write one on each line, as `name: value`.")
    return settings


class _SettingsLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _without_repeats([(str(key.value), value) for key, value in node.value])
        for key, value in node.value:
            if value.value == "":
                raise ValueError(f"{key.value} has no value. To turn it off, write `null`")
        return super().construct_mapping(node, deep)


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key} is given {count} times")
    return dict(pairs)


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
