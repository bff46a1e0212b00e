"""A regression with random intercepts for nested clusters, kept near its mode as the imputations change.

Each `step` is one of Newton's, followed by a draw of every parameter from the normal approximation there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.imputation.kernels import Inputs, add_products, add_slope_terms
from sitefold.study.rows import Rows

PRIOR_SD = 2.5
"""Of a slope, for a typical step in its input. It keeps draws finite where a rare category separates the outcomes."""
_LONGEST_STEP = 2.0  # in the linear predictor. Newton's method overshoots a logistic curve from further away.
_SDS = np.geomspace(0.005, 20, 64)
_SD_PRIOR = np.log(_SDS) - 2.5 * np.log1p(_SDS**2 / 4)  # half-t with 4 degrees of freedom, on this grid
_MOST_CLUSTERS, _MOST_ROWS = 2_000, 20_000
ALL = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Tier:
    """The sites, or the patients within them, of rows that are sorted by both."""

    name: Literal["site", "patient"]
    codes: Ints
    first_rows: Ints
    teach: Bools


def tiers(rows: Rows, teach: Bools) -> list[Tier]:
    """Outermost first. A patient who visits two sites counts as one at each."""
    found, starts = [], np.arange(len(rows)) == 0
    for name in ("site", "patient"):
        if (codes := rows.codes(name)) is not None:
            starts = starts | np.append(True, codes[1:] != codes[:-1])
            if not starts[teach].all():
                found.append(Tier(name, np.cumsum(starts) - 1, np.flatnonzero(starts), teach[starts]))
    return found


class Coefficients(NamedTuple):
    """Parameters that all rows share, the slopes last; and each tier's effects."""

    shared: Floats
    effects: list[Floats]

    def plus(self, other: Self) -> Coefficients:
        return Coefficients(
            self.shared + other.shared, [*map(np.add, self.effects, other.effects, strict=False)]
        )

    def times(self, factor: float) -> Coefficients:
        return Coefficients(self.shared * factor, [each * factor for each in self.effects])


class _Eliminated(NamedTuple):
    """A tier's own equations: `sums` as in `step`, with the prior in the score, and each effect's variance."""

    sums: Floats
    variance: Floats


class Multilevel:
    """Only the rows that `teach` inform the shared parameters. Any row informs its own clusters' effects."""

    def __init__(
        self,
        inputs: Inputs,
        used: Ints,
        start: Floats,
        nesting: Sequence[Tier],
        teach: Bools,
        rng: np.random.Generator,
    ) -> None:
        """`start` has the parameters that precede the slopes."""
        self.inputs, self.used, self.nesting, self.teach, self.rng = inputs, used, nesting, teach, rng
        self.cluster = nesting[-1].codes if nesting else np.zeros(len(teach), np.intp)
        shared = np.append(start, np.zeros(len(used)))
        self.best = Coefficients(shared, [np.zeros(len(tier.teach)) for tier in nesting])
        self.drawn = self.best.times(1)
        self.sds = np.zeros(len(nesting))
        self.mean, self.mean_sds, self._remembered = self.best.times(0), self.sds.copy(), 0
        self.variances = Coefficients(np.ones(len(shared)), [])
        self._first = len(start)
        self._prior = np.zeros((len(shared), len(shared)))
        self._prior[self._first :, self._first :] = _precision(inputs, used, teach)

    def eta(self, estimates: Coefficients, rows: Ints = ALL) -> Floats:
        some = rows if len(rows) else slice(None)
        eta = np.zeros(len(rows) or len(self.teach))
        for tier, effects in zip(self.nesting, estimates.effects, strict=True):
            eta += effects[tier.codes[some]]
        add_products(self.inputs, self.used, estimates.shared[self._first :], rows, eta)
        return eta

    def remember(self) -> None:
        """Add the estimates as they stand to `mean` and `mean_sds`."""
        self._remembered += 1
        share = 1 / self._remembered
        self.mean = self.mean.times(1 - share).plus(self.best.times(share))
        self.mean_sds = np.sqrt((1 - share) * self.mean_sds**2 + share * self.sds**2)

    def shift(self, tier: int, clusters: Ints, by: Floats) -> None:
        """Move some clusters' effects, where the chain knows a better way than `step`."""
        for effects in (self.best.effects[tier], self.drawn.effects[tier]):
            effects[clusters] += by

    def equations(self, residual: Floats, weight: Floats) -> tuple[Floats, Floats]:
        size = len(self._prior)
        total, sums = np.zeros((size, size + 1)), np.zeros((self.cluster[-1] + 1, size + 2))
        add_slope_terms(self.inputs, self.used, residual, weight, self.teach, self.cluster, total, sums)
        return total, sums

    def step(self, total: Floats, sums: Floats) -> float:
        """Returns how far the shared parameters moved, in standard errors on average.

        `total` has the lower triangle of their information, and then their score. `sums` has a row for each
        innermost cluster: the information between its effect and each of them, its own, and its score.
        """
        information = np.tril(total[:, :-1]) + np.tril(total[:, :-1], -1).T + self._prior
        score = total[:, -1] - self._prior @ self.best.shared
        eliminated = list(self._eliminate(sums))[::-1]
        for tier, (own, variance) in zip(self.nesting, eliminated, strict=True):
            taught = own[:, :-2].T * (variance * tier.teach)
            information -= taught @ own[:, :-2]
            score -= taught @ own[:, -1]
        information[np.diag_indices_from(information)] *= 1 + 1e-9
        root = np.linalg.inv(np.linalg.cholesky(information + 1e-6 * np.eye(len(score))))
        standard = root @ score
        move = standard @ root
        length = max(
            PRIOR_SD * np.sqrt(abs(move @ self._prior @ move)), np.abs(move[: self._first]).max(initial=0) / 2
        )
        move /= max(length / _LONGEST_STEP, 1)

        pulls = [own[:, -1] * variance for own, variance in eliminated]
        self.best = self.best.plus(self._following(move, pulls, eliminated, _LONGEST_STEP))
        noise = [self.rng.standard_normal(len(variance)) * np.sqrt(variance) for _, variance in eliminated]
        self.drawn = self.best.plus(
            self._following(self.rng.standard_normal(len(score)) @ root, noise, eliminated, np.inf)
        )
        self.variances = Coefficients((root**2).sum(axis=0), [each.variance for each in eliminated])
        return float(np.sqrt(np.mean(standard**2)))

    def _eliminate(self, sums: Floats) -> Iterator[_Eliminated]:
        """From the inside out. Each tier's SD is drawn with its effects integrated out, which mixes at once."""
        for place, tier in reversed(list(enumerate(self.nesting))):
            effects, weight = self.best.effects[place], sums[:, -2]
            self.sds[place] = sd = self._draw_sd(
                weight[tier.teach], (sums[:, -1] + weight * effects)[tier.teach]
            )
            variance = 1 / (weight + sd**-2)
            outer = sums * (variance / sd**2)[:, None] if place else sums
            if place:
                outer[:, -1] += variance * weight * effects / sd**2
            sums[:, -1] -= effects / sd**2
            yield _Eliminated(sums, variance)
            if place:
                sums = np.add.reduceat(outer, tier.codes[self.nesting[place - 1].first_rows])

    def _draw_sd(self, weight: Floats, pull: Floats) -> float:
        some = slice(None, None, len(weight) // _MOST_CLUSTERS + 1)
        weight, pull = weight[some], pull[some]
        shrink = 1 / (1 + _SDS[:, None] ** 2 * weight)
        known = shrink @ weight + 1e-9
        fit = (
            np.log(shrink).sum(axis=1)
            + _SDS**2 * (shrink @ pull**2)
            + (shrink @ pull) ** 2 / known
            - np.log(known)
        )
        return float(_SDS[np.argmax(fit / 2 + _SD_PRIOR + self.rng.gumbel(size=len(_SDS)))])

    def _following(
        self, move: Floats, own: Sequence[Floats], eliminated: Sequence[_Eliminated], longest: float
    ) -> Coefficients:
        """A move of the shared parameters, with the moves of the effects that go with it, on top of their `own`."""
        moves: list[Floats] = []
        for place, (sums, variance) in enumerate(eliminated):
            taken = sums[:, :-2] @ move
            if place:
                taken += (
                    sums[:, -2] * moves[-1][self.nesting[place - 1].codes[self.nesting[place].first_rows]]
                )
            moves.append(np.clip(own[place] - variance * taken, -longest, longest))
        return Coefficients(move, moves)


def _precision(inputs: Inputs, used: Ints, teach: Bools) -> Floats:
    """Of the slopes' prior. It follows the inputs' correlations, so that it treats all bases of a spline alike."""
    rows = np.flatnonzero(teach)
    values = inputs[np.ix_(used, rows[:: len(rows) // _MOST_ROWS + 1])].astype(np.float64)
    apart = values - np.median(values, axis=1, keepdims=True)
    typical = np.sqrt((apart**2).sum(axis=1) / np.maximum(np.count_nonzero(apart, axis=1), 1))
    values -= values.mean(axis=1, keepdims=True)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
    # With many inputs each must do less, or their sum would predict perfectly.
    scale = typical * max(1, np.sqrt(len(used) / 25)) / PRIOR_SD
    return np.asarray(
        (values @ values.T + 1e-4 * np.eye(len(used))) * np.outer(scale, scale) + np.diag(typical == 0) * 1e-2
    )
