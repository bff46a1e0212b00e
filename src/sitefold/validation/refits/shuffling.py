"""A fold's predictions with one predictor's values taken from other rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.features.formula import Formula
from sitefold.learners.learner import Trained
from sitefold.models.prediction import Predicted
from sitefold.validation.job import Job

MOST_USED = 1_000
_ONE_BY_ONE = 200


def shuffled_together(formula: Formula, arrays: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each predictor's columns: the elements of an array, or a column and the mark of its gaps."""
    owner = {each: name for name, own in arrays.items() for each in own} | formula.indicators
    groups: dict[str, list[str]] = {}
    for name in formula.columns:
        groups.setdefault(owner.get(name, name), []).append(name)
    return groups


def permuted(job: Job, trained: Trained, plain: Predicted, test: Ints) -> dict[str, Floats]:
    """Among thousands of predictors, those that the model uses are found by halving."""
    frame, donors = trained.frame, job.donors[:, test].ravel()
    rows, groups = np.tile(test, len(job.donors)), shuffled_together(frame.specification.formula, job.arrays)
    known = frame.known_clusters(test) if trained.predictor.uses_clusters else None
    cluster, found = None if known is None else np.tile(known, len(job.donors)), {}
    pending = [list(groups)] if len(groups) > _ONE_BY_ONE else [[name] for name in groups]
    while pending:
        names = pending.pop()
        instead = dict.fromkeys((column for name in names for column in groups[name]), donors)
        values = trained.predict_others(job.rows.predictors.take_each(rows, instead), cluster).values.reshape(
            -1, len(test)
        )
        if np.allclose(values, plain.values, 1e-10, 1e-13):
            continue
        if len(names) > 1:
            pending += [names[: len(names) // 2], names[len(names) // 2 :]]
            continue
        found[names[0]] = values
        if len(found) > MOST_USED:
            raise InputError(
                f"The model uses over {MOST_USED:,} predictors, too many for {option('importance')}. Leave that out, "
                "or use a model that selects, such as lasso."
            )
    return found
