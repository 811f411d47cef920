"""`mmagri test` and `tools/test.py`: a model's metrics on one split, as `metrics.json` and `report.html`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from mmagri import __version__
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
from mmagri.scoring.comparison import compare_models
from mmagri.scoring.outcomes import OutcomeCounts
from mmagri.scoring.tables import with_nulls
from mmagri.visualization.report import Report, Rival, write_report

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
    dropped: Sequence[str] = ()
    """The classes that this test dropped, beside those that the training did."""
    other: "Evaluation | None" = None
    """That of another model on the same photos, to compare with."""

    @cached_property
    def facts(self) -> dict[str, object]:
        """How the run was made."""
        card, scorer = self.card, build_scorer(self.card)
        return {
            "date": datetime.now().astimezone().isoformat(timespec="seconds"),
            "mmagri": __version__,
            "model": str(self.model),
            "job": card.job,
            "data": str(self.split.root),
            "split": self.split.name,
            "photos": len(self.split.samples),
            "score_threshold": scorer.threshold,
            "instance_threshold": card.score_threshold,
            "roles": dict(card.roles),
            "settings": card.job_settings,
            "dropped_classes": [*card.drops, *card.unused, *self.dropped],
            "tile_px": self.tile_px,
            "main_metric": scorer.main_metric(),
        }

    @cached_property
    def photo_counts(self) -> dict[str, OutcomeCounts]:
        scorer, photos = build_scorer(self.card), zip(self.split.samples, self.predictions, strict=True)
        return {sample.name: scorer.count_photo(sample, found) for sample, found in photos}

    @cached_property
    def report(self) -> Report:
        scorer, split, other = build_scorer(self.card), self.split, self.other
        subject = Subject(self.model, split.root, split.name, split.provenance, self.facts)
        report = build_report(subject, scorer, split.samples, self.predictions, self.metrics, self.history)
        if other is None:
            return report
        comparison = compare_models(self.photo_counts, other.photo_counts)
        return replace(report, rival=Rival(str(other.model), comparison, scorer.unit, other.report.photos))

    def write(self, out: Path) -> None:
        verdict, rival = self.report.verdict, self.report.rival
        content = {
            "is_ready": verdict.is_ready,
            "verdict": str(verdict),
            **self.facts,
            **asdict(self.split.provenance),
            "against": rival and {"model": rival.name, **asdict(rival.comparison)},
            "metrics": with_nulls(self.metrics),
            "counted": build_scorer(self.card).unit,
            "photo_counts": {name: asdict(counts) for name, counts in self.photo_counts.items()},
            "history": list(self.history),
        }
        write_json(out / METRICS_FILE, content)
        write_report(out / REPORT_FILE, self.report)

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
    against: ModelChoice | None = None,
) -> Evaluation:
    """Evaluate a model at its stored threshold, and write the metrics and the report into `out`.

    With a config, its hooks and metrics run too, `data` may be None, and `dump` names a new file for the
    predictions in MMDetection's form. Files in `out` are replaced only if the same test wrote them, or with
    `replaces_any_test` if any test did. `against` is another model to compare with.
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
        class_map = class_map or ClassMap()
        other = None if against is None else _evaluate_one(against, source, split, class_map, out)
        evaluation = _evaluate_one(choice, source, split, class_map, out, dump)
        if other:
            _refuse_unlike(evaluation, other)
            evaluation = replace(evaluation, other=other)
        folder.begin()
        evaluation.write(out)
    return evaluation


def _evaluate_one(
    choice: ModelChoice,
    source: DataSource,
    split: str | None,
    class_map: ClassMap,
    out: Path,
    dump: Path | None = None,
) -> Evaluation:
    predictor = choice.load()
    card = predictor.card
    chosen = choose_split(source, split, card, class_map)
    if choice.config is None:
        predictions = predictor.find_in_samples(chosen.samples)
        metrics = build_scorer(card).evaluate(chosen.samples, predictions)
    else:
        predictions, metrics = _run_config(choice, predictor, chosen, out, dump)
    return Evaluation(
        choice.path, card, chosen, predictions, metrics, tile_px=choice.tile_px, dropped=class_map.drops
    )


def _refuse_unlike(one: Evaluation, other: Evaluation) -> None:
    """Raise InputError unless two models were asked for the same things in the same photos."""
    both = f"{one.model} and {other.model}"
    if one.card.job != other.card.job:
        raise InputError(f"{both} do different jobs: {one.card.job} and {other.card.job}.")
    wanted = [{name: counts.actual for name, counts in x.photo_counts.items()} for x in (one, other)]
    if wanted[0].keys() != wanted[1].keys():
        raise InputError(f"{both} held out different photos. Compare them on a `test` split.")
    if wanted[0] != wanted[1]:
        raise InputError(f"{both} are scored on different labels. Give both the same classes and roles.")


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
