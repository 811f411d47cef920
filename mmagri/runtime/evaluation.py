"""A model's predictions for labelled photos."""

from collections.abc import Sequence

from mmagri.console import track
from mmagri.data.samples import Sample
from mmagri.jobs.base import Predictions
from mmagri.runtime.predictor import Predictor


def predict_samples(predictor: Predictor, samples: Sequence[Sample]) -> Predictions:
    return [predictor.find_in_sample(sample) for sample in track(samples)]
