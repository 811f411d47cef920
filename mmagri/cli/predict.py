"""`mmagri predict`."""

from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.options import (
    BackendName,
    Model,
    SettingsFiles,
    StemModel,
    Threads,
    TrustedConfig,
    choose_model,
)
from mmagri.errors import InputError


def predict(
    model: Model,
    source: Annotated[Path, typer.Argument(help="An image, a folder of images or a video.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    score_threshold: Annotated[float | None, typer.Option(help="By default the one chosen on val.")] = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    pictures: Annotated[
        int | None,
        typer.Option(min=0, help="Draw at most so many. By default all photos, or 100 of a video."),
    ] = None,
    backend: BackendName = None,
    threads: Threads = None,
) -> None:
    """Find the targets in photos or a video; write results.jsonl and pictures."""
    from mmagri.console import progress_bar
    from mmagri.runtime.predicting import PICTURES_FOLDER, RESULTS_FILE, predict_frames
    from mmagri.runtime.sources import Video, open_source

    frames = open_source(source)
    predictor = choose_model(model, stem, settings, config, backend, threads).load(score_threshold)
    with progress_bar() as bar:
        task = bar.add_task("Predicting", total=frames.length or None)
        tally = predict_frames(predictor, frames, out, pictures, lambda: bar.advance(task))
    print(f"{tally.targets} targets in {tally.frames} {'frames' if isinstance(frames, Video) else 'photos'}.")
    print(f"Results:  {out / RESULTS_FILE}")
    if tally.pictures:
        print(f"Pictures: {out / PICTURES_FOLDER} ({tally.pictures})")
    for path in tally.files:
        print(f"Also:     {path}")
    if frames.problems:
        raise InputError("\n".join(["Not everything could be read:", *frames.problems]))
