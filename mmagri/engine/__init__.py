"""Config resolution, loops, hooks and checkpoints. Importing it registers them, and all that they build."""

from mmagri import datasets, evaluation, models  # noqa: F401
from mmagri.upstream.configs import register_all

register_all(__name__)
