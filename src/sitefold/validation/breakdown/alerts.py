"""The thresholds of a run, given or learnt, and the tables of their alerts and misses."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Contender
from sitefold.learners.retraining import LessPast
from sitefold.measures.curves.roc import AVERAGE_PRECISION, roc_curve
from sitefold.measures.evaluate import Evaluation
from sitefold.measures.groups import whole_numbers
from sitefold.measures.inference.scopes import measure, over_all_rows
from sitefold.measures.inference.summary import Summary
from sitefold.measures.metrics.alerts import Alert, threshold_for, with_number_to_evaluate
from sitefold.measures.scored import Scored
from sitefold.results.plan import Plan
from sitefold.validation.breakdown.patients import Merging


def learn_threshold(candidate: Contender, frame: ModelFrame, plan: Plan) -> float:
    """From predictions on inner folds, as a model flatters the events that it was fitted to."""
    assert plan.sensitivity is not None
    if isinstance(limited := candidate.learner, LessPast):
        candidate, frame = replace(candidate, learner=limited.learner), limited.narrowed(frame)
    tests: list[Ints] = []
    predictions: list[Floats] = []
    for inner, test in frame.inner():
        tests.append(test)
        predictions.append(candidate.train(inner).predict(test).values)
    training, rows, risk = frame.training, np.concatenate(tests), np.concatenate(predictions)
    if plan.per_patient:
        merging = Merging.of(training.rows, rows, 0, plan.per_patient)
        rows, risk = rows[merging.kept], merging.merge(risk)
    found = threshold_for(Scored(training.outcome.take(rows), risk, risk), plan.sensitivity)
    if np.isnan(found):
        raise InputError(
            f"Some training rows hold no event to learn a threshold from. Give {option('threshold')} in place of "
            f"{option('sensitivity')}."
        )
    return found


def alerts_of(scored: Scored, plan: Plan) -> list[Alert]:
    """The final model's threshold is learnt from the outer folds, which are its inner ones."""
    learnt = [Alert(threshold_for(scored, plan.sensitivity), plan.sensitivity)] if plan.sensitivity else []
    return [*map(Alert, sorted(set(plan.threshold))), *learnt]


def _with_gap(row: Summary, at_final: float, level: float) -> Summary:
    """The folds' thresholds are not the final one. The gap that this makes in the same rows is a further error."""
    gap = ndtri((1 + level) / 2) * np.nan_to_num(row.estimate - at_final)
    below, above = np.hypot([row.estimate - row.lower, row.upper - row.estimate], gap)
    return replace(row, lower=max(row.estimate - below, 0.0), upper=min(row.estimate + above, 1.0))


def alert_tables(
    scored: Scored, alerts: list[Alert], found: Evaluation, level: float
) -> dict[str, pd.DataFrame]:
    overall, by_site = [], []
    for alert in alerts:
        for name, metric in alert.metrics().items():
            measured = measure(metric, scored, level)
            row, within = measured.scopes["overall"], measured.scopes.get("within_site", Summary())
            if alert.for_sensitivity > 0:
                row = _with_gap(row, Alert(alert.threshold).metrics()[name].value(scored), level)
            overall.append(
                {"threshold": alert.threshold, "metric": name, "estimate": row.estimate, "lower": row.lower}
                | {"upper": row.upper, "pi_lower": within.pi_lower, "pi_upper": within.pi_upper}
                | {"for_sensitivity": alert.for_sensitivity, "note": row.note}
            )
            if scored.site_count > 1:
                sizes = {"site": list(scored.site_labels), "n": whole_numbers(scored.once.sites.sizes)}
                part = pd.DataFrame(sizes | {"threshold": alert.threshold, "metric": name} | measured.sites)
                by_site.append(
                    part[part["n"] > 0].drop(columns="se").assign(for_sensitivity=alert.for_sensitivity)
                )
    tables = {"thresholds": with_number_to_evaluate(pd.DataFrame(overall))}
    if by_site:
        tables["site_thresholds"] = with_number_to_evaluate(pd.concat(by_site, ignore_index=True))
    # Repeats put a row in several calibration groups, whose sizes are then no ranks.
    cutting = ["distribution", *["calibration_groups"] * (scored.once is scored)]
    ranks = np.concatenate([found.tables[name]["n"].cumsum() for name in cutting])
    tables["roc_curve"] = roc_curve(scored.outcome.observed(scored).once, ranks.astype(np.intp))
    precision = over_all_rows(
        AVERAGE_PRECISION, scored, AVERAGE_PRECISION.estimate(scored, scored.whole), level
    )
    tables["average_precision"] = pd.DataFrame([vars(precision)])[["estimate", "lower", "upper"]]
    return tables
