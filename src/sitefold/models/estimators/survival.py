"""The proportional hazards models as scikit-learn estimators."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from sitefold.arrays import Floats
from sitefold.errors import InputError
from sitefold.models.estimators import inputs
from sitefold.models.estimators.base import KnownClusters, RegressionEstimator
from sitefold.models.sample import Course, Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.frailty import fit_frailty
from sitefold.models.survival.horizon import without_rounding_errors


class _Hazards(RegressionEstimator):
    def _fit_hazards(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, weights: ArrayLike | None
    ) -> Self:
        design = inputs.predictors(self, X, fitting=True)
        entry, follow_up, status = _times_and_status(inputs.required(self, y), len(design))
        if not status.any():
            raise InputError("y has no events. A model needs at least one.")
        codes, weight = self._clusters(groups, len(design)), inputs.weights(weights, len(design))
        fit = self._solve(
            Sample(design, status, codes, follow_up=follow_up, weight=weight, course=Course(entry))
        )
        self.event_times_, self.baseline_ = fit.memory.sets.times[1:], fit.memory.baseline[1:]
        return self._keep(fit)

    def _at(self, X: ArrayLike, horizon: float) -> Floats:
        """The log cumulative hazard by the horizon at frailty 1."""
        eta, last = self._linear_predictor(X, None), self.fit_.response.horizon
        if not 0 <= horizon <= last:
            raise InputError(
                f"The horizon is {horizon:g}. Give one from 0 to {last:g}, where follow-up ends."
            )
        reached = np.searchsorted(self.event_times_, horizon, side="right")
        return eta + (np.log(self.baseline_[reached - 1]) if reached else -np.inf)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Cox(_Hazards):
    """Cox regression: the cumulative hazard is H0(t) exp(x'b), and the risk by t is 1 - exp(-H0(t) exp(x'b)).

    It maximises the partial likelihood, with Efron's rule for ties. Hazards are taken to be proportional, rows
    independent, and censoring independent of the event given x.
    `y` is a structured array of (event, time), as in scikit-survival, or columns: any entry, time, and status.

    Attributes
    ----------
    coef_ : ndarray
        b, the log hazard ratios. `coefficients()` adds their intervals.
    event_times_, baseline_, intercept_ : ndarray, ndarray, float
        H0 at the event times is baseline_ * exp(intercept_).

    References
    ----------
    Cox (1972). Regression models and life-tables. Journal of the Royal Statistical Society B 34:187.

    Examples
    --------
    >>> X = [[0], [1], [0], [1], [0], [1]]
    >>> y = [[5, 1], [2, 1], [9, 0], [3, 1], [4, 1], [7, 1]]
    >>> sf.Cox().fit(X, y).predict_risk([[0], [1]], horizon=5).round(2)
    array([0.47, 0.78])
    """

    _solver: Callable[..., Any] = staticmethod(fit_cox)

    def fit(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Self:
        return self._fit_hazards(X, y, None, weights)

    def predict(self, X: ArrayLike) -> Floats:
        """The linear predictor: higher means an earlier event."""
        return self._linear_predictor(X, None)

    def predict_risk(self, X: ArrayLike, horizon: float) -> Floats:
        """The chance of the event by the horizon."""
        eta = self._at(X, horizon)
        return np.asarray(self.fit_.response.marginal(eta))


class GammaFrailty(KnownClusters, _Hazards):
    """Cox regression with a frailty for each cluster: the cumulative hazard is w H0(t) exp(x'b).

    The frailties w are gamma with mean 1 and variance v, and independent of the predictors; otherwise it assumes
    what `Cox` does. The risk by t in a new cluster is the mean over w: 1 - (1 + v H0(t) exp(x'b))^(-1 / v). In a
    training cluster it is the mean over w's posterior.
    `y` is a structured array of (event, time), as in scikit-survival, or columns: any entry, time, and status.

    Attributes
    ----------
    coef_ : ndarray
        b, the log hazard ratios. `coefficients()` adds their intervals.
    event_times_, baseline_, intercept_ : ndarray, ndarray, float
        H0 at the event times is baseline_ * exp(intercept_).
    frailty_variance_, kendall_tau_ : float
        v, and the rank correlation of two times in one cluster: v / (v + 2).

    References
    ----------
    Therneau, Grambsch and Pankratz (2003). Penalized survival models and frailty. Journal of Computational and
    Graphical Statistics 12:156.

    Examples
    --------
    >>> X = [[0], [1], [0], [1], [0], [1]]
    >>> y = [[5, 1], [2, 1], [9, 0], [3, 1], [4, 1], [7, 1]]
    >>> model = sf.GammaFrailty().fit(X, y, groups=["a", "a", "b", "a", "a", "b"])
    >>> model.predict_risk([[0], [0]], horizon=5, groups=["a", "new"]).round(2)
    array([0.68, 0.35])
    """

    __metadata_request__predict: ClassVar = {"groups": True}
    _solver: Callable[..., Any] = staticmethod(fit_frailty)

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """`groups` labels each row's cluster, in any order."""
        return self._fit_hazards(X, y, groups, weights)

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """The linear predictor, with the posterior mean log frailty of a known cluster."""
        eta = self._linear_predictor(X, None)
        if (places := self._known(groups, len(eta))) is None:
            places = np.full(len(eta), -1)
        # The last row, which place -1 finds, is that of a cluster of which nothing is known.
        posterior = np.pad(np.asarray(self.fit_.posterior), [(0, 1), (0, 0)])
        return np.asarray(eta + self.fit_.response.effects(posterior)[0][places])

    def predict_risk(self, X: ArrayLike, horizon: float, groups: ArrayLike | None = None) -> Floats:
        """The chance of the event by the horizon: conditional in a known cluster, otherwise marginal."""
        return self._mean(self._at(X, horizon), groups)


def _times_and_status(y: ArrayLike, rows: int) -> tuple[Floats | None, Floats, Floats]:
    values = np.asarray(y)
    if values.dtype.names and len(values.dtype.names) == 2:
        values = np.column_stack([values[name] for name in reversed(values.dtype.names)])
    if values.shape not in ((rows, 2), (rows, 3)):
        raise InputError(
            f"y has shape {values.shape}. Give two columns, time and then status, for each of X's {rows:,} "
            "rows, after any time of entry; or a structured array of (event, time)."
        )
    *entry, follow_up, status = (inputs.numbers(column, "y") for column in values.T)
    if (odd := status[(status != 0) & (status != 1)]).size:
        raise InputError(
            f"y has the status {odd[0]:g}. Give time first, then 1 for an event and 0 for censoring."
        )
    if follow_up.min() < 0:
        raise InputError(f"y has the time {follow_up.min():g}. Follow-up cannot be negative.")
    *entry, follow_up = (
        without_rounding_errors(each, float(follow_up.max()) or 1.0) for each in (*entry, follow_up)
    )
    if entry and ((entry[0] > 0) & (entry[0] >= follow_up)).any():
        raise InputError(
            "y has an entry that is not before its time. Give the columns as entry, time and status."
        )
    return next(iter(entry), None), follow_up, status
