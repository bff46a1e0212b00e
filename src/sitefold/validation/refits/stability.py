"""How far a model moves between refits: the terms that it keeps, and each patient's prediction."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.learners.learner import Trained
from sitefold.measures.families import Family
from sitefold.study.rows import Predictors

_MOST_GROUPS, _FEWEST_REFITS = 20, 3
_QUANTILES = {"lower": 0.025, "lower_quartile": 0.25, "upper_quartile": 0.75, "upper": 0.975}


class Refit(NamedTuple):
    """`reference` has the predictions for the job's reference rows, at an unknown cluster."""

    reference: Floats
    selected: Mapping[str, bool]

    @classmethod
    def of(cls, trained: Trained, reference: Predictors) -> Self:
        return cls(trained.predict_others(reference, None).values, trained.selected)


def selection(final: Refit, folds: Sequence[Refit], resamples: Sequence[Refit]) -> pd.DataFrame:
    """For each term: whether the final model has it, and the share of folds and of resamples that kept it."""
    terms = dict.fromkeys(term for each in (final, *folds, *resamples) for term in each.selected)

    def share(term: str, refits: Sequence[Refit]) -> float:
        return float(np.mean([each.selected.get(term, False) for each in refits])) if refits else np.nan

    rows = [
        (term, final.selected.get(term, False), share(term, folds), share(term, resamples)) for term in terms
    ]
    return pd.DataFrame(rows, columns=["term", "final", "folds", "resamples"])


def as_if_resampled(folds: Floats, final: Floats, count: int, family: Family) -> Floats:
    """The predictions of `count` folds that take turns, spread as those from new samples would be.

    Such folds share most of their rows. By the jackknife, they lie sqrt(count - 1) times too close together.
    """
    links = family.link(folds)
    return family.inverse_link(family.link(final) + (links - links.mean(axis=0)) * np.sqrt(count - 1))


def instability(final: Floats, refits: Floats, fewest_rows: int) -> pd.DataFrame:
    """Riley and Collins's (2023) plot and index, in groups of rows by their prediction.

    `mape` is the mean absolute difference between a refit's prediction and the final model's.
    """
    groups = min(_MOST_GROUPS, len(final) // max(fewest_rows, 5))
    if len(refits) < _FEWEST_REFITS or not groups:
        return pd.DataFrame(columns=["n", "predicted", "mape", *_QUANTILES])
    moves, rows = refits - final, []
    for part in np.array_split(np.argsort(final, kind="stable"), groups):
        centre = final[part].mean()
        limits = centre + np.quantile(moves[:, part], list(_QUANTILES.values()))
        rows.append(
            (len(part), centre, np.abs(moves[:, part]).mean(), *limits.clip(refits.min(), refits.max()))
        )
    return pd.DataFrame(rows, columns=["n", "predicted", "mape", *_QUANTILES])
