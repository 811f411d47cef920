"""OpenMMLab's private attributes, under public names. An upgrade that renames one is mended here alone."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from torch import Tensor


class OpenRunner(Runner):
    """MMEngine's runner, with public forms of what a subclass has to change."""

    _log_dir: str

    def use_train_dataloader(self, settings: dict[str, Any]) -> None:
        """Replace the config's `train_dataloader`, before the training loop is built."""
        self._train_dataloader = settings

    def move_logs(self, folder: Path) -> None:
        """Log into `folder`, and remove the empty one that upstream has just made."""
        made, self._log_dir = Path(self._log_dir), str(folder)
        folder.mkdir(parents=True, exist_ok=True)
        barrier()
        with suppress(FileNotFoundError):  # another process was first
            made.rmdir()

    def init_weights(self) -> None:
        """Give the model its first weights. A subclass may override this."""
        super()._init_model_weights()

    def _init_model_weights(self) -> None:
        self.init_weights()


def skip_formatting(config: Config) -> None:
    """Make `config.pretty_text` do without YAPF, which takes a second or more each time."""
    object.__setattr__(config, "_format_python_code", False)


def current_logger() -> logging.Logger | None:
    """Return the logger of the latest runner, without making one if there is none."""
    return MMLogger.get_current_instance() if MMLogger._instance_dict else None


def mask_logits(roi_head: Any, features: Sequence[Tensor], rois: Tensor) -> Tensor:
    """Return the mask head's logits (N, classes, h, w) inside each RoI, before they are pasted."""
    return roi_head._mask_forward(features, rois)["mask_preds"]


def annotations_of(coco_metric: Any) -> Any:
    """Return the `COCO` object of a `CocoMetric`'s `ann_file`, or None if it has no such file."""
    return coco_metric._coco_api


def forget_annotations(coco_metric: Any) -> None:
    """Make a `CocoMetric` take its labels from the data samples."""
    coco_metric._coco_api = None
