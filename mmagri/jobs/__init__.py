"""What a robot does with instances. Each job is a subclass of `Job` that `register_job` gives a name."""

from mmagri.jobs import fruit, impurity, picking, pruning, spraying, stem  # noqa: F401 - they register
from mmagri.jobs.base import Job
from mmagri.jobs.registry import JOBS, build_job, job_class, register_job

__all__ = ["JOBS", "Job", "build_job", "job_class", "register_job"]
