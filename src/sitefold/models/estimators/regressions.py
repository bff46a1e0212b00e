"""The logistic and linear models as scikit-learn estimators."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from sitefold.arrays import Floats
from sitefold.errors import InputError, choices, listed
from sitefold.models.estimators import inputs
from sitefold.models.estimators.base import Clustered, KnownClusters, RegressionEstimator
from sitefold.models.fit import Fit
from sitefold.models.glm.firth import fit_firth
from sitefold.models.glm.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.marginal import marginal_coefficients
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.prediction import Effects
from sitefold.models.sample import Sample


class _Classifier(ClassifierMixin, RegressionEstimator):  # type: ignore[misc]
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
        return _both_classes(self.fit_.response.marginal(eta))

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> NDArray[Any]:
        return self._likelier(self.predict_proba(X, offset))

    def _likelier(self, probabilities: Floats) -> NDArray[Any]:
        return self.classes_[probabilities.argmax(axis=1)]  # type: ignore[no-any-return]


def _both_classes(risks: Floats) -> Floats:
    return np.column_stack([1 - risks, risks])


class Logistic(_Classifier):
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

    def fit(self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None = None) -> Self:
        return self._fit(X, y, None, offset)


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

    def _solver(self, sample: Sample) -> Fit:
        return self._equations(sample, corrected=self.corrected)


class GEELogistic(_GEE, _Classifier):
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


class _RandomIntercept(KnownClusters):
    sigma_: float
    icc_: float

    def marginal_coefficients(self, X: ArrayLike) -> pd.DataFrame:
        """Population-averaged coefficients over the rows of X, usually the training rows."""
        check_is_fitted(self)
        return marginal_coefficients(self.fit_, inputs.predictors(self, X, fitting=False)).table(
            self._names()
        )

    def update(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike, offset: ArrayLike | None = None) -> Self:
        """A copy that also knows these new clusters, from their first outcomes. No parameter changes."""
        eta = self._linear_predictor(X, offset)
        outcome = self._outcome(inputs.outcome(self, y, len(eta)), fitting=False)
        codes, labels = inputs.clusters(groups, len(eta))
        known = pd.Index(self.groups_)
        if len(again := known.intersection(pd.Index(labels))):
            raise InputError(
                f"The model already knows {listed(again)} in groups. Update the model that did not, with all "
                "of those rows, or fit again."
            )
        assert self.fit_.posterior is not None
        tables = [self.fit_.posterior, self.fit_.response.posterior(eta, outcome, codes, len(labels))]
        width = max(table.shape[1] for table in tables)
        updated = copy.copy(self)
        updated.fit_ = replace(
            self.fit_,
            posterior=np.vstack([np.pad(table, [(0, 0), (0, width - table.shape[1])]) for table in tables]),
        )
        updated.groups_ = known.append(pd.Index(labels)).to_numpy()
        return updated


class RandomInterceptLogistic(_RandomIntercept, _Classifier):
    """Logistic regression with an effect for each cluster: logit P(y = 1 | u) = a + x'b + u, u ~ N(0, sigma^2).

    The likelihood is integrated over u by quadrature. The effects are taken to be normal, and independent of the
    predictors and of the clusters' sizes. A row of a training cluster gets the mean of its risk over the posterior
    of u. Any other gets the marginal risk: the mean over all u, which is less extreme than the risk at u = 0.

    Parameters
    ----------
    new_cluster
        For comparison, a shortcut in place of both integrals: "zero" sets u = 0, and "zeger" rescales a + x'b.
        Either treats every cluster as new.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        b and a. `coefficients()` adds their intervals.
    sigma_, icc_ : float
        The SD of u, and its share of the latent variance: sigma^2 / (sigma^2 + pi^2 / 3).
    groups_ : ndarray
        The training clusters.

    References
    ----------
    Pavlou, Ambler, Seaman and Omar (2015). A note on obtaining correct marginal predictions from a random
    intercepts model for binary outcomes. BMC Medical Research Methodology 15:59.

    Examples
    --------
    >>> data = sf.demo_data().dropna(subset="positive")
    >>> model = sf.RandomInterceptLogistic().fit(data[["age"]], data["positive"], groups=data["clinic"])
    >>> model.prediction_kinds(["clinical lab", "a new clinic"]).tolist()
    ['conditional', 'marginal']
    """

    __metadata_request__predict_proba: ClassVar = {"groups": True}
    _solver = staticmethod(fit_random_intercept)

    def __init__(self, *, new_cluster: Literal["marginal", "zeger", "zero"] = "marginal") -> None:
        self.new_cluster = new_cluster

    def _effects(self) -> Effects:
        known = ["marginal", *self.fit_.response.shortcuts]
        if self.new_cluster not in known:
            raise InputError(
                f"new_cluster cannot be {self.new_cluster!r}. {choices(str(self.new_cluster), known)}"
            )
        return Effects(self.fit_.response, self.new_cluster)

    def predict_proba(  # type: ignore[override]
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Floats:
        return _both_classes(self._mean(self._linear_predictor(X, offset), groups))

    def predict(  # type: ignore[override]
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> NDArray[Any]:
        return self._likelier(self.predict_proba(X, groups, offset))


class RandomInterceptLinear(RegressorMixin, _RandomIntercept):  # type: ignore[misc]
    """Linear regression with an effect for each cluster: y = a + x'b + u + e, u ~ N(0, sigma^2), by REML.

    The effects are taken to be independent of the predictors, and the errors e to have one variance. A row of a
    training cluster gets a + x'b plus the posterior mean of u; any other gets a + x'b.

    Attributes
    ----------
    coef_, intercept_ : ndarray, float
        b and a. `coefficients()` adds their intervals.
    sigma_, residual_sd_, icc_ : float
        The SDs of u and e, and u's share of their variance.
    groups_ : ndarray
        The training clusters.

    References
    ----------
    Laird and Ware (1982). Random-effects models for longitudinal data. Biometrics 38:963.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> model = sf.RandomInterceptLinear().fit(data[["day"]], data["age"], groups=data["clinic"])
    >>> round(model.icc_, 2)
    0.49
    """

    _solver = staticmethod(fit_linear_mixed)

    def predict(
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Floats:
        return self._mean(self._linear_predictor(X, offset), groups)
