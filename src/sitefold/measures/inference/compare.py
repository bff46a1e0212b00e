"""Paired comparison of models that were scored on the same rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.measures.inference.intervals import Student, Uncertainty, by_people, overall_uncertainty
from sitefold.measures.inference.within import average_sites, mean_uncertainty
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.scored import Scored

_COLUMNS = ["model", "reference", "metric", "scope", "difference", "lower", "upper", "p_value", "note"]
Difference = tuple[float, Uncertainty | None]


def compare(models: Mapping[str, Scored], primary: str, *, level: float = 0.95) -> pd.DataFrame:
    """Each model less the first, on the primary metric and then the others.

    Influence values are differenced row by row and then summed by unit, so the interval is paired and
    respects the clusters. Concordances are also compared within sites. Calibration is not, because a correct
    marginal model is miscalibrated there. The p-values are two-sided, and not adjusted for their number.
    """
    (reference, first), *others = models.items()
    rows: dict[str, list[tuple[object, ...]]] = {name: [] for name, _ in others}
    for metric in (
        sorted(first.outcome.metrics.values(), key=lambda metric: metric.name != primary) if others else ()
    ):
        overall = metric.estimate(first, first.whole)
        within = overall.pairs is not None and first.site_count > 1
        by_site = metric.estimate(first, first.sites) if within else None
        for name, scored in others:
            scopes = {"overall": _overall(metric, scored, overall)}
            if by_site is not None:
                scopes["within_site"] = _within(metric, scored, by_site)
            rows[name] += [(name, reference, metric.name, s, *_test(*d, level)) for s, d in scopes.items()]
    return pd.DataFrame([row for model in rows.values() for row in model], columns=_COLUMNS)


def _paired(estimates: Estimates, reference: Estimates) -> Estimates:
    influence = estimates.influence - reference.influence
    return replace(reference, value=estimates.value - reference.value, influence=influence, se=None)


def _overall(metric: Metric, scored: Scored, reference: Estimates) -> Difference:
    paired = _paired(metric.estimate(scored, scored.whole), reference)
    if np.isnan(paired.value[0]) or not paired.influence.any():
        return float(paired.value[0]), None
    uncertainty = overall_uncertainty(scored, paired.influence, paired.leverage)
    if metric.ideal is not None:
        uncertainty = uncertainty.with_training(scored.training_noise)
    return float(paired.value[0]), uncertainty.plus(_fitting_noise(scored, reference))


def _within(metric: Metric, scored: Scored, reference: Estimates) -> Difference:
    paired = _paired(metric.estimate(scored, scored.sites), reference)
    if (effects := average_sites(scored, paired)) is None:
        return np.nan, None
    if not (paired.influence.any() or effects.value.any()):
        return 0.0, None
    if len(effects.value) < 2:
        return effects.centre, Uncertainty(Student(np.nan, np.nan))
    uncertainty = mean_uncertainty(effects)
    return effects.centre, uncertainty.plus(_fitting_noise(scored, metric.estimate(scored, scored.whole)))


def _fitting_noise(scored: Scored, reference: Estimates) -> float:
    """The variance that one coefficient's worth of chance fit adds to a cross-validated difference.

    When two models are nearly the same, the first-order variance vanishes, and what remains comes from each
    row training the models that score the others. That term is of the order of the metric's own variance over
    the number of people. Without it, a model with one useless predictor more is far too often called worse.
    """
    if not scored.fitted:
        return 0.0
    people = scored.people_count
    return float(2 * by_people(reference.influence, reference.leverage, scored.people).variance / people)


def _test(difference: float, uncertainty: Uncertainty | None, level: float) -> tuple[object, ...]:
    if np.isnan(difference):
        return np.nan, np.nan, np.nan, np.nan, "undefined for one of the models"
    if uncertainty is None:
        return difference, np.nan, np.nan, np.nan, "no interval, as the models do not differ from row to row"
    if np.isnan(half_width := uncertainty.half_width(level)):
        return difference, np.nan, np.nan, np.nan, "an interval needs two independent units"
    return difference, difference - half_width, difference + half_width, uncertainty.p_value(difference), ""
