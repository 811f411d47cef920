"""`mmagri test` and `tools/test.py`: a model's metrics on one split, as `metrics.json` and `report.html`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mmagri.apis.data import DataFolder, DataSource, Split, choose_source, choose_split
from mmagri.apis.load import ModelChoice
from mmagri.apis.report import Subject, build_report
from mmagri.card import ModelCard
from mmagri.data.classes import ClassMap
from mmagri.data.convert import refuse_inside
from mmagri.data.images import write_image
from mmagri.data.layout import Layout
from mmagri.errors import InputError
from mmagri.files import OutputFolder, atomic_folder, refuse_existing, write_json
from mmagri.jobs.deleafing import ROBOT_RULES
from mmagri.results import Predictions
from mmagri.runtime.predictor import Predictor
from mmagri.scoring import build_scorer
from mmagri.scoring.tables import with_nulls
from mmagri.visualization.report import write_report

METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Evaluation:
    model: Path
    card: ModelCard
    split: Split
    predictions: Predictions
    metrics: dict[str, float]
    history: Sequence[dict[str, float]] = ()
    tile_px: int | None = None

    def write(self, out: Path) -> None:
        card, scorer, split = self.card, build_scorer(self.card), self.split
        facts = {
            "model": str(self.model),
            "job": card.job,
            "data": str(split.root),
            "split": split.name,
            "photos": len(split.samples),
            **asdict(split.provenance),
            "score_threshold": card.score_threshold,
            "cut_threshold": card.cut_threshold,
            "tile_px": self.tile_px,
            "main_metric": scorer.main_metric(),
        }
        write_json(
            out / METRICS_FILE, {**facts, "metrics": with_nulls(self.metrics), "history": list(self.history)}
        )
        subject = Subject(self.model, split.root, split.name, split.provenance)
        report = build_report(subject, scorer, split.samples, self.predictions, self.metrics, self.history)
        write_report(out / REPORT_FILE, report)

    def draw(self, folder: Path) -> None:
        """Write every photo with its result into the new `folder`."""
        scorer, samples = build_scorer(self.card), self.split.samples
        with atomic_folder(folder) as scratch:
            for number, (sample, result) in enumerate(
                zip(samples, scorer.results(samples, self.predictions), strict=True)
            ):
                picture = replace(result, classes=self.card.classes, draw_job=scorer.job.draw).plot(
                    sample.read()
                )
                write_image(scratch / f"{number:04}_{sample.path.stem}.jpg", picture)


def evaluate(
    choice: ModelChoice,
    data: Path | None,
    split: str | None,
    out: Path,
    class_map: ClassMap | None = None,
    layout: Layout | None = None,
    *,
    replaces_any_test: bool = False,
    dump: Path | None = None,
) -> Evaluation:
    """Evaluate a model at its stored threshold, and write the metrics and the report into `out`.

    With a config, its hooks and metrics run too, `data` may be None, and `dump` names a new file for the
    predictions in MMDetection's form. Files in `out` are replaced only if the same test wrote them, or with
    `replaces_any_test` if any test did.
    """
    if dump is not None:
        refuse_existing(dump)
    if unscored := sorted(ROBOT_RULES.intersection(choice.settings)):
        raise InputError(
            f"A test scores every labelled place, so it cannot apply {', '.join(unscored)}. Leave that out "
            "here, and see its effect with `mmagri predict`."
        )
    source, split = _choose_source(choice, data, layout, split)
    if isinstance(source, DataFolder):
        refuse_inside(out, source.root)
    subject = "" if replaces_any_test else f"{choice.path.resolve()} {source.root.resolve()} {split}"
    with OutputFolder(out, "test", [METRICS_FILE, REPORT_FILE], subject) as folder:
        predictor = choice.load()
        chosen = choose_split(source, split, predictor.card, class_map or ClassMap())
        if choice.config is None:
            predictions = predictor.find_in_samples(chosen.samples)
            metrics = build_scorer(predictor.card).evaluate(chosen.samples, predictions)
        else:
            predictions, metrics = _run_config(choice, predictor, chosen, out, dump)
        evaluation = Evaluation(
            choice.path, predictor.card, chosen, predictions, metrics, tile_px=choice.tile_px
        )
        folder.begin()
        evaluation.write(out)
    return evaluation


def _choose_source(
    choice: ModelChoice, data: Path | None, layout: Layout | None, split: str | None
) -> tuple[DataSource, str | None]:
    if data is not None:
        return DataFolder(data, layout), split
    if choice.config is None:
        raise InputError("Name the folder of labelled photos with --data.")

    from mmagri.engine.config import read_config
    from mmagri.engine.config_data import ConfigDatasets

    source = choose_source(None, layout, read_config(choice.config, choice.options))
    if isinstance(source, ConfigDatasets) and split is None and source.has_split("test"):
        return source, "test"
    return source, split


def _run_config(
    choice: ModelChoice, predictor: Predictor, split: Split, out: Path, dump: Path | None
) -> tuple[Predictions, dict[str, float]]:
    """Run the predictor inside MMEngine's runner, with the config's hooks and metrics."""
    from mmagri.engine.config import read_config
    from mmagri.engine.resolve import resolve_for_test
    from mmagri.engine.runner import AgriRunner, warnings_to_log

    assert choice.config is not None
    config = read_config(choice.config, choice.options)
    resolve_for_test(config, split.name, from_folder=not split.origins, dump=dump)
    config.work_dir = str(out)
    with warnings_to_log():
        runner = AgriRunner.for_predictor(config, predictor, split.samples, split.origins)
        metrics = runner.test()
    return runner.test_loop.predictions, metrics
