"""Encoding the training photos with the model's frozen transformer, before the first step."""

import hashlib
import io
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.card import Preparation, fitted_size
from mmagri.console import say, track
from mmagri.data.capture import Capture
from mmagri.data.samples import Sample
from mmagri.datasets.guided import Encoding, GuidedView
from mmagri.files import write_bytes
from mmagri.runtime.preparation import prepare

POSES = (
    (0, False, 1.0),
    (1, False, 1.0),
    (0, True, 1.25),
    (3, True, 0.85),
    (0, True, 0.85),
    (2, False, 1.1),
    (0, False, 1.15),
    (3, False, 1.1),
)
"""Quarter turns, whether mirrored, and scale. Half are upright, as most cameras are."""
FIRST_POSE_SHARE, LATER_POSES_SHARE = 0.5, 0.4
"""Of the time budget: when encoding must have ended."""


@HOOKS.register_module()
class GuideHook(Hook):
    """Encodes every photo in the first of `POSES`, and then in more of them as time and `max_gb` allow.

    The tokens lie in the work folder until the run ends. Those in a `cache_dir` stay, for other runs to use.
    """

    priority = "ABOVE_NORMAL"

    def __init__(self, poses: int = len(POSES), max_gb: float = 8.0, cache_dir: str | None = None) -> None:
        if not 1 <= poses <= len(POSES):
            raise ValueError(f"GuideHook's `poses` is from 1 to {len(POSES)}, and not {poses}")
        self.poses, self.max_bytes, self.cache_dir = POSES[:poses], max_gb * 1e9, cache_dir

    def before_train(self, runner: Any) -> None:
        self._folder = Path(self.cache_dir or Path(runner.work_dir) / "tokens")
        dataset = runner.train_dataloader.dataset
        view = next((step for step in dataset.pipeline.transforms if isinstance(step, GuidedView)), None)
        if view is None:
            return
        self._encoder, self._preparation = runner.model.guide.encoder, runner.card.preparation
        samples = [dataset.get_data_info(index)["sample"] for index in range(len(dataset))]
        say(f"Encoding {len(samples)} photos with {self._encoder.name}.")
        budget_seconds = 60 * (runner.train_loop.state.budget_minutes or np.inf)
        stored_bytes = 0
        for pose, sample in track([(pose, x) for pose in self.poses for x in samples], "Encoding"):
            is_first = pose == POSES[0]
            deadline = runner.started + budget_seconds * (FIRST_POSE_SHARE if is_first else LATER_POSES_SHARE)
            is_over = time.monotonic() > deadline or (stored_bytes > self.max_bytes and not is_first)
            if is_over and view.encodings:
                break
            encoding = self._encode(sample, *pose)
            view.encodings.setdefault(sample.name, []).append(encoding)
            stored_bytes += encoding.path.stat().st_size
        if len(view.encodings) < len(samples):
            say(f"The time allows only {len(view.encodings)} of the photos. Give more --minutes to use all.")

    def after_train(self, runner: Any) -> None:
        barrier()
        if self.cache_dir is None and is_main_process():
            # Only what `cache_name` names, since the user may have a folder of this name too.
            for path in self._folder.glob("[0-9a-f]" * 32 + ".npy"):
                path.unlink()
            with suppress(OSError):
                self._folder.rmdir()

    @torch.no_grad()
    def _encode(self, sample: Sample, turns: int, is_mirrored: bool, scale: float) -> Encoding:
        usual = self._preparation
        sides = round(scale * usual.long_side), round(scale * usual.short_side)
        preparation = replace(usual, long_side=sides[0], short_side=sides[1])
        path = self._folder / cache_name(self._encoder, sample, preparation, turns, is_mirrored)
        if not path.exists():
            bgr = np.rot90(sample.read()[:, :: -1 if is_mirrored else 1], turns)
            batch, _ = prepare(Capture(np.ascontiguousarray(bgr)), preparation)
            tokens = self._encoder(torch.from_numpy(batch).to(next(self._encoder.parameters()).device))
            content = io.BytesIO()
            np.save(content, tokens[0].permute(1, 2, 0).half().contiguous().cpu().numpy())
            write_bytes(path, content.getvalue())
        seen_wh = fitted_size(sample.size_wh, usual.long_side, usual.short_side)
        return Encoding(path, pose_matrix(seen_wh, fitted_size(sample.size_wh, *sides), turns, is_mirrored))


def cache_name(encoder: Any, sample: Sample, preparation: Preparation, turns: int, is_mirrored: bool) -> str:
    """A file name that changes with everything that the tokens depend on."""
    weights = encoder.network.blocks[encoder.blocks[-1]].attn.proj.bias.tolist()  # tuning changes these
    facts = (encoder.name, encoder.blocks, weights, sample.checksum(), preparation, turns, is_mirrored)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32] + ".npy"


def pose_matrix(
    size_wh: tuple[int, int], scaled_wh: tuple[int, int], turns: int, is_mirrored: bool
) -> np.ndarray:
    """Return the map (2, 3) of a photo's pixels as it is scaled, mirrored, and turned as by `np.rot90`."""
    turn = cv2.getRotationMatrix2D((0, 0), 90 * turns, 1)[:, :2].round()
    linear = turn @ np.diag(np.divide(scaled_wh, size_wh) * (-1 if is_mirrored else 1, 1))
    middle, posed_middle = (np.array(size_wh) - 1) / 2, (np.abs(turn) @ scaled_wh - 1) / 2
    return np.column_stack([linear, posed_middle - linear @ middle])
