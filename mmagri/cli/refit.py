"""`mmagri refit`."""

from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.data import Drop, Images, Labels, Rename
from mmagri.cli.models import print_summary
from mmagri.cli.options import BackendName, Model, Threads, TrustedConfig, choose_model, only_folder


def refit(
    model: Model,
    data: Annotated[list[Path], typer.Option(help="Labelled photos that the model was not trained on.")],
    out: Annotated[Path, typer.Option(help="A new checkpoint, or for a bundle a new folder.")],
    split: Annotated[str | None, typer.Option(help="By default val, or else all the photos.")] = None,
    min_precision: Annotated[
        float | None, typer.Option(help="The least expected share of right cuts.")
    ] = None,
    max_harm: Annotated[
        float | None, typer.Option(help="The greatest expected share of harmful ones.")
    ] = None,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
    config: TrustedConfig = None,
    backend: BackendName = None,
    threads: Threads = None,
) -> None:
    """Fit a model's thresholds, scores and scene limit to other photos, without training."""
    from mmagri.apis.data import DataFolder
    from mmagri.apis.refit import refit_model
    from mmagri.data.classes import ClassMap
    from mmagri.data.layout import Layout

    given = {"min_precision": min_precision, "max_harm": max_harm}
    aims = {key: value for key, value in given.items() if value is not None}
    folder = only_folder(data)
    assert folder is not None
    choice = choose_model(model, None, None, config, backend, threads)
    source = DataFolder(folder, Layout.parse(images, labels))
    print_summary(refit_model(choice, source, split, out, ClassMap.parse(rename, drop), aims), None)
    print(f"Model:  {out}")
