"""`report.html`: one page that needs no other file, no script and no network."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import jinja2
import numpy as np

from mmagri.data.samples import Sample
from mmagri.files import write_bytes
from mmagri.results import Result
from mmagri.scoring.cut_matches import HARMFUL_CUT_WEIGHT, CutMatches
from mmagri.scoring.matching import Matches, match_instances
from mmagri.scoring.tables import Table, breakdown_tables, headline_cells
from mmagri.visualization.charts import precision_recall_charts, training_charts
from mmagri.visualization.drawing import class_colour, draw_result

_PICTURES = 9
_PICTURE_SIDE_PX = 800


@dataclass(frozen=True)
class Shown:
    """One photo as the report can show it."""

    sample: Sample
    result: Result
    cuts: CutMatches | None = None
    """Where there are verdicts, they rank and mark the picture in place of the instances."""


@dataclass(frozen=True)
class _Judged(Shown):
    matches: Matches = field(kw_only=True)

    @property
    def badness(self) -> tuple[int, int]:
        cuts = self.cuts
        cut_errors = (
            len(cuts.missed) + len(cuts.false) + HARMFUL_CUT_WEIGHT * len(cuts.harmful) if cuts else 0
        )
        return cut_errors, len(self.matches.missed) + len(self.matches.false)


def write_report(
    path: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    metrics: Mapping[str, float],
    history: Sequence[Mapping[str, float]],
    photos: Sequence[Shown],
    headlines: Mapping[str, str],
    tables: Sequence[Table],
    draw: Callable[[np.ndarray, Result], None],
) -> None:
    """`headlines`, `tables` and `draw` are the job's. Sections that have nothing to show are left out.

    Rows of `history` hold "minutes", with "loss" and "lr" or with a validation's metrics.
    """
    instances = [instance for photo in photos for instance in photo.result.instances]
    labels = [label for photo in photos for label in photo.sample.labels if not label.ignore]
    masks = all(instance.mask for instance in instances) and all(label.rle for label in labels)
    classes = sorted({instance.label for instance in instances} | {label.name for label in labels})
    judged = [
        _Judged(**vars(photo), matches=match_instances(photo.sample, photo.result.instances, masks))
        for photo in photos
    ]
    worst = sorted(judged, key=lambda image: image.badness, reverse=True)[:_PICTURES]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmagri.visualization", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        title=title,
        facts=facts,
        headlines=headline_cells(metrics, headlines),
        job_tables=tables,
        breakdown_tables=breakdown_tables(metrics, headlines),
        charts=training_charts(history) + precision_recall_charts([image.matches for image in judged]),
        pictures=[(image, _jpeg_base64(image, classes, draw)) for image in worst],
        image_count=len(photos),
        by_cuts=any(photo.cuts for photo in photos),
        class_colours={name: bytes(class_colour(name, classes)[::-1]).hex() for name in classes},
    )
    # A file name that is not valid UTF-8 reaches Python as lone surrogates.
    write_bytes(path, page.encode(errors="replace"))


def _jpeg_base64(image: _Judged, classes: Sequence[str], draw: Callable[[np.ndarray, Result], None]) -> str:
    picture = draw_result(image.sample.read(), replace(image.result, classes=tuple(classes)))
    draw(picture, image.result)
    shrink = min(_PICTURE_SIDE_PX / max(picture.shape[:2]), 1)
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()).decode()
