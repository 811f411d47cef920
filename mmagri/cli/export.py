"""`mmagri export` and `mmagri benchmark`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.options import (
    Model,
    SettingsFiles,
    StemModel,
    TrustedConfig,
    choose_model,
)

BENCHMARK_PHOTOS = 30


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint (best.pth).")],
    out: Annotated[Path, typer.Option(help="A new folder for the bundle.")],
    compare_on: Annotated[
        Path | None, typer.Option(help="Photos of yours on which to compare the two.")
    ] = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
) -> None:
    """Turn a checkpoint into an ONNX bundle, which runs without torch."""
    from mmagri.exporting import export_bundle

    compared = export_bundle(choose_model(checkpoint, stem, settings, config), out, compare_on)
    if compared:
        print(f"The bundle agrees with the checkpoint on all {compared} instances in the sample frames.")
    else:
        print("The model found nothing in the sample frames. Use --compare-on PHOTOS to compare on your own.")
    print(f"Bundle: {out}")


def benchmark(
    model: Model,
    source: Annotated[
        Path | None, typer.Argument(help="Photos. By default, synthetic 640x480 scenes.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many frames to time.")] = 200,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
) -> None:
    """Time each stage from a frame to its targets."""
    import resource

    import numpy as np

    from mmagri.data.images import read_image
    from mmagri.data.synth import draw_photo
    from mmagri.runtime.sources import find_photos
    from mmagri.runtime.timing import stage_times

    predictor = choose_model(model, stem, settings, config).load()
    if source is None:
        images = [draw_photo(predictor.job.scenes, seed) for seed in range(min(frames, BENCHMARK_PHOTOS))]
    else:
        images = [read_image(path) for path in list(find_photos(source).values())[:BENCHMARK_PHOTOS]]
    print(f"{'ms':<12}{'median':>8}{'99%':>8}")
    for stage, times in stage_times(predictor, images, frames).items():
        print(f"{stage:<12}{np.median(times):8.1f}{np.percentile(times, 99):8.1f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory: {peak / 1e6:.0f} MB, with {len(images)} photos held")
