"""Corrections to a model's predictions, learnt from local outcomes."""

from dataclasses import dataclass

import numpy as np

from sitefold.measures.families import Family
from sitefold.models.prediction import Predicted


@dataclass(frozen=True)
class Line:
    """An intercept and a slope on the link scale."""

    family: Family
    intercept: float
    slope: float

    def apply(self, unadapted: Predicted) -> Predicted:
        eta = self.intercept + self.slope * self.family.link(unadapted.values)
        return Predicted.of(self.family.inverse_link(eta), "recalibrated")

    def to_record(self) -> dict[str, object]:
        return {"intercept": self.intercept, "slope": self.slope}

    def __str__(self) -> str:
        return f"intercept {self.intercept:.3g}, slope {self.slope:.3g}"


@dataclass(frozen=True)
class HazardRatio:
    ratio: float

    def apply(self, unadapted: Predicted) -> Predicted:
        return Predicted.of(-np.expm1(self.ratio * np.log1p(-unadapted.values)), "recalibrated")

    def to_record(self) -> dict[str, object]:
        return {"hazard_ratio": self.ratio}

    def __str__(self) -> str:
        return f"hazard ratio {self.ratio:.3g}"


Recalibration = Line | HazardRatio
