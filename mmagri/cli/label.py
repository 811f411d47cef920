"""`mmagri label`: serve the labelling page."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.data import Images, Labels
from mmagri.cli.options import TrustedConfig
from mmagri.data.problems import printable
from mmagri.errors import InputError

SAM_MODEL = "facebook/sam2.1-hiera-tiny"


def label(
    data: Annotated[Path, typer.Argument(help="A folder of photos, with or without labels, depth/ and ir/.")],
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="A class to offer. Repeatable.")
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=ROLE", help="main_stem or lateral, so that junctions are recorded."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Keep the labelme files here.", show_default="beside the photos")
    ] = None,
    images: Images = None,
    labels: Labels = None,
    model: Annotated[Path | None, typer.Option(help="A checkpoint or a bundle, to propose labels.")] = None,
    config: TrustedConfig = None,
    sam: Annotated[
        bool, typer.Option("--sam", help="Outline a fruit with one click. Needs the sam extra.")
    ] = False,
    sam_model: Annotated[
        str | None,
        typer.Option(metavar="NAME|DIR", help="Another SAM 2 model. Implies --sam.", show_default=SAM_MODEL),
    ] = None,
    depth_scale: Annotated[
        float | None,
        typer.Option(min=1e-6, max=1, help="Metres per unit of depth.", show_default="the model's, or mm"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free port.")] = 8765,
) -> None:
    """Label stalks, fruit and trusses in your browser, or review a model's proposals. Saves labelme files."""
    import mmagri
    from mmagri.data.layout import Layout
    from mmagri.labelling.dataset import Dataset
    from mmagri.labelling.server import LabelServer
    from mmagri.labelling.session import Session

    roles = _stalk_roles(role or ())
    predictor = mmagri.load(model, config=config) if model else None
    segmenter = None
    if sam or sam_model:
        from mmagri.labelling.sam import Sam

        segmenter = Sam(sam_model or SAM_MODEL)
    dataset = Dataset(data, out, Layout.parse(images, labels))
    with LabelServer(
        Session(dataset, classes or (), predictor, depth_scale, segmenter, roles), port
    ) as server:
        for note in dataset.notes:
            print(note)
        print(printable(f"{len(dataset.photos)} photo(s). Every change is saved at once, in {out or data}."))
        print(f"Open {server.url} in your browser. Ctrl-C stops.", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


def _stalk_roles(pairs: Sequence[str]) -> dict[str, str]:
    roles = {}
    for pair in pairs:
        name, _, role = (part.strip() for part in pair.rpartition("="))
        if not name or role not in ("main_stem", "lateral"):
            raise InputError(f"--role {pair}: write CLASS=main_stem or CLASS=lateral.")
        roles[name] = role
    return roles
