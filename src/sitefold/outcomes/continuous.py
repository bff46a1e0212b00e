"""A measurement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.families import Gaussian
from sitefold.measures.metric import by_name
from sitefold.measures.metrics import losses
from sitefold.measures.metrics.calibration import LINEAR_CITL, LINEAR_SLOPE
from sitefold.measures.metrics.recalibration import recalibrate_linear
from sitefold.measures.scored import Scored
from sitefold.models.fit import Fit
from sitefold.models.glm.gee import fit_gee_linear
from sitefold.models.glm.linear import fit_linear
from sitefold.models.glm.losses import SquaredError
from sitefold.models.mixed.assumptions import check_assumptions
from sitefold.models.mixed.mixed_linear import fit_mixed_linear, ridge_mixed_linear
from sitefold.models.prediction import Effects
from sitefold.models.row_likelihood import NormalRows
from sitefold.models.sample import Sample
from sitefold.outcomes.methods import Unpenalised, ensembles, gee, penalised, with_effects
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.recalibration import Line, Recalibration
from sitefold.outcomes.words import KeyMetrics, Words


@dataclass(frozen=True, eq=False)
class Continuous(Outcome):
    kind = "continuous"
    family = Gaussian()
    metrics = by_name(losses.RMSE, losses.MAE, losses.R2_BASELINE, LINEAR_CITL, LINEAR_SLOPE)
    key = KeyMetrics(
        primary="rmse",
        ranking="slope",
        shift="citl",
        accuracy="rmse",
        skill="r2_baseline",
        explained="r2_baseline",
        unit="rmse",
        in_units=("rmse", "mae", "citl"),
    )
    words = Words(
        prediction="prediction",
        baseline="mean",
        predicted="{number}",
        axis="",
        coefficients="units of the outcome",
        effect="mean difference",
    )
    methods: ClassVar = {
        "linear": Unpenalised("linear regression", fit_linear),
        **penalised("linear regression", SquaredError, ridge_mixed_linear),
        **with_effects(
            "random-intercept",
            "linear regression with {effects}",
            fit_mixed_linear,
            "zero",
        ),
        **with_effects("mixed", "mixed linear regression with {effects}", fit_mixed_linear, "zero"),
        **gee("linear regression", fit_gee_linear),
        **ensembles("Regressor"),
    }
    estimator_methods, foreign_methods = ("predict",), ("predict_proba",)
    strata_leak = True

    def strata(self) -> Ints:
        return np.searchsorted(np.unique(np.quantile(self.y, [0.25, 0.5, 0.75])), self.y)

    def events(self) -> None:
        return None

    def size_inputs(self) -> dict[str, float | None]:
        return {"sd": float(self.y.std()), "mean": self.baseline() if self.y.min() > 0 else None}

    def row_likelihood(self, teach: Bools) -> NormalRows:
        return NormalRows(self.y, teach)

    def assumptions(self, sample: Sample, fit: Fit) -> pd.DataFrame:
        return check_assumptions(sample, fit)

    def estimator_target(self) -> Floats:
        return self.y

    def ask(self, estimator: Any, inputs: Any, **groups: Ints) -> Any:
        return estimator.predict(inputs, **groups)

    def recalibration(self, prediction: Floats, slope: bool, response: Any = None) -> Recalibration:
        return Line(self.family, *recalibrate_linear(Scored(self, prediction, prediction), slope))

    def by_hand(self, effects: Effects, cluster: str, columns: Sequence[str]) -> tuple[str, list[str]]:
        return f"It is the prediction{f' for a new {cluster}' * effects.response.clustered}.", [
            "prediction = LP"
        ]
