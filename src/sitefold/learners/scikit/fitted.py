"""A fitted scikit-learn estimator as a predictor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sitefold.arrays import Ints
from sitefold.errors import InputError
from sitefold.features.preparation import Preparation
from sitefold.learners.predictor import Predictor, PredictorRecord
from sitefold.learners.scikit.inputs import Inputs, last_step
from sitefold.models.estimators.base import KnownClusters
from sitefold.models.prediction import Predicted, kinds_of
from sitefold.outcomes.outcome import Outcome
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class FittedEstimator(Predictor):
    preparation: Preparation
    outcome: Outcome
    estimator: Any
    inputs: Inputs
    takes_groups: bool

    @property
    def uses_clusters(self) -> bool:
        return self.takes_groups

    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        preparation = self.preparation
        return self.predict_inputs(
            self.inputs.build(preparation.encoding, preparation.imputed(predictors)), cluster
        )

    def predict_inputs(self, inputs: Any, cluster: Ints | None) -> Predicted:
        groups = {}
        if self.takes_groups:
            groups["groups"] = np.full(len(inputs), -1) if cluster is None else cluster
        try:
            values = np.array(self.outcome.ask(self.estimator, inputs, **groups), np.float64).reshape(
                len(inputs)
            )
        except ValueError as error:
            raise InputError(
                f"{type(last_step(self.estimator)[1]).__name__} could not predict: {error}"
            ) from error
        except AttributeError as error:
            raise InputError(
                f"The estimator could not predict: {error}. If it was saved with another version of "
                "scikit-learn, install that one (model.json names it), or refit the model."
            ) from error
        last = last_step(getattr(self.estimator, "best_estimator_", self.estimator))[1]
        if isinstance(last, KnownClusters):
            return Predicted(values, last.kind_codes(len(values), groups.get("groups")))
        # Another's estimator that takes groups is taken to use those that it has seen.
        return Predicted(values, kinds_of("marginal", len(values), groups.get("groups")))

    def to_record(self) -> PredictorRecord:
        inputs = {
            name: getattr(self.inputs, name) for name in ("named", "keeps_gaps", "keeps_text", "dtypes")
        }
        return PredictorRecord(
            {}, {"estimator": self.estimator, "inputs": inputs, "uses_clusters": self.takes_groups}
        )

    @classmethod
    def from_record(cls, state: dict[str, Any], preparation: Preparation, outcome: Outcome) -> Self:
        return cls(
            preparation, outcome, state["estimator"], Inputs(**state["inputs"]), state["uses_clusters"]
        )
