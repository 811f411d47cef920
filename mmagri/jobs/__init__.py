"""What a robot does with instances. A job is one module here, listed in `JOBS`."""

from mmagri.errors import InputError
from mmagri.jobs.base import Job
from mmagri.jobs.pruning import Pruning

JOBS: dict[str, Job] = {"pruning": Pruning()}


def job_named(name: str | None) -> Job:
    """None gives the job of a model that only finds instances."""
    if name is None:
        return Job()
    if name not in JOBS:
        raise InputError(f"There is no job named {name!r}. This mmagri has: {', '.join(JOBS)}.")
    return JOBS[name]
