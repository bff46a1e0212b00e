"""Firth's bias-reduced logistic regression."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import Fit
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.logistic import constant_fit, estimated, is_constant, solve_plain
from sitefold.models.newton import Point, inverse, maximise
from sitefold.models.response import LogisticResponse
from sitefold.models.sample import Sample
from sitefold.notes.fits import FitNote


def fit_firth(
    sample: Sample, *, rows: Bools | None = None, start: Fit | None = None, inference: bool = True
) -> Fit:
    """Maximises the logistic log-likelihood plus half the log determinant of its information (Firth 1993).

    This removes the leading bias of the coefficients, and pulls risks a little towards a half. Rows are taken
    as independent. `loglik` leaves the penalty out. Intervals are Wald's; R's logistf profiles them.
    """
    selection = sample.select(rows)
    if is_constant(selection):
        return constant_fit(sample, selection)
    plain = solve_plain(sample, selection, start.memory if start else None)
    likelihood, terms = Bernoulli(sample, plain.active), sample.terms.take(plain.active)

    def evaluate(theta: Floats, curvature: bool) -> Point:
        point = likelihood.evaluate(selection, theta, True)
        assert point.information is not None
        factor, singular = dpotrf(point.information, lower=True)
        if singular:
            return point._replace(loglik=-np.inf)
        risks = likelihood.risks(selection, theta)
        weights = risks * (1 - risks)
        leverage = selection.weights * weights * terms.squared_lengths(dtrtri(factor, lower=True)[0])
        # The penalty acts like half an event and half a non-event more at each row, weighted by its leverage.
        return Point(
            point.loglik + float(np.log(factor.diagonal()).sum()),
            point.gradient + terms.dot(leverage * (0.5 - risks)),
            point.information + terms.gram(leverage * weights),
            point.misfit,
        )

    optimum = maximise(evaluate, plain.optimum.theta, exact=False, most_steps=500)
    loglik, _, information, _ = likelihood.evaluate(selection, optimum.theta, inference)
    return Fit(
        **estimated(
            sample,
            selection,
            plain.active,
            optimum.theta,
            None if information is None else inverse(information),
        ),
        loglik=loglik,
        response=LogisticResponse(0.0),
        optimiser=optimum.record("modified Fisher scoring"),
        separating=plain.separating_columns,
        notes=((FitNote.FIRTH_SEPARATION(),) if len(plain.separating) else ()) + optimum.notes,
        memory=plain,
    )
