"""Sites that lack a column, wholly or nearly.

Their own imputed values would hold their effect on that column where it happened to start. So it is drawn afresh from
what is observed: the spread between sites, any values that they have, and the level of their outcomes. The outcome's
site effect moves against it, by as much as keeps the site's predicted level as it was.
"""

import numpy as np

from sitefold.arrays import Floats, Ints, in_turn
from sitefold.imputation.column import ChainedColumn, Completed
from sitefold.imputation.kernels import odds_of
from sitefold.imputation.multilevel import Tier
from sitefold.imputation.ordinal import Ordinal, derivatives
from sitefold.imputation.outcome_model import OutcomeModel

_LACKING = 2 / 3  # of a site's rows
_PROBED_ROWS = 50  # of each site
_NUDGE = 0.5
_LONGEST_STEP = 2.0


class LackingSites:
    def __init__(self, column: ChainedColumn, sites: Tier) -> None:
        self._column, self._codes = column, sites.codes
        gaps, sizes = (
            np.bincount(sites.codes[column.drawn], minlength=len(sites.teach)),
            np.bincount(sites.codes),
        )
        lacks = gaps > _LACKING * sizes
        self.sites, here = np.flatnonzero(lacks), lacks[sites.codes]
        rows = column.drawn[here[column.drawn]]
        site = sites.codes[rows]
        self._probed = rows[
            (np.arange(len(rows)) - np.searchsorted(site, site)) % (gaps[site] // _PROBED_ROWS + 1) == 0
        ]
        here[column.drawn] = False
        self._seen, self._count = np.flatnonzero(here), len(lacks)

    def move(self, outcome: OutcomeModel, completed: Completed) -> None:
        column, rows = self._column, self._probed
        # The draws are the same whichever sites lack the column, or a held-out site's gaps would reach the others.
        noises = column.rng.standard_normal((len(column.equations), self._count))[:, self.sites]
        if not len(rows):
            return
        terms = outcome.encoding.parsed.terms_of([column.bands.name])
        changes = outcome.changes(terms, rows, column.bands.each(completed.at(rows, terms)))
        changes, counts = np.nan_to_num(changes, posinf=0, neginf=0), self._sums(rows, np.ones(len(rows)))
        for equation, noise in zip(column.equations, noises, strict=True):
            nudged = column.chances(rows, equation, _NUDGE) - column.chances(rows, equation, -_NUDGE)
            gain = self._sums(rows, in_turn(nudged * changes)) / counts / (2 * _NUDGE)
            score, information = self._evidence(equation, outcome, gain)
            step = np.clip(score / information, *self._reach(equation)) + noise / np.sqrt(information)
            equation.shift(0, self.sites, step)
            outcome.shift(0, self.sites, -gain * step)

    def _reach(self, equation: Ordinal) -> tuple[float, float]:
        longest = max(_LONGEST_STEP, 2 * float(equation.sds[0]))
        return -longest, longest

    def _evidence(self, equation: Ordinal, outcome: OutcomeModel, gain: Floats) -> tuple[Floats, Floats]:
        """The slope and curvature of the log posterior, as the effect rises by 1 and the outcome's falls by `gain`."""
        score, information, rows = np.zeros(len(gain)), np.zeros(len(gain)), self._seen
        for model, rate in ((equation, 1.0), (outcome, -gain)):
            precision = float(model.sds[0]) ** -2
            slope, curvature = -precision * model.drawn.effects[0][self.sites], np.full(len(gain), precision)
            if len(rows):
                residual, weight = self._observed(model, rows)
                slope, curvature = slope + self._sums(rows, residual), curvature + self._sums(rows, weight)
            score += rate * slope
            information += rate**2 * curvature
        return score, information

    def _observed(self, model: Ordinal | OutcomeModel, rows: Ints) -> tuple[Floats, Floats]:
        if isinstance(model, OutcomeModel):
            return model.likelihood.derivatives(model.now[rows], rows)
        outcome = model.division.outcome(self._column.band[rows])
        return derivatives(outcome, model.drawn_thresholds, odds_of(model.eta(model.drawn, rows)))

    def _sums(self, rows: Ints, values: Floats) -> Floats:
        return np.bincount(self._codes[rows], values, self._count)[self.sites].astype(np.float64)
