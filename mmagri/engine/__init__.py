"""Importing this package registers all of mmagri's modules with MMEngine."""

import mmagri.datasets
import mmagri.evaluation
import mmagri.models  # noqa: F401
from mmagri.engine.loops import BudgetLoop, PredictorTestLoop, PredictorValLoop
from mmagri.engine.progress import ProgressHook
from mmagri.engine.saving import SaveHook
from mmagri.engine.schedule import ScheduleHook, TrapezoidLR
from mmagri.engine.score_hooks import CutPointHook, MaskMergeHook

__all__ = [
    "BudgetLoop",
    "CutPointHook",
    "MaskMergeHook",
    "PredictorTestLoop",
    "PredictorValLoop",
    "ProgressHook",
    "SaveHook",
    "ScheduleHook",
    "TrapezoidLR",
]
