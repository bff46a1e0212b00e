"""Meta-analysis of published validations, whose standard errors are often missing."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sitefold.arrays import Bools, Floats
from sitefold.errors import InputError, choices, option
from sitefold.measures.groups import divide
from sitefold.measures.inference.meta import to_scale, two_stage
from sitefold.measures.metric import Metric, reasons
from sitefold.outcomes.kinds import METRICS

_REPORTED_QUANTILE = float(ndtri(0.975))


def newcombe_se(auc: Floats, events: Floats, n: Floats) -> Floats:
    """Newcombe's method 4: Hanley and McNeil's formula, with both group sizes replaced by their mean."""
    others = n / 2 - 1
    spread = 1 + others * (1 - auc) / (2 - auc) + others * auc / (1 + auc)
    return np.sqrt(divide(auc * (1 - auc) * spread, events * (n - events)))


def pool(
    frame: pd.DataFrame,
    metric: str,
    *,
    estimate: str,
    se: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    n: str | None = None,
    events: str | None = None,
    level: float = 0.95,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `two_stage` summary of one study a row, and a table of the studies, labelled by the frame's index.

    The other arguments name columns. As in metamisc, a study's standard error is the one reported; else it
    comes from the width of its 95% interval on the pooling scale; else from its counts, by Newcombe's formula
    for an AUC, and as var(log O:E) = 1/events - 1/n for an O:E ratio (1/events without n).
    """
    if metric not in METRICS:
        raise InputError(f"{option('metric')} is {metric!r}, which is not known. {choices(metric, METRICS)}")
    measure = METRICS[metric]
    names = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "n": n, "events": events}
    _check_options(metric, {role for role, name in names.items() if name is not None})
    given = {
        role: np.full(len(frame), np.nan)
        if name is None
        else frame[name].to_numpy(np.float64, na_value=np.nan)
        for role, name in names.items()
    }
    _check_values(measure, given, names)

    value, scale = given["estimate"], measure.pooling_scale
    errors, source = _standard_errors(measure, given)
    _, variance, usable = to_scale(value, errors, scale)
    pooled = two_stage(value, errors, scale, level, measure.range, "studies")
    if usable.sum() < 2:
        raise InputError(
            f"Only {usable.sum()} of {len(frame)} studies have both an estimate in {estimate!r} and a standard "
            f"error, and pooling needs two. Give more of {option('se')}, --lower and --upper, or --n and --events."
        )
    weight = np.where(usable, divide(1, variance + pooled.tau2), np.nan)
    low, high = scale.limits(value, ndtri((1 + level) / 2) * np.where(usable, errors, np.nan))
    note = reasons(
        (np.isnan(value), "left out: no estimate"),
        (np.isin(value, measure.range) & ~usable, "left out: the estimate is at the edge of its range"),
        (~usable, "left out: no standard error, and nothing to rebuild it from"),
    )
    studies = {
        "study": frame.index,
        "n": given["n"],
        "events": given["events"],
        "estimate": value,
        "se": errors,
    }
    studies |= {"lower": low, "upper": high, "weight": 100 * weight / np.nansum(weight)}
    if left_out := int((~usable).sum()):
        pooled = pooled.noted(f"{left_out} of {len(frame)} studies left out")
    summary = {"metric": metric, "scope": "two_stage", **vars(pooled)}
    return pd.DataFrame([summary]), pd.DataFrame(studies | {"se_from": source, "note": note})


def _standard_errors(metric: Metric, given: dict[str, Floats]) -> tuple[Floats, Floats]:
    value, scale, events, n = given["estimate"], metric.pooling_scale, given["events"], given["n"]
    with np.errstate(all="ignore"):
        width = scale.forward(given["upper"]) - scale.forward(given["lower"])
        sources = {
            "reported": given["se"],
            "interval": width / (2 * _REPORTED_QUANTILE) / scale.derivative(value),
        }
        if metric.name == "auc":
            sources["counts"] = newcombe_se(value, events, n)
        elif metric.name == "oe":
            sources["counts"] = value * np.sqrt(1 / events - np.nan_to_num(1 / n))
    known = [np.isfinite(errors) & (errors > 0) for errors in sources.values()]
    return np.select(known, list(sources.values()), np.nan), np.select(known, list(sources), "")


def _check_options(metric: str, roles: set[str]) -> None:
    if len(roles & {"lower", "upper"}) == 1:
        raise InputError(f"An interval needs both {option('lower')} and {option('upper')}.")
    counts = {"auc": {"n", "events"}, "oe": {"events"}}.get(metric)
    if not (roles & {"se", "lower"} or (counts and counts <= roles)):
        last = "" if counts is None else ", or " + " and ".join(map(option, sorted(counts, reverse=True)))
        raise InputError(
            f"Pooling needs each study's precision. Give {option('se')}, or {option('lower')} and "
            f"{option('upper')}{last}."
        )


def _check_values(metric: Metric, given: dict[str, Floats], names: dict[str, str | None]) -> None:
    def refuse(bad: Bools, role: str, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise InputError(f"{names[role]!r} is {given[role][row]:g} in row {row + 1}, {problem}.")

    least, most = metric.range
    value = given["estimate"]
    remedy = "Divide percentages by 100" if most == 1 else "Give it on its own scale, not as a logarithm"
    for role, values in given.items():
        refuse(np.isinf(values), role, "but must be finite. Correct it, or leave the cell empty")
    refuse(
        (value < least) | (value > most),
        "estimate",
        f"but {metric.name} runs from {least:g} to {most:g}. {remedy}",
    )
    for role in ("se", "n", "events"):
        refuse(given[role] < 0, role, "but cannot be negative. Correct it, or leave the cell empty")
    refuse(
        given["events"] > given["n"], "events", f"which is more than {names['n']!r}. Check the two columns"
    )
    refuse(given["lower"] > value, "lower", "which is above the estimate. Check the columns")
    refuse(given["upper"] < value, "upper", "which is below the estimate. Check the columns")
    if np.isfinite(metric.range).all():
        refuse(given["se"] > (most - least) / 2, "se", f"which no {metric.name} can have. {remedy}")
