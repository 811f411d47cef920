"""Jobs by name: mmagri's own, and those that users register from their modules."""

from collections.abc import Callable
from typing import TypeVar

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.jobs.base import Job

JobClass = TypeVar("JobClass", bound=type[Job])

JOBS: dict[str, type[Job]] = {}
_SCORER_NAMES = ("metrics", "main_metric", "choose_threshold", "headlines", "tables", "match_cuts")
"""On a job, these would never be called."""


def register_job(name: str) -> Callable[[JobClass], JobClass]:
    """Decorate a subclass of `Job` to make it the job of configs that say `job = dict(name=name)`.

    Raises ValueError if another class has that name. A module that is run again replaces its own class.
    """

    def register(job: JobClass) -> JobClass:
        taken_by = JOBS.get(name, job)
        if (taken_by.__module__, taken_by.__name__) != (job.__module__, job.__name__):
            raise ValueError(f"{taken_by.__module__} has registered a job named {name!r} already.")
        if moved := [key for key in _SCORER_NAMES if hasattr(job, key)]:
            raise ValueError(f"{job.__name__}.{moved[0]} belongs in a `Scorer`: see docs/adding-a-job.md.")
        JOBS[name] = job
        return job

    return register


def job_class(name: str | None) -> type[Job]:
    """Look a job up by name. None gives the job of a model that only finds instances."""
    if name is None:
        return Job
    if name not in JOBS:
        raise InputError(
            f"There is no job named {name!r}. The jobs are: {', '.join(sorted(JOBS))}. For a job of your "
            "own, import the module that registers it, as in `mmagri --import MODULE predict ...`."
        )
    return JOBS[name]


def build_job(card: ModelCard) -> Job:
    """Build the job that a card names. Raises `InputError` if the card's settings do not suit it."""
    return job_class(card.job)(card)
