"""The patients as a model sees them, in figures that may be shared, and how two sets of patients differ."""

from itertools import islice

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.deploy.disclosure import largest
from sitefold.features.encoding import Encoding
from sitefold.headcount import Headcount
from sitefold.outcomes.outcome import Outcome
from sitefold.study.rows import MOST_DESCRIBED, Predictors

OUTCOME, LINEAR_PREDICTOR, EXPECTED_AUC = "(outcome)", "(linear predictor)", "(expected AUC)"
_COLUMNS = ["variable", "level", "n", "mean", "sd"]
_GLANCE = 2_000


def expected_auc(risks: Floats, weight: Floats | None = None) -> float:
    """The AUC that these risks would have if they were all right: the model-based concordance.

    van Klaveren, Gonen, Steyerberg and Vergouwe (2016), Statistics in Medicine 35:4136.
    """
    values, places = np.unique(risks, return_inverse=True)
    counts = np.bincount(places, weight)
    events, others = counts * values, counts * (1 - values)
    alone = events @ (1 - values)  # No one is paired with themselves.
    wins, pairs = events @ (np.cumsum(others) - others / 2) - alone / 2, events.sum() * others.sum() - alone
    return float(wins / pairs) if pairs > 0 else np.nan


def patients(
    outcome: Outcome,
    predictors: Predictors,
    encoding: Encoding,
    predictions: Floats,
    headcount: Headcount,
    predicted: Ints | slice = slice(None),
) -> pd.DataFrame:
    """Of the values that are known: their count, and a number's mean and SD or a level's share.

    `predictions` are for the `predicted` rows. With sampling weights, all but the counts are the population's.
    """
    people = np.arange(len(outcome)) if headcount.patient is None else headcount.patient
    weight = outcome.weight

    def number(name: str, values: Floats) -> tuple[str, str, int, float, float]:
        seen = values[~np.isnan(values)]
        if not _varies(values, people, headcount.min_cell):
            return name, "", len(seen), np.nan, np.nan
        return name, "", len(seen), *_mean_and_sd(seen, None if weight is None else weight[~np.isnan(values)])

    *counted, mean, sd = number(OUTCOME, outcome.by_horizon)
    rows = [(*counted, mean if np.isnan(mean) else outcome.baseline(), sd)]
    numbers = islice((name for name in encoding.medians if name not in encoding.levels), MOST_DESCRIBED)
    rows += [number(name, predictors.numbers[name]) for name in numbers]
    for name, levels in encoding.levels.items():
        codes = np.where(predictors.missing(name), -1, encoding.codes(name, predictors))
        counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
        shown = (headcount.enough(codes, counts) | (counts == 0)).all() and counts.any()
        mass = counts if weight is None else np.bincount(codes + 1, weight, len(levels) + 1)[1:]
        shares = mass / mass.sum() if shown else counts * np.nan
        rows += [
            (name, level, counts.sum(), p, np.sqrt(p * (1 - p)))
            for level, p in zip(levels, shares, strict=True)
        ]
    if len(predictions) >= headcount.fewest_rows > 0 and len(predictions) > 1:
        link, own = outcome.family.link(predictions), None if weight is None else weight[predicted]
        rows.append((LINEAR_PREDICTOR, "", len(outcome), *_mean_and_sd(link, own)))
        if outcome.family.gives_risks:
            rows.append((EXPECTED_AUC, "", len(outcome), expected_auc(predictions, own), np.nan))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _mean_and_sd(values: Floats, weight: Floats | None) -> tuple[float, float]:
    mean = float(np.average(values, weights=weight))
    return mean, float(
        np.sqrt(np.average((values - mean) ** 2, weights=weight) * len(values) / (len(values) - 1))
    )


def _varies(values: Floats, people: Ints, min_cell: int) -> bool:
    """Whether enough patients lie on each side of some value, so that none stands apart in the mean."""
    for rows in (slice(_GLANCE), slice(None)):
        low, high = (largest(sign * values[rows], people[rows], min_cell) for sign in (-1, 1))
        if len(low) >= min_cell and -low[-1] < high[-1]:
            return True
    return False


def figure(table: pd.DataFrame | None, variable: str) -> float | None:
    """The mean of one of the rows that are no predictors, if it is there."""
    found = [] if table is None else table.loc[table["variable"] == variable, "mean"].dropna().tolist()
    return float(found[0]) if found else None


def case_mix(development: pd.DataFrame | None, here: pd.DataFrame) -> pd.DataFrame:
    """`difference` is in the root mean square of the two SDs."""
    before = here[:0] if development is None else development
    before = before.rename(columns={name: f"development_{name}" for name in _COLUMNS[2:]})
    return with_differences(here[here["variable"] != EXPECTED_AUC].merge(before, "left", _COLUMNS[:2]))


def with_differences(table: pd.DataFrame) -> pd.DataFrame:
    unit = np.hypot(table["sd"], table["development_sd"]) / np.sqrt(2)
    return table.assign(
        difference=(table["mean"] - table["development_mean"]) / np.where(unit > 0, unit, np.nan)
    )
