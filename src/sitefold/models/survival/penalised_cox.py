"""Minus the partial log-likelihood, as the loss of ridge and lasso."""

from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit
from sitefold.models.glm.losses import Loss
from sitefold.models.kernels.columns import Columns
from sitefold.models.newton import Evaluate, Optimum, Point
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import CoxMaximum, CoxRows, cox_fit, information_of
from sitefold.models.survival.cox_likelihood import PartialLikelihood


class PartialLoss(Loss):
    """The baseline hazard takes the place of the intercept, which stays 0 until the fit is made."""

    def __init__(self, sample: Sample, rows: Bools | None, horizon: float | None = None) -> None:
        super().__init__(sample, rows)
        self.training = CoxRows(sample, rows, None, horizon, (self.active, self.deviations))

    @property
    def curvature(self) -> float:
        return float(self.training.sets.weighted_events.sum()) / self.rows.n

    def without_penalty(self) -> Fit | None:
        return None if self.training.events else self.training.without_events()

    def on(self, terms: Columns) -> Evaluate:
        predictors = terms.take(np.arange(1, len(terms)))

        def evaluate(theta: Floats, curvature: bool) -> Point:
            likelihood, information = self._at(terms, theta), np.eye(len(theta))
            if len(predictors) == 0:
                return Point(likelihood.loglik, np.zeros(1), information)
            if curvature and np.isfinite(likelihood.loglik):
                information[1:, 1:] = information_of(predictors, likelihood)
            return Point(likelihood.loglik, np.append(0, predictors.dot(likelihood.residual)), information)

        return evaluate

    def residual(self, terms: Columns, theta: Floats) -> Floats:
        return self._at(terms, theta).residual

    def fields(self, used: Ints, theta: Floats, loglik: float) -> dict[str, Any]:
        coef = np.zeros(len(self.deviations))
        coef[np.searchsorted(self.active, used[1:]) - 1] = theta[1:]
        likelihood = self._at(self.sample.terms.take(used), np.append(0, theta[1:]))
        optimum = Optimum(
            coef, likelihood.loglik, np.empty((0, 0)), converged=True, steps=0, remaining=0, misfit=0
        )
        fit = cox_fit(self.training, CoxMaximum(optimum, likelihood), inference=False)
        return {
            name: value for name, value in vars(fit).items() if name not in ("optimiser", "extras", "memory")
        }

    def _at(self, terms: Columns, theta: Floats) -> PartialLikelihood:
        eta, shift = terms.times(theta), self.sample.shift
        return PartialLikelihood(self.training.sets, eta if shift is None else eta + shift[: self.sample.n])
