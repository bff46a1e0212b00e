"""What the estimators share."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sitefold.arrays import Floats, Ints
from sitefold.errors import listed
from sitefold.models.estimators import inputs
from sitefold.models.fit import Fit
from sitefold.models.prediction import KINDS_OF_PREDICTION, Effects, Kinds, response_input
from sitefold.models.sample import PLAIN, Layout, Sample

_NO_GROUPS = (
    "No groups were given, so every row is its own cluster. Pass groups= to fit; inside cross_validate or a "
    "Pipeline, also call sklearn.set_config(enable_metadata_routing=True)."
)


class RegressionEstimator(BaseEstimator):  # type: ignore[misc]
    """After fitting: `coef_` (1-D), `intercept_`, `loglik_`, `optimiser_`, `notes_`, and the whole `fit_`."""

    _solver: Callable[..., Fit]

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None,
        offset: ArrayLike | None,
        weights: ArrayLike | None,
    ) -> Self:
        design = inputs.predictors(self, X, fitting=True)
        outcome, rows = self._outcome(inputs.outcome(self, y, len(design)), fitting=True), len(design)
        codes, weight = self._clusters(groups, rows), inputs.weights(weights, rows)
        sample = Sample(
            design, outcome, codes, inputs.offset(offset, rows), weight=weight, layout=self._layout(codes)
        )
        return self._keep(self._solve(sample))

    def _solve(self, sample: Sample, **options: Any) -> Fit:
        return self._solver(sample, rows=None if sample.weight is None else sample.weight > 0, **options)

    def _layout(self, codes: Ints | None) -> Layout:
        return PLAIN

    def _keep(self, fit: Fit) -> Self:
        self.fit_ = replace(fit, memory=None)
        self.coef_, self.intercept_, self.loglik_ = fit.coef, fit.intercept, fit.loglik
        self.optimiser_, self.notes_ = fit.optimiser, fit.notes
        for parameter in (each for each in fit.extras if each.name.isidentifier()):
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
        return self._eta(self.fit_, inputs.predictors(self, X, fitting=False), offset)

    @staticmethod
    def _eta(fit: Fit, X: Floats, offset: ArrayLike | None) -> Floats:
        eta, shift = fit.linear_predictor(X), inputs.offset(offset, len(X))
        return response_input(fit.response, eta if shift is None else eta + shift, X)

    def coefficients(self) -> pd.DataFrame:
        """The intercept and each coefficient, with standard error and 95% interval."""
        check_is_fitted(self)
        return self.fit_.table(self._names())

    def parameters(self) -> pd.DataFrame:
        """The other estimates, such as sigma and the ICC, with 95% intervals."""
        check_is_fitted(self)
        return self.fit_.parameters(self._names())


class Clustered(RegressionEstimator):
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """`groups` labels each row's cluster, in any order. `weights` are for sampling, and are no counts."""
        return self._fit(X, y, groups, offset, weights)

    def _clusters(self, groups: ArrayLike | None, rows: int) -> Ints:
        if groups is None:
            warnings.warn(_NO_GROUPS, stacklevel=4)
        codes, self.groups_ = inputs.clusters(np.arange(rows) if groups is None else groups, rows)
        return codes


class KnownClusters(Clustered):
    """A model that learns an effect for each of its training clusters, `groups_`."""

    __metadata_request__predict: ClassVar = {"groups": True}

    def _effects(self) -> Effects:
        return Effects(self.fit_.response)

    def _known(self, groups: ArrayLike | None, rows: int) -> Ints | None:
        """Each row's place in `groups_`, or -1."""
        if groups is None:
            return None
        codes, labels = inputs.clusters(groups, rows)
        return np.asarray(pd.Index(self.groups_).get_indexer(pd.Index(labels))[codes], np.intp)

    def _mean(self, eta: Floats, groups: ArrayLike | None) -> Floats:
        known = self._known(groups, len(eta))
        return self._effects().predict(eta, None if known is None else self._posterior(), known).values

    def _posterior(self) -> Floats:
        return np.asarray(self.fit_.posterior)

    def kind_codes(self, rows: int, groups: ArrayLike | None) -> Kinds:
        """`prediction_kinds` as places in `KINDS_OF_PREDICTION`."""
        check_is_fitted(self)
        return self._effects().kinds(rows, self._known(groups, rows))

    def prediction_kinds(self, groups: ArrayLike) -> NDArray[np.str_]:
        """The kind of prediction that a row of each of these clusters gets, such as "marginal" or "conditional"."""
        return np.array(KINDS_OF_PREDICTION)[self.kind_codes(np.shape(groups)[0], groups)]

    def cluster_effects(self) -> pd.DataFrame:
        """The posterior mean and SD of each known cluster's effect."""
        check_is_fitted(self)
        effect, sd = self.fit_.response.effects(self._posterior())
        return pd.DataFrame({"cluster": self.groups_, "effect": effect, "sd": sd})
