"""The models with normal cluster effects as scikit-learn estimators."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from sitefold.arrays import Floats, Ints, nested_codes
from sitefold.errors import InputError, choices, listed
from sitefold.models.estimators import inputs
from sitefold.models.estimators.base import KnownClusters
from sitefold.models.estimators.regressions import TwoClasses, both_classes
from sitefold.models.fit import Fit
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.mixed.marginal import marginal_coefficients
from sitefold.models.mixed.mixed_linear import fit_mixed_linear
from sitefold.models.mixed.mixed_logistic import fit_mixed_logistic
from sitefold.models.mixed.responses import MixedResponse
from sitefold.models.prediction import PARTLY_CONDITIONAL, Effects, Kinds
from sitefold.models.sample import Layout, Sample

_FEW_CLUSTERS = 1_000


@dataclass(frozen=True)
class _Evidence:
    """The training rows, from which posteriors are worked out when first needed: many take more room than the rows."""

    response: Any
    arguments: tuple[Any, ...]

    @cached_property
    def posterior(self) -> Floats:
        return np.asarray(self.response.posterior(*self.arguments))


class _NormalEffects(KnownClusters):
    def _solve(self, sample: Sample, **options: Any) -> Fit:
        fit = super()._solve(sample, posterior=len(self.groups_) <= _FEW_CLUSTERS)
        self.__dict__.pop("_evidence", None)
        if fit.posterior is None:
            assert sample.groups is not None
            rows = np.ones(sample.n, bool) if sample.weight is None else sample.weight > 0
            eta, weight = (
                self._eta(fit, sample.X, sample.offset),
                None if sample.weight is None else sample.weight[rows],
            )
            count, *nesting = self._units(fit.response, len(self.groups_), sample.parent)
            self._evidence = _Evidence(
                fit.response, (eta[rows], sample.y[rows], sample.groups[rows], count, weight, *nesting)
            )
        return fit

    @staticmethod
    def _units(
        response: Any, count: int, parent: Ints | None, known: Floats | None = None
    ) -> tuple[Any, ...]:
        """How many posteriors there are, and any nesting. Each outer cluster's follows those of the inner ones."""
        if parent is None or not isinstance(response, MixedResponse):
            return (count,)
        parent = np.append(parent, np.arange(parent.max() + 1))
        return len(parent), Nesting(parent, known)

    def _posterior(self) -> Floats:
        return self._evidence.posterior if self.fit_.posterior is None else self.fit_.posterior

    def __getstate__(self) -> dict[str, Any]:
        """A saved model holds posteriors, and no row."""
        state = dict(super().__getstate__())
        if state.pop("_evidence", None) is not None:
            state["fit_"] = replace(self.fit_, posterior=self._posterior())
        return state

    def update(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike, offset: ArrayLike | None = None) -> Self:
        """A copy that also knows these new clusters, from their first outcomes. No parameter changes."""
        eta = self._linear_predictor(X, offset)
        outcome = self._outcome(inputs.outcome(self, y, len(eta)), fitting=False)
        updated, new = copy.copy(self), copy.copy(self)
        codes = new._clusters(groups, len(eta))
        if new.groups_.ndim != self.groups_.ndim:
            raise InputError("groups must have as many columns as it had in fit.")
        if len(again := _index(self.groups_).intersection(_index(new.groups_))):
            raise InputError(
                f"The model already knows {listed(again)} in groups. Update the model that did not, with all "
                "of those rows, or fit again."
            )
        updated.fit_ = replace(self.fit_, posterior=updated._joined(new, eta, outcome, codes))
        updated.groups_ = np.concatenate(
            [self.groups_, new.groups_], dtype=None if new.groups_.dtype == self.groups_.dtype else object
        )
        return updated

    def _joined(self, new: Self, eta: Floats, y: Floats, codes: Ints) -> Floats:
        response = self.fit_.response
        return np.asarray(
            response.stacked([self._posterior(), response.posterior(eta, y, codes, len(new.groups_))])
        )


def _index(labels: NDArray[Any]) -> pd.Index[Any]:
    return pd.Index(labels) if labels.ndim == 1 else pd.MultiIndex.from_arrays(list(labels.T))


class _RandomIntercept(_NormalEffects):
    sigma_: float
    icc_: float

    def marginal_coefficients(self, X: ArrayLike) -> pd.DataFrame:
        """Population-averaged coefficients over the rows of X, usually the training rows."""
        check_is_fitted(self)
        return marginal_coefficients(self.fit_, inputs.predictors(self, X, fitting=False)).table(
            self._names()
        )


class _SeveralEffects(_NormalEffects):
    slopes: Sequence[int] | None

    def _clusters(self, groups: ArrayLike | None, rows: int) -> Ints:
        columns: list[Any] = [None] if groups is None else inputs.group_columns(groups)
        if len(columns) == 1:
            self.outer_groups_ = None
            return super()._clusters(columns[0], rows)
        (outer, self.outer_groups_), (inner, labels) = (inputs.clusters(each, rows) for each in columns)
        codes, self._parent, own = nested_codes(outer, inner)
        self.groups_ = pd.DataFrame({0: self.outer_groups_[self._parent], 1: labels[own]}).to_numpy()
        return codes

    def _layout(self, codes: Ints | None) -> Layout:
        given, count = () if self.slopes is None else np.ravel(self.slopes).tolist(), self.n_features_in_
        if not all(type(each) is int and -count <= each < count for each in given):
            raise InputError(
                f"slopes is {self.slopes!r}. Give positions among the {count} columns of X, counted from 0."
            )
        slopes = tuple(dict.fromkeys(each % count for each in given))
        if len(slopes) > 2 or (slopes and self.outer_groups_ is not None):
            raise InputError(
                "A model can have two nested intercepts, or one grouping with an intercept and up to two slopes. Give "
                "one column of groups and at most two slopes, or two columns and no slopes."
            )
        return Layout(None if self.outer_groups_ is None else self._parent[codes], slopes)

    def _keep(self, fit: Fit) -> Self:
        self.sigmas_ = np.array(getattr(fit.response, "sigmas", [fit.response.sigma]))
        self.correlations_ = np.array(getattr(fit.response, "correlations", ()))
        return super()._keep(fit)

    def _known(self, groups: ArrayLike | None, rows: int) -> Ints | None:
        """With one column, a nested model knows a row's outer cluster alone."""
        if groups is None:
            return None
        columns = inputs.group_columns(groups)
        if self.outer_groups_ is None:
            return super()._known(groups, rows)
        found = [inputs.clusters(each, rows) for each in columns]
        outer = pd.Index(self.outer_groups_).get_indexer(pd.Index(found[0][1]))[found[0][0]]
        places = np.where(outer < 0, -1, len(self.groups_) + outer)
        if len(found) == 1:
            return places
        inner = _index(self.groups_).get_indexer(
            pd.MultiIndex.from_arrays([labels[codes] for codes, labels in found])
        )
        return np.where(inner < 0, places, inner)

    def kind_codes(self, rows: int, groups: ArrayLike | None) -> Kinds:
        kinds = super().kind_codes(rows, groups)
        if (known := self._known(groups, rows)) is not None and self._effects().uses_clusters:
            kinds[known >= len(self.groups_)] = PARTLY_CONDITIONAL
        return kinds

    def cluster_effects(self) -> pd.DataFrame:
        """The posterior mean and SD of each known cluster's effects.

        With slopes, `effect` is for a row at the training means. Where clusters nest it is the sum of both effects, and
        each outer cluster has a row of its own, without a `cluster`.
        """
        check_is_fitted(self)
        response, posterior = self.fit_.response, self._posterior()
        columns = dict(zip(("effect", "sd"), response.effects(posterior), strict=True))
        if self.outer_groups_ is not None:
            outer, inner = self.groups_.T.tolist()
            return pd.DataFrame(
                {
                    "outer": [*outer, *self.outer_groups_],
                    "cluster": inner + [None] * len(self.outer_groups_),
                    **columns,
                }
            )
        for place, j in enumerate(getattr(response, "slopes", ())):
            mean, sd = (each[:, place] for each in response.slope_effects(posterior))
            columns |= {f"effect[{self._names()[j]}]": mean, f"sd[{self._names()[j]}]": sd}
        return pd.DataFrame({"cluster": self.groups_, **columns})

    def _joined(self, new: Self, eta: Floats, y: Floats, codes: Ints) -> Floats:
        if self.outer_groups_ is None or new.outer_groups_ is None:
            return super()._joined(new, eta, y, codes)
        response, (inner, outer) = self.fit_.response, np.split(self._posterior(), [len(self.groups_)])
        places = pd.Index(self.outer_groups_).get_indexer(pd.Index(new.outer_groups_))
        count, nesting = self._units(
            response, len(new.groups_), new._parent, np.vstack([outer, 0 * outer[:1]])[places]
        )
        learnt = np.split(response.posterior(eta, y, codes, count, None, nesting), [len(new.groups_)])
        kept = ~np.isin(np.arange(len(outer)), places)
        self.outer_groups_ = pd.Index(self.outer_groups_[kept]).append(pd.Index(new.outer_groups_)).to_numpy()
        return np.asarray(response.stacked([inner, learnt[0], outer[kept], learnt[1]]))


class _Risks(_NormalEffects, TwoClasses):
    __metadata_request__predict_proba: ClassVar = {"groups": True}
    _solver = staticmethod(fit_mixed_logistic)
    new_cluster: Literal["marginal", "zeger", "zero"]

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
        return both_classes(self._mean(self._linear_predictor(X, offset), groups))

    def predict(  # type: ignore[override]
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> NDArray[Any]:
        return self._likelier(self.predict_proba(X, groups, offset))


class _Means(RegressorMixin, _NormalEffects):  # type: ignore[misc]
    _solver = staticmethod(fit_mixed_linear)

    def predict(
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Floats:
        return self._mean(self._linear_predictor(X, offset), groups)


class RandomInterceptLogistic(_RandomIntercept, _Risks):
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

    def __init__(self, *, new_cluster: Literal["marginal", "zeger", "zero"] = "marginal") -> None:
        self.new_cluster = new_cluster


class RandomInterceptLinear(_RandomIntercept, _Means):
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


class MixedLogistic(_SeveralEffects, _Risks):
    """Logistic regression with two nested random intercepts, or with an intercept and up to two correlated slopes.

    `groups` is one column, or two with the outer first. An inner label in two outer clusters is two clusters. The
    likelihood is integrated to within 1e-3, where lme4 has only Laplace's approximation. A risk is the mean over all
    effects that are unknown, given what the training rows say of the row's clusters. The effects are taken to be
    normal, and independent of the predictors.

    Parameters
    ----------
    slopes
        The positions in X of the columns whose coefficient differs between clusters.
    new_cluster
        For comparison, "zero" sets all effects to 0, and "zeger" rescales a + x'b.

    Attributes
    ----------
    coef_, intercept_, loglik_ : ndarray, float, float
        `coefficients()` adds intervals.
    sigmas_ : ndarray
        The effects' SDs: the outer first, and the intercept's before the slopes'. `parameters()` adds intervals.
    correlations_ : ndarray
        The lower triangle, row by row.
    groups_, outer_groups_ : ndarray
        The training clusters, as pairs if they nest; and the outer ones, or None.

    References
    ----------
    Rabe-Hesketh, Skrondal and Pickles (2005). Maximum likelihood estimation of limited and discrete dependent variable
    models with nested random effects. Journal of Econometrics 128:301.

    Examples
    --------
    >>> data = sf.demo_data().dropna(subset="positive")
    >>> model = sf.MixedLogistic(slopes=[0]).fit(data[["age"]], data["positive"], groups=data["clinic"])
    >>> model.parameters()["name"].tolist()
    ['sigma', 'sigma[age]', 'correlation[Intercept, age]']
    """

    def __init__(
        self,
        slopes: Sequence[int] | None = None,
        *,
        new_cluster: Literal["marginal", "zeger", "zero"] = "marginal",
    ) -> None:
        self.slopes, self.new_cluster = slopes, new_cluster


class MixedLinear(_SeveralEffects, _Means):
    """Linear regression with two nested random intercepts, or with an intercept and up to two correlated slopes.

    It is fitted by REML, and equals lme4's `lmer`. `groups` and the assumptions are as in `MixedLogistic`, and the
    errors have one variance.

    Parameters
    ----------
    slopes
        The positions in X of the columns whose coefficient differs between clusters.

    Attributes
    ----------
    coef_, intercept_, loglik_ : ndarray, float, float
        `loglik_` is the restricted log-likelihood.
    sigmas_, correlations_, residual_sd_ : ndarray, ndarray, float
        The effects' SDs and correlations as in `MixedLogistic`, and the SD of the errors.

    References
    ----------
    Laird and Ware (1982). Random-effects models for longitudinal data. Biometrics 38:963.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> model = sf.MixedLinear(slopes=[0]).fit(data[["day"]], data["age"], groups=data["clinic"])
    >>> len(model.sigmas_)
    2
    """

    def __init__(self, slopes: Sequence[int] | None = None) -> None:
        self.slopes = slopes
