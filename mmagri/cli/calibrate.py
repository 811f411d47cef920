"""`mmagri calibrate`: weighed samples to the settings file that turns an area rate into a mass rate."""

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
    out: Annotated[Path, typer.Option(help="The JSON file to write, for --settings.")],
    model: Annotated[
        Path | None, typer.Option(help="An impurity model, to measure the area in each row's photo.")
    ] = None,
    config: TrustedConfig = None,
) -> None:
    """Fit the impurity's mass rate to its area rate, from weighed samples."""
    from mmagri.console import track
    from mmagri.data.weighings import read_weighings
    from mmagri.files import write_json
    from mmagri.jobs.calibration import Calibration
    from mmagri.jobs.settings import read_settings_file

    if out.suffix.lower() != ".json":
        raise InputError(f"--out {out}: a calibration is a JSON file. End its name with .json.")
    if out.exists() and set(read_settings_file(out)) != {"calibration"}:
        raise InputError(f"{out} exists, and holds more than a calibration. Name another file.")
    weighings = read_weighings(samples, by_photo=model is not None)
    areas = [one.area_rate for one in weighings if one.area_rate is not None]
    if model is not None:
        predictor = choose_model(model, None, None, config).load()
        if predictor.card.job != "impurity":
            raise InputError(f"{model} is not an impurity model. Train one with `mmagri train impurity`.")
        areas = [
            _measure(predictor, one.photo, f"{samples}, line {one.line}")
            for one in track(weighings, "Measuring")
            if one.photo
        ]
    try:
        line = Calibration.fit(areas, [one.mass_rate for one in weighings])
    except ValueError as error:
        raise InputError(f"{samples}: {error}.") from error
    write_json(out, {"calibration": line.to_json()})
    print(f"Mass rate = {line.slope:.4g} x area rate {line.intercept:+.3%}, from {line.samples} samples.")
    print(f"Mean error on a held-out sample: {100 * line.held_out_error:.3f} percentage points of mass.")
    print(f"It holds for area rates from {line.min_area_rate:.2%} to {line.max_area_rate:.2%}.")
    print(f"Use it with --settings {out}")


def _measure(predictor: "Predictor", photo: Path, row: str) -> float:
    """The mean area rate of all of a sample's frames."""
    from mmagri.runtime.sources import open_source

    try:
        frames = open_source(photo, predictor.card.preparation)
    except InputError as error:
        raise InputError(f"{row}: {error}") from error
    with frames:
        rates = [predictor.predict(frame.capture).summary["area_rate"] for frame in frames]
    if frames.first_problem:
        raise InputError(f"{row}: {frames.first_problem}")
    return fmean(rates)
