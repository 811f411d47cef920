"""What a robot does with instances. A job is one module here, listed in `JOBS`."""

from collections.abc import Sequence

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.errors import InputError
from mmagri.jobs.base import Job, Predictions
from mmagri.jobs.fruit import Fruit
from mmagri.jobs.impurity import Impurity
from mmagri.jobs.picking import Picking, Truss
from mmagri.jobs.pruning import Pruning
from mmagri.jobs.spraying import Spraying
from mmagri.jobs.stem import Stem

JOBS: dict[str, Job] = {
    "pruning": Pruning(),
    "picking": Picking(),
    "truss": Truss(),
    "stem": Stem(),
    "impurity": Impurity(),
    "spraying": Spraying(),
    "fruit": Fruit(),
}


def job_named(name: str | None) -> Job:
    """None gives the job of a model that only finds instances."""
    if name is None:
        return Job()
    if name not in JOBS:
        raise InputError(f"There is no job named {name!r}. This mmagri has: {', '.join(JOBS)}.")
    return JOBS[name]


def job_figures(samples: Sequence[Sample], predictions: Predictions, card: ModelCard) -> dict[str, float]:
    return job_named(card.job).figures(samples, predictions, card)
