"""An event that did or did not happen."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.families import Binomial
from sitefold.measures.metric import by_name
from sitefold.measures.metrics import losses
from sitefold.measures.metrics.auc import AUC
from sitefold.measures.metrics.calibration import CITL, SLOPE
from sitefold.measures.metrics.recalibration import recalibrate_risks
from sitefold.measures.scored import RISK_BOUND, Scored
from sitefold.models.fit import Fit
from sitefold.models.glm.firth import fit_firth
from sitefold.models.glm.gee import fit_gee_logistic
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.glm.penalised import LogLoss
from sitefold.models.mixed.assumptions import check_assumptions
from sitefold.models.mixed.marginal import marginal_coefficients
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.prediction import Effects
from sitefold.models.response import ZEGER, LogisticResponse
from sitefold.models.row_likelihood import BernoulliRows
from sitefold.models.sample import Sample
from sitefold.outcomes.methods import Unpenalised, ensembles, gee, penalised, with_effects
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.recalibration import Line, Recalibration
from sitefold.outcomes.words import KeyMetrics, Words, zero_effect_words

_BY_HAND = 5e-5  # the largest error in a risk that a printed sum may have
_MOST_TERMS = 15


@dataclass(frozen=True, eq=False)
class Risk(Outcome):
    """An outcome whose predictions are risks. `y` is 1 for an event."""

    family = Binomial()
    key = KeyMetrics(
        primary="log_loss",
        ranking="auc",
        shift="oe",
        accuracy="auc",
        skill="brier_skill",
        explained="auc",
        within_site=("auc",),
    )

    def strata(self) -> Ints:
        return self.y.astype(np.intp)

    def events(self) -> Bools:
        return np.asarray(self.y == 1)

    def risks_about(self, eta: Floats) -> Floats:
        """From a centred linear predictor of this outcome's regression, risks about as high as those observed."""
        return expit(eta + self.family.link(np.array(self.baseline())))

    def facts(self, scored: Scored) -> dict[str, float]:
        risk = scored.once.prediction
        clipped = np.count_nonzero((risk < RISK_BOUND) | (risk > 1 - RISK_BOUND))
        return {"clip_bound": RISK_BOUND, "clipped_rows": int(clipped)}


@dataclass(frozen=True, eq=False)
class Binary(Risk):
    kind = "binary"
    metrics = by_name(AUC, losses.BRIER, losses.BRIER_SKILL, losses.LOG_LOSS, CITL, SLOPE, losses.OE)
    words = Words(
        prediction="risk",
        baseline="risk",
        predicted="{value:.4g} ({percent})",
        axis=" risk",
        coefficients="log odds",
        events="{count} ({share})",
        had_event="had an event",
    )
    methods: ClassVar = {
        "logistic": Unpenalised("logistic regression", fit_logistic),
        "firth": Unpenalised("logistic regression with Firth's penalty", fit_firth),
        **penalised("logistic regression", LogLoss),
        **with_effects(
            "random-intercept",
            "logistic regression with a normal random intercept for each {cluster}",
            fit_random_intercept,
            "zeger",
            "zero",
        ),
        **gee("logistic regression", fit_gee_logistic),
        **ensembles("Classifier"),
    }
    estimator_methods = ("predict_proba",)
    can_oversample = True

    def size_inputs(self) -> dict[str, float | None]:
        return {"prevalence": self.baseline()}

    def row_likelihood(self, teach: Bools) -> BernoulliRows:
        return BernoulliRows(self.y)

    def assumptions(self, sample: Sample, fit: Fit) -> pd.DataFrame:
        return check_assumptions(sample, fit)

    def marginal_fit(self, sample: Sample, fit: Fit) -> Fit:
        # Every so many rows describe the spread of the predictors as well as all of them would.
        return marginal_coefficients(fit, sample.X[:: sample.n // 200_000 + 1])

    def estimator_target(self) -> Ints:
        return self.y.astype(np.intp)

    def ask(self, estimator: Any, inputs: Any, **groups: Ints) -> Any:
        return estimator.predict_proba(inputs, **groups)[:, 1]

    def recalibration(self, prediction: Floats, slope: bool, response: Any = None) -> Recalibration:
        return Line(self.family, *recalibrate_risks(Scored(self, prediction, prediction), slope))

    def by_hand(self, effects: Effects, cluster: str) -> tuple[str, list[str]]:
        response = cast(LogisticResponse, effects.response)
        if effects.rule == "zeger":
            shrunk = f"risk = 1 / (1 + exp(-LP / {math.hypot(1, ZEGER * response.sigma):.8g}))"
            return f"Zeger's rescaling then approximates the average risk at a new {cluster}.", [shrunk]
        if not effects.uses_clusters:
            zero = zero_effect_words(cluster) * response.clustered
            return "The risk follows from it." + zero, ["risk = 1 / (1 + exp(-LP))"]
        words = (
            f"The risk at a new {cluster} is the mean of 1 / (1 + exp(-(LP + u))) over {cluster} effects u, which "
            f"are normal with mean 0 and SD {response.sigma:.4g}. Leaving u out would give risks that are too extreme."
        )
        return f"{words} The sum below gives that mean to four decimal places.", _weighted_sum(response)


def _weighted_sum(response: LogisticResponse) -> list[str]:
    """The shortest sum that stands in for the integral: Gauss-Hermite's, or even steps if sigma is large."""
    grid = np.linspace(-12 - 3 * response.sigma, 0, 97)
    exact = response.marginal(grid)
    for count in range(2, 200):
        scores, weights = hermegauss(count) if count <= _MOST_TERMS else _even_steps(count)
        nodes, weights = response.sigma * scores, weights / weights.sum()
        if np.abs(expit(grid[:, None] + nodes) @ weights - exact).max() < _BY_HAND / 2:
            break
    parts = [
        f"{weight:.7f} / (1 + exp(-(LP {'-' if node < 0 else '+'} {abs(node):.6f})))"
        for node, weight in zip(nodes, weights, strict=True)
        if weight > 5e-8
    ]
    return [f"risk = {parts[0]}", *(f"     + {part}" for part in parts[1:])]


def _even_steps(count: int) -> tuple[Floats, Floats]:
    scores = np.linspace(-4.5, 4.5, count)
    return scores, np.exp(-(scores**2) / 2)
