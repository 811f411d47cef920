"""`import mmagri.registry` registers every module of mmagri, and makes `mmdet` and `mmseg` importable.

The modules are in MMEngine's root registries, where the scopes of MMDetection and MMSegmentation both find
them. Register your own in the same ones.
"""

from mmengine.registry import DATASETS, HOOKS, METRICS, MODELS, PARAM_SCHEDULERS, TASK_UTILS, TRANSFORMS

from mmagri import datasets, engine, evaluation, models  # noqa: F401 - each registers its modules
from mmagri.jobs import JOBS, register_job

__all__ = [
    "DATASETS",
    "HOOKS",
    "JOBS",
    "METRICS",
    "MODELS",
    "PARAM_SCHEDULERS",
    "TASK_UTILS",
    "TRANSFORMS",
    "register_job",
]
