"""How far a fold's test rows lie from its training rows."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import ndtr

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.block import in_blocks
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.designs.audit.tally import Changes
from sitefold.files.table import WIDE
from sitefold.study.rows import Predictors

MOST_SAMPLED_CELLS = 4_000_000
_FEWEST_SAMPLED, _CELLS_AT_ONCE = 500, 1 << 16
_MOST_LEVELS = 40
_RIDGE = 0.01
_MOST_CORRELATED = 500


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
    spread. On large data the training moments come from a random sample. Among many columns, whose
    correlations so few rows cannot tell, the discriminant leaves those out (Bickel and Levina 2004, Bernoulli 10:989).
    """

    def __init__(self, predictors: Predictors, patient: Ints | None, sample: Ints, n_rows: int) -> None:
        self._predictors, self._patient = predictors, patient
        columns: dict[str, Numbers | Categories] = {
            name: Numbers(predictors.numbers[name]) for name in predictors.gappy if name in predictors.numbers
        }
        self._indicated = {
            name: (each, _indicated(each, sample)) for name, each in (columns | predictors.categories).items()
        }
        self._owners = [
            *predictors.numbers,
            *(name for name, (_, codes) in self._indicated.items() for _ in codes),
        ]
        self._sample = np.sort(
            sample[: max(MOST_SAMPLED_CELLS // max(len(self._owners), 1), _FEWEST_SAMPLED)]
        )
        self._is_whole = len(self._sample) == n_rows
        self._is_wide = len(self._owners) > min(_MOST_CORRELATED, max(len(self._sample) / 2, WIDE))

        raw = self._columns(self._sample)
        self._centre, self._scale = _moments(raw[1:])
        self._matrix = self._standardised(raw)
        self._changes, self._moments = Changes(len(self._sample)), self._products(self._matrix)

    def _products(self, rows: Floats) -> Floats:
        """The count and the sums; and then the products, or only the squares."""
        return (
            np.array([rows.sum(axis=0), np.einsum("ij,ij->j", rows, rows)])
            if self._is_wide
            else rows.T @ rows
        )

    def separation(self, train: Bools, test: Ints) -> Separation:
        """Call it for the folds in order: the training moments are carried from one to the next."""
        train = train if self._is_whole else train[self._sample]
        joined, left = self._changes.move_to(train)
        self._moments += self._products(self._matrix[joined]) - self._products(self._matrix[left])
        n_train, width = self._moments[0, 0], len(self._owners)
        if n_train < 2 or not self._scale.any() or not len(test):
            return Separation(np.nan, "")

        rows = self._matrix[test] if self._is_whole else self._standardised(self._columns(test))
        mean = self._moments[0, 1:] / n_train
        offsets, spread = rows[:, 1:] - mean, 1.0
        if self._is_wide:
            variances = self._moments[1, 1:] / n_train - mean**2 + _RIDGE
            whitened, along = offsets / np.sqrt(variances), offsets.sum(axis=0) / variances
            spread = (self._matrix @ np.append(0, along))[train].var() / (along**2 @ variances + 1e-300)
        else:
            covariance = self._moments[1:, 1:] / n_train - mean[:, None] * mean + _RIDGE * np.eye(width)
            whitened, variances = offsets @ dtrtri(dpotrf(covariance)[0])[0], covariance.diagonal()
        most_different = self._owners[(offsets.sum(axis=0) ** 2 / variances).argmax()]

        own, n_others, units = whitened, np.array(len(test) - 1), len(test)
        if self._patient is not None:
            _, patient, sizes = np.unique(self._patient[test], return_inverse=True, return_counts=True)
            sums = np.add.reduceat(whitened[np.argsort(patient, kind="stable")], np.cumsum(sizes) - sizes)
            own, n_others, units = sums[patient], len(test) - sizes[patient], len(sizes)
        if units < 2:
            return Separation(np.nan, "", len(test))
        total = whitened.sum(axis=0)
        direction = total - own
        # All test rows share the error of the training mean, which would pass for a shift.
        variance = (np.vdot(whitened, whitened) - total @ total / len(test)) / (units - 1)
        scores = np.vecdot(direction, whitened) - n_others * variance / n_train
        ranks = ndtr(scores / np.sqrt(spread * np.vecdot(direction, direction) + _RIDGE))
        return Separation(float(ranks.sum() / len(ranks)), most_different, len(test) / units)

    def _columns(self, rows: Ints) -> Floats:
        """A line for each, after one to spare."""
        lines, filled = np.empty((len(self._owners) + 1, len(rows))), 1
        numbers = (cells.take(rows, axis=1) for _, cells in in_blocks(self._predictors.numbers))
        for part in chain(
            numbers, (_codes(each, rows) == codes[:, None] for each, codes in self._indicated.values())
        ):
            lines[filled : filled + len(part)] = part
            filled += len(part)
        return lines

    def _standardised(self, lines: Floats) -> Floats:
        """Rows down. With a first column of ones, so that one product gives the count, the sums and the squares."""
        lines[0] = 1
        lines[1:] -= self._centre[:, None]
        lines[1:] *= self._scale[:, None]
        if self._predictors.gappy:
            lines[np.isnan(lines)] = 0
        return np.ascontiguousarray(lines.T)


def _moments(lines: Floats) -> tuple[Floats, Floats]:
    """Each line's mean, and 1 over its SD; or 0 for both, if it does not vary."""
    mean, scale = np.zeros((2, len(lines)))
    for start in range(0, len(lines), step := _CELLS_AT_ONCE // max(lines.shape[1], 1) + 1):
        part = lines[start : start + step]
        varying = np.flatnonzero(np.fmax.reduce(part, axis=1) > np.fmin.reduce(part, axis=1))
        average, sd = (np.nanmean, np.nanstd) if np.isnan(part).any() else (np.mean, np.std)
        part = part[varying]
        mean[start + varying], scale[start + varying] = average(part, axis=1), 1 / sd(part, axis=1)
    return mean, scale


def _codes(predictor: Numbers | Categories, rows: Ints) -> Ints:
    """Missing is 0; a number that is present is 1."""
    if isinstance(predictor, Numbers):
        return (~np.isnan(predictor.values[rows])).astype(np.intp)
    return predictor.codes[rows] + 1


def _indicated(predictor: Numbers | Categories, sample: Ints) -> Ints:
    """The codes that get a column: the commoner ones, less the commonest, which the others imply."""
    counts = np.bincount(_codes(predictor, sample))
    return np.argsort(-counts, kind="stable")[1 : min(np.count_nonzero(counts), _MOST_LEVELS)]
