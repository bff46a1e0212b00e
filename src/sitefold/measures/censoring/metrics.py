"""The metrics of a risk by the horizon, by inverse probability of censoring weights.

Censoring is assumed to be independent of the outcome, given the site and each row's dropout.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from sitefold.arrays import Floats
from sitefold.measures.censoring.concordance import compare_classes, compare_pairs
from sitefold.measures.censoring.weights import Censoring, censoring
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.within import average_sites
from sitefold.measures.measurable import Followed
from sitefold.measures.metric import Estimates, Metric, SiteEffects, by_name, one_class, reasons
from sitefold.measures.metrics import losses
from sitefold.measures.metrics.auc import AUC
from sitefold.measures.metrics.calibration import CITL, SLOPE
from sitefold.measures.scored import Scored

SHORT_FOLLOW_UP = "follow-up ends before the horizon"
Weighted = Callable[[Scored, Groups, Censoring], Estimates]
Within = Callable[[Scored], SiteEffects | None]


def _at_horizon(metric: Metric, estimate: Weighted, within: Within | None = None) -> Metric:
    """The counterpart of a binary metric, with the reason where a group's follow-up is too short."""

    def noted(scored: Scored, groups: Groups) -> Estimates:
        weights = censoring(scored, groups)
        estimates = estimate(scored, groups, weights)
        short = (groups.total(weights.included) == 0) & (groups.sizes > 0)
        note = np.full(groups.count, "", object) if estimates.note is None else estimates.note
        note[short] = SHORT_FOLLOW_UP
        return replace(estimates, note=note)

    return replace(metric, estimate=noted, within=within, quick_value=None)


def _mean_loss(loss: Floats, groups: Groups, weights: Censoring) -> Estimates:
    mean, influence, _ = losses.ratio_of(weights.weight * loss, weights.weight, groups)
    return Estimates(mean, weights.with_noise(influence), groups.total(weights.counted), weights.counted)


def _brier(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _mean_loss((weights.y - scored.prediction) ** 2, groups, weights)


def _log_loss(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _mean_loss(losses.log_losses(weights.case, scored.prediction), groups, weights)


def _skill(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    own, plain = (weights.weight * (weights.y - risk) ** 2 for risk in (scored.prediction, scored.baseline))
    ratio, influence, below = losses.ratio_of(own, plain, groups)
    note = reasons((below == 0, "the baseline makes no error"))
    influence = -weights.with_noise(influence)
    se = np.where(below > 0, _by_class(influence, groups, weights), np.nan)
    return Estimates(1 - ratio, influence, below, weights.counted, se, note=note)


def _observed_to_expected(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    """The weighted events are the rows times the observed risk.

    Late entry selects patients, so it weighs the risks too.
    """
    everyone = weights.counted if weights.late is None else weights.weight
    events, risks = weights.weight * weights.y, everyone * scored.prediction
    ratio, influence, expected = losses.ratio_of(events, risks, groups)
    influence = weights.with_noise(
        influence, events * groups.each_row(divide(1, expected)) if weights.late is None else None
    )
    none, only = one_class(groups.total(events > 0), groups.total(weights.weight > 0))
    se = np.where(none[0] | only[0], np.nan, losses.sandwich(influence, groups))
    return Estimates(
        ratio, influence, expected, risks, se, note=reasons((expected == 0, "no events expected"), none, only)
    )


def _by_class(influence: Floats, groups: Groups, weights: Censoring) -> Floats:
    """As in DeLong's variance, cases and other rows each lose a degree of freedom: it matters with few events."""
    classes = Groups(2 * groups.codes + weights.case, 2 * groups.count)
    squares = classes.total(influence**2) * classes.sizes / np.maximum(classes.sizes - 1, 1)
    return np.sqrt(squares[::2] + squares[1::2])


def _concordance(name: str, label: str, case_power: int, other_power: int) -> Metric:
    """The two rows of a pair each weigh a power of their censoring weight.

    With powers 1 and 1 a case meets only controls, which is the cumulative/dynamic AUC. With 0 and 0 it meets
    all who outlast it, as in Harrell's C; with 2 and 0 that becomes Uno's C. Where rows differ in their dropout,
    enter late or have competing events, a case's weight cannot stand for the other row's. Uno's C then has each row's
    own, and so meets later cases and controls.
    """

    def estimate(scored: Scored, groups: Groups, weights: Censoring, noise: bool = True) -> Estimates:
        unlike = scored.dropout is not None or weights.late is not None or weights.rival.any()
        own, other = (1, 1) if case_power and unlike else (case_power, other_power)
        first = weights.inverse_chance**own * weights.counted
        second = weights.inverse_chance**other * weights.counted * (~weights.case if other_power else 1)
        won, as_case, lost, as_other = (
            compare_classes(scored, groups, first * weights.case, second)
            if other_power
            else compare_pairs(scored, groups, weights, first, second, at_risk=not case_power)
        )
        pairs = groups.total(as_case)
        value = np.minimum(divide(groups.total(won), pairs), 1)
        centre, scale = groups.each_row(value), groups.each_row(divide(1, pairs))
        of_case, of_other = (won - centre * as_case) * scale, (lost - centre * as_other) * scale
        influence = of_case + of_other
        if noise and case_power:
            influence = weights.with_noise(influence, own * of_case + other * of_other)
        cases, others = groups.total(as_case > 0), groups.total(as_other > 0)
        few = np.minimum(cases, others) < 2
        se = np.where(few, np.nan, _by_class(influence, groups, weights))
        note = reasons(
            (groups.total(weights.case) == 0, "no events"),
            (cases == 0, "only events"),
            (few, "a standard error needs two events and two rows that outlast them"),
        )
        if scored.weight is not None:
            cases, others = (groups.total(scored.weight * (each > 0)) for each in (as_case, as_other))
        size, leverage = divide(cases * others, cases + others), (as_case + as_other) * scale
        return Estimates(value, influence, size, leverage, se, pairs, note)

    def within(scored: Scored) -> SiteEffects | None:
        """With the weights of the whole, so that no small site is lost for want of follow-up."""
        return average_sites(scored, estimate(scored, scored.sites, censoring(scored, scored.whole), False))

    return _at_horizon(replace(AUC, name=name, label=label), estimate, within)


def _calibration(metric: Metric) -> Metric:
    """A weighted logistic regression of the status at the horizon.

    Unlike a Cox regression on the predictions, it assumes no proportional hazards, which correct marginal
    risks do not have.
    """

    def estimate(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
        plain = metric.estimate(_weighted(scored, weights), groups)
        assert plain.se is not None
        influence = weights.with_noise(plain.influence)
        # With few events the sandwich is too small. Censoring never brings it below the uncensored value.
        se = np.maximum(losses.sandwich(influence, groups), plain.se)
        return replace(plain, influence=influence, se=se)

    def within(scored: Scored) -> SiteEffects | None:
        assert metric.within is not None
        return metric.within(observed(scored))

    return _at_horizon(metric, estimate, within)


def _weighted(scored: Scored, weights: Censoring) -> Scored:
    return replace(
        scored, outcome=cast(Followed, scored.outcome).known_status(weights.y), weight=weights.weight
    )


def observed(scored: Scored, groups: Groups | None = None) -> Scored:
    """The status at the horizon, with the weights that make up for censoring."""
    return _weighted(scored, censoring(scored, groups or scored.whole))


METRICS = by_name(
    _concordance("auc", "Time-dependent AUC", 1, 1),
    _concordance("harrell_c", "Harrell's C", 0, 0),
    _concordance("uno_c", "Uno's C", 2, 0),
    _at_horizon(losses.BRIER, _brier),
    _at_horizon(losses.BRIER_SKILL, _skill),
    _at_horizon(losses.LOG_LOSS, _log_loss),
    _calibration(CITL),
    _calibration(SLOPE),
    _at_horizon(losses.OE, _observed_to_expected),
)
