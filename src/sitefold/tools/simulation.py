"""A simulation of the five ways to predict for a new cluster, after Pavlou et al. (2015).

The design is theirs. The intercept and the grid of ICCs are ours, so the figures are not those of their
tables.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, counted, option
from sitefold.measures.metrics.calibration import CITL, SLOPE
from sitefold.measures.scored import Scored
from sitefold.models.fit import Fit
from sitefold.models.glm.gee import fit_gee_logistic
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.prediction import EffectRule, Effects
from sitefold.models.response import LOGISTIC_VARIANCE, LogisticResponse
from sitefold.models.sample import Sample
from sitefold.notes.fits import SimulationNote
from sitefold.notes.note import Note
from sitefold.options.tools import MOST_SIMULATED_ROWS, SimulationSettings
from sitefold.outcomes.binary import Binary
from sitefold.validation.workers import Workers, run_all

METHODS = ("gee", "ignore", "integrate", "zeger", "zero")
KNOWN_CLUSTER_METHODS = ("conditional", "integrate", "zero")
_CURVE = np.linspace(-3, 3, 61)  # In standard deviations of the first predictor.


def _check(settings: SimulationSettings) -> None:
    size = math.exp(settings.log_size_mean + settings.log_size_sd**2 / 2)
    predictors = len(_coefficients(settings))
    for name in ("icc", "normal_sds"):
        if not getattr(settings, name):
            raise InputError(f"{option(name)} cannot be empty. Give at least one value.")
    if len(set(settings.icc)) < len(settings.icc):
        raise InputError(f"{option('icc')} has a value twice. Give each once.")
    if len(settings.coefficients) not in (1, predictors):
        raise InputError(
            f"{option('coefficients')} has {counted(len(settings.coefficients), 'value')} for "
            f"{counted(predictors, 'predictor')}. Give one for each, or one for all."
        )
    if settings.train_clusters >= settings.clusters:
        raise InputError(
            f"{option('train_clusters')} is {settings.train_clusters}, which leaves none of the "
            f"{settings.clusters} clusters to test on. Lower it, or raise {option('clusters')}."
        )
    if settings.train_rows >= settings.train_clusters * size:
        raise InputError(
            f"{option('train_rows')} is {settings.train_rows:,}, but the training clusters hold only about "
            f"{settings.train_clusters * size:,.0f} rows. Lower it, or raise {option('log_size_mean')}."
        )
    if settings.clusters * size > MOST_SIMULATED_ROWS:
        raise InputError(
            f"A run would have about {settings.clusters * size:,.0f} rows, and the limit is "
            f"{MOST_SIMULATED_ROWS:,}. Lower {option('clusters')} or {option('log_size_mean')}."
        )


def _coefficients(settings: SimulationSettings) -> Floats:
    return np.resize(np.array(settings.coefficients), len(settings.normal_sds) + len(settings.prevalences))


def _curve_rows(settings: SimulationSettings) -> Floats:
    """The first predictor along its range, and the others at their means."""
    rows = np.tile([0.0] * len(settings.normal_sds) + list(settings.prevalences), (len(_CURVE), 1))
    rows[:, 0] = _CURVE * settings.normal_sds[0]
    return rows


@dataclass(frozen=True, eq=False)
class Simulation:
    """Means over the runs.

    `table` has `icc, method, citl, slope, citl_mcse, slope_mcse` in clusters not seen in training, and
    `conditional` the same for the unused rows of the training clusters. `curves` has `icc, method, x1, risk`,
    where the method `true` is the true marginal risk.

    Examples
    --------
    >>> sf.simulate(icc=0.3, runs=2).table["method"].tolist()
    ['gee', 'ignore', 'integrate', 'zeger', 'zero']
    """

    settings: SimulationSettings
    table: pd.DataFrame
    conditional: pd.DataFrame
    curves: pd.DataFrame
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class _Run:
    new: Floats  # citl and slope, by method
    known: Floats
    curves: Floats  # by method
    remarks: tuple[SimulationNote, ...]


def run_simulation(chosen: SimulationSettings, workers: Workers) -> Simulation:
    """A run's data depend only on the seed, its ICC and its number, not on the other runs or on the workers."""
    _check(chosen)
    cells = list(product(chosen.icc, range(chosen.runs)))
    runs = run_all(_run, chosen, cells, workers, stage="Simulating")
    by_icc = {
        icc: runs[index * chosen.runs : (index + 1) * chosen.runs] for index, icc in enumerate(chosen.icc)
    }

    rows, curves = _curve_rows(chosen), []
    for icc, group in by_icc.items():
        risks = dict(zip(METHODS, np.mean([run.curves for run in group], axis=0), strict=True))
        risks["true"] = LogisticResponse(_sigma(icc)).marginal(
            chosen.intercept + rows @ _coefficients(chosen)
        )
        curves += [
            pd.DataFrame({"icc": icc, "method": m, "x1": rows[:, 0], "risk": r}) for m, r in risks.items()
        ]
    remarks = Counter(remark for run in runs for remark in run.remarks)
    return Simulation(
        chosen,
        _means({icc: [run.new for run in group] for icc, group in by_icc.items()}, METHODS),
        _means({icc: [run.known for run in group] for icc, group in by_icc.items()}, KNOWN_CLUSTER_METHODS),
        pd.concat(curves, ignore_index=True),
        tuple(remark(count=count, runs=len(runs)) for remark, count in remarks.most_common()),
    )


def _sigma(icc: float) -> float:
    return math.sqrt(icc / (1 - icc) * LOGISTIC_VARIANCE)


def _population(
    settings: SimulationSettings, icc: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Ints]:
    sizes = rng.poisson(rng.lognormal(settings.log_size_mean, settings.log_size_sd, settings.clusters))
    groups = np.repeat(np.arange(settings.clusters), sizes)
    normal = [rng.normal(0, sd, len(groups)) for sd in settings.normal_sds]
    X = np.array(normal + [rng.random(len(groups)) < share for share in settings.prevalences]).T
    eta = (
        settings.intercept
        + X @ _coefficients(settings)
        + rng.normal(0, _sigma(icc), settings.clusters)[groups]
    )
    return X, (rng.random(len(groups)) < expit(eta)).astype(np.float64), groups


def _run(settings: SimulationSettings, cell: tuple[float, int]) -> _Run:
    icc, number = cell
    rng = np.random.default_rng([settings.seed, round(icc * 1e9), number])
    X, y, groups = _population(settings, icc, rng)
    # Clusters are exchangeable, so the first ones are a random draw.
    drawn = int(np.searchsorted(groups, settings.train_clusters))
    train, unused = np.split(rng.permutation(drawn), [settings.train_rows])
    if not len(train):
        raise InputError(f"The training clusters of a run had no rows. Raise {option('log_size_mean')}.")

    sample = Sample(X[train], y[train], groups[train])
    plain = fit_logistic(sample, inference=False)
    mixed = fit_random_intercept(sample, inference=False)
    gee = fit_gee_logistic(sample, inference=False)
    response = mixed.response
    posterior = response.posterior(
        mixed.linear_predictor(X[train]), y[train], groups[train], settings.clusters
    )
    methods: dict[str, tuple[Fit, EffectRule, Ints | None]] = {
        "gee": (gee, "marginal", None),
        "ignore": (plain, "marginal", None),
        "integrate": (mixed, "marginal", None),
        "zeger": (mixed, "zeger", None),
        "zero": (mixed, "zero", None),
        "conditional": (mixed, "marginal", groups[unused]),
    }

    def risks(names: tuple[str, ...], rows: Floats) -> list[Floats]:
        return [
            Effects(fit.response, rule).predict(fit.linear_predictor(rows), posterior, cluster).values
            for fit, rule, cluster in map(methods.__getitem__, names)
        ]

    new = np.array([_calibration(y[drawn:], each) for each in risks(METHODS, X[drawn:])])
    known = np.array([_calibration(y[unused], each) for each in risks(KNOWN_CLUSTER_METHODS, X[unused])])
    remarks = {
        SimulationNote.RUNS_SIGMA_ZERO: response.sigma == 0,
        SimulationNote.RUNS_SEPARATED: plain.separating,
        SimulationNote.RUNS_SHORT_OF_ROWS: drawn < settings.train_rows,
        SimulationNote.RUNS_GEE_FAILED: not gee.optimiser.converged,
        SimulationNote.RUNS_UNDEFINED: np.isnan([*new, *known]).any(),
    }
    curves = np.array(risks(METHODS, _curve_rows(settings)))
    return _Run(new, known, curves, tuple(remark for remark, applies in remarks.items() if applies))


def _calibration(y: Floats, risks: Floats) -> tuple[float, float]:
    scored = Scored(Binary(y), risks, risks)
    return (CITL.value(scored), SLOPE.value(scored)) if len(y) else (math.nan, math.nan)


def _means(values: dict[float, list[Floats]], methods: tuple[str, ...]) -> pd.DataFrame:
    rows = [
        (icc, m, *pair)
        for icc, runs in values.items()
        for run in runs
        for m, pair in zip(methods, run, strict=True)
    ]
    cells = pd.DataFrame(rows, columns=["icc", "method", "citl", "slope"]).groupby(["icc", "method"])
    return cells.mean().join(cells.sem().add_suffix("_mcse")).reset_index()
