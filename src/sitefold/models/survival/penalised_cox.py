"""Minus the partial log-likelihood, as the loss of ridge and lasso."""

from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import Fit
from sitefold.models.glm.penalised import Loss
from sitefold.models.newton import Evaluate, Optimum, Point
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import CoxMaximum, CoxRows, cox_fit, cox_information
from sitefold.models.survival.cox_likelihood import PartialLikelihood


class PartialLoss(Loss):
    """The baseline hazard takes the place of the intercept, which stays 0 until the fit is made."""

    def __init__(self, sample: Sample, rows: Bools | None, horizon: float | None = None) -> None:
        super().__init__(sample, rows)
        free = ~np.isin(self.active - 1, sample.layout.strata)
        self.active, self.deviations = self.active[free], self.deviations[free[1:]]
        self.training = CoxRows(sample, rows, None, horizon)
        self.training.use(self.active)

    @property
    def curvature(self) -> float:
        return float(self.training.sets.weighted_events.sum()) / self.rows.n

    def pulls(self) -> Floats:
        return self._evaluate(np.zeros(len(self.active)), False).gradient[1:] / self.rows.n

    def without_penalty(self) -> Fit | None:
        return None if self.training.events else self.training.without_events()

    def start(self) -> tuple[Evaluate, Floats]:
        return self._evaluate, np.zeros(len(self.active))

    def fields(self, theta: Floats, loglik: float) -> dict[str, Any]:
        training, coef = self.training, theta[1:]
        likelihood = PartialLikelihood(training.sets, training.eta(coef))
        optimum = Optimum(
            coef, likelihood.loglik, np.eye(len(coef)), converged=True, steps=0, remaining=0, misfit=0
        )
        fit = cox_fit(training, CoxMaximum(optimum, likelihood), inference=False)
        return {
            name: value for name, value in vars(fit).items() if name not in ("optimiser", "extras", "memory")
        }

    def _evaluate(self, theta: Floats, curvature: bool) -> Point:
        training, information = self.training, np.eye(len(theta))
        likelihood = PartialLikelihood(training.sets, training.eta(theta[1:]))
        if curvature and np.isfinite(likelihood.loglik):
            information[1:, 1:] = cox_information(training, likelihood)
        return Point(likelihood.loglik, np.append(0, training.columns.dot(likelihood.residual)), information)
