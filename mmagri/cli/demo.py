"""The commands that need no data of the user's."""

from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli import export, models, predict
from mmagri.errors import InputError


def synth(
    job: Annotated[str, typer.Argument(help="A job, such as pruning.")],
    out: Annotated[Path, typer.Option(help="A new folder for train/, val/ and test/.")],
    seed: Annotated[int, typer.Option(min=0)] = 0,
    train: Annotated[int, typer.Option(min=1, help="Scenes in train/.")] = 400,
    val: Annotated[int, typer.Option(min=1, help="Scenes in val/.")] = 40,
    test: Annotated[int, typer.Option(min=1, help="Scenes in test/.")] = 100,
    depth: Annotated[
        bool, typer.Option("--depth", help="Add depth and infrared. Fruit always has them.")
    ] = False,
) -> None:
    """Draw labelled synthetic scenes."""
    from mmagri.console import progress_bar
    from mmagri.jobs import job_class
    from mmagri.synth import write_scenes

    with progress_bar() as bar:
        task = bar.add_task("Drawing scenes", total=train + val + test)
        counts = {"train": train, "val": val, "test": test}
        scenes = job_class(job).scenes
        write_scenes(scenes, out, seed, counts=counts, on_scene=lambda: bar.advance(task), depth=depth)
    print(f"Scenes: {out}")


def demo(
    out: Annotated[
        Path | None, typer.Option(help="A new folder. By default runs/demo, numbered if taken.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="Time for training.")] = 5.0,
    scene_count: Annotated[int, typer.Option("--scenes", min=2, help="Scenes to train on.")] = 400,
) -> None:
    """Draw scenes, then train, test, export and predict on them."""
    from importlib.util import find_spec
    from itertools import count

    if find_spec("mmdeploy") is None:
        raise InputError("The demo exports its model. Install the extra for that: pip install '.[export]'")
    out = out or next(path for n in count(1) if not (path := Path(f"runs/demo{n if n > 1 else ''}")).exists())
    scenes, run, bundle = out / "scenes", out / "run", out / "bundle"
    print("1/5  Drawing synthetic greenhouse scenes", flush=True)
    synth("pruning", scenes, 0, scene_count, max(1, scene_count // 10), max(1, scene_count // 4))
    print(f"\n2/5  Training for {minutes:g} minutes", flush=True)
    models.train("pruning", [scenes], run, minutes)
    print("\n3/5  Exporting", flush=True)
    export.export(run / "best.pth", bundle, compare_on=scenes / "val")
    print("\n4/5  Testing the bundle on unseen scenes", flush=True)
    models.test(bundle, [scenes], "test", out / "test")
    print("\n5/5  Predicting", flush=True)
    predict.predict(bundle, scenes / "test", out / "predictions")
    print(
        f"\nOpen the report, {out / 'test/report.html'}, and the pictures in {out / 'predictions/pictures'}"
    )
