"""Paired comparison of models that were scored on the same rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from sitefold.arrays import Ints
from sitefold.measures.inference.intervals import (
    Student,
    Uncertainty,
    by_people,
    overall_uncertainty,
    t_quantile,
)
from sitefold.measures.inference.scopes import over_all, within_sites
from sitefold.measures.inference.sites import site_errors
from sitefold.measures.inference.within import average_sites, linearised, mean_uncertainty
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.scales import TOO_LITTLE, UNITLESS
from sitefold.measures.scored import Scored

_COLUMNS = [
    "model",
    "reference",
    "metric",
    "scope",
    "difference",
    "lower",
    "upper",
    "p_value",
    "note",
    "threshold",
]
# Paired differences vary little between sites, so a guard on the weights would only cost power.
_NO_GUARD = 0.0
Difference = tuple[float, Uncertainty | None]


def compare(
    models: Mapping[str, Scored],
    primary: str,
    *,
    level: float = 0.95,
    at: Mapping[float, Metric] | None = None,
) -> pd.DataFrame:
    """Each model less the first, on the primary metric and then the others. `at` has further ones by threshold.

    Influence values are differenced row by row and then summed by unit, so the interval is paired and
    respects the clusters. The mean over sites is compared too. That of calibration is not, because a correct
    marginal model is miscalibrated there. The p-values are two-sided, and not adjusted for their number.
    """
    (reference, first), *others = models.items()
    rows: dict[str, list[tuple[object, ...]]] = {name: [] for name, _ in others}
    for threshold, metric in _metrics(first, primary, at) if others else ():
        overall, by_site = _estimates(metric, first)
        noise = _fitting_noise(first, overall)
        for name, scored in others:
            own, own_by_site = _estimates(metric, scored)
            scopes = {"overall": _overall(metric, scored, _paired(own, overall), noise)}
            if by_site is not None and own_by_site is not None:
                scopes["within_site"] = _within(scored, _paired(own_by_site, by_site), noise)
            rows[name] += [
                (name, reference, metric.name, s, *_test(metric, *d, level), threshold)
                for s, d in scopes.items()
            ]
    return pd.DataFrame([row for model in rows.values() for row in model], columns=_COLUMNS)


def compare_by_site(
    models: Mapping[str, Scored],
    primary: str,
    *,
    level: float = 0.95,
    at: Mapping[float, Metric] | None = None,
) -> pd.DataFrame:
    """The same differences at each site, with t intervals over its patients."""
    (reference, first), *others = models.items()
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name, _ in others}
    for threshold, metric in _metrics(first, primary, at):
        base = metric.estimate(first, first.sites)
        for name, scored in others:
            paired = _paired(metric.estimate(scored, scored.sites), base)
            errors = site_errors(scored, paired)
            half_width = t_quantile(np.maximum(errors.people - 1, 1), level) * errors.se
            half_width[~(half_width > metric.resolution(paired.value))] = np.nan
            named = {
                "model": name,
                "reference": reference,
                "site": list(first.site_labels),
                "metric": metric.name,
            }
            limits = {"lower": paired.value - half_width, "upper": paired.value + half_width}
            table = pd.DataFrame({**named, "difference": paired.value, **limits, "threshold": threshold})
            parts[name].append(table[errors.people > 0])
    return pd.concat([part for each in parts.values() for part in each], ignore_index=True)


def worsening(
    scored: Scored, metric: Metric, level: float
) -> Callable[[Sequence[Scored], Ints, float], tuple[float, float, float]]:
    """Gives how much worse some shuffled predictions are on average, with the interval of `compare`.

    It also takes each shuffle's donors (down), as places among the rows or -1. A row moves the mean both through its
    outcome and through the value that it gives away, as in any U-statistic. And it takes the share of the predictor's
    variance that lies between held-out sites: that part of its effect is learnt from sites, not from patients.
    """
    own, sign = _of_all_rows(metric, scored), -1 if metric.direction == "higher" else 1
    noise, clustering = _fitting_noise(scored, own), _design_effect(scored)

    def against(others: Sequence[Scored], donors: Ints, between: float) -> tuple[float, float, float]:
        paired = [_paired(_of_all_rows(metric, each), own) for each in others]
        both = [
            each.influence + np.bincount(places + 1, each.influence, len(scored) + 1)[1:]
            for each, places in zip(paired, donors, strict=True)
        ]
        value, influence = (sign * np.mean(each, axis=0) for each in ([each.value for each in paired], both))
        chance_fit = noise * (1 + between * (clustering - 1)) ** 2
        difference = _overall(
            metric, scored, replace(paired[0], value=value, influence=influence), chance_fit
        )
        return cast(tuple[float, float, float], _test(metric, *difference, level)[:3])

    return against


def _design_effect(scored: Scored) -> float:
    """How many times the sites' differences enlarge the variance of the mean error."""
    if scored.site_count < 2:
        return 1.0
    shift = scored.outcome.metrics[scored.outcome.key.shift].estimate(scored, scored.whole)
    people, sites = (
        by_people(shift.influence, shift.leverage, each).variance for each in (scored.people, scored.sites)
    )
    return float(sites / people) if sites > people > 0 else 1.0


def _metrics(scored: Scored, primary: str, at: Mapping[float, Metric] | None) -> list[tuple[float, Metric]]:
    metrics = sorted(scored.outcome.metrics.values(), key=lambda metric: metric.name != primary)
    return [*((np.nan, metric) for metric in metrics), *(at or {}).items()]


def _of_all_rows(metric: Metric, scored: Scored) -> Estimates:
    levelled = over_all(metric, scored)
    return metric.estimate(levelled, levelled.whole)


def _estimates(metric: Metric, scored: Scored) -> tuple[Estimates, Estimates | None]:
    overall, inside = _of_all_rows(metric, scored), within_sites(metric, scored)
    if metric.ideal is not None or scored.site_count < 2:
        return overall, None
    return overall, linearised(scored, overall) if overall.pairs is None else metric.estimate(
        inside, inside.sites
    )


def _paired(estimates: Estimates, reference: Estimates) -> Estimates:
    influence = estimates.influence - reference.influence
    return replace(reference, value=estimates.value - reference.value, influence=influence, se=None)


def _overall(metric: Metric, scored: Scored, paired: Estimates, noise: float) -> Difference:
    if np.isnan(paired.value[0]) or not paired.influence.any():
        return float(paired.value[0]), None
    uncertainty = overall_uncertainty(scored, paired.influence, paired.leverage, _NO_GUARD)
    if metric.ideal is not None:
        uncertainty = uncertainty.with_training(scored.training_noise)
    return float(paired.value[0]), _as_test(uncertainty).plus(noise)


def _within(scored: Scored, paired: Estimates, noise: float) -> Difference:
    if (effects := average_sites(scored, paired, _NO_GUARD)) is None:
        return np.nan, None
    if not (paired.influence.any() or effects.value.any()):
        return 0.0, None
    if len(effects.value) < 2:
        return effects.centre, Uncertainty(Student(np.nan, np.nan))
    return effects.centre, _as_test(mean_uncertainty(effects)).plus(noise)


def _as_test(uncertainty: Uncertainty) -> Uncertainty:
    """The t test over sites has its level as it stands, and a floor would only cost power.

    Half of the variance in hand is kept, against sites that agree by a fluke.
    """
    if uncertainty.sites is None:
        return uncertainty
    return replace(
        uncertainty, in_hand=replace(uncertainty.in_hand, variance=uncertainty.in_hand.variance / 2)
    )


def _fitting_noise(scored: Scored, reference: Estimates) -> float:
    """The variance that one coefficient's worth of chance fit adds to a cross-validated difference.

    When two models are nearly the same, the first-order variance vanishes, and what remains comes from each
    row training the models that score the others. docs/methods/intervals.md derives that term.
    """
    if not scored.fitted:
        return 0.0
    people = scored.people_count
    return float(2 * by_people(reference.influence, reference.leverage, scored.people).variance / people)


def _test(
    metric: Metric, difference: float, uncertainty: Uncertainty | None, level: float
) -> tuple[object, ...]:
    if np.isnan(difference):
        return np.nan, np.nan, np.nan, np.nan, "undefined for one of the models"
    if uncertainty is None:
        return difference, np.nan, np.nan, np.nan, "no interval, as the models do not differ from row to row"
    if not (half_width := uncertainty.half_width(level)) > metric.resolution(difference):
        return difference, np.nan, np.nan, np.nan, "an interval needs two independent units that differ"
    if metric.ideal is not None and np.isfinite(metric.scale.widest) and half_width > UNITLESS.widest:
        return difference, np.nan, np.nan, np.nan, f"no interval, as {TOO_LITTLE}"
    return difference, difference - half_width, difference + half_width, uncertainty.p_value(difference), ""
