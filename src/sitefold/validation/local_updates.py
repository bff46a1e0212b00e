"""How many local patients it takes to adapt a model to a new site."""

from collections import defaultdict

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, counted
from sitefold.measures.scored import Scored
from sitefold.validation.adaptation import Adaptation, methods_for
from sitefold.validation.folds import HeldOut
from sitefold.validation.training import rows_of


def adapted_predictions(held_out: HeldOut) -> tuple[dict[tuple[str, int], Scored], str]:
    """Held-out predictions by (method, local patients), and a sentence on the rows that they cover.

    Each site's patients are put in a random order. The first ones adapt the model. All sizes are scored on the
    same rows: those of the patients beyond the largest size, which no update has seen.
    """
    job = held_out.job
    cases, kind, sizes = job.cases, job.rules.kind, sorted(set(job.plan.local_patients))
    assert job.site is not None
    people = cases.origin if job.patient is None else job.patient
    lots = np.random.default_rng(job.rules.seed).permutation(int(people.max()) + 1)[people]
    equations = [result.unadapted.equation for result in held_out.results if result.unadapted]
    methods = min((methods_for(equation, job.plan.cluster) for equation in equations), key=len)
    values: dict[tuple[str, int], list[Floats]] = defaultdict(list)
    rows: list[Ints] = []
    folds: list[int] = []
    refused = 0
    for index, result in enumerate(held_out.results):
        assert result.unadapted is not None
        for site in np.unique(job.site[result.test]):
            here = np.flatnonzero(job.site[result.test] == site)
            arrival = np.unique(lots[result.test[here]], return_inverse=True)[1]
            if not len(later := here[arrival >= sizes[-1]]):
                continue
            rows.append(result.test[later])
            folds.append(index)
            new = result.unadapted.take(later)
            values["none", 0].append(new.values)
            for size in sizes:
                first = here[arrival < size]
                outcomes = cases.y[result.test[first]], rows_of(cases.follow_up, result.test[first])
                for method in methods:
                    local = result.unadapted.take(first)
                    try:
                        adaptation = Adaptation.learn(None, method, kind, local, outcomes, job.rules.horizon)
                    except InputError:
                        refused += 1
                        values[method, size].append(new.values)
                    else:
                        values[method, size].append(adaptation.apply(kind, new).values)
    scored_rows, fold = np.concatenate(rows), np.repeat(folds, [len(each) for each in rows])
    used = len(pd.unique(job.site[scored_rows]))
    note = (
        f"Local updating is scored on {counted(len(pd.unique(scored_rows)), 'row')} that no update used, in the "
        f"{used:,} of {counted(len(job.site_labels), 'site')} with more than {counted(sizes[-1], 'patient')}."
    )
    if refused:
        note += f" In {counted(refused, 'update')} follow-up was too short, so the predictions stayed as they were."
    return {
        key: held_out.scored_rows(scored_rows, fold, np.concatenate(parts)) for key, parts in values.items()
    }, note
