"""A fitted regression as plain numbers, and the predictions that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from sitefold.arrays import Floats, Ints, in_turn, renumbered, row_products
from sitefold.features.preparation import Preparation
from sitefold.imputation.gap_model import Cases, GapModel, Known
from sitefold.learners.predictor import ALONE, Change, Predictor, PredictorRecord, Surroundings, UpdateMethod
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.mixed.responses import MixedResponse
from sitefold.models.new_site import SitePrior
from sitefold.models.prediction import EffectRule, Effects, Predicted, Response, fixed_part, response_input
from sitefold.models.survival.incidence import IncidenceResponse
from sitefold.outcomes.outcome import Outcome
from sitefold.storage.model_record import EquationRecord
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class Equation(Predictor):
    """`posterior` has a row for each cluster that it knows.

    An update starts from `site_prior`; or, with more effects than one intercept, from `site_response`.
    With a `gap_model`, a row with gaps gets the mean prediction over what they could hold, and `cluster_gaps` has what
    each known cluster tells of that.
    """

    preparation: Preparation = field(repr=False)
    outcome: Outcome = field(repr=False, compare=False)
    intercept: float
    coefficients: tuple[float, ...]
    response: Response
    rule: EffectRule = "marginal"
    posterior: Floats | None = field(default=None, repr=False, compare=False)
    site_prior: SitePrior | None = field(default=None, repr=False)
    site_response: MixedResponse | IncidenceResponse | None = field(default=None, repr=False)
    gap_model: GapModel | None = field(default=None, repr=False)
    cluster_gaps: Floats | None = field(default=None, repr=False, compare=False)

    @property
    def effects(self) -> Effects:
        return Effects(self.response, self.rule)

    @property
    def new_site_effects(self) -> Effects:
        """Without a prior, as in a model of format 1, sigma and the intercept are taken as known."""
        if self.site_response is not None:
            return Effects(cast(Response, self.site_response))
        return self.effects if self.site_prior is None else Effects(self.site_prior.applied_to(self.response))

    @property
    def uses_clusters(self) -> bool:
        return self.effects.uses_clusters

    def at(self, horizon: float) -> Self:
        responses: dict[str, Any] = {"response": self.response, "site_response": self.site_response}
        return replace(
            self,
            outcome=self.outcome.at(horizon),
            **{name: each and each.at(horizon) for name, each in responses.items()},
        )

    def averages_over(self, column: str) -> bool:
        return self.gap_model is not None and self.gap_model.covers(column)

    def linear_predictor(self, predictors: Predictors) -> Floats:
        return fixed_part(self.effects.linear_predictor(self.predict(predictors)))

    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        gaps, known = self.gap_model, None
        if gaps is not None and cluster is not None and self.cluster_gaps is not None:
            known = Known(self.cluster_gaps, cluster)
            predictors = gaps.recalled(predictors, known)
        return _predicted([self], predictors, cluster, known)[0]

    def mean_over(self, cases: Cases, cluster: Ints | None) -> Floats:
        """A case in which a term is undefined has no chance. NaN if that leaves none."""
        encoding, posterior = self.preparation.encoding, self.posterior
        eta = self.intercept + encoding.product(
            cases.predictors, np.array(self.coefficients), encoding.parsed.terms
        )
        eta = np.broadcast_to(eta, cases.chances.shape)
        chances = np.where(np.isfinite(eta), cases.chances, 0)
        if cluster is not None and posterior is not None:
            posterior = posterior[cluster]
            cluster = np.tile(np.where(cluster < 0, -1, np.arange(len(cluster))), len(eta))
        flat = np.where(chances > 0, eta, 0).ravel()
        beside = [encoding.column(j, cases.predictors) for j in getattr(self.response, "slopes", ())]
        for constant, *form in getattr(self.response, "forms", ()):
            beside.append(
                constant + encoding.product(cases.predictors, np.array(form), encoding.parsed.terms)
            )
        if beside:
            flat = np.column_stack([flat, *(np.where(chances > 0, each, 0).ravel() for each in beside)])
        values = self.effects.predict(flat, posterior, cluster).values
        with np.errstate(invalid="ignore"):
            return np.asarray(in_turn(values.reshape(eta.shape) * chances) / in_turn(chances))

    def written(self, cluster: str) -> tuple[str, list[str]]:
        """How to work it by hand: in words, and as lines of arithmetic."""
        factors = [
            each if each.isidentifier() else f"({each})" for each in self.preparation.encoding.definitions()
        ]
        terms = [
            f"   {'-' if coefficient < 0 else '+'} {abs(coefficient):.8g} * {factor}"
            for coefficient, factor in zip(self.coefficients, factors, strict=True)
            if coefficient
        ]
        words, lines = self.outcome.by_hand(self.effects, cluster, factors)
        return words, [f"LP = {self.intercept:.8g}", *terms, "", *lines]

    def knowing(self, posterior: Floats | None, cluster_gaps: Floats | None) -> Self:
        return replace(self, posterior=posterior, cluster_gaps=cluster_gaps)

    def update_methods(self, level: str | None) -> tuple[UpdateMethod, ...]:
        others = super().update_methods(level)
        return ("site-effect", *others) if self.new_site_effects.uses_clusters and level == "site" else others

    def update(
        self, method: UpdateMethod, unadapted: Predicted, outcome: Outcome, around: Surroundings = ALONE
    ) -> Change:
        if method != "site-effect":
            return outcome.recalibration(unadapted.values, method == "slope", self.response)
        effects = self.new_site_effects
        eta, cluster, nesting = (
            self.effects.linear_predictor(unadapted),
            np.zeros(len(outcome), np.intp),
            None,
        )
        if around.patients is not None:
            # Cluster 0 has no rows, and so gets the posterior of the outer one.
            cluster = renumbered(around.patients) + 1
            nesting = Nesting(np.zeros(cluster.max() + 1, np.intp))
        elif around.outer >= 0 and self.posterior is not None:
            nesting = Nesting(np.zeros(1, np.intp), self.posterior[[around.outer]])
        posterior = outcome.posterior(effects.response, eta, cluster, 1, nesting)
        return SiteEffect(effects, tuple(posterior[0].tolist()), self.effects)

    def to_record(self) -> PredictorRecord:
        posteriors = () if self.posterior is None else self.posterior.tolist()
        gaps = () if self.cluster_gaps is None else self.cluster_gaps.tolist()
        fields = {"site_posteriors": posteriors, "gap_model": self.gap_model, "site_gaps": gaps}
        return PredictorRecord({"equation": EquationRecord.model_validate(self), **fields})


def predict_each(equations: Sequence[Equation], predictors: Predictors) -> list[Floats]:
    """For an unknown cluster, by equations that differ only in their fits."""
    return [each.values for each in _predicted(equations, predictors, None, None)]


def _predicted(
    equations: Sequence[Equation], predictors: Predictors, cluster: Ints | None, known: Known | None
) -> list[Predicted]:
    preparation, gaps = equations[0].preparation, equations[0].gap_model
    matrix = preparation.matrix(predictors)
    etas = [
        response_input(
            each.response, each.intercept + row_products(matrix, np.array(each.coefficients)), matrix
        )
        for each in equations
    ]
    found = [
        each.effects.predict(eta, each.posterior, cluster) for each, eta in zip(equations, etas, strict=True)
    ]
    for cases in () if gaps is None else gaps.cases(predictors, preparation.encoding, known):
        for equation, eta, predicted in zip(equations, etas, found, strict=True):
            mean = equation.mean_over(cases, None if cluster is None else cluster[cases.rows])
            rows = cases.rows[~np.isnan(mean)]
            predicted.values[rows], fixed_part(eta)[rows] = mean[~np.isnan(mean)], np.nan
    return found


@dataclass(frozen=True)
class SiteEffect:
    """The `posterior` is under `effects`. Unadapted predictions were made under `before`."""

    effects: Effects
    posterior: tuple[float, ...]
    before: Effects

    def apply(self, unadapted: Predicted) -> Predicted:
        eta = self.before.linear_predictor(unadapted)
        return self.effects.predict(eta, np.array([self.posterior]), np.zeros(len(eta), np.intp))

    def to_record(self) -> dict[str, object]:
        return {"posterior": self.posterior}

    def __str__(self) -> str:
        effect, sd = self.effects.response.effects(np.array([self.posterior]))
        return f"site effect {effect[0]:.3g} (SD {sd[0]:.2g})"
