"""A fitted regression as plain numbers, and the predictions that it makes."""

from dataclasses import dataclass, field

import numpy as np

from sitefold.arrays import Floats, Ints, row_products
from sitefold.features.preparation import Preparation
from sitefold.learners.predictor import Change, Predictor, PredictorRecord, UpdateMethod
from sitefold.models.new_site import SitePrior
from sitefold.models.prediction import EffectRule, Effects, Predicted, Response
from sitefold.outcomes.outcome import Outcome
from sitefold.storage.model_record import EquationRecord
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class Equation(Predictor):
    """`posterior` has a row for each cluster that it knows. `site_prior` is where an update starts from."""

    preparation: Preparation = field(repr=False)
    outcome: Outcome = field(repr=False, compare=False)
    intercept: float
    coefficients: tuple[float, ...]
    response: Response
    rule: EffectRule = "marginal"
    posterior: Floats | None = field(default=None, repr=False, compare=False)
    site_prior: SitePrior | None = field(default=None, repr=False)

    @property
    def effects(self) -> Effects:
        return Effects(self.response, self.rule)

    @property
    def new_site_effects(self) -> Effects:
        """Without a prior, as in a model of format 1, sigma and the intercept are taken as known."""
        return self.effects if self.site_prior is None else Effects(self.site_prior.applied_to(self.response))

    @property
    def uses_clusters(self) -> bool:
        return self.effects.uses_clusters

    def linear_predictor(self, predictors: Predictors) -> Floats:
        return self.intercept + row_products(self.preparation.matrix(predictors), np.array(self.coefficients))

    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        return self.effects.predict(self.linear_predictor(predictors), self.posterior, cluster)

    def update_methods(self, level: str | None) -> tuple[UpdateMethod, ...]:
        others = super().update_methods(level)
        return ("site-effect", *others) if self.new_site_effects.uses_clusters and level == "site" else others

    def update(self, method: UpdateMethod, unadapted: Predicted, outcome: Outcome) -> Change:
        if method != "site-effect":
            return outcome.recalibration(unadapted.values, method == "slope", self.response)
        assert unadapted.eta is not None
        effects = self.new_site_effects
        posterior = outcome.posterior(effects.response, unadapted.eta, np.zeros(len(outcome), np.intp), 1)
        return SiteEffect(effects, tuple(posterior[0].tolist()))

    def to_record(self) -> PredictorRecord:
        posteriors = () if self.posterior is None else self.posterior.tolist()
        return PredictorRecord(
            {"equation": EquationRecord.model_validate(self), "site_posteriors": posteriors}
        )


@dataclass(frozen=True)
class SiteEffect:
    effects: Effects
    posterior: tuple[float, ...]

    def apply(self, unadapted: Predicted) -> Predicted:
        assert unadapted.eta is not None
        return self.effects.predict(
            unadapted.eta, np.array([self.posterior]), np.zeros(len(unadapted.eta), np.intp)
        )

    def to_record(self) -> dict[str, object]:
        return {"posterior": self.posterior}

    def __str__(self) -> str:
        effect, sd = self.effects.response.effects(np.array([self.posterior]))
        return f"site effect {effect[0]:.3g} (SD {sd[0]:.2g})"
