"""`mmagri anchors`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from mmagri.cli.data import Drop, Images, Labels, Rename

DEFAULT_CONFIG = "mmagri::picking/dc-yolov4_cspd53-dw_1000e_truss.py"


class Distance(str, Enum):
    giou = "giou"
    iou = "iou"
    euclidean = "euclidean"


def anchors(
    data: Annotated[Path, typer.Argument(help="The folder of labelled photos.")],
    out: Annotated[Path, typer.Option(help="A new folder, for anchors.py and anchors.png.")] = Path(
        "anchors"
    ),
    config: Annotated[
        str, typer.Option(help="A config with a YOLO head or an RPN.", show_default="DC-YOLO v4")
    ] = DEFAULT_CONFIG,
    distance: Annotated[
        Distance | None, typer.Option(help="Whose anchors to write.", show_default="the config's, or giou")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The seed of the clustering's starts.")] = None,
    rename: Rename = None,
    drop: Drop = None,
    images: Images = None,
    labels: Labels = None,
    role: Annotated[list[str] | None, typer.Option(metavar="CLASS=ROLE", help="As in train.")] = None,
) -> None:
    """Cluster the training boxes into anchors; write a config that has them, and a plot."""
    from mmagri.apis.anchors import CONFIG_FILE, PLOT_FILE, compare_anchors
    from mmagri.apis.train import TrainingRequest
    from mmagri.data.classes import ClassMap
    from mmagri.data.layout import Layout
    from mmagri.geometry.anchors import RECALL_IOU

    request = TrainingRequest(
        config,
        data,
        class_map=ClassMap.parse(rename, drop),
        roles=role or (),
        layout=Layout.parse(images, labels),
    )
    found = compare_anchors(request, out, distance.value if distance else None, seed)
    print(f"{len(found.box_sizes_wh)} training boxes, at the size that the model sees them.")
    print(f"{'anchors':26}{'mean best IoU':>15}{f'recall at {RECALL_IOU}':>15}")
    for candidate in found.candidates.values():
        print(f"{candidate.title:26}{candidate.fit.mean_best_iou:15.3f}{candidate.fit.recall:15.3f}")
    print(f"{found.key} = {found.chosen.value}")
    print(f"Config: {out / CONFIG_FILE}\nPlot:   {out / PLOT_FILE}")
