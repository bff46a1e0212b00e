"""Linear predictors and points scores. They stand in as risks of the same order, and only some measures are kept."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from sitefold.arrays import Floats
from sitefold.errors import InputError, option
from sitefold.measures.checks import check_finite
from sitefold.measures.curves.departures import CURVE_LABELS
from sitefold.measures.evaluate import Evaluation
from sitefold.measures.verdicts import Decision
from sitefold.outcomes.binary import Risk
from sitefold.outcomes.outcome import Outcome

_WHY = {"lp": "a linear predictor without its intercept gives no risks", "points": "points give no risks"}
_BLANK = [
    "estimate",
    "se",
    "lower",
    "upper",
    "pi_lower",
    "pi_upper",
    "tau2",
    "i2",
    "in_hand_lower",
    "in_hand_upper",
]


def as_risks(values: Floats, name: str, scale: str | None, outcome: Outcome) -> Floats:
    """NaN stays NaN."""
    seen = values[~np.isnan(values)]
    if scale in (None, "risk") or not len(seen):
        outcome.family.check(seen, name)
        return values
    if not outcome.family.gives_risks:
        raise InputError(f"{option('scale')} is for risks, and this outcome is {outcome.kind}. Leave it out.")
    check_finite(seen, name)
    if scale == "log-odds":
        return expit(values)
    if scale == "points":
        ranks = np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(seen), values))
        return np.asarray((ranks + 0.5) / len(seen))
    assert isinstance(outcome, Risk)
    return outcome.risks_about(values - seen.mean())


def barred(scale: str | None, outcome: Outcome) -> frozenset[str]:
    if scale not in _WHY:
        return frozenset()
    metrics = outcome.metrics.items()
    allowed = {
        name for name, each in metrics if each.compares_folds and (scale == "lp" or each.ideal is None)
    }
    return frozenset({*outcome.metrics, *CURVE_LABELS, "net_benefit"} - allowed)


def limited(found: Evaluation, scale: str | None, outcome: Outcome) -> Evaluation:
    if not (names := barred(scale, outcome)):
        return found

    def blanked(table: pd.DataFrame) -> pd.DataFrame:
        table, rows = table.copy(), table["metric"].isin(names)
        table.loc[rows, table.columns.intersection(_BLANK)] = np.nan
        table.loc[rows, "note"] = _WHY[str(scale)]
        return table

    undefined = Decision("uncertain", ("undefined",))
    facts: dict[str, Any] = {
        name: value for name, value in found.facts.items() if name not in ("site_sd", "site_icc")
    } | {
        "verdicts": found.facts["verdicts"] | {"calibration": undefined, "next_site": undefined},
        "baseline": {},
        "sites_with_curves": 0,
    }
    tables = {name: table for name, table in found.tables.items() if name == "concordance"}
    return replace(
        found,
        summary=blanked(found.summary),
        sites=blanked(found.sites),
        tables=tables,
        facts=facts,
        barred=names,
    )
