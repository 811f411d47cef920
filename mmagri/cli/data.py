"""`mmagri check` and `mmagri convert`, and the data options that other commands share."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from mmagri.data.classes import ClassMap
from mmagri.data.problems import brief, printable

Rename = Annotated[
    list[str] | None,
    typer.Option(
        "--rename", metavar="OLD=NEW", help="Rename a class. Repeat it; the same NEW merges classes."
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option("--drop", metavar="NAME", help="Leave out a class's labels. Repeatable.")
]
Images = Annotated[
    list[Path] | None,
    typer.Option("--images", metavar="DIR", help="Read photos only from this folder. Repeatable."),
]
Labels = Annotated[
    list[Path] | None,
    typer.Option("--labels", metavar="PATH", help="Read labels only from this folder or file. Repeatable."),
]
DepthScale = Annotated[
    float | None,
    typer.Option(help="Metres per unit of depth. By default integers are millimetres, and floats metres."),
]
_Data = Annotated[
    Path, typer.Argument(help="A folder of photos with COCO, labelme, YOLO, VOC or mask labels.")
]

_SHEET_PHOTOS = 12


class Format(str, Enum):
    coco = "coco"


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def check(
    data: _Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Where to write the label sheet.", show_default="a temporary folder")
    ] = None,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
    depth_scale: DepthScale = None,
) -> None:
    """Count a data set's labels, list its problems and draw a sheet of them. Exits with 1 on errors."""
    import tempfile

    from mmagri.data import inspect_data
    from mmagri.data.channel_checks import inspect_channels
    from mmagri.data.convert import refuse_inside
    from mmagri.data.images import write_image
    from mmagri.data.layout import Layout
    from mmagri.data.summary import summarise
    from mmagri.visualization.contact_sheet import choose_samples, draw_sheet

    if out is not None:
        refuse_inside(out, data)
    with _console(stderr=True).status("Reading the labels and photos"):
        labelled = inspect_data(data, ClassMap.parse(rename, drop), layout=Layout.parse(images, labels))
        channels = inspect_channels(labelled, depth_scale=depth_scale)
        found = channels.data
        report: dict[str, Any] = {**summarise(found), "channels": channels.summary(), "sheet": None}
        if chosen := choose_samples(found, _SHEET_PHOTOS):
            sheet = (out or Path(tempfile.mkdtemp(prefix="mmagri-check-"))) / "labels.png"
            write_image(sheet, draw_sheet(found, chosen, channels.values))
            report["sheet"] = str(sheet)

    if as_json:
        typer.echo(json.dumps(report, indent=1))
    else:
        if found.splits:
            _print_counts(report)
        for problem in found.problems:
            typer.echo(problem)
        if report["sheet"]:
            typer.echo(f"Look at the labels over the photos: {printable(report['sheet'])}")
        kinds = ", ".join(f"{count} {kind}" for kind, count in report["problem_counts"].items())
        totals = ", ".join(f"{len(report[f'{level}s'])} {level}(s)" for level in ("error", "warning", "note"))
        typer.echo(f"{totals}: {kinds}." if kinds else "No problems found.")
    if report["errors"]:
        raise typer.Exit(1)


def _print_counts(report: dict[str, Any]) -> None:
    splits, sizes = report["splits"], list(report["image_sizes"])
    more = f" and {len(sizes) - 3} other size(s)" if len(sizes) > 3 else ""
    typer.echo(f"{printable(report['root'])}: {report['format']}, photos of {', '.join(sizes[:3])}{more}")
    table = Table("", caption="Sizes in pixels: median (5th to 95th percentile)", caption_justify="left")
    table.columns[0].overflow = "fold"
    for heading in (*splits, "length", "width"):
        table.add_column(printable(heading), justify="right")
    for key in ("images", "images_without_objects", "ignore_regions"):
        table.add_row(key.replace("_", " "), *(str(counts[key]) for counts in splits.values()))
    table.add_section()
    for name, spreads in report["object_sizes"].items():
        table.add_row(
            printable(name),
            *(str(counts["objects"][name]) for counts in splits.values()),
            *("{median:.0f} ({p5:.0f}-{p95:.0f})".format(**one) if one else "" for one in spreads.values()),
        )
    _console().print(table)
    for channel, found in report["channels"].items():
        values = "{median:g}{unit} ({p5:g}-{p95:g})".format(**found, unit=" m" if channel == "depth" else "")
        typer.echo(
            f"{channel}: {found['files']} file(s), {values}, {found['no_reading']:.0%} with no reading"
        )


def convert(
    data: _Data,
    out: Annotated[Path, typer.Option(help="A new folder, for DIR/<split>/annotations.json and the photos.")],
    to: Annotated[Format, typer.Option(help="The format to write.")] = Format.coco,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
) -> None:
    """Write a data set as COCO, with upright photos, for pycocotools and stock MMDetection."""
    from mmagri.data import load_data
    from mmagri.data.convert import write_coco
    from mmagri.data.layout import Layout

    console = _console(stderr=True)
    with console.status("Reading the labels and photos"):
        found = load_data(data, ClassMap.parse(rename, drop), layout=Layout.parse(images, labels))
    for line in brief(found.problems):
        typer.echo(line, err=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(f"Writing {to}", total=sum(map(len, found.splits.values())))
        write_coco(found, out, lambda: progress.advance(task))
    for split, samples in found.splits.items():
        typer.echo(printable(f"{out / split / 'annotations.json'}: {len(samples)} photo(s)"))
