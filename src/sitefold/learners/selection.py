"""Backward selection of terms, as a step that every training set takes for itself."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from sitefold.features.formula import Formula, Term, term_label
from sitefold.learners.cache import Cache
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.regressions import Regression
from sitefold.models.fit import Fit
from sitefold.models.newton import inverse
from sitefold.models.rubin import pool_fits


@dataclass(frozen=True)
class Selected(Learner):
    """`rule` is "aic", "bic", or the p-value above which a term goes."""

    regression: Regression
    rule: str

    @property
    def parts(self) -> Sequence[Learner]:
        return [self.regression]

    def train(self, frame: ModelFrame) -> Trained:
        fit = pool_fits(frame.fits(self.regression.method.fitter, inference=True))
        events = frame.training.outcome.take(frame.training.positions).events()
        size = len(frame.training.positions) if events is None else min(events.sum(), (~events).sum())
        spans = frame.preparation.encoding.spans
        formula = frame.specification.formula
        forced = [*frame.specification.slopes, *map(term_label, [*formula.offsets, *formula.strata])]
        kept = backward(fit, spans, self.rule, int(size), forced)
        if len(kept) < len(spans):
            # Its own cache, as the next training set will keep other terms.
            specification = replace(frame.specification, formula=Formula(tuple(kept)))
            frame = replace(
                frame, specification=specification, cache=Cache(frame.cache.rows, frame.cache.inference)
            )
        selected = {term_label(term): term in kept for term in spans}
        return replace(self.regression.train(frame), selected=selected)


def backward(
    fit: Fit, spans: Mapping[Term, range], rule: str, size: int, forced: Collection[str] = ()
) -> list[Term]:
    """By Wald tests, with each smaller model worked out from the full one (Lawless and Singhal 1978).

    A term stays for as long as an interaction that holds it does. `size` is the sample size of the BIC. Terms with
    the `forced` labels always stay.
    """
    if fit.covariance is None or not np.isfinite(fit.covariance).all():
        return list(spans)
    coef, covariance = fit.coef.copy(), fit.covariance[1:, 1:].copy()
    kept = {term: [j for j in span if j not in fit.aliased] for term, span in spans.items()}

    def excess(term: Term) -> float:
        """Negative for a term that is not worth keeping."""
        if term_label(term) in forced:
            return math.inf
        if not (columns := kept[term]):
            return -math.inf
        wald = float(coef[columns] @ inverse(covariance[np.ix_(columns, columns)]) @ coef[columns])
        if rule in ("aic", "bic"):
            return wald - len(columns) * (2 if rule == "aic" else math.log(max(size, 2)))
        return float(rule) - float(chdtrc(len(columns), wald))

    while kept:
        free = [term for term in kept if not any(set(term) < set(other) for other in kept if len(other) > 1)]
        if excess(weakest := min(free, key=excess)) >= 0:
            break
        if columns := kept.pop(weakest):
            share = covariance[:, columns] @ inverse(covariance[np.ix_(columns, columns)])
            coef, covariance = coef - share @ coef[columns], covariance - share @ covariance[columns]
    return list(kept)
