"""A fitted regression as plain numbers, and the predictions that it makes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sitefold.arrays import Floats, Ints
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival_response import HazardResponse

PREDICTION_KINDS = ("marginal", "conditional", "zero", "zeger", "recalibrated", "given")

Rule = Literal["marginal", "zero", "zeger"]


class Predicted(NamedTuple):
    values: Floats
    kinds: NDArray[np.int8]  # places in PREDICTION_KINDS

    @classmethod
    def of(cls, values: Floats, kind: str) -> "Predicted":
        return cls(values, np.full(len(values), PREDICTION_KINDS.index(kind), dtype=np.int8))

    def replace_rows(self, rows: Ints, values: Floats, kind: str) -> None:
        self.values[rows] = values
        self.kinds[rows] = PREDICTION_KINDS.index(kind)

    def kind_names(self) -> "pd.Categorical[str]":
        return pd.Categorical.from_codes(self.kinds, pd.Index(PREDICTION_KINDS)).remove_unused_categories()


@dataclass(frozen=True)
class Equation:
    """`rule` says what stands in for the effect of a cluster that is not known."""

    intercept: float
    coefficients: tuple[float, ...]
    response: LogisticResponse | LinearResponse | HazardResponse
    rule: Rule = "marginal"

    @property
    def uses_clusters(self) -> bool:
        return self.rule == "marginal" and self.response.clustered

    def linear_predictor(self, matrix: Floats) -> Floats:
        return np.asarray(self.intercept + matrix @ np.array(self.coefficients))

    def predict(self, eta: Floats, posterior: Floats | None = None, cluster: Ints | None = None) -> Predicted:
        """Conditional where `cluster` points into `posterior`; by the rule where it is -1."""
        if self.rule == "zeger" and isinstance(self.response, LogisticResponse):
            return Predicted.of(self.response.zeger(eta), "zeger")
        if self.rule == "zero":
            return Predicted.of(self.response.at_zero(eta), "zero")
        predicted = Predicted.of(np.array(self.response.marginal(eta)), "marginal")
        if posterior is not None and cluster is not None:
            known = np.flatnonzero(cluster >= 0)
            predicted.replace_rows(
                known, self.response.conditional(eta[known], posterior, cluster[known]), "conditional"
            )
        return predicted
