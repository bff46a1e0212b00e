"""All that was learnt about the predictors from the training rows, applied to any rows."""

from dataclasses import dataclass

from sitefold.arrays import Floats
from sitefold.features.encoding import Encoding
from sitefold.features.iterative import Imputer
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class Preparation:
    encoding: Encoding
    imputer: Imputer | None = None

    def imputes(self, category: str) -> bool:
        """Whether its gaps are filled from the other predictors, and not with the most common level."""
        return self.imputer is not None and category in self.imputer.coded

    def imputed(self, predictors: Predictors) -> Predictors:
        return predictors if self.imputer is None else self.imputer.apply(predictors)

    def matrix(self, predictors: Predictors) -> Floats:
        return self.encoding.matrix(self.imputed(predictors))
