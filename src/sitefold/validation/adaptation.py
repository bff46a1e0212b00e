"""Adapting predictions to one site from its first outcomes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.measures.outcome import OutcomeKind
from sitefold.measures.scored import Scored
from sitefold.models.survival_response import HazardResponse
from sitefold.validation.equation import Equation, Predicted
from sitefold.validation.training import rows_of

Method = Literal["site-effect", "intercept", "slope"]


class Unadapted(NamedTuple):
    """Predictions for a site that is not known. A regression also has its equation and linear predictor."""

    values: Floats
    eta: Floats | None
    equation: Equation | None

    def take(self, rows: Ints) -> "Unadapted":
        return Unadapted(self.values[rows], rows_of(self.eta, rows), self.equation)


@dataclass(frozen=True)
class Adaptation:
    """The site's posterior effect, a recalibration line, or a hazard ratio. `site` None is every row."""

    site: str | None
    method: Method
    n: int
    posterior: tuple[float, ...] = ()
    intercept: float = 0.0
    slope: float = 1.0
    hazard_ratio: float | None = None

    @classmethod
    def learn(
        cls,
        site: str | None,
        method: Method,
        kind: OutcomeKind,
        local: Unadapted,
        outcomes: tuple[Floats, Floats | None],
        horizon: float | None,
    ) -> Self:
        y, follow_up = outcomes
        one_site = np.zeros(len(y), np.intp)
        if method == "site-effect":
            assert local.equation is not None
            assert local.eta is not None
            posterior = local.equation.response.posterior(local.eta, y, one_site, 1, follow_up)
            return cls(site, method, len(y), tuple(posterior[0].tolist()))
        response = local.equation and local.equation.response
        if method == "intercept" and isinstance(response, HazardResponse):
            # Observed over expected events uses all follow-up, which at first falls short of the horizon.
            # The ones are a gamma prior on that hazard ratio, with mean 1 and variance 1.
            observed, expected = response.posterior(
                np.log(-np.log1p(-local.values)), y, one_site, 1, follow_up
            )[0]
            return cls(site, method, len(y), hazard_ratio=float((1 + observed) / (1 + expected)))
        scored = Scored(y, local.values, local.values, follow_up=follow_up, horizon=horizon)
        intercept, slope = kind.recalibrate(scored, method == "slope")
        return cls(site, method, len(y), (), float(intercept), float(slope))

    def describe(self, equation: Equation | None) -> str:
        if self.method == "site-effect" and equation is not None:
            effect, spread = equation.response.effects(np.array([self.posterior]))
            return f"site effect {effect[0]:.3g} (SD {spread[0]:.2g})"
        if self.hazard_ratio is not None:
            return f"hazard ratio {self.hazard_ratio:.3g}"
        return f"intercept {self.intercept:.3g}, slope {self.slope:.3g}"

    def apply(self, kind: OutcomeKind, new: Unadapted) -> Predicted:
        if self.method == "site-effect":
            assert new.equation is not None
            assert new.eta is not None
            return new.equation.predict(new.eta, np.array([self.posterior]), np.zeros(len(new.eta), np.intp))
        if self.hazard_ratio is not None:
            return Predicted.of(-np.expm1(self.hazard_ratio * np.log1p(-new.values)), "recalibrated")
        return Predicted.of(
            kind.inverse_link(self.intercept + self.slope * kind.link(new.values)), "recalibrated"
        )


def methods_for(equation: Equation | None, cluster: str | None) -> list[Method]:
    """The ways to adapt this model, the default first."""
    has_site_effect = equation is not None and equation.uses_clusters and cluster == "site"
    return ["site-effect", "intercept", "slope"] if has_site_effect else ["intercept", "slope"]
