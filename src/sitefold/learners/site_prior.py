"""What a regression's training sites say of the next site's effect."""

from itertools import islice

import numpy as np

from sitefold.learners.equation import Equation
from sitefold.learners.frame import ModelFrame
from sitefold.models.new_site import SitePrior, learn_site_prior, working_response

_ROWS_COMPARED = 20_000
_MOST_IMPUTATIONS = 5


def site_prior(frame: ModelFrame, equation: Equation) -> SitePrior | None:
    """None if the equation cannot predict."""
    training = frame.training
    if training.outcome.take(training.fitted_positions).is_constant:
        return None
    if getattr(equation.response, "inestimable", None):
        return None
    parts = [_learn(each, equation) for each in islice(frame.completed(), _MOST_IMPUTATIONS)]
    weights = (weight / len(parts) for part in parts for weight in part.weights)
    return SitePrior(tuple(sd for part in parts for sd in part.sds), tuple(weights))


def _learn(frame: ModelFrame, equation: Equation) -> SitePrior:
    training, rows = frame.training, frame.training.fitted_positions
    outcome = training.outcome.take(rows)
    _, first, site = np.unique(
        training.rows.clusters[str(frame.specification.cluster)][rows], return_index=True, return_inverse=True
    )
    working = working_response(equation.response)
    eta = equation.intercept + frame.product(np.array(equation.coefficients), rows)
    some, at_sites = slice(None, None, len(rows) // _ROWS_COMPARED + 1), frame.matrix(rows[first])
    constant = (frame.matrix(rows[some]) == at_sites[site[some]]).all(axis=0)
    terms = np.column_stack([np.ones(len(first)), at_sites[:, constant]])
    return learn_site_prior(working, outcome.posterior(working, eta, site, len(first)), terms)
