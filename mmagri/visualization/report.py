"""`report.html`: one page that needs no other file, no script and no network."""

import base64
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import jinja2
import numpy as np

from mmagri.data.samples import Label, Sample
from mmagri.files import write_bytes
from mmagri.results import Result
from mmagri.results.drawing import class_colour, draw_shape, draw_shapes
from mmagri.scoring.comparison import Comparison
from mmagri.scoring.outcomes import OutcomeCounts
from mmagri.scoring.tables import NOT_MEASURED, Cell, Table
from mmagri.scoring.verdict import Verdict
from mmagri.visualization.charts import Chart
from mmagri.visualization.mistakes import Mistake

WORST_PHOTOS = 9
MOST_PHOTOS = 24
"""Photos with a harmful cut are shown beyond the worst nine, up to this many."""
_PICTURE_SIDE_PX = 900
CROWD = (120, 120, 120)

DrawJob = Callable[[np.ndarray, Result], None]


@dataclass(frozen=True)
class ScoredPhoto:
    sample: Sample
    result: Result
    mistakes: list[Mistake]
    places_xy: Sequence[tuple[float, float]] = ()
    """The labelled places to cut."""

    @property
    def counts(self) -> Counter[str]:
        """How many mistakes there are of each kind."""
        return Counter(mistake.kind for mistake in self.mistakes)


@dataclass(frozen=True)
class ThresholdRow:
    title: str
    threshold: float | None = None
    """None where no threshold gives what the title asks."""
    counts: OutcomeCounts | None = None


@dataclass(frozen=True)
class Rival:
    """Another model on the same photos."""

    name: str
    comparison: Comparison
    unit: str
    photos: Sequence[ScoredPhoto]


@dataclass(frozen=True)
class Report:
    """What the page shows, from top to bottom. A section that has nothing to show is left out."""

    title: str
    verdict: Verdict
    summary: str
    caveats: str
    headlines: Mapping[str, Cell]
    photos: Sequence[ScoredPhoto]
    draw_job: DrawJob
    """Adds the job's own marks to a picture."""
    is_cutting: bool
    shows_harm: bool
    """False where nothing is labelled that a cut could harm."""
    threshold_chart: Chart
    threshold_rows: Sequence[ThresholdRow]
    tables: Sequence[Table]
    wide_tables: Sequence[Table]
    charts: Sequence[Chart]
    facts: Mapping[str, str]
    rival: Rival | None = None


def write_report(path: Path, report: Report) -> None:
    """Write the page atomically. It embeds the worst photos."""
    worst = _worst(report.photos)
    shown = [*report.photos, *report.rival.photos] if report.rival else worst
    labelled = {label.name for photo in worst for label in photo.sample.labels if not label.ignore}
    classes = sorted(labelled | {x.label for photo in shown for x in photo.result.instances})
    colours = [(name, class_colour(name, classes)) for name in classes]
    if any(label.ignore for photo in worst for label in photo.sample.labels):
        colours.append(("crowd or ignored region", CROWD))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmagri.visualization", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        report=report,
        worst=[(photo, *_pictures(photo, classes, report.draw_job)) for photo in worst],
        differing=_differing(report, classes),
        colours=[(name, bytes(bgr[::-1]).hex()) for name, bgr in colours],
        not_measured=NOT_MEASURED,
    )
    # A file name that is not valid UTF-8 reaches Python as lone surrogates.
    write_bytes(path, page.encode(errors="replace"))


def _worst(photos: Sequence[ScoredPhoto]) -> list[ScoredPhoto]:
    ranked = sorted(photos, key=lambda photo: (photo.counts["harmful"], len(photo.mistakes)), reverse=True)
    harmed = sum(photo.counts["harmful"] > 0 for photo in photos)
    return ranked[: min(max(WORST_PHOTOS, harmed), MOST_PHOTOS)]


def _differing(report: Report, classes: Sequence[str]) -> list[list[tuple[ScoredPhoto, OutcomeCounts, str]]]:
    """Return for each photo on which the two models differ most, each model's result, counts and picture."""
    if report.rival is None:
        return []
    by_name = [{x.sample.name: x for x in photos} for photos in (report.photos, report.rival.photos)]
    return [
        [
            (photos[name], counts, _result_picture(photos[name], classes, report.draw_job))
            for photos, counts in zip(by_name, both_counts, strict=True)
        ]
        for name, both_counts in report.rival.comparison.differing_photos.items()
    ]


def _pictures(photo: ScoredPhoto, classes: Sequence[str], draw_job: DrawJob) -> tuple[str, str]:
    """Return the photo with its labels, and with the model's result, as JPEG in base64."""
    labelled = draw_labels(photo.sample.read(), photo.sample.labels, classes)
    return _jpeg_base64(labelled), _result_picture(photo, classes, draw_job)


def _result_picture(photo: ScoredPhoto, classes: Sequence[str], draw_job: DrawJob) -> str:
    picture = draw_shapes(photo.sample.read(), replace(photo.result, classes=tuple(classes)))
    draw_job(picture, photo.result)
    return _jpeg_base64(picture)


def _jpeg_base64(picture: np.ndarray) -> str:
    shrink = min(_PICTURE_SIDE_PX / max(picture.shape[:2]), 1)
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()).decode()


def draw_labels(bgr: np.ndarray, labels: Sequence[Label], classes: Collection[str]) -> np.ndarray:
    """Return a copy of the photo with its labels in the colours of `draw_shapes`, and crowds in grey."""
    picture = bgr.copy()
    for label in sorted(labels, key=lambda label: not label.ignore):
        colour = CROWD if label.ignore else class_colour(label.name, classes)
        draw_shape(picture, label.mask(), label.box_xyxy, colour)
    return picture
