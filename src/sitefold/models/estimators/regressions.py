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
    """Unpenalised logistic regression, which ignores clusters."""

    _solver = staticmethod(fit_logistic)

    def fit(self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None = None) -> Self:
        return self._fit(X, y, None, offset)


class FirthLogistic(Logistic):
    """Firth's bias-reduced logistic regression, for few events or separation."""

    _solver = staticmethod(fit_firth)


class _GEE(Clustered):
    _equations: Callable[..., Fit]
    alpha_: float

    def __init__(self, *, corrected: bool = True) -> None:
        self.corrected = corrected

    def _solver(self, sample: Sample) -> Fit:
        return self._equations(sample, corrected=self.corrected)


class GEELogistic(_GEE, _Classifier):
    """Population-averaged logistic regression with an exchangeable working correlation, `alpha_`.

    `corrected=False` drops the small-sample correction of the robust standard errors, to match geepack.
    """

    _equations = staticmethod(fit_gee_logistic)


class GEELinear(RegressorMixin, _GEE):  # type: ignore[misc]
    """Linear regression with an exchangeable working correlation, `alpha_`. Otherwise as `GEELogistic`."""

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
    """Logistic regression with a normal effect for each cluster, by exact maximum likelihood.

    A row of a cluster seen in training gets the posterior mean of its risk. Any other gets the marginal risk;
    for comparison, `new_cluster` may instead be "zeger" (its approximation) or "zero" (no cluster effect).
    After fitting it also has `sigma_` and `icc_`.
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
    """A normal effect for each cluster, by REML. After fitting it has `sigma_`, `icc_` and `residual_sd_`."""

    _solver = staticmethod(fit_linear_mixed)

    def predict(
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Floats:
        return self._mean(self._linear_predictor(X, offset), groups)
