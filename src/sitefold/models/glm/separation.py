"""Finding columns whose maximum-likelihood coefficient is infinite, and the prior that keeps it finite."""

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.newton import independent, solve
from sitefold.models.sample import Sample, Selection

PRIOR_SD = 2.5
_CERTAIN = 1e-7  # A row fitted this closely no longer holds any coefficient back.


def separating(sample: Sample, rows: Selection, free: Ints, coef: Floats, risks: Floats) -> Ints:
    """Terms among `free`, with coefficients `coef`, that run off to infinity at a fit with these risks.

    A direction is unbounded when the rows that are not fitted with certainty say nothing about it. Of the
    columns that such directions involve, this gives those that separate alone, or else the fewest that
    explain it.
    """
    uncertain = rows.keep[: sample.n] & (np.abs(sample.outcome[: sample.n] - risks) > _CERTAIN)
    gram = sample.terms.take(free).gram(uncertain.astype(np.float64))
    held = independent(gram)
    loose = np.setdiff1d(np.arange(len(free)), held)
    involved = np.zeros(len(free), bool)
    involved[loose] = True
    if len(held) and len(loose):
        size = np.sqrt(gram.diagonal())
        recipes = solve(gram[np.ix_(held, held)], gram[np.ix_(held, loose)])
        involved[held] = (np.abs(recipes) * size[held, None] > 1e-5 * size[loose]).any(axis=1)
    involved[0] = False
    suspects, coef = free[involved], coef[involved]
    if (alone := separates_alone(sample, rows, suspects)).any():
        return suspects[alone]
    parts = [value * _values(sample, rows, term) for term, value in zip(suspects, coef, strict=True)]
    order = np.argsort([-part.std() for part in parts])
    events, combined = _events(sample, rows), np.zeros(rows.n)
    for count, index in enumerate(order, 1):
        combined += parts[index]
        if not uncertain.any() and _splits(combined, events):
            return np.sort(suspects[order[:count]])
    return suspects


def separates_alone(sample: Sample, rows: Selection, terms: Ints) -> Bools:
    events = _events(sample, rows)
    return np.array([_splits(_values(sample, rows, term), events) for term in terms], bool)


def weak_prior(sample: Sample, rows: Selection, active: Ints, terms: Ints) -> Floats | None:
    """The prior precision of each active term: 0 except for `terms`."""
    if not len(terms):
        return None
    precision = np.zeros(sample.p + 1)
    for term in terms:
        values = _values(sample, rows, term)
        low, high = values.min(), values.max()
        unit = high - low if ((values == low) | (values == high)).all() else 2 * values.std()
        precision[term] = (unit / PRIOR_SD) ** 2
    return precision[active]


def _values(sample: Sample, rows: Selection, term: int) -> Floats:
    return sample.terms.arrays[term][: len(rows.keep)][rows.keep]


def _events(sample: Sample, rows: Selection) -> Bools:
    return np.asarray(sample.outcome[: len(rows.keep)][rows.keep] > 0)


def _splits(values: Floats, events: Bools) -> bool:
    with_event, without = values[events], values[~events]
    return bool(with_event.min() >= without.max() or with_event.max() <= without.min())
