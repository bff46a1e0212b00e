"""What a row's gaps could hold, given its other predictors. It knows no outcome, and holds no patient's value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints, row_products
from sitefold.features.encoding import Encoding
from sitefold.imputation.bands import Bands
from sitefold.imputation.kernels import Codes, odds_of, walk_gaps
from sitefold.imputation.ordinal import chances, derivatives, divisions
from sitefold.models.response import ZEGER
from sitefold.study.rows import Predictors

# The powers of a primitive root: each of 126 evenly spaced uniforms once, and neighbours nearly independent.
_LATTICE = (np.array([pow(53, power, 127) for power in range(126)]) - 0.5) / 126
_CASES_AT_ONCE = 1 << 16
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class BandEquation:
    """`inputs` are places among all columns' scores. The SDs are those of the sites' and the patients' effects."""

    thresholds: tuple[float, ...]
    inputs: tuple[int, ...]
    slopes: tuple[float, ...]
    site_sd: float = 0.0
    patient_sd: float = 0.0

    def eta(self, inputs: Floats) -> Floats:
        return row_products(inputs[list(self.inputs)].T, np.array(self.slopes))

    @property
    def sd(self) -> float:
        return float(np.hypot(self.site_sd, self.patient_sd))


@dataclass(frozen=True)
class GapColumn:
    """One without equations is only an input. `constant_within` is the kind of cluster that has one value of it."""

    bands: Bands
    equations: tuple[BandEquation, ...] = ()
    constant_within: Literal["site", "patient"] | None = None


class Cases(NamedTuple):
    """For some rows (across), each thing that their gaps could hold (down), with its chance."""

    rows: Ints
    predictors: Predictors
    chances: Floats


class Known(NamedTuple):
    """`facts` has a row for each known cluster, and `cluster` each row's place there, or -1.

    The facts are the cluster's effect in each equation; the SD that is left of each; and its band in each column that
    is constant within it, or -1.
    """

    facts: Floats
    cluster: Ints


@dataclass(frozen=True)
class GapModel:
    columns: tuple[GapColumn, ...]

    @cached_property
    def equations(self) -> list[BandEquation]:
        return [equation for column in self.columns for equation in column.equations]

    def covers(self, name: str) -> bool:
        return any(column.bands.name == name and column.equations for column in self.columns)

    def unknown(self, count: int) -> Floats:
        """The facts of clusters about which nothing is known."""
        sds = [equation.sd for equation in self.equations]
        return np.tile([*[0.0] * len(sds), *sds, *[-1.0] * len(self.columns)], (count, 1))

    def recalled(self, predictors: Predictors, known: Known) -> Predictors:
        """With the gaps filled that a known cluster has one value for."""
        for j, column in enumerate(self.columns, 2 * len(self.equations)):
            if column.constant_within and (gaps := predictors.missing(column.bands.name)).any():
                band = np.append(known.facts[:, j], -1).astype(np.intp)[known.cluster]
                predictors = column.bands.put(predictors, np.where(gaps, band, -1))
        return predictors

    def cases(
        self, predictors: Predictors, encoding: Encoding, known: Known | None = None
    ) -> Iterator[Cases]:
        """One gap takes each band in turn. Several are walked through, on uniforms that every row shares."""
        missing = np.array(
            [predictors.missing(column.bands.name) & bool(column.equations) for column in self.columns]
        ).reshape(-1, len(predictors))
        gaps = missing.sum(axis=0)
        gappy = np.flatnonzero(gaps)
        for first in range(0, len(gappy), _CASES_AT_ONCE):
            rows = gappy[first : first + _CASES_AT_ONCE]
            some = predictors.take(rows)
            eta, scale = self._latent(some, encoding, known and Known(known.facts, known.cluster[rows]))
            for j in np.flatnonzero((missing[:, rows] & (gaps[rows] == 1)).any(axis=1)).tolist():
                bands = self.columns[j].bands
                for part in _parts(np.flatnonzero(missing[j, rows] & (gaps[rows] == 1)), len(bands)):
                    yield Cases(
                        rows[part],
                        bands.each(some.take(part)),
                        self._chances(j, eta[:, part], scale[:, part]),
                    )
            for part in _parts(np.flatnonzero(gaps[rows] > 1), len(_LATTICE)):
                walked = self._walked(some.take(part), missing[:, rows[part]], eta[:, part], scale[:, part])
                yield Cases(rows[part], walked, np.ones((len(_LATTICE), len(part))))

    def learn_patients(self, history: Predictors, encoding: Encoding, patient: Ints, count: int) -> Floats:
        """The facts that patients' earlier rows show."""
        facts, inputs, size = self.unknown(count), self._inputs(history, encoding), len(self.equations)
        for j, column in enumerate(self.columns):
            band = column.bands.of(history, encoding)
            if column.constant_within:
                facts[patient[band >= 0], 2 * size + j] = band[band >= 0]
                continue
            for e, division in zip(self._equations_of(j), divisions(column.bands), strict=False):
                if (equation := self.equations[e]).sd:
                    facts[:, [e, size + e]] = _posterior(
                        equation, division.outcome(band), inputs, patient, count
                    )
        return facts

    def _equations_of(self, j: int) -> range:
        return range(*self._layout[0, j : j + 2])

    def _inputs(self, predictors: Predictors, encoding: Encoding) -> Floats:
        return np.concatenate([column.bands.inputs(predictors, encoding) for column in self.columns])

    def _latent(
        self, predictors: Predictors, encoding: Encoding, known: Known | None
    ) -> tuple[Floats, Floats]:
        """Each equation's eta from what is observed, and its error's scale once unknown effects join it."""
        inputs, size = self._inputs(predictors, encoding), len(self.equations)
        facts = self.unknown(len(predictors))
        if known is not None:
            facts[known.cluster >= 0] = known.facts[known.cluster[known.cluster >= 0]]
        eta = np.array([equation.eta(inputs) for equation in self.equations]) + facts[:, :size].T
        return eta, np.hypot(1, ZEGER * facts[:, size : 2 * size].T)

    def _chances(self, j: int, eta: Floats, scale: Floats) -> Floats:
        own = self._equations_of(j)
        return chances([np.array(self.equations[e].thresholds) for e in own], eta[own], scale[own])

    def _walked(self, predictors: Predictors, missing: Bools, eta: Floats, scale: Floats) -> Predictors:
        thresholds = np.concatenate([equation.thresholds for equation in self.equations])
        bands = np.full((len(self.columns), len(_LATTICE), len(predictors)), -1, np.int16)
        missing, eta, scale = missing.copy(), eta.copy(), scale.copy()  # one layout, so one compilation
        walk_gaps(missing, eta, scale, thresholds, self._layout, self._effects, _LATTICE, bands)
        for j in np.flatnonzero(missing.any(axis=1)):
            predictors = self.columns[j].bands.put(predictors, bands[j].astype(np.intp))
        return predictors

    @cached_property
    def _layout(self) -> Ints:
        """Where each column's equations start, and its bands, and each equation's thresholds."""
        sizes: Sequence[list[int]] = (
            [len(column.equations) for column in self.columns],
            [len(column.bands) * bool(column.equations) for column in self.columns],
            [len(equation.thresholds) for equation in self.equations],
        )
        longest = max(map(len, sizes))
        return np.array([np.cumsum([0, *each, *[0] * (longest - len(each))]) for each in sizes], np.intp)

    @cached_property
    def _effects(self) -> Floats:
        """What each band of each column with equations (down) adds to each equation's eta."""
        ends = np.cumsum([0, *(len(column.bands.scores) for column in self.columns)])
        slopes = np.zeros((ends[-1], len(self.equations)))
        for e, equation in enumerate(self.equations):
            slopes[list(equation.inputs), e] = equation.slopes
        return np.concatenate(
            [
                (column.bands.scores[:, :, None] * slopes[start:stop, None]).sum(axis=0)
                for column, start, stop in zip(self.columns, ends, ends[1:], strict=False)
                if column.equations
            ]
        )


def _parts(rows: Ints, cases: int) -> Iterator[Ints]:
    step = max(_CASES_AT_ONCE // cases, 1)
    return (rows[first : first + step] for first in range(0, len(rows), step))


def _posterior(equation: BandEquation, outcome: Codes, inputs: Floats, cluster: Ints, count: int) -> Floats:
    """The mode and SD of each cluster's effect."""
    eta, thresholds, effect = equation.eta(inputs), np.array(equation.thresholds), np.zeros(count)
    for _ in range(_NEWTON_STEPS):
        residual, weight = derivatives(outcome, thresholds, odds_of(eta + effect[cluster]))
        information = np.bincount(cluster, weight, count) + equation.sd**-2
        effect += np.clip(
            (np.bincount(cluster, residual, count) - effect / equation.sd**2) / information, -2, 2
        )
    return np.column_stack([effect, information**-0.5])
