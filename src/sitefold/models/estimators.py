"""The models as scikit-learn estimators."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, choices, listed
from sitefold.models import inputs
from sitefold.models.firth import fit_firth
from sitefold.models.fit import Fit
from sitefold.models.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.linear_mixed import fit_linear_mixed
from sitefold.models.logistic import fit_logistic
from sitefold.models.marginal import marginal_coefficients
from sitefold.models.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

_NO_GROUPS = (
    "No groups were given, so every row is its own cluster. Pass groups= to fit; inside cross_validate or a "
    "Pipeline, also call sklearn.set_config(enable_metadata_routing=True)."
)


class Model(BaseEstimator):  # type: ignore[misc]
    """After fitting: `coef_` (1-D), `intercept_`, `loglik_`, `optimiser_`, `notes_`, and the whole `fit_`."""

    _solver: Callable[..., Fit]

    def _fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, offset: ArrayLike | None) -> Self:
        design = inputs.predictors(self, X, fitting=True)
        outcome = self._outcome(inputs.outcome(self, y, len(design)), fitting=True)
        codes, shift = self._clusters(groups, len(design)), inputs.offset(offset, len(design))
        return self._keep(self._solver(Sample(design, outcome, codes, shift)))

    def _keep(self, fit: Fit) -> Self:
        self.fit_ = replace(fit, memory=None)
        self.coef_, self.intercept_, self.loglik_ = fit.coef, fit.intercept, fit.loglik
        self.optimiser_, self.notes_ = fit.optimiser, fit.notes
        for parameter in fit.extras:
            setattr(self, parameter.name + "_", parameter.estimate)
        if fit.separating:
            names = listed(self._names()[index] for index in fit.separating)
            warnings.warn(f"Separation by {names}. {fit.notes[0]}", stacklevel=4)
        if not fit.optimiser.converged:
            warnings.warn(" ".join(fit.notes), ConvergenceWarning, stacklevel=4)
        return self

    def _outcome(self, y: NDArray[Any], fitting: bool) -> Floats:
        return inputs.numbers(y, "y")

    def _clusters(self, groups: ArrayLike | None, rows: int) -> Ints | None:
        return None

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)]))

    def _linear_predictor(self, X: ArrayLike, offset: ArrayLike | None) -> Floats:
        check_is_fitted(self)
        eta = self.fit_.linear_predictor(inputs.predictors(self, X, fitting=False))
        return eta if (shift := inputs.offset(offset, len(eta))) is None else eta + shift

    def coefficients(self) -> pd.DataFrame:
        """The intercept and each coefficient, with standard error and 95% interval."""
        check_is_fitted(self)
        return self.fit_.table(self._names())

    def parameters(self) -> pd.DataFrame:
        """The other estimates, such as sigma and the ICC, with 95% intervals."""
        check_is_fitted(self)
        return self.fit_.parameters()


class _Clustered(Model):
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Self:
        """`groups` labels each row's cluster, in any order."""
        return self._fit(X, y, groups, offset)

    def _clusters(self, groups: ArrayLike | None, rows: int) -> Ints:
        if groups is None:
            warnings.warn(_NO_GROUPS, stacklevel=4)
        codes, self.groups_ = inputs.clusters(np.arange(rows) if groups is None else groups, rows)
        return codes


class _Classifier(ClassifierMixin, Model):  # type: ignore[misc]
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


class _GEE(_Clustered):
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


class KnownClusters(_Clustered):
    """A model that learns an effect for each of its training clusters, `groups_`."""

    __metadata_request__predict: ClassVar = {"groups": True}

    def _unseen(self) -> tuple[str, Callable[[Floats], Floats]]:
        """The kind of prediction for a cluster that is not known, and how to make it."""
        return "marginal", self.fit_.response.marginal

    def _known(self, groups: ArrayLike, rows: int) -> Ints:
        """Each row's place in `groups_`, or -1."""
        codes, labels = inputs.clusters(groups, rows)
        return np.asarray(pd.Index(self.groups_).get_indexer(pd.Index(labels))[codes], np.intp)

    def _mean(self, X: ArrayLike, groups: ArrayLike | None, offset: ArrayLike | None) -> Floats:
        eta = self._linear_predictor(X, offset)
        mean = self._unseen()[1](eta)
        if groups is not None:
            places = self._known(groups, len(eta))
            known = places >= 0
            mean[known] = self.fit_.response.conditional(eta[known], self.fit_.posterior, places[known])
        return mean

    def prediction_kinds(self, groups: ArrayLike) -> NDArray[np.str_]:
        """For each row, "conditional" if its cluster is known, or else the kind that new clusters get."""
        check_is_fitted(self)
        return np.where(self._known(groups, np.size(groups)) >= 0, "conditional", self._unseen()[0])

    def cluster_effects(self) -> pd.DataFrame:
        """The posterior mean and SD of each known cluster's effect."""
        check_is_fitted(self)
        effect, sd = self.fit_.response.effects(self.fit_.posterior)
        return pd.DataFrame({"cluster": self.groups_, "effect": effect, "sd": sd})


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

    def _unseen(self) -> tuple[str, Callable[[Floats], Floats]]:
        response = self.fit_.response
        kinds = {"marginal": response.marginal, "zeger": response.zeger, "zero": response.at_zero}
        if self.new_cluster not in kinds:
            raise InputError(
                f"new_cluster cannot be {self.new_cluster!r}. {choices(str(self.new_cluster), kinds)}"
            )
        return self.new_cluster, kinds[self.new_cluster]

    def predict_proba(  # type: ignore[override]
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Floats:
        return _both_classes(self._mean(X, groups, offset))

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
        return self._mean(X, groups, offset)
