"""Adapting predictions to one site from its first outcomes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.measures.outcome import OutcomeKind
from sitefold.measures.scored import Scored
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
    """The site's posterior effect, or an intercept and slope on the link scale. `site` None is every row."""

    site: str | None
    method: Method
    n: int
    posterior: tuple[float, ...] = ()
    intercept: float = 0.0
    slope: float = 1.0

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
        if method == "site-effect":
            assert local.equation is not None
            assert local.eta is not None
            posterior = local.equation.response.posterior(
                local.eta, y, np.zeros(len(y), np.intp), 1, follow_up
            )
            return cls(site, method, len(y), tuple(posterior[0].tolist()))
        scored = Scored(y, local.values, local.values, follow_up=follow_up, horizon=horizon)
        intercept, slope = kind.recalibrate(scored, method == "slope")
        return cls(site, method, len(y), (), float(intercept), float(slope))

    def describe(self, equation: Equation | None) -> str:
        if self.method == "site-effect" and equation is not None:
            effect, spread = equation.response.effects(np.array([self.posterior]))
            return f"site effect {effect[0]:.3g} (SD {spread[0]:.2g})"
        return f"intercept {self.intercept:.3g}, slope {self.slope:.3g}"

    def apply(self, kind: OutcomeKind, new: Unadapted) -> Predicted:
        if self.method == "site-effect":
            assert new.equation is not None
            assert new.eta is not None
            return new.equation.predict(new.eta, np.array([self.posterior]), np.zeros(len(new.eta), np.intp))
        return Predicted.of(
            kind.inverse_link(self.intercept + self.slope * kind.link(new.values)), "recalibrated"
        )


def methods_for(equation: Equation | None, cluster: str | None) -> list[Method]:
    """The ways to adapt this model, the default first."""
    has_site_effect = equation is not None and equation.uses_clusters and cluster == "site"
    return ["site-effect", "intercept", "slope"] if has_site_effect else ["intercept", "slope"]
