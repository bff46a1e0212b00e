"""Harrell's optimism correction, with the whole procedure repeated on resampled clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.measures.resampling import resample_clusters
from sitefold.measures.scored import Scored
from sitefold.validation.analysis import Job
from sitefold.validation.training import Cases, Training
from sitefold.validation.workers import Workers, run_all


def optimism(job: Job, workers: Workers) -> pd.DataFrame:
    """For each model and metric: apparent performance less the mean of (resample - original) over refits.

    That difference also mimics the error of the apparent value, so its SD over the resamples gives the interval,
    with t on one degree of freedom fewer than there are units.
    """
    assert job.plan.bootstrap is not None
    draws = range(-1, job.plan.bootstrap)
    scores = np.array(
        run_all(_scores, job, draws, workers, stage="Bootstrap", processes=job.needs_processes(len(draws)))
    )
    apparent, differences = scores[0, :, 0], np.ma.masked_invalid(scores[1:, :, 0] - scores[1:, :, 1])
    unit, codes = _unit(job)
    units = int(codes.max()) + 1
    reach = stdtrit(units - 1, (1 + job.plan.level) / 2) * np.sqrt(units / (units - 1))
    mean, sd = (
        values.filled(np.nan) for values in (differences.mean(axis=0), differences.std(axis=0, ddof=1))
    )
    rows = []
    for i, model in enumerate(job.learners):
        for j, metric in enumerate(job.rules.kind.metrics.values()):
            corrected = apparent[i, j] - mean[i, j]
            limits = np.clip(corrected + np.array([-reach, reach]) * sd[i, j], *metric.range)
            usable = int(differences[:, i, j].count())
            rows.append((model, metric.name, apparent[i, j], mean[i, j], corrected, *limits, usable, unit))
    columns = ["model", "metric", "apparent", "optimism", "estimate", "lower", "upper", "resamples", "unit"]
    return pd.DataFrame(rows, columns=columns)


def _unit(job: Job) -> tuple[str, Ints]:
    if job.site is not None and job.rules.design.holds_out_sites:
        return "site", job.site
    return ("row", job.cases.origin) if job.patient is None else ("patient", job.patient)


def _scores(job: Job, draw: int) -> Floats:
    """By model, then (resample, original), then metric. Draw -1 is the original sample itself."""
    original, (unit, codes) = job.cases, _unit(job)
    # Known sites stay known when patients are resampled; any other cluster stands for a new one.
    sites_stay = job.plan.cluster == "site" and unit != "site"
    cases: Cases = original
    if draw >= 0:
        rows, fresh = resample_clusters(codes, np.random.default_rng([job.rules.seed, draw]))
        cases = replace(original.take(rows), inference=False)
        if cases.cluster is not None and not sites_stay:
            cases.cluster = pd.factorize(fresh * len(original.cluster_sizes) + cases.cluster)[0]
    training, known = Training(cases, job.rules), None
    if sites_stay and original.cluster is not None and cases.cluster is not None:
        known = np.where(np.isin(original.cluster, cases.cluster), original.cluster, -1)
    scores, metrics = [], job.rules.kind.metrics.values()
    for learner in job.learners.values():
        try:
            values = learner.train(training).predict_others(original.predictors, known).values
        except InputError:
            if draw < 0:
                raise
            # Such as too few distinct sites to tune on. The table counts the resamples that were usable.
            scores.append(np.full((2, len(metrics)), np.nan).tolist())
            continue
        baseline = np.full(len(values), training.baseline)
        everyone = Scored(
            original.y, values, baseline, job.site, follow_up=original.follow_up, horizon=job.rules.horizon
        )
        scores.append(
            [[metric.value(each) for metric in metrics] for each in (everyone.take(cases.origin), everyone)]
        )
    return np.array(scores)
