"""Harrell's optimism correction, with the whole procedure repeated on resampled clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.measures.metric import Metric
from sitefold.measures.resampling import resample_clusters
from sitefold.measures.scored import Scored
from sitefold.validation.job import Job
from sitefold.validation.training import Cases, Training
from sitefold.validation.workers import Workers, run_all


def optimism(job: Job, workers: Workers) -> pd.DataFrame:
    """For each model and metric: apparent performance less the mean of (resample - original) over refits."""
    assert job.plan.bootstrap is not None
    draws = range(-1, job.plan.bootstrap)
    processes = job.needs_processes(len(draws))
    scores = np.array(run_all(_scores, job, draws, workers, stage="Bootstrap", processes=processes))
    unit, codes = _unit(job)
    rows = [
        (
            model,
            metric.name,
            *_corrected(metric, scores[:, i, :, j], int(codes.max()) + 1, job.plan.level),
            unit,
        )
        for i, model in enumerate(job.learners)
        for j, metric in enumerate(job.rules.kind.metrics.values())
    ]
    columns = ["model", "metric", "apparent", "optimism", "estimate", "lower", "upper", "resamples", "unit"]
    return pd.DataFrame(rows, columns=columns)


def _corrected(metric: Metric, scores: Floats, units: int, level: float) -> tuple[float, ...]:
    """`scores` holds (resample, original) for the sample itself and then for each draw.

    The resamples' differences mimic the error of the apparent value, which gives the interval. They come from a
    world in which the fitted model is true, so the correction is taken to be uncertain by up to its own size.
    """
    apparent, drawn = scores[0, 0], scores[1:][np.isfinite(scores[1:]).all(axis=1)]
    if len(drawn) < 2:
        return apparent, np.nan, np.nan, np.nan, np.nan, len(drawn)
    mean = float(np.mean(drawn[:, 0] - drawn[:, 1]))
    scale, corrected = metric.scale, np.clip(apparent - mean, *metric.range)
    with np.errstate(all="ignore"):
        errors = np.ma.masked_invalid(scale.forward(drawn[:, 0]) - scale.forward(drawn[:, 1]))
        variance = np.ma.filled(errors.var(ddof=1) * units / (units - 1) + errors.mean() ** 2 / 3, np.nan)
        reach = stdtrit(units - 1, (1 + level) / 2) * np.sqrt(variance)
        lower, upper = scale.back(scale.forward(corrected) + np.array([-reach, reach]))
    return apparent, mean, corrected, lower, upper, len(drawn)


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
