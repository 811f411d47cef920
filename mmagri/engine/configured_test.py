"""Testing through MMEngine's runner, with the hooks and evaluator of a config that the user names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.card import ModelCard
from mmagri.data.samples import Sample
from mmagri.engine.anchors import restore_anchors
from mmagri.engine.channels import keep_channels
from mmagri.engine.checkpoint import Checkpoint
from mmagri.engine.config import (
    adopt_loops,
    finish,
    fit_model_to_classes,
    fit_size_to_photos,
    job_of,
    override,
    preparation_of,
    read_config,
)
from mmagri.engine.restore import load_weights
from mmagri.engine.runner import AgriRunner, warnings_to_log
from mmagri.jobs.base import Predictions


def test_with_config(
    path: Path,
    options: Mapping[str, Any],
    checkpoint: Checkpoint,
    source: Path,
    samples: Sequence[Sample],
    out: Path,
) -> tuple[ModelCard, Predictions, dict[str, float]]:
    """The config also sets the input size and the job's settings. The rest of the card is the model's."""
    config = read_config(path)
    fit_model_to_classes(config, len(checkpoint.card.classes))
    adopt_loops(config, minutes=None)
    override(config, options)
    trained_at = checkpoint.card.preparation
    fit_size_to_photos(config, [(trained_at.long_side, trained_at.short_side)])
    finish(config)
    keep_channels(config, trained_at)
    restore_anchors(config, checkpoint.card, source)
    config.work_dir, config.load_from, config.resume = str(out), None, False
    _, settings = job_of(config)
    with warnings_to_log():
        runner = AgriRunner.for_samples(config, checkpoint.card.classes, {"test": samples})
        runner.card = replace(checkpoint.card, preparation=preparation_of(config), job_settings=settings)
        load_weights(runner.model, checkpoint.weights, source)
        metrics = runner.test()
    return runner.card, runner.test_loop.predictions, metrics
