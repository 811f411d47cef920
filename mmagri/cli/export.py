"""`mmagri export`, `tools/deploy.py` and `mmagri benchmark`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from mmagri.cli.data import Images, Labels
from mmagri.cli.options import (
    BackendName,
    JobName,
    Model,
    Roles,
    SettingsFiles,
    StemModel,
    Threads,
    Threshold,
    TrustedConfig,
    choose_model,
    only_folder,
)
from mmagri.errors import InputError

BENCHMARK_PHOTOS = 30

Checkpoint = Annotated[
    Path, typer.Argument(help="A checkpoint: best.pth, or with its config one of MMDetection's.")
]
Int8 = Annotated[bool, typer.Option("--int8", help="Quantise, unless that clearly loses on val.")]
Int8Data = Annotated[
    list[Path] | None, typer.Option("--data", help="For --int8: labelled photos, to calibrate and score on.")
]


def export(
    checkpoint: Checkpoint,
    out: Annotated[Path, typer.Option(help="A new folder for the bundle.")],
    compare_on: Annotated[
        Path | None, typer.Option(help="Photos on which to compare the two. By default, some of val.")
    ] = None,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    int8: Int8 = False,
    data: Int8Data = None,
    images: Images = None,
    labels: Labels = None,
    backend: Annotated[
        str,
        typer.Option(metavar="NAME", help="What to compare and score on: cpu, openvino, cuda or tensorrt."),
    ] = "cpu",
    threads: Threads = None,
    job: JobName = None,
    role: Roles = None,
    threshold: Threshold = None,
) -> None:
    """Turn a checkpoint into an ONNX bundle, which runs without torch."""
    int8_data = _int8_data(int8, data)
    choice = choose_model(checkpoint, stem, settings, config, backend, threads, job, role)
    choice = replace(choice, threshold=threshold)

    from mmagri.apis.export import export_bundle
    from mmagri.data.layout import Layout

    _summarise(export_bundle(choice, out, compare_on, int8_data, layout=Layout.parse(images, labels)), out)


def deploy(
    deploy_cfg: Annotated[Path, typer.Argument(help="A config from configs/deploy/.")],
    model_cfg: Annotated[Path, typer.Argument(help="The config that the model was trained with.")],
    checkpoint: Checkpoint,
    work_dir: Annotated[Path, typer.Option("--work-dir", "--out", help="A new folder for the bundle.")],
    img: Annotated[Path | None, typer.Argument(help="A photo or a folder to compare on.")] = None,
    device: Annotated[str, typer.Option(help="With cuda, ONNX Runtime compares on the GPU.")] = "cpu",
    dump_info: Annotated[
        bool, typer.Option("--dump-info", help="The SDK's files are always written.")
    ] = True,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    int8: Int8 = False,
    data: Int8Data = None,
    images: Images = None,
    labels: Labels = None,
    role: Roles = None,
) -> None:
    """Turn a checkpoint into an ONNX bundle, and compare the two on the deploy config's back end."""
    int8_data = _int8_data(int8, data)
    if device not in ("cpu", "cuda", "cuda:0"):
        raise InputError(f"--device {device}: use cpu or cuda. CUDA_VISIBLE_DEVICES chooses among GPUs.")

    from mmagri.apis.export import export_bundle
    from mmagri.data.layout import Layout
    from mmagri.deploy.export import backend_of, read_deploy_config

    config = read_deploy_config(deploy_cfg)
    backend = "cuda" if device != "cpu" and backend_of(config) == "cpu" else backend_of(config)
    choice = choose_model(checkpoint, stem, settings, model_cfg, backend, roles=role)
    _summarise(
        export_bundle(choice, work_dir, img, int8_data, config, Layout.parse(images, labels)), work_dir
    )


def _int8_data(int8: bool, data: list[Path] | None) -> Path | None:
    if int8 and not data:
        raise InputError("--int8 needs labelled photos to calibrate and score on. Name them with --data.")
    if data and not int8:
        raise InputError("--data goes with --int8. To compare on photos of yours, use --compare-on.")
    return only_folder(data)


def _summarise(comparison: dict[str, Any], out: Path) -> None:
    frames = comparison["frames"]
    instances, targets = (sum(frame[key] for frame in frames) for key in ("instances", "targets"))
    compared = f"{len(frames)} frames ({comparison['backend']})"
    if instances:
        print(
            f"The export agrees with the checkpoint on {compared}: in the network's outputs, {instances} "
            f"instances and {targets} targets."
        )
    else:
        print(
            f"No result was compared, since the model found nothing in {compared}. Only the network's raw "
            "outputs were compared, and those match."
        )
    if not targets:
        print("To compare more, name photos of yours with --compare-on.")
    if loss := comparison["int8"]:
        before_ms, after_ms = loss["network_ms"].values()
        print(
            f"int8 takes {loss['metric']} on val from {100 * loss['float32']:.1f}% to "
            f"{100 * loss['int8']:.1f}%, and the network from {before_ms} to {after_ms} ms on this machine."
        )
        if fast := loss.get("openvino"):
            print(f"In OpenVINO, which it prefers: {100 * fast['int8']:.1f}% and {fast['network_ms']} ms.")
    else:
        print("For a faster bundle on a CPU, try --int8 with --data.")
    print(f"Bundle: {out}")


def benchmark(
    model: Model,
    source: Annotated[
        Path | None, typer.Argument(help="Photos, a video or a bag. By default, synthetic 640x480 scenes.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, max=10**7, help="How many frames to time.")] = 200,
    stem: StemModel = None,
    settings: SettingsFiles = None,
    config: TrustedConfig = None,
    backend: BackendName = None,
    threads: Threads = None,
) -> None:
    """Time each stage from a frame to its targets."""
    import resource

    import numpy as np

    from mmagri.runtime.trial_frames import stage_times, timed_frames

    predictor = choose_model(model, stem, settings, config, backend, threads).load()
    captures = timed_frames(predictor, source, min(frames, BENCHMARK_PHOTOS))
    print(f"{'ms':<12}{'median':>8}{'99%':>8}")
    for stage, times in stage_times(predictor, captures, frames).items():
        print(f"{stage:<12}{np.median(times):8.1f}{np.percentile(times, 99):8.1f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory: {peak / 1e6:.0f} MB, with {len(captures)} frames held")
    print(f"Back end: {getattr(predictor.network, 'description', 'PyTorch')}")
