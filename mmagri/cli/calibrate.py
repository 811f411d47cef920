"""`mmagri calibrate`: weighed samples to the settings file that turns an area rate into a mass rate."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from mmagri.cli.options import TrustedConfig, choose_model
from mmagri.errors import InputError

if TYPE_CHECKING:
    from mmagri.runtime.predictor import Predictor


def calibrate(
    samples: Annotated[Path, typer.Argument(help="A CSV file, with one weighed sample in each row.")],
    out: Annotated[Path, typer.Option(help="The new JSON file to write, for --settings.")],
    model: Annotated[
        Path | None,
        typer.Option(help="The impurity model to calibrate. It measures each row's photo, if there is one."),
    ] = None,
    score_threshold: Annotated[
        float | None, typer.Option(help="The one that predict will use. By default the model's own.")
    ] = None,
    config: TrustedConfig = None,
) -> None:
    """Fit the impurity's mass rate to its area rate, from weighed samples."""
    from mmagri.console import track
    from mmagri.data.weighed_samples import read_weighed_samples
    from mmagri.files import refuse_existing, write_json
    from mmagri.jobs.calibration import Calibration

    if out.suffix.lower() != ".json":
        raise InputError(f"--out {out}: a calibration is a JSON file. End its name with .json.")
    refuse_existing(out)
    if model is None and score_threshold is not None:
        raise InputError("--score-threshold is a model's. Name the model with --model.")
    rows = read_weighed_samples(samples, prefer_photos=model is not None)
    predictor = None if model is None else _load_uncalibrated(model, config, score_threshold)
    areas = [row.area_rate for row in rows if row.area_rate is not None]
    if predictor and not areas:
        for row in track(rows, "Measuring"):
            assert row.photo is not None
            areas.append(_measure(predictor, row.photo, f"{samples}, line {row.line}"))
    try:
        line = Calibration.fit(areas, [row.mass_rate for row in rows])
    except ValueError as error:
        raise InputError(f"{samples}: {error}.") from error
    if predictor:
        line = replace(line, weights_id=predictor.card.weights_id, score_threshold=predictor.score_threshold)
    write_json(out, {"calibration": line.to_json()})
    print(f"Mass rate = {line.slope:.4g} x area rate {line.intercept:+.3%}, from {line.samples} samples.")
    print(f"Mean error on a held-out sample: {100 * line.held_out_error:.3f} percentage points of mass.")
    print(f"It holds for area rates from {line.min_area_rate:.2%} to {line.max_area_rate:.2%}.")
    if predictor is None:
        print("It names no model. Add --model, and any other model will refuse it.")
    print(f"Use it with --settings {out}")


def _load_uncalibrated(model: Path, config: Path | None, score_threshold: float | None) -> "Predictor":
    """A bundle may hold an earlier calibration, which would refuse another threshold."""
    from mmagri.runtime.predictor import Predictor

    (card, network), *_ = choose_model(model, None, None, config).open()
    if card.job != "impurity":
        raise InputError(f"{model} is not an impurity model. Train one with `mmagri train impurity`.")
    card = replace(card, job_settings=card.job_settings | {"calibration": None})
    return Predictor(card, network, score_threshold)


def _measure(predictor: "Predictor", photo: Path, row: str) -> float:
    """Return the mean area rate of those of a sample's frames that show something."""
    from mmagri.runtime.sources import open_source

    try:
        frames = open_source(photo, predictor.card.preparation)
    except InputError as error:
        raise InputError(f"{row}: {error}") from error
    with frames:
        results = (predictor.predict(frame.capture) for frame in frames)
        rates = [result.summary["area_rate"] for result in results if not result.no_measurement]
    if frames.first_problem or not rates:
        raise InputError(f"{row}: {frames.first_problem or f'{photo} is blank.'}")
    return fmean(rates)
