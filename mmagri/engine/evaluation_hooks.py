"""The hooks that add merges, cuts and a job's other metrics to a validation or a test.

They only gather the photos and build a `Scorer`, which is what `mmagri test` scores with too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from mmengine.dist import collect_results_gpu
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmagri.card import UNCALIBRATED, ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.data.samples import Sample
from mmagri.datasets.converted import label_names
from mmagri.engine.config import job_of
from mmagri.engine.processes import from_first
from mmagri.errors import InputError
from mmagri.evaluation.data_samples import read_data_sample
from mmagri.jobs import Job, job_class
from mmagri.jobs.base import NO_ROLE
from mmagri.jobs.cutting import CuttingJob
from mmagri.jobs.deleafing import ROBOT_RULES
from mmagri.jobs.variants import FITTING_SETTINGS, for_job, parse_roles
from mmagri.results import Instance, Predictions
from mmagri.scoring import build_scorer

_UNSCORED_SETTINGS = ROBOT_RULES | {*FITTING_SETTINGS}
"""These act after the step at which cuts are scored, or only guide a training."""
_NO_PREPARATION = Preparation(1, 1, mean=(0, 0, 0), std=(1, 1, 1), rgb=False)
"""For a card that is only scored by, since the config's own test pipeline has prepared the photos."""


@HOOKS.register_module()
class JobHook(Hook):
    """Adds all the metrics of the model's own job. mmagri's runner always has this hook."""

    # The evaluator has already run by now, and all other hooks must see these metrics.
    priority = "HIGHEST"

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_metrics(runner, runner.val_loop, metrics)

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._add_metrics(runner, runner.test_loop, metrics)

    @staticmethod
    def _add_metrics(runner: Any, loop: Any, metrics: dict[str, float] | None) -> None:
        assert metrics is not None
        scorer = build_scorer(runner.card)
        metrics.update(from_first(lambda: scorer.evaluate(loop.samples, loop.predictions)))


class _RuleHook(Hook):
    """Runs one of a job's rules on the predicted masks, and compares the outcome with the labels.

    Under MMEngine's runner it reads each data sample's `pred_instances` and `gt_instances`. mmagri's runner
    hands over its own photos and instances, which also hold labelled junctions and marked cut points.
    """

    priority = "HIGHEST"  # as JobHook's
    default_prefix: ClassVar[str]
    scorer_method: ClassVar[str]
    """The method of the job's `Scorer` that computes this hook's metrics."""

    def __init__(
        self,
        job: str | None,
        settings: Mapping[str, Any],
        roles: Mapping[str, str] | None,
        thresholds: Mapping[str, float | None],
        prefix: str | None,
    ) -> None:
        self.job, self.roles, self.prefix = job, dict(roles or {}), prefix or self.default_prefix
        self.settings = {key: value for key, value in settings.items() if value is not None}
        self.thresholds = {key: value for key, value in thresholds.items() if value is not None}
        for key, value in self.thresholds.items():
            if not 0 <= value <= 1:
                raise self._refusal(f"{key} must be from 0 to 1, not {value}.")
        if unscored := sorted(_UNSCORED_SETTINGS.intersection(self.settings)):
            raise self._refusal(f"{', '.join(unscored)} would have no effect on the metrics. Leave that out.")
        self._photos: list[tuple[Sample, list[Instance]]] = []

    def before_train(self, runner: Any) -> None:
        if runner.val_loop is None:
            raise self._refusal("the config has no validation to evaluate. Add one, or remove the hook.")
        self._start(runner, runner.val_loop)  # so that a mistake shows before the training

    def before_val_epoch(self, runner: Any) -> None:
        self._start(runner, runner.val_loop)

    def before_test_epoch(self, runner: Any) -> None:
        self._start(runner, runner.test_loop)

    def after_val_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not _has_card(runner):
            try:
                self._photos += [read_data_sample(output, self._classes) for output in outputs]
            except InputError as error:
                raise self._refusal(str(error)) from error

    after_test_iter = after_val_iter

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._finish(runner, runner.val_loop, metrics)

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._finish(runner, runner.test_loop, metrics)

    def _start(self, runner: Any, loop: Any) -> None:
        """Forget the last evaluation, and refuse what this one could not do."""
        model = runner.card if _has_card(runner) else _stock_card(runner, loop)
        self._photos, self._classes = [], model.classes
        card = self._card_to_score(model)
        is_taken = [getattr(hook, "prefix", None) for hook in runner.hooks].count(self.prefix) > 1
        # The report and best.pth go by the job's own metrics, which must be those of the robot's rule.
        if self._repeats_the_job(runner) and (self.thresholds or not _same_rule(card, model)):
            is_taken = True
        if is_taken:
            raise self._refusal(
                f"the model's job, or another hook, already gives the metrics `{self.prefix}/` by its own "
                "settings. Give this hook a `prefix`, or leave its settings to the config's `job`."
            )

    def _finish(self, runner: Any, loop: Any, metrics: dict[str, float] | None) -> None:
        assert metrics is not None
        if self._repeats_the_job(runner):
            return  # JobHook has added these very metrics
        if _has_card(runner):
            model, samples, predictions = runner.card, loop.samples, loop.predictions
        else:
            # This also drops the photos that the sampler repeats to give all processes as many.
            photos = collect_results_gpu(self._photos, len(loop.dataloader.dataset)) or []
            samples, predictions = [sample for sample, _ in photos], [found for _, found in photos]
            model, self._photos = _stock_card(runner, loop), []
        metrics.update(from_first(lambda: self._score(self._card_to_score(model), samples, predictions)))

    def _repeats_the_job(self, runner: Any) -> bool:
        """Return whether `JobHook` gives metrics under this hook's names."""
        if self.prefix != self.default_prefix or not _has_card(runner):
            return False
        return hasattr(build_scorer(runner.card), self.scorer_method)

    def _card_to_score(self, model: ModelCard) -> ModelCard:
        """Return the model's card, with what this hook's arguments change."""
        if not model.has_masks:
            raise self._refusal("the model gives boxes only. Use one that gives masks, such as Mask R-CNN.")
        if self.job in [other.job for other in model.other_jobs]:
            model = for_job(model, self.job)
        model_cuts = issubclass(job_class(model.job), CuttingJob)
        name = self.job or (model.job if model_cuts else "pruning")
        settings = (model.job_settings if name == model.job else {}) | self.settings
        given = parse_roles([f"{key}={role}" for key, role in self.roles.items()], model.classes)
        if model_cuts and model.roles:
            given = dict.fromkeys(model.classes, NO_ROLE) | dict(model.roles) | given
        try:
            roles = job_class(name).assign_roles(model.classes, given)
        except InputError as error:
            raise self._refusal(f"{error} In this hook, write them as roles=dict(NAME='ROLE').") from error
        card = replace(model, job=name, job_settings=settings, roles=tuple(roles.items()))
        if not _same_rule(card, model):  # the scores were calibrated for another rule
            card = replace(card, cut_threshold=0.0, cut_calibration=UNCALIBRATED)
        scorer = build_scorer(card)
        if not hasattr(scorer, self.scorer_method):
            raise self._refusal(f"the job {name} has no `{self.default_prefix}/` metrics.")
        if settings.get("method") == "plant" and not card.marks_cuts:
            raise self._refusal("method='plant' needs a model that marks cut points. Use 'skeleton'.")
        return replace(card, **self.thresholds)  # type: ignore[arg-type]

    def _score(
        self, card: ModelCard, samples: Sequence[Sample], predictions: Predictions
    ) -> dict[str, float]:
        scorer = build_scorer(card)
        if type(scorer.job).inspect is not Job.inspect:  # picking may tell a truss's ripeness by its colour
            photos = zip(samples, predictions, strict=True)
            predictions = [scorer.job.inspect(list(found), Capture(one.read())) for one, found in photos]
        found = getattr(scorer, self.scorer_method)(samples, predictions)
        return {self.prefix + key.removeprefix(self.default_prefix): value for key, value in found.items()}

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{type(self).__name__}: {reason}")


@HOOKS.register_module()
class MaskMergeHook(_RuleHook):
    """Adds the metrics `merge/...`: how often a branch that was predicted in several masks ends as one.

    `method` is the rule that merges them: `paper` (Liang, Zhang and Wang, 2022) or `skeleton`. `roles` maps
    classes to `main_stem`, `lateral` or `branch`, where their names do not say so. Instances under
    `score_threshold` are left out. An argument that is None follows the config's `job`, or the model's card.
    """

    default_prefix, scorer_method = "merge", "merge_metrics"

    def __init__(
        self,
        method: str | None = None,
        roles: Mapping[str, str] | None = None,
        score_threshold: float | None = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__("pruning", {"method": method}, roles, {"score_threshold": score_threshold}, prefix)


@HOOKS.register_module()
class CutPointHook(_RuleHook):
    """Adds the metrics `cut/...`: how many cuts are right, false or harmful, and how many are missed.

    `job` is `pruning` or `picking`, and `method` is its rule. Cuts are planned from the instances that reach
    `score_threshold`, and count if their own score reaches `cut_threshold`. `settings` are the job's others,
    such as `clearance_px`, the distance from the stem to the cut. `roles` and None are as in `MaskMergeHook`.
    """

    default_prefix, scorer_method = "cut", "cut_metrics"

    def __init__(
        self,
        job: str | None = None,
        method: str | None = None,
        roles: Mapping[str, str] | None = None,
        score_threshold: float | None = None,
        cut_threshold: float | None = None,
        prefix: str | None = None,
        **settings: Any,
    ) -> None:
        thresholds = {"score_threshold": score_threshold, "cut_threshold": cut_threshold}
        super().__init__(job, {"method": method, **settings}, roles, thresholds, prefix)


def _has_card(runner: Any) -> bool:
    """Return whether this is mmagri's runner, which knows its model's classes, job and thresholds."""
    return hasattr(runner, "card")


def _same_rule(card: ModelCard, other: ModelCard) -> bool:
    """Return whether two cards have the same job, roles and settings, stated or by default."""
    parse = job_class(card.job).settings_class.parse
    same_job = card.job == other.job and dict(card.roles) == dict(other.roles)
    return same_job and parse(card.job_settings) == parse(other.job_settings)


def _stock_card(runner: Any, loop: Any) -> ModelCard:
    """Describe the model of MMEngine's own runner, by its dataset and its config."""
    job, settings = job_of(runner.cfg)
    classes = tuple(label_names(loop.dataloader.dataset))
    return ModelCard(classes, "full_masks", _NO_PREPARATION, config={}, job=job, job_settings=settings)
