"""Frames in, results out. Validation, checkpoints and bundles all go through this class."""

from collections.abc import Callable

import numpy as np

from mmagri.card import ModelCard
from mmagri.errors import InputError
from mmagri.jobs import job_named
from mmagri.results import Instance, Result
from mmagri.runtime.decoding import Frame, decode
from mmagri.runtime.preparation import prepare

Network = Callable[[np.ndarray], dict[str, np.ndarray]]

SCORE_FLOOR = 0.05
"""Scoring sees instances down to this, for AP and for the choice of a threshold."""


class Predictor:
    def __init__(self, card: ModelCard, network: Network, score_threshold: float | None = None) -> None:
        self.card, self.network = card, network
        self.on_stage: Callable[[str], object] = lambda stage: None
        """Called with each stage's name as it ends."""
        self.job = job_named(card.job)
        self.job.check_settings(card.job_settings)
        self.score_threshold = card.score_threshold if score_threshold is None else score_threshold
        if not 0 <= self.score_threshold <= 1:
            raise InputError(f"The score threshold must be between 0 and 1, not {self.score_threshold}.")

    def __call__(
        self,
        bgr: np.ndarray,
        depth: np.ndarray | None = None,
        ir: np.ndarray | None = None,
        camera: object | None = None,
    ) -> Result:
        """The instances and targets in an upright uint8 BGR frame (height, width, 3).

        Models read colour alone: `depth`, `ir` and `camera` do not change the result, and `xyz` is None.
        """
        instances = self.find_instances(bgr, self.score_threshold)
        result = self.job.plan(instances, (bgr.shape[1], bgr.shape[0]), self.card)
        self.on_stage("geometry")
        return result

    def find_instances(self, bgr: np.ndarray, threshold: float = SCORE_FLOOR) -> list[Instance]:
        if not isinstance(bgr, np.ndarray) or bgr.dtype != np.uint8 or bgr.shape[2:] != (3,) or not bgr.size:
            given = f"{bgr.dtype} {bgr.shape}" if isinstance(bgr, np.ndarray) else type(bgr).__name__
            raise InputError(f"A frame must be a uint8 BGR array of shape (height, width, 3), not {given}.")
        # A frame of one colour shows nothing, yet networks guess on it, and break exact ties in any order.
        if (bgr[0] == bgr[0, 0]).all() and (bgr == bgr[0]).all():
            return []
        return self.job.inspect(self._run(self.card, self.network, bgr, threshold), bgr, self.card)

    def _run(self, card: ModelCard, network: Network, bgr: np.ndarray, threshold: float) -> list[Instance]:
        batch, input_wh = prepare(bgr, card.preparation)
        self.on_stage("preparation")
        outputs = network(batch)
        self.on_stage("network")
        instances = decode(outputs, card, Frame((bgr.shape[1], bgr.shape[0]), input_wh), threshold)
        self.on_stage("masks")
        return instances
