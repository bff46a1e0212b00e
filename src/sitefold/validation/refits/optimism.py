"""Internal validation, with the whole procedure repeated on resampled clusters.

A regression gets Harrell's optimism correction. That scores each refit on rows that it has mostly seen, which
flatters a model that can learn them by heart. So any other model is scored only on the clusters that were not drawn.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sitefold.arrays import Floats, Ints, nested_codes, spanning
from sitefold.errors import InputError
from sitefold.features.preparation import Preparation
from sitefold.learners.cache import Cache
from sitefold.learners.cluster_effects import cluster_count
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Contender, Trained
from sitefold.measures.inference.resampling import resample_clusters
from sitefold.measures.metric import Metric
from sitefold.measures.scored import Scored
from sitefold.outcomes.methods import Penalised, Unpenalised
from sitefold.study.rows import Encoded, Predictors, Rows
from sitefold.validation.job import Job
from sitefold.validation.refits.stability import Refit
from sitefold.validation.workers import Workers, run_all


class Draw(NamedTuple):
    """`scores` are by model, then (resample, original), then metric. A failed refit is absent."""

    scores: Floats
    refits: dict[str, Refit]


def resample(job: Job, workers: Workers) -> list[Draw]:
    """The original sample itself, and then each draw."""
    assert job.plan.bootstrap is not None
    draws = range(-1, job.plan.bootstrap)
    return run_all(_draw, job, draws, workers, stage="Bootstrap", processes=job.needs_processes(len(draws)))


def optimism(job: Job, draws: Sequence[Draw]) -> pd.DataFrame:
    """For each model and metric: apparent performance less the mean of (resample - original) over refits."""
    scores = np.array([each.scores for each in draws])
    unit, codes = _unit(job)
    rows = [
        (
            candidate.name,
            metric.name,
            *summary(metric, scores[:, i, :, j], int(codes.max()) + 1, job.plan.level),
            unit,
            method,
        )
        for i, candidate in enumerate(job.candidates)
        if candidate.learner.learns
        for method, summary in [
            ("optimism", _corrected) if _is_regression(job, candidate) else ("out-of-bag", _out_of_bag)
        ]
        for j, metric in enumerate(job.rows.outcome.metrics.values())
    ]
    columns = ["model", "metric", "apparent", "optimism", "estimate", "lower", "upper", "resamples", "unit"]
    return pd.DataFrame(rows, columns=[*columns, "method"])


def _is_regression(job: Job, candidate: Contender) -> bool:
    if candidate.method == "best":
        return (
            all(_is_regression(job, each) for each in job.candidates if each.method != "best")
            and len(job.candidates) > 1
        )
    method = job.rows.outcome.methods.get(candidate.method)
    return isinstance(method, Unpenalised | Penalised) or candidate.method in ("existing", "recalibrated")


def _out_of_bag(metric: Metric, scores: Floats, units: int, level: float) -> tuple[float, ...]:
    """The mean over the draws, with Nadeau and Bengio's corrected resampled t interval."""
    apparent, drawn = scores[0, 0], scores[1:, 1][np.isfinite(scores[1:, 1])]
    if len(drawn) < 2:
        return apparent, np.nan, np.nan, np.nan, np.nan, len(drawn)
    left_out = (1 - 1 / units) ** units
    variance = drawn.var(ddof=1) * (1 / len(drawn) + left_out / (1 - left_out))
    limits = metric.scale.limits(drawn.mean(), stdtrit(units - 1, (1 + level) / 2) * np.sqrt(variance))
    return apparent, apparent - drawn.mean(), drawn.mean(), *map(float, limits), len(drawn)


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
        half_width = stdtrit(units - 1, (1 + level) / 2) * np.sqrt(variance)
        half_width = np.where((half_width > 0) & (half_width < scale.widest), half_width, np.nan)
        lower, upper = scale.back(scale.forward(corrected) + np.array([-half_width, half_width]))
    return apparent, mean, corrected, lower, upper, len(drawn)


def _unit(job: Job) -> tuple[str, Ints]:
    level = "site" if job.rules.design.holds_out_sites else "patient"
    return (level, job.rows.clusters[level]) if level in job.rows.clusters else ("row", job.people)


def _draw(job: Job, draw: int) -> Draw:
    """Draw -1 is the original sample itself."""
    original, cache, (_, codes) = job.rows, job.cache, _unit(job)
    # A cluster that lies within one resampled unit stands for a new one. Any other stays known.
    levels = {level.key for each in job.candidates for level in each.specification.groupings}
    staying = {level for level in levels if spanning(original.clusters[level], codes).any()}
    if draw >= 0:
        positions, fresh = resample_clusters(codes, np.random.default_rng([job.rules.seed, draw]))
        rows = original.take(positions)
        clusters = dict(rows.clusters)
        for mixed in dict.fromkeys(each.specification for each in job.candidates):
            for level in (each.key for each in mixed.groupings if each.key not in staying):
                clusters[level] = nested_codes(fresh, rows.clusters[level])[0]
                if mixed.outer is not None and mixed.outer in staying:
                    clusters[level] = nested_codes(clusters[mixed.outer], clusters[level])[0]
        cache = Cache(replace(rows, clusters=clusters), inference=False)
    frame = job.frame(cache=cache)
    metrics, refits = original.outcome.metrics.values(), {}
    encoded: dict[ModelFrame, Predictors] = {}
    scores = np.full((len(job.candidates), 2, len(metrics)), np.nan)
    for own, candidate in zip(scores, job.candidates, strict=True):
        try:
            if draw >= 0 and not _is_regression(job, candidate):
                trained, own[1] = _on_the_rest(job, candidate, cache.rows.origin)
            elif candidate.learner.learns:
                trained = candidate.train(frame)
                if (used := trained.frame) not in encoded:
                    encoded[used] = _encoded(original.predictors, used.preparation)
                values = trained.predict_others(encoded[used], _known(used, original, staying)).values
                baseline = np.full(len(values), frame.training.baseline)
                everyone = Scored(original.outcome, values, baseline, original.codes("site"))
                resampled = everyone.take(cache.rows.origin)
                own[:] = [[metric.value(each) for metric in metrics] for each in (resampled, everyone)]
            else:
                continue
            refits[candidate.name] = Refit.of(trained, job.reference_predictors)
        except InputError:
            # Such as too few distinct sites to tune on. The table counts the resamples that were usable.
            if draw < 0:
                raise
    return Draw(scores, refits)


def _known(frame: ModelFrame, original: Rows, staying: Collection[str]) -> Ints | None:
    """The original rows' clusters, as the model of a resample knows them."""
    known, own = None, frame.specification
    for level in (each.key for each in own.groupings if each.key in staying):
        codes = original.clusters[level]
        first = cluster_count(frame) if level == own.outer else 0
        known = np.where(
            np.isin(codes, frame.training.rows.clusters[level]), first + codes, -1 if known is None else known
        )
    return known


def _encoded(predictors: Predictors, preparation: Preparation) -> Predictors:
    """With their matrix, which the models of one formula share."""
    return replace(predictors, encoded=Encoded(preparation.encoding, preparation.matrix(predictors)))


def _on_the_rest(job: Job, candidate: Contender, drawn: Ints) -> tuple[Trained, list[float]]:
    """Trained on one copy of each drawn row, as copies would defeat a tree's least leaf."""
    rows, train = job.rows, np.bincount(drawn, minlength=len(job.rows)) > 0
    if not len(test := np.flatnonzero(~train)):
        raise InputError("Every cluster was drawn.")
    trained = candidate.train(frame := job.frame(train))
    baseline = np.full(len(test), frame.training.baseline)
    scored = Scored(rows.outcome.take(test), trained.predict(test).values, baseline, rows.codes("site", test))
    return trained, [metric.value(scored) for metric in rows.outcome.metrics.values()]
