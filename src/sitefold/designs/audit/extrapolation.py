"""How far a fold's test rows lie from its training rows."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import ndtr

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.designs.audit.tally import Changes
from sitefold.errors import counted, listed
from sitefold.headcount import Headcount

PredictorColumns = Mapping[str, Numbers | Categories]

MOST_SAMPLED_CELLS = 4_000_000
_MOST_LEVELS = 40
_RIDGE = 0.01
_WITNESSES = 64


class Separation(NamedTuple):
    auc: float
    most_different: str
    rows_per_patient: float = 1.0


class Membership:
    """How well the predictors tell test rows from training rows, as an AUC.

    Each test row is scored along the linear discriminant from the training mean to the mean of the
    *other* test rows (other patients, where declared), so a small site earns nothing from chance. Its
    rank among the training rows' scores is taken from their normal approximation, and the AUC is the
    mean rank. This is the c-statistic of a membership model (Debray et al. 2015, J Clin Epidemiol
    68:279), cross-validated and without a fit. It sees shifts in means, shares and missingness, not in
    spread. On large data the training moments come from a random sample.
    """

    def __init__(self, predictors: PredictorColumns, patient: Ints | None, sample: Ints, n_rows: int) -> None:
        self._predictors, self._patient = predictors, patient
        self._levels = {name: _indicated(predictor, sample) for name, predictor in predictors.items()}
        owners = [
            name
            for name, predictor in predictors.items()
            for _ in range(len(self._levels[name]) + isinstance(predictor, Numbers))
        ]
        self._sample = np.sort(sample[: MOST_SAMPLED_CELLS // max(len(owners), 1)])
        self._is_whole = len(self._sample) == n_rows

        raw = self._columns(self._sample)
        self._varying = np.fmax.reduce(raw, axis=0) > np.fmin.reduce(raw, axis=0)
        self._owners = np.array(owners)[self._varying]
        raw = raw[:, self._varying]
        self._centre, self._scale = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        self._matrix = self._standardised(raw)
        self._changes, self._moments = Changes(len(raw)), self._matrix.T @ self._matrix
        self._ridge = _RIDGE * np.eye(len(self._owners))

    def separation(self, train: Bools, test: Ints) -> Separation:
        """Call it for the folds in order: the training moments are carried from one to the next."""
        joined, left = self._changes.move_to(train if self._is_whole else train[self._sample])
        joining, leaving = self._matrix[joined], self._matrix[left]
        self._moments += joining.T @ joining - leaving.T @ leaving
        n_train, width = self._moments[0, 0], len(self._owners)
        if n_train < 2 or not width or not len(test):
            return Separation(np.nan, "")

        rows = (
            self._matrix[test]
            if self._is_whole
            else self._standardised(self._columns(test)[:, self._varying])
        )
        mean = self._moments[0, 1:] / n_train
        covariance = self._moments[1:, 1:] / n_train - mean[:, None] * mean + self._ridge
        offsets = rows[:, 1:] - mean
        most_different = str(self._owners[(offsets.sum(axis=0) ** 2 / covariance.diagonal()).argmax()])
        whitened = offsets @ dtrtri(dpotrf(covariance)[0])[0]

        own, n_others, units = whitened, np.array(len(test) - 1), len(test)
        if self._patient is not None:
            _, patient, sizes = np.unique(self._patient[test], return_inverse=True, return_counts=True)
            sums = np.zeros((len(sizes), width))
            np.add.at(sums, patient, whitened)
            own, n_others, units = sums[patient], len(test) - sizes[patient], len(sizes)
        if units < 2:
            return Separation(np.nan, "", len(test))
        total = whitened.sum(axis=0)
        direction = total - own
        # All test rows share the error of the training mean, which would pass for a shift.
        variance = (np.vdot(whitened, whitened) - total @ total / len(test)) / (units - 1)
        scores = np.vecdot(direction, whitened) - n_others * variance / n_train
        ranks = ndtr(scores / np.sqrt(np.vecdot(direction, direction) + _RIDGE))
        return Separation(float(ranks.sum() / len(ranks)), most_different, len(test) / units)

    def _columns(self, rows: Ints) -> Floats:
        columns = []
        for name, predictor in self._predictors.items():
            if isinstance(predictor, Numbers):
                columns.append(predictor.values[rows])
            columns.extend(_codes(predictor, rows) == self._levels[name][:, None])
        return np.array(columns, float).reshape(-1, len(rows)).T

    def _standardised(self, raw: Floats) -> Floats:
        """With a first column of ones, so that one product gives the count, the sums and the squares."""
        matrix = np.ones((len(raw), raw.shape[1] + 1))
        matrix[:, 1:] = np.where(np.isnan(raw), 0, (raw - self._centre) / self._scale)
        return matrix


def _codes(predictor: Numbers | Categories, rows: Ints) -> Ints:
    """Missing is 0; a number that is present is 1."""
    if isinstance(predictor, Numbers):
        return (~np.isnan(predictor.values[rows])).astype(np.intp)
    return predictor.codes[rows] + 1


def _indicated(predictor: Numbers | Categories, sample: Ints) -> Ints:
    """The codes that get a column: the commoner ones, less the commonest, which the others imply."""
    counts = np.bincount(_codes(predictor, sample))
    return np.argsort(-counts, kind="stable")[1 : min(np.count_nonzero(counts), _MOST_LEVELS)]


class Ranges:
    """Which test rows hold a number outside the training range, or a level that training lacks.

    A row that holds a column's largest or smallest value, or a given level, is a witness: while it trains,
    no test row can go beyond it. So most folds are cleared by one look at the witnesses.
    """

    def __init__(self, predictors: PredictorColumns, sample: Ints, headcount: Headcount) -> None:
        self._headcount = headcount
        self._limits: list[tuple[str, Floats, float, Ints]] = []
        self._levels: list[tuple[str, Categories, Ints]] = []
        for name, predictor in predictors.items():
            if isinstance(predictor, Categories):
                self._levels.append((name, predictor, _row_of_each_level(predictor)))
                continue
            for sign in (1.0, -1.0):
                if len(extremes := _extreme_rows(predictor.values, sign, sample)):
                    self._limits.append((name, predictor.values, sign, extremes))
        witnesses = [extremes[:1] for *_, extremes in self._limits] + [rows for *_, rows in self._levels]
        self._witnesses = np.concatenate([np.empty(0, np.intp), *witnesses])
        self._sample = sample
        self.unseen: dict[str, list[str]] = {}
        """For each level that some training set lacked, the folds that test it. Rare levels go unnamed."""

    def outside(self, fold: str, train: Bools, test: Ints) -> tuple[int, str]:
        """How many test rows are outside in some way, and in which ways."""
        if train[self._witnesses].all():
            return 0, ""
        anywhere, counts = np.zeros(len(test), bool), Counter[str]()
        for name, values, sign, extremes in self._limits:
            if not train[extremes[0]]:
                training = extremes[train[extremes]]
                held = values[training[:1]] if len(training) else values[train]
                beyond = sign * values[test] > np.fmax.reduce(sign * held, initial=-np.inf)
                counts[f"{name} too {'high' if sign > 0 else 'low'}"] = int(np.count_nonzero(beyond))
                anywhere |= beyond
        for name, predictor, witnesses in self._levels:
            if not train[witnesses].all():
                unseen = _unseen(predictor, witnesses, train, test, self._sample)
                for level, count in self._named(name, predictor, unseen, test).items():
                    counts[level] = count
                    self.unseen.setdefault(level, []).append(fold)
                anywhere |= unseen >= 0
        ways = (f"{way} ({counted(count, 'row')})" for way, count in (+counts).most_common())
        return int(np.count_nonzero(anywhere)), listed(ways)

    def _named(self, name: str, predictor: Categories, unseen: Ints, test: Ints) -> Counter[str]:
        """The test rows of each unseen level, with the rare levels together."""
        rows, named = np.bincount(unseen + 1, minlength=len(predictor.levels) + 1)[1:], Counter[str]()
        if rows.any():
            enough = self._headcount.take(test).enough(unseen, rows)
            for code in np.flatnonzero(rows).tolist():
                named[f"{name} = {predictor.levels[code] if enough[code] else 'a rare value'}"] += int(
                    rows[code]
                )
        return named


def _extreme_rows(values: Floats, sign: float, sample: Ints) -> Ints:
    """Some rows, most extreme first, such that no row left out is more extreme than any of them."""
    sample = sample[~np.isnan(values[sample])]
    if len(sample) > _WITNESSES:
        sample = sample[np.argpartition(-sign * values[sample], _WITNESSES)[:_WITNESSES]]
    edge = sign * np.min(sign * values[sample]) if len(sample) else -sign * np.inf
    beyond = np.flatnonzero(values > edge if sign > 0 else values < edge)
    rows = np.concatenate([beyond, sample[values[sample] == edge]])
    return rows[np.argsort(-sign * values[rows], kind="stable")]


def _row_of_each_level(predictor: Categories) -> Ints:
    rows = np.full(len(predictor.levels) + 1, -1)
    rows[predictor.codes] = np.arange(len(predictor.codes))
    return np.asarray(rows[:-1][rows[:-1] >= 0])


def _unseen(predictor: Categories, witnesses: Ints, train: Bools, test: Ints, sample: Ints) -> Ints:
    """The code of each test row whose level no training row has, and -1 for the others."""
    seen = np.zeros(len(predictor.levels) + 1, bool)
    seen[-1] = True
    codes = predictor.codes[test]
    for rows in (witnesses, sample[:2000]):
        seen[predictor.codes[rows[train[rows]]]] = True
    if not seen[codes].all():
        seen[predictor.codes[train]] = True
    return np.where(seen[codes], -1, codes)
