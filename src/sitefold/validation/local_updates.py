"""How many local patients it takes to adapt a model to a new site."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.learners.learner import Trained
from sitefold.learners.predictor import Surroundings
from sitefold.models.prediction import Predicted
from sitefold.validation.job import Job


class LocalUpdates(NamedTuple):
    """By method and number of local patients: the predictions for `rows`, and the updates that were not possible."""

    rows: Ints
    values: dict[tuple[str, int], Floats]
    refused: Counter[tuple[str, int]]


def update_locally(job: Job, trained: Trained, unadapted: Predicted, test: Ints) -> LocalUpdates:
    """Each site's patients are put in a random order, and the first ones adapt the model.

    All sizes are scored on the same rows: those of the patients beyond the largest size, which no update has seen.
    """
    sizes, site = sorted(set(job.plan.local_patients)), job.rows.clusters["site"][test]
    predictor, own = trained.updatable(), trained.frame.specification
    level = own.named_levels[-1].role if own.named_levels else None
    updates = [(method, size) for size in sizes for method in predictor.update_methods(level)]
    values = {key: unadapted.values.copy() for key in [("none", 0), *updates]}
    scored, refused = np.zeros(len(test), bool), Counter[tuple[str, int]]()
    for code in np.unique(site):
        here = np.flatnonzero(site == code)
        arrival = np.unique(job.arrivals[test[here]], return_inverse=True)[1]
        later = here[arrival >= sizes[-1]]
        scored[later] = True
        for method, size in updates if len(later) else ():
            first = here[arrival < size]
            around = Surroundings()
            if own.outer == "site":
                around = Surroundings(patients=trained.frame.clusters(test[first]))
            elif own.outer is not None:
                around = Surroundings(outer=int(job.rows.clusters[own.outer][test[first[0]]]))
            try:
                change = predictor.update(
                    method, unadapted.take(first), job.rows.outcome.take(test[first]), around
                )
            except InputError:
                refused[method, size] += 1
            else:
                values[method, size][later] = change.apply(unadapted.take(later)).values
    return LocalUpdates(test[scored], {key: each[scored] for key, each in values.items()}, refused)
