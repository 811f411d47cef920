"""A bundle against its checkpoint: their results, and the networks' own outputs.

The outputs are compared because the results of a model that finds nothing in the sample frames always agree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.errors import InputError
from mmagri.jobs.cutting import RULES_IN_METRES
from mmagri.runtime.agreement import agreement
from mmagri.runtime.decoding import Arrays
from mmagri.runtime.predictor import Network, Opened
from mmagri.runtime.truss_and_stem import predictor_of

Frames = dict[str, Callable[[], Capture]]

TOLERANCE = 1e-3
HALF_TOLERANCE = 3e-2
"""Of an output, as a share of its scale: in float32, and in float16."""
MIN_ROWS_MATCHED = 0.9
"""Rounding can turn a close call in NMS, among rows that are mostly far below the score threshold."""
_BOX_TOLERANCE_PX = 1.0
_MIN_MASK_OVERLAP = 0.95
_ROW_OUTPUTS = {"dets", "labels", "masks"}
_TIED = 1e-5


class Recorder:
    """A network that keeps the inputs and outputs of its calls until they are taken."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._calls: list[tuple[np.ndarray, dict[str, np.ndarray]]] = []

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        self._calls.append((batch, outputs := self._network(batch)))
        return outputs

    def take(self) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
        calls, self._calls = self._calls, []
        return calls


@dataclass
class OutputComparison:
    """How two networks' outputs compare, over some frames."""

    tolerance: float
    values: int = 0
    largest_gap: float = 0.0
    """Of maps: the largest difference, over 1 plus the largest value. Probabilities count as logarithms."""
    rows: int = 0
    rows_matched: int = 0
    """Of detections, on both sides: those with a like score, class, box and mask on the other."""

    def add(self, expected: Arrays, actual: Arrays) -> None:
        if "dets" in expected:
            for ours, theirs in ((expected, actual), (actual, expected)):
                matched = _matched_rows(_real_rows(ours), _real_rows(theirs), self.tolerance)
                self.rows, self.rows_matched = self.rows + len(matched), self.rows_matched + sum(matched)
        for name in expected.keys() - _ROW_OUTPUTS:
            values = expected[name]
            pair = values, actual[name]
            gap = _gap(*map(_logarithm, pair)) if name == "probabilities" else _gap(*pair)
            self.values, self.largest_gap = self.values + values.size, max(self.largest_gap, gap)

    @property
    def problem(self) -> str | None:
        if self.largest_gap > self.tolerance:
            return f"the networks' outputs differ by {self.largest_gap:.2g} of their scale"
        if self.rows_matched < MIN_ROWS_MATCHED * self.rows:
            return f"only {self.rows_matched} of the networks' {self.rows} detections match"
        return None


def _logarithm(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-12))


def _gap(expected: np.ndarray, actual: np.ndarray) -> float:
    if expected.shape != actual.shape:
        return np.inf
    gap = np.abs(expected - actual).max() / (1 + np.abs(expected).max())
    return float(gap) if np.isfinite(gap) else np.inf


def _real_rows(outputs: Arrays) -> Arrays:
    return {name: outputs[name][0][outputs["dets"][0, :, 4] != 0] for name in outputs.keys() & _ROW_OUTPUTS}


def _matched_rows(ours: Arrays, theirs: Arrays, tolerance: float) -> list[bool]:
    scores, their_scores = (_logarithm(rows["dets"][:, 4]) for rows in (ours, theirs))
    matched = []
    for row, score in enumerate(scores):
        alike = np.abs(their_scores - score) <= tolerance * (1 - score)
        # Rows of one score come in no defined order, so either side may have kept others of them.
        if np.count_nonzero(np.abs(scores - score) < _TIED) < 2:
            alike &= theirs["labels"] == ours["labels"][row]
            alike &= np.abs(theirs["dets"][:, :4] - ours["dets"][row, :4]).max(axis=1) <= _BOX_TOLERANCE_PX
            if "masks" in ours:
                alike[alike] = [_masks_match(ours["masks"][row], mask) for mask in theirs["masks"][alike]]
        matched.append(bool(alike.any()))
    return matched


def _masks_match(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.minimum(first, second).sum() + 1 >= _MIN_MASK_OVERLAP * np.maximum(first, second).sum())


def compare(
    checkpoint: list[Opened], bundle: list[Opened], frames: Frames, outputs: OutputComparison
) -> list[dict[str, Any]]:
    """What agreed in each frame, or raises. Adds the first network's outputs to `outputs`."""
    recorders = [Recorder(models[0][1]) for models in (checkpoint, bundle)]
    original, exported = (
        predictor_of([(_giving_all_cuts(models[0][0]), recorder), *models[1:]])
        for models, recorder in zip((checkpoint, bundle), recorders, strict=True)
    )
    record = []
    for name, read in frames.items():
        capture = read()
        found = agreement(original.predict(capture), exported.predict(capture), original.score_threshold)
        if found.problems:
            raise Disagreement(f"on {name}, {found.problems[0]}")
        for (_, expected), (_, actual) in zip(*(recorder.take() for recorder in recorders), strict=True):
            outputs.add(expected, actual)
        record.append({"name": name, "size": capture.size_wh, **found.metrics})
    if outputs.problem:
        raise Disagreement(outputs.problem)
    return record


def _giving_all_cuts(card: ModelCard) -> ModelCard:
    """Rules in metres, the scene check and the cuts' threshold would leave few cuts to compare, or none."""
    settings = {key: value for key, value in card.job_settings.items() if key not in RULES_IN_METRES}
    return replace(card, job_settings=settings, novelty_limit=None, cut_threshold=0.0)


class Disagreement(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The export disagrees with the checkpoint: {cause}. No bundle was written. Run the model from "
            "its checkpoint, or try another back end."
        )
        self.cause = cause
