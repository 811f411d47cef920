"""`report.html`: one page that needs no other file, no script and no network."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2

from mmagri.data.samples import Sample
from mmagri.files import write_bytes
from mmagri.results import Result
from mmagri.runtime.drawing import class_colour, draw_result
from mmagri.scoring.charts import precision_recall_charts, training_charts
from mmagri.scoring.cuts import HARMFUL_CUT_WEIGHT, CutVerdicts, judge_cuts
from mmagri.scoring.matching import Matches, match_instances
from mmagri.scoring.tables import breakdown_tables, headlines, rule_tables

_PICTURES = 9
_PICTURE_SIDE_PX = 800


@dataclass(frozen=True)
class _Judged:
    sample: Sample
    result: Result
    matches: Matches
    cuts: CutVerdicts | None

    @property
    def badness(self) -> tuple[int, int]:
        cuts = self.cuts
        cut_errors = len(cuts.missed) + len(cuts.false) + HARMFUL_CUT_WEIGHT * cuts.harmful if cuts else 0
        return cut_errors, len(self.matches.missed) + len(self.matches.false)


def write_report(
    path: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    metrics: Mapping[str, float],
    history: Sequence[Mapping[str, float]],
    samples: Sequence[Sample],
    results: Sequence[Result],
    roles: Mapping[str, str],
) -> None:
    """`results` are thresholded, one per sample. Sections that have nothing to show are left out.

    Rows of `history` hold "minutes", with "loss" and "lr" or with a validation's metrics.
    """
    instances = [instance for result in results for instance in result.instances]
    labels = [label for sample in samples for label in sample.labels if not label.ignore]
    masks = all(instance.mask for instance in instances) and all(label.rle for label in labels)
    classes = sorted({instance.label for instance in instances} | {label.name for label in labels})
    judged = [
        _Judged(
            sample,
            result,
            match_instances(sample, result.instances, masks),
            judge_cuts(sample, result.targets, roles) if roles else None,
        )
        for sample, result in zip(samples, results, strict=True)
    ]
    worst = sorted(judged, key=lambda image: image.badness, reverse=True)[:_PICTURES]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmagri.scoring", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        title=title,
        facts=facts,
        headlines=headlines(metrics),
        rule_tables=rule_tables(metrics),
        breakdown_tables=breakdown_tables(metrics),
        charts=training_charts(history) + precision_recall_charts([image.matches for image in judged]),
        pictures=[(image, _jpeg_base64(image, classes)) for image in worst],
        image_count=len(samples),
        by_cuts=bool(roles),
        class_colours={name: bytes(class_colour(name, classes)[::-1]).hex() for name in classes},
    )
    # A file name that is not valid UTF-8 reaches Python as lone surrogates.
    write_bytes(path, page.encode(errors="replace"))


def _jpeg_base64(image: _Judged, classes: Sequence[str]) -> str:
    picture = draw_result(image.sample.read(), image.result, classes)
    shrink = min(_PICTURE_SIDE_PX / max(picture.shape[:2]), 1)
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()).decode()
