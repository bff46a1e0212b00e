"""Refitting on fewer rows, from what the fit to all rows already knows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.models.newton import ALIASED, Optimum, Point, maximise, pivots
from sitefold.models.sample import Sample, Selection

Likelihood = Callable[[Selection, Floats, bool], Point]

# Information that shrinks by this much in some direction may be a new aliased or separating column.
COLLAPSE = 1e-4


@dataclass(frozen=True, eq=False)
class Solution:
    """A maximum of the likelihood times a normal prior, in a sample's centred terms."""

    origin: bytes
    version: bytes
    rows: int
    active: Ints
    optimum: Optimum
    prior: Floats | None  # precisions; 0 except for separating columns

    def fits(self, sample: Sample) -> bool:
        """Whether a refit can start here. Other values in a column may undo its aliasing."""
        same_columns = self.version == sample.version or len(self.active) > sample.p
        return self.origin == sample.origin and same_columns and self.optimum.converged

    @property
    def loglik(self) -> float:
        """Without the prior."""
        coef = self.optimum.theta[: len(self.active)]
        return self.optimum.loglik + (0.0 if self.prior is None else float(self.prior @ coef**2) / 2)

    @cached_property
    def least_pivots(self) -> Floats:
        information = _without(self.prior, self.optimum.information)
        return COLLAPSE * pivots(information) + 10 * ALIASED * information.diagonal()


def _without(prior: Floats | None, information: Floats) -> Floats:
    """The data's own information, as a prior would hide aliasing."""
    if prior is None:
        return information
    return information - np.diag(np.append(prior, np.zeros(len(information) - len(prior))))


def penalised(
    likelihood: Likelihood, rows: Selection, prior: Floats | None
) -> Callable[[Floats, bool], Point]:
    """The log-likelihood of these rows, plus the log of a normal prior on the leading parameters."""
    if prior is None:
        return partial(likelihood, rows)
    size = len(prior)

    def evaluate(theta: Floats, curvature: bool) -> Point:
        point, pull = likelihood(rows, theta, curvature), prior * theta[:size]
        point.gradient[:size] -= pull
        if point.information is not None:
            point.information[range(size), range(size)] += prior
        return point._replace(loglik=point.loglik - float(pull @ theta[:size]) / 2)

    return evaluate


def refit(
    likelihood: Likelihood,
    sample: Sample,
    rows: Selection,
    start: Solution,
    prior: Floats | None,
    *,
    additive: bool = True,
    bounds: tuple[float, float] | None = None,
) -> Optimum | None:
    """The maximum for `rows`, or None if it is not plainly the one that a cold start would reach.

    Where the likelihood is `additive` over the rows kept and dropped, the first Newton step needs the dropped
    rows alone: the gradient of all rows is zero, and their information is known.
    """
    evaluate, known = penalised(likelihood, rows, prior), start.optimum
    same = start.version == sample.version and start.rows == sample.n
    if (
        additive
        and same
        and rows.sampling is None
        and 2 * rows.n > sample.n
        and (prior is None or (prior == start.prior).all())
    ):
        lost = likelihood(sample.complement(rows), known.theta, True)
        assert lost.information is not None
        information = known.information - lost.information
        first = Point(known.loglik - lost.loglik, -lost.gradient, information, known.misfit)
    else:
        first = evaluate(known.theta, True)
    assert first.information is not None

    def intact(information: Floats) -> bool:
        return bool((pivots(_without(prior, information)) > start.least_pivots).all())

    if not intact(first.information):
        return None
    optimum = maximise(evaluate, known.theta, first=first, trusted=True, bounds=bounds, most_steps=12)
    return optimum if optimum.converged and intact(optimum.information) else None
