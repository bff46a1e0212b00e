"""A fitted scikit-learn estimator as a predictor."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context

from sitefold.arrays import Ints
from sitefold.errors import InputError
from sitefold.features.preparation import Preparation
from sitefold.learners.predictor import Predictor, PredictorRecord
from sitefold.learners.scikit.inputs import MISSING, Inputs
from sitefold.learners.scikit.parts import last_step, library
from sitefold.learners.scikit.routing import chosen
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

    def keeps_gaps(self, column: str) -> bool:
        inputs, preparation = self.inputs, self.preparation
        own = inputs.keeps_gaps or (inputs.encodes_gaps and column in preparation.encoding.levels)
        return own and preparation.imputer is None

    def stand_in(self, column: str) -> str:
        return (
            MISSING
            if self.inputs.leaves_unknown(column, self.preparation.encoding)
            else super().stand_in(column)
        )

    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        preparation = self.preparation
        return self.predict_inputs(
            self.inputs.build(preparation.encoding, preparation.imputed(predictors)), cluster
        )

    def predict_inputs(self, inputs: Any, cluster: Ints | None) -> Predicted:
        groups = {}
        if self.takes_groups:
            groups["groups"] = np.full(len(inputs), -1) if cluster is None else cluster
        estimator = chosen(self.estimator) if groups else self.estimator
        try:
            with config_context(enable_metadata_routing=False):
                values = np.array(self.outcome.ask(estimator, inputs, **groups), np.float64).reshape(
                    len(inputs)
                )
        except AttributeError as error:
            raise InputError(
                f"The estimator could not predict: {error}. If it was saved with another version of "
                "scikit-learn, install that one (model.json names it), or refit the model."
            ) from error
        except Exception as error:
            if not is_refusal(error):
                raise
            raise InputError(
                f"{type(last_step(estimator)[1]).__name__} could not predict: {error}"
            ) from error
        last = last_step(chosen(estimator))[1]
        if isinstance(last, KnownClusters):
            return Predicted(values, last.kind_codes(len(values), groups.get("groups")))
        # Another's estimator that takes groups is taken to use those that it has seen.
        return Predicted(values, kinds_of("marginal", len(values), groups.get("groups")))

    def to_record(self) -> PredictorRecord:
        inputs = asdict(self.inputs)
        return PredictorRecord(
            {}, {"estimator": self.estimator, "inputs": inputs, "uses_clusters": self.takes_groups}
        )

    @classmethod
    def from_record(cls, state: dict[str, Any], preparation: Preparation, outcome: Outcome) -> Self:
        return cls(
            preparation, outcome, state["estimator"], Inputs(**state["inputs"]), state["uses_clusters"]
        )


def is_refusal(error: Exception) -> bool:
    """Whether a library objects to its input, where any other error is a fault in someone's code."""
    return isinstance(error, ValueError) or library(error) in ("lightgbm", "_catboost")
