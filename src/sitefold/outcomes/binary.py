"""An event that did or did not happen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from sitefold.models.glm.losses import LogLoss
from sitefold.models.mixed.assumptions import check_assumptions
from sitefold.models.mixed.marginal import marginal_coefficients
from sitefold.models.mixed.mixed_logistic import fit_mixed_logistic, ridge_mixed_logistic
from sitefold.models.mixed.responses import MixedResponse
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
        effect="odds ratio",
        events="{count} ({share})",
        had_event="had an event",
    )
    methods: ClassVar = {
        "logistic": Unpenalised("logistic regression", fit_logistic),
        "firth": Unpenalised("logistic regression with Firth's penalty", fit_firth),
        **penalised("logistic regression", LogLoss, ridge_mixed_logistic),
        **with_effects(
            "random-intercept",
            "logistic regression with {effects}",
            fit_mixed_logistic,
            "zeger",
            "zero",
        ),
        **with_effects("mixed", "mixed logistic regression with {effects}", fit_mixed_logistic, "zero"),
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

    def by_hand(self, effects: Effects, cluster: str, columns: Sequence[str]) -> tuple[str, list[str]]:
        if isinstance(mixed := effects.response, MixedResponse):
            if mixed.slopes and effects.rule != "zero" and mixed.clustered:
                return _with_slopes_by_hand(mixed, effects.rule, cluster, columns)
            effects = replace(effects, response=LogisticResponse(mixed.sigma))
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


def _with_slopes_by_hand(
    response: MixedResponse, rule: str, cluster: str, columns: Sequence[str]
) -> tuple[str, list[str]]:
    terms = [
        f"({columns[j]} - {centre:.8g})" for j, centre in zip(response.slopes, response.centres, strict=True)
    ]
    squares = [
        " ".join(
            [
                f"({own:.8g}",
                *(
                    f"{each:+.8g} * {term}"
                    for each, term in zip(slopes / response.scales, terms, strict=True)
                    if each
                ),
            ]
        )
        + ")^2"
        for own, slopes in zip(response.factor[0], response.factor[1:].T, strict=True)
        if own or slopes.any()
    ]
    lines = ("SD = sqrt(" + "\n        + ".join(squares) + ")").split("\n")
    words = f"At a new {cluster} the effects add up to a normal one, whose SD depends on the patient."
    if rule == "zeger":
        shrunk = f"risk = 1 / (1 + exp(-LP / sqrt(1 + {ZEGER**2:.8g} * SD^2)))"
        return f"{words} Zeger's rescaling approximates the mean risk over it.", [*lines, "", shrunk]
    widest = (
        math.ceil(10 * float(np.linalg.norm(np.array([1, 4, 4])[: len(terms) + 1] @ np.abs(response.factor))))
        / 10
    )
    words += f" The sum below is the mean risk over it, to four decimal places while SD is under {widest:g}."
    return words, [*lines, "", *_weighted_sum(LogisticResponse(widest), "SD")]


def _weighted_sum(response: LogisticResponse, sd: str = "") -> list[str]:
    """The shortest sum that stands in for the integral: Gauss-Hermite's, or even steps if sigma is large.

    With `sd`, it is written for any sigma of that name, up to the response's.
    """
    grid = np.linspace(-12 - 3 * response.sigma, 0, 97)
    exact = response.marginal(grid)
    for count in range(2, 200):
        scores, weights = hermegauss(count) if count <= _MOST_TERMS else _even_steps(count)
        nodes, weights = response.sigma * scores, weights / weights.sum()
        if np.abs(expit(grid[:, None] + nodes) @ weights - exact).max() < _BY_HAND / 2:
            break
    nodes, times = (scores, f" * {sd}") if sd else (nodes, "")
    parts = [
        f"{weight:.7f} / (1 + exp(-(LP {'-' if node < 0 else '+'} {abs(node):.6f}{times})))"
        for node, weight in zip(nodes, weights, strict=True)
        if weight > 5e-8
    ]
    return [f"risk = {parts[0]}", *(f"     + {part}" for part in parts[1:])]


def _even_steps(count: int) -> tuple[Floats, Floats]:
    scores = np.linspace(-4.5, 4.5, count)
    return scores, np.exp(-(scores**2) / 2)
