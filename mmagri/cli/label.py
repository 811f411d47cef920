"""`mmagri label`: serve the labelling page."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.options import TrustedConfig
from mmagri.data.problems import printable


def label(
    data: Annotated[Path, typer.Argument(help="A folder of photos, perhaps with aligned depth/ and ir/.")],
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="A class to offer. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Keep the labelme files here.", show_default="beside the photos")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A checkpoint or a bundle, to propose labels.")] = None,
    config: TrustedConfig = None,
    depth_scale: Annotated[
        float | None,
        typer.Option(min=1e-6, max=1, help="Metres per unit of depth.", show_default="the model's, or mm"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free port.")] = 8765,
) -> None:
    """Label photos in your browser, by clicking on K-means regions. Saves labelme files."""
    import mmagri
    from mmagri.labelling.album import Album
    from mmagri.labelling.server import LabelServer
    from mmagri.labelling.session import Session

    predictor = mmagri.load(model, config=config) if model else None
    album = Album(data, out)
    with LabelServer(Session(album, classes or (), predictor, depth_scale), port) as server:
        for note in album.notes:
            print(note)
        print(printable(f"{len(album.photos)} photo(s). Every change is saved at once, in {out or data}."))
        print(f"Open {server.url} in your browser. Ctrl-C stops.", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
