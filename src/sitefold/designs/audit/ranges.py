"""Which of a fold's test rows hold values that its training rows lack."""

from collections import Counter
from itertools import product

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.block import NumberBlock
from sitefold.columns.labels import Categories
from sitefold.errors import counted, listed
from sitefold.headcount import Headcount
from sitefold.study.rows import Predictors

_WITNESSES = 64
_MOST_NAMED = 6


class Ranges:
    """Which test rows hold a number outside the training range, or a level that training lacks.

    A row that holds a column's largest or smallest value, or a given level, is a witness: while it trains,
    no test row can go beyond it. So most folds are cleared by one look at the witnesses.
    """

    def __init__(self, predictors: Predictors, sample: Ints, headcount: Headcount) -> None:
        self._headcount, numbers = headcount, predictors.numbers
        self._levels = [
            (name, each, _row_of_each_level(each)) for name, each in predictors.categories.items()
        ]
        self._limits: list[tuple[str, Floats, float, Ints]] = []
        self._blocks: list[tuple[NumberBlock, float, Ints]] = []
        if isinstance(numbers, NumberBlock):
            for sign, extreme in ((1.0, np.fmax), (-1.0, np.fmin)):
                rows = (numbers.cells == extreme.reduce(numbers.cells, axis=1)[:, None]).argmax(axis=1)
                self._blocks.append((numbers, sign, rows))
        for name, sign in () if self._blocks else product(numbers, (1.0, -1.0)):
            if len(extremes := _extreme_rows(numbers[name], sign, sample)):
                self._limits.append((name, numbers[name], sign, extremes))
        witnesses = [extremes[:1] for *_, extremes in self._limits] + [
            rows for *_, rows in (*self._levels, *self._blocks)
        ]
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
        for block, sign, witnesses in self._blocks:
            cells = block.cells[exposed := np.flatnonzero(~train[witnesses])] * sign
            beyond = (
                cells[:, test]
                > np.fmax.reduce(cells.compress(train, axis=1), axis=1, initial=-np.inf)[:, None]
            )
            names = (f"{block.names[j]} too {'high' if sign > 0 else 'low'}" for j in exposed.tolist())
            counts.update(dict(zip(names, beyond.sum(axis=1).tolist(), strict=True)))
            anywhere |= beyond.any(axis=0)
        for name, predictor, witnesses in self._levels:
            if not train[witnesses].all():
                unseen = _unseen(predictor, witnesses, train, test, self._sample)
                for level, count in self._named(name, predictor, unseen, test).items():
                    counts[level] = count
                    self.unseen.setdefault(level, []).append(fold)
                anywhere |= unseen >= 0
        counts = +counts
        ways = [f"{way} ({counted(count, 'row')})" for way, count in counts.most_common(_MOST_NAMED)]
        return int(np.count_nonzero(anywhere)), listed(
            [*ways, *[""] * (len(counts) - len(ways))], _MOST_NAMED
        )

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
    return np.asarray(rows[np.argsort(-sign * values[rows], kind="stable")])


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
