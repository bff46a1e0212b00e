"""The logistic and linear models as scikit-learn estimators."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from sitefold.arrays import Bools, Floats
from sitefold.models.estimators import inputs
from sitefold.models.estimators.base import Clustered, RegressionEstimator
from sitefold.models.fit import Fit
from sitefold.models.glm.firth import fit_firth
from sitefold.models.glm.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.sample import Sample


class TwoClasses(ClassifierMixin, RegressionEstimator):  # type: ignore[misc]
    """The event is the second of `classes_`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _outcome(self, y: NDArray[Any], fitting: bool) -> Floats:
        if fitting:
            self.classes_ = inputs.two_classes(y)
        return inputs.events(y, self.classes_)

    def predict_proba(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        eta = self._linear_predictor(X, offset)
        return both_classes(self.fit_.response.marginal(eta))

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> NDArray[Any]:
        return self._likelier(self.predict_proba(X, offset))

    def _likelier(self, probabilities: Floats) -> NDArray[Any]:
        return self.classes_[probabilities.argmax(axis=1)]


def both_classes(risks: Floats) -> Floats:
    return np.column_stack([1 - risks, risks])


class Logistic(TwoClasses):
    """Logistic regression by maximum likelihood: logit P(y = 1) = a + x'b, with no penalty.

    Its standard errors take the rows to be independent. Under separation it warns, and names the predictors.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        b and a. `coefficients()` adds their intervals.
    classes_ : ndarray
        The second is the event.

    References
    ----------
    Cox (1958). The regression analysis of binary sequences. Journal of the Royal Statistical Society B 20:215.

    Examples
    --------
    >>> data = sf.demo_data().dropna(subset="positive")
    >>> model = sf.Logistic().fit(data[["age"]], data["positive"])
    >>> model.predict_proba(data[["age"]][:2])[:, 1].round(3)
    array([0.045, 0.045])
    """

    _solver = staticmethod(fit_logistic)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        offset: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        return self._fit(X, y, None, offset, weights)


class FirthLogistic(Logistic):
    """Logistic regression that maximises the log likelihood plus half the log determinant of the information.

    The penalty removes the coefficients' first-order bias, and keeps them finite under separation. It also pulls
    risks towards a half, most where events are few. Rows are taken to be independent.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        b and a. `coefficients()` adds their intervals.

    References
    ----------
    Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80:27.

    Examples
    --------
    >>> sf.FirthLogistic().fit([[0], [0], [1], [1]], [0, 0, 1, 1]).coef_.round(3)
    array([3.219])
    """

    _solver = staticmethod(fit_firth)


class _GEE(Clustered):
    _equations: Callable[..., Fit]
    alpha_: float

    def __init__(self, *, corrected: bool = True) -> None:
        self.corrected = corrected

    def _solver(self, sample: Sample, rows: Bools | None) -> Fit:
        return self._equations(sample, rows=rows, corrected=self.corrected)


class GEELogistic(_GEE, TwoClasses):
    """Population-averaged logistic regression: logit E(y | x) = a + x'b, over all clusters.

    It solves generalised estimating equations, with one working correlation for any two rows of a cluster. The
    standard errors hold if that correlation is wrong, but need independent clusters. Every risk is marginal.

    Parameters
    ----------
    corrected
        Whether the robust standard errors are corrected for few clusters. False gives geepack's.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        b and a. `coefficients()` adds their intervals.
    alpha_ : float
        The working correlation.

    References
    ----------
    Liang and Zeger (1986). Longitudinal data analysis using generalized linear models. Biometrika 73:13.
    Mancl and DeRouen (2001). A covariance estimator for GEE with improved small-sample properties. Biometrics
    57:126.

    Examples
    --------
    >>> data = sf.demo_data().dropna(subset="positive")
    >>> model = sf.GEELogistic().fit(data[["age"]], data["positive"], groups=data["clinic"])
    >>> model.coefficients()["term"].tolist()
    ['Intercept', 'age']
    """

    _equations = staticmethod(fit_gee_logistic)


class GEELinear(RegressorMixin, _GEE):  # type: ignore[misc]
    """Population-averaged linear regression: E(y | x) = a + x'b, over all clusters.

    Its equations and assumptions are those of `GEELogistic`.

    Parameters
    ----------
    corrected
        Whether the robust standard errors are corrected for few clusters. False gives geepack's.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        b and a. `coefficients()` adds their intervals.
    alpha_ : float
        The working correlation.

    References
    ----------
    Liang and Zeger (1986). Longitudinal data analysis using generalized linear models. Biometrika 73:13.
    Mancl and DeRouen (2001). A covariance estimator for GEE with improved small-sample properties. Biometrics
    57:126.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> model = sf.GEELinear().fit(data[["day"]], data["age"], groups=data["clinic"])
    >>> round(model.alpha_, 2)
    0.11
    """

    _equations = staticmethod(fit_gee_linear)

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        return self._linear_predictor(X, offset)
