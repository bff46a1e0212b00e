"""Weights for rows that may enter late: each known status stands for the patients whom follow-up did not see.

A row whose status is settled at time t weighs S(t-) / (share at risk at t), with S the product-limit chance of no
event (Geskus 2011). Without late entry that is 1 / G(t-). Entry and censoring must be independent of the outcome.
"""

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.groups import Groups, divide
from sitefold.models.survival.observed import SMALLEST_RISK_SET

# At one time, in this order. A control stays to the end.
_ENDED, _CENSORED, _ENTERED, _CONTROL = range(4)


class LateEntry:
    """`time` is infinite for controls. A row that is never at risk before the horizon weighs 0."""

    def __init__(
        self, entry: Floats, time: Floats, horizon: float, ended: Bools, strata: Groups, sampling: Floats
    ) -> None:
        self.entry, self._strata = np.where(entry > 0, entry, -1.0), strata
        seen = np.flatnonzero(self.entry < np.minimum(time, horizon))
        leaving = np.where(np.isinf(time), _CONTROL, np.where(ended, _ENDED, _CENSORED))
        rows, kinds = np.tile(seen, 2), np.append(leaving[seen], np.full(len(seen), _ENTERED))
        order = np.lexsort((sampling[rows], kinds, np.append(time[seen], self.entry[seen])))
        self._moments = rows[order], kinds[order], strata.codes, sampling
        self._total = strata.total(sampling * (self.entry < np.minimum(time, horizon)))
        least = SMALLEST_RISK_SET * np.nan_to_num(divide(strata.total(sampling), strata.sizes))
        self._free, self._sizes = _sweep(*self._moments, self._total.copy(), least)

    def inverse_chance(self) -> Floats:
        return np.asarray(self._free / self._sizes * self._total[self._strata.codes])

    def noise(self, terms: Floats) -> Floats:
        """The derivative, in each row's count, of sum(terms x log weight)."""
        totals, sampling = self._strata.total(terms), self._moments[-1]
        scale = sampling * self._strata.each_row(np.nan_to_num(divide(totals, self._total)))
        return np.asarray(_noise(*self._moments, self._sizes, terms, totals) + scale)


@kernel
def _sweep(
    rows: Ints, kinds: Ints, codes: Ints, sampling: Floats, remaining: Floats, least: Floats
) -> tuple[Floats, Floats]:
    """For each row whose status is settled: the chance of no event until then, and the size of the risk set."""
    free, sizes = np.zeros(len(codes)), np.ones(len(codes))
    at_risk, survival = np.zeros(len(least)), np.ones(len(least))
    for moment in range(len(rows)):
        row, kind = rows[moment], kinds[moment]
        stratum, own = codes[row], sampling[row]
        if kind == _ENTERED:
            at_risk[stratum] += own
            continue
        if kind != _CENSORED:
            free[row] = survival[stratum]
            sizes[row] = max(at_risk[stratum], min(least[stratum], remaining[stratum]), own)
        if kind == _ENDED:
            survival[stratum] *= 1 - own / sizes[row]
        if kind != _CONTROL:
            at_risk[stratum] -= own
            remaining[stratum] -= own
    return free, sizes


@kernel
def _noise(
    rows: Ints, kinds: Ints, codes: Ints, sampling: Floats, sizes: Floats, terms: Floats, later: Floats
) -> Floats:
    """`passed` adds up what one more patient at risk would do. `later` starts as the terms' totals."""
    noise, passed = np.zeros(len(codes)), np.zeros(len(later))
    for moment in range(len(rows)):
        row, kind = rows[moment], kinds[moment]
        stratum, own = codes[row], sampling[row]
        if kind == _ENTERED:
            noise[row] -= own * passed[stratum]
            continue
        if kind != _CENSORED:
            later[stratum] -= terms[row]
            passed[stratum] -= terms[row] / sizes[row]
        if kind == _ENDED and sizes[row] - own > 1e-6:
            share = later[stratum] * own / (sizes[row] - own)
            passed[stratum] += share / sizes[row]
            noise[row] -= share
        if kind != _CONTROL:
            noise[row] += own * passed[stratum]
    for moment in range(len(rows)):
        if kinds[moment] == _CONTROL:
            noise[rows[moment]] += sampling[rows[moment]] * passed[codes[rows[moment]]]
    return noise
