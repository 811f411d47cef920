"""`mmagri refit`: a model's thresholds, calibrations and scene limit, fitted again to other photos."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.apis.data import DataFolder, choose_split
from mmagri.apis.load import ModelChoice
from mmagri.apis.test import Evaluation
from mmagri.card import ModelCard
from mmagri.data.classes import ClassMap
from mmagri.data.convert import refuse_inside
from mmagri.deploy.sdk import write_sdk_files
from mmagri.errors import InputError
from mmagri.files import atomic_folder, refuse_existing
from mmagri.jobs import build_job
from mmagri.runtime.bundle import copy_bundle
from mmagri.runtime.predictor import Predictor
from mmagri.scoring import build_scorer
from mmagri.scoring.cut_scorer import fit_other_jobs


def refit_model(
    choice: ModelChoice,
    data: DataFolder,
    split: str | None,
    out: Path,
    class_map: ClassMap,
    aims: Mapping[str, Any],
) -> Evaluation:
    """Write the model to `out` with its card fitted to a split, and return its evaluation there.

    The weights stay as they are. `aims` replaces `min_precision` or `max_harm`, for each of the model's jobs.
    """
    refuse_existing(out)
    refuse_inside(out, data.root)
    (card, network), *stem_model = choice.open()
    if stem_model:
        raise InputError(f"{choice.path} holds two models. Refit their checkpoints apart, and export again.")
    predictor = Predictor(replace(card, job_settings={**card.job_settings, **aims}), network)
    if reason := predictor.job.reason_against_frame([]):
        raise InputError(f"{choice.path} cannot be refitted: {reason}.")

    chosen = choose_split(data, split, card, class_map, by_default=("val",))
    if chosen.provenance.is_training_split or chosen.provenance.leaked:
        raise InputError(
            f"The split {chosen.name} has photos of train, on which a model is too sure of itself. Refit on "
            "photos that it was not trained on."
        )
    samples = chosen.samples
    predictions = predictor.find_in_samples(samples)
    other_jobs = [{"name": other.job, **other.job_settings, **aims} for other in card.other_jobs]
    fitted = build_scorer(predictor.card).fit(samples, predictions)
    fitted = fit_other_jobs(fitted, other_jobs, samples, predictions)
    fitted = replace(fitted, fitted_on=(*card.fitted_on, *(sample.checksum() for sample in samples)))
    build_job(fitted).check_threshold(fitted.score_threshold)
    metrics = build_scorer(fitted).evaluate(samples, predictions)
    _write_model(choice.path, out, fitted, metrics)
    chosen = replace(chosen, provenance=replace(chosen.provenance, chose_model=True))
    return Evaluation(out, fitted, chosen, predictions, metrics)


def _write_model(source: Path, out: Path, card: ModelCard, metrics: dict[str, float]) -> None:
    if source.is_dir():
        with atomic_folder(out) as folder:
            copy_bundle(source, folder, card)
            write_sdk_files(folder, card)
        return

    from mmagri.engine.checkpoint import Checkpoint, read_weights, write_checkpoint

    write_checkpoint(out, Checkpoint(card, read_weights(source).tensors, metrics))
