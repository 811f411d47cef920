"""Frames in, results out. Validation, checkpoints and bundles all go through this class."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from mmagri.card import ModelCard, check_score_threshold
from mmagri.console import track
from mmagri.data.capture import Capture
from mmagri.data.samples import Sample
from mmagri.jobs import build_job
from mmagri.jobs.pipeline import find_targets
from mmagri.results import SCORE_FLOOR, Instance, Predictions, Result
from mmagri.roles import KEEP_OUT
from mmagri.runtime.arguments import Photo, capture_photo, zip_frames
from mmagri.runtime.decoding import Frame, decode
from mmagri.runtime.preparation import prepare, require_channels
from mmagri.runtime.tiling import lay_tiles, stitch, tile_preparation

Network = Callable[[np.ndarray], dict[str, np.ndarray]]
Opened = tuple[ModelCard, Network]


class Predictor:
    def __init__(self, card: ModelCard, network: Network, score_threshold: float | None = None) -> None:
        self.card, self.network = card, network
        self.network_card = card
        """Differs from `card` where a second network follows this one."""
        self.on_stage: Callable[[str], object] = lambda stage: None
        """Called with each stage's name as it ends."""
        self.job = build_job(
            card if score_threshold is None else replace(card, cut_threshold=score_threshold)
        )
        self.score_threshold = card.score_threshold if score_threshold is None else score_threshold
        check_score_threshold(self.score_threshold)
        self.job.check_threshold(self.score_threshold)
        self.tile_px: int | None = None

    def use_tiles(self, tile_px: int) -> None:
        """Predict larger frames in overlapping squares of this side. Raises InputError for a bad size."""
        preparation = tile_preparation(self.network_card.preparation, tile_px)
        self.tile_px, self._tile_card = tile_px, replace(self.network_card, preparation=preparation)
        self.card = replace(self.card, tile_px=tile_px)
        self.job = build_job(replace(self.job.card, tile_px=tile_px))

    @overload
    def __call__(self, bgr: Photo, depth: Any = None, ir: Any = None, camera: Any = None) -> Result: ...

    @overload
    def __call__(
        self, bgr: list[Any] | tuple[Any, ...], depth: Any = None, ir: Any = None, camera: Any = None
    ) -> list[Result]: ...

    def __call__(self, bgr: Any, depth: Any = None, ir: Any = None, camera: Any = None) -> Any:
        """Find the instances and targets in an upright uint8 BGR frame (height, width, 3), or a photo's file.

        A list of frames or files gives a list of results. `depth` and `ir` are then lists as long, and
        `camera` is one for all or a list of `Camera`. Raises InputError for an unusable frame.
        """
        if not isinstance(bgr, list | tuple):
            return self._predict_photo(bgr, depth, ir, camera)
        frames = enumerate(zip_frames(bgr, depth, ir, camera))
        return [replace(self._predict_photo(*frame), frame=index) for index, frame in frames]

    def _predict_photo(self, photo: Photo, depth: Any, ir: Any, camera: Any) -> Result:
        result = self.predict(capture_photo(photo, depth, ir, camera, self.card.preparation))
        return result if isinstance(photo, np.ndarray) else replace(result, source=Path(photo).name)

    def predict(self, capture: Capture | Photo) -> Result:
        """Predict a source's `Capture`. A frame or a file gives the same as calling the model."""
        if not isinstance(capture, Capture):
            return self(capture)
        return self.find_targets(self.detect(capture), capture)

    def detect(self, capture: Capture) -> list[Instance]:
        """The first half of `predict`: the instances that the job plans from."""
        threshold, job = self.score_threshold, self.job
        keep_out = job.classes_with_role(KEEP_OUT)
        if not (job.sees_faint_instances or keep_out):
            return self.find_instances(capture, threshold)
        found = self.find_instances(capture, min(threshold, SCORE_FLOOR))
        # A keep-out object counts however low it scores.
        return [x for x in found if job.sees_faint_instances or x.score >= threshold or x.label in keep_out]

    def find_targets(self, instances: list[Instance], capture: Capture) -> Result:
        """The second half of `predict`, which may run in one thread while `detect` runs in another."""
        result = find_targets(self.job, instances, capture).without_faint(self.score_threshold)
        self.on_stage("geometry")
        return replace(result, classes=self.card.classes, draw_job=self.job.draw)

    def find_in_sample(self, sample: Sample) -> list[Instance]:
        """Down to the score floor, for scoring."""
        return self.find_instances(sample.capture(self.card.preparation))

    def find_in_samples(self, samples: Sequence[Sample]) -> Predictions:
        return [self.find_in_sample(sample) for sample in track(samples)]

    def find_instances(self, capture: Capture, threshold: float = SCORE_FLOOR) -> list[Instance]:
        require_channels(capture, self.card.preparation)
        # A blank frame shows nothing, yet networks guess on it, and break exact ties in any order.
        if capture.is_blank:
            return []
        # The job sees all that the stored threshold keeps, or a higher one would hide a truss's green fruit.
        least = min(threshold, self.card.score_threshold)
        if self.tile_px and max(capture.size_wh) > self.tile_px:
            found = self._run_tiles(capture, self.tile_px, least)
        else:
            found = self._run(self.network_card, self.network, capture, least)
        return [x for x in self.job.inspect(found, capture) if x.score >= threshold]

    def _run_tiles(self, capture: Capture, tile_px: int, threshold: float) -> list[Instance]:
        # A faint part in one tile may belong to a sure object in the next.
        faintest = min(threshold, SCORE_FLOOR)
        tiles = lay_tiles(capture.size_wh, tile_px)
        crops = (capture.crop(tile.box) for tile in tiles)
        found = [[] if x.is_blank else self._run(self._tile_card, self.network, x, faintest) for x in crops]
        instances = [instance for instance in stitch(tiles, found) if instance.score >= threshold]
        self.on_stage("masks")
        return instances

    def _run(self, card: ModelCard, network: Network, capture: Capture, threshold: float) -> list[Instance]:
        batch, input_wh = prepare(capture, card.preparation)
        self.on_stage("preparation")
        outputs = network(batch)
        self.on_stage("network")
        instances = decode(outputs, card, Frame(capture.size_wh, input_wh), threshold)
        self.on_stage("masks")
        return instances
