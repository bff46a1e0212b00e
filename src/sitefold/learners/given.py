"""Predictions made elsewhere, as a model that learns nothing."""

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
    column: str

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
    column: str
    learns = False

    def train(self, frame: ModelFrame) -> Trained:
        predictor = GivenColumn(frame.preparation, frame.training.outcome.without_rows(), self.column)
        return Trained(frame=frame, predictor=predictor)
