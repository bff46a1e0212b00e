"""Predictions made elsewhere, as a model that learns nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from sitefold.arrays import Ints
from sitefold.errors import InputError
from sitefold.features.preparation import Preparation
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.predictor import Predictor, PredictorRecord
from sitefold.models.prediction import Predicted
from sitefold.outcomes.outcome import Outcome
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class GivenColumn(Predictor):
    preparation: Preparation
    outcome: Outcome
    columns: Mapping[float | None, str]
    """By horizon."""

    @property
    def column(self) -> str:
        return self.columns[self.outcome.risk_horizon]

    @property
    def knows_all_times(self) -> bool:
        return False

    @property
    def uses_clusters(self) -> bool:
        return False

    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        return Predicted.of(predictors.numbers[self.column], "given")

    def to_record(self) -> PredictorRecord:
        raise InputError(
            f"The predictions in {self.column!r} were made elsewhere, so there is no model to save."
        )


@dataclass(frozen=True)
class Given(Learner):
    columns: Mapping[float | None, str]
    learns = False

    def train(self, frame: ModelFrame) -> Trained:
        predictor = GivenColumn(frame.preparation, frame.training.outcome.without_rows(), self.columns)
        return Trained(frame=frame, predictor=predictor)
