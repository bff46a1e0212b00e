"""A simulation of the five ways to predict for a new cluster, after Pavlou et al. (2015).

The design is theirs. The intercept and the grid of ICCs are ours, so the figures are not those of their
tables.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from scipy.special import expit, logit

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, choices, counted, option
from sitefold.models.fit import Fit
from sitefold.models.gee import fit_gee_logistic
from sitefold.models.logistic import fit_logistic, is_constant
from sitefold.models.random_intercept import fit_random_intercept
from sitefold.models.response import LOGISTIC_VARIANCE, LogisticResponse
from sitefold.models.sample import Sample
from sitefold.validation.workers import Progress, Workers, run_all

METHODS = ("gee", "ignore", "integrate", "zeger", "zero")
KNOWN_CLUSTER_METHODS = ("conditional", "integrate", "zero")
MOST_ROWS = 10_000_000
_CURVE = np.linspace(-3, 3, 61)  # In standard deviations of the first predictor.


class SimulationSettings(BaseModel):
    """Clusters have Poisson(exp(N(log_size_mean, log_size_sd^2))) rows.

    Normal predictors come first, then binary ones; `coefficients` has one value for each, or one for all.
    Each run trains on `train_rows` rows drawn from `train_clusters` clusters.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    icc: tuple[Annotated[float, Field(ge=0, le=0.95)], ...] = Field((0.05, 0.15, 0.3), min_length=1)
    intercept: float = Field(-3.0, ge=-20, le=20)
    runs: int = Field(100, ge=1, le=100_000)
    seed: int = Field(0, ge=0)
    clusters: int = Field(100, ge=3, le=MOST_ROWS)
    log_size_mean: float = Field(5.7, ge=0, le=15)
    log_size_sd: float = Field(0.3, ge=0, le=2)
    normal_sds: tuple[Annotated[float, Field(gt=0)], ...] = Field((1.0, 0.3, 0.2), min_length=1)
    prevalences: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.2, 0.3, 0.4)
    coefficients: tuple[float, ...] = (1.0,)
    train_rows: int = Field(1000, ge=10)
    train_clusters: int = Field(20, ge=2)

    @field_validator("icc", "normal_sds", "prevalences", "coefficients", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return value if np.ndim(value) else [value]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size = math.exp(self.log_size_mean + self.log_size_sd**2 / 2)
        if len(set(self.icc)) < len(self.icc):
            raise ValueError(f"{option('icc')} has a value twice. Give each once.")
        if len(self.coefficients) not in (1, self.predictors):
            raise ValueError(
                f"{option('coefficients')} has {counted(len(self.coefficients), 'value')} for "
                f"{counted(self.predictors, 'predictor')}. Give one for each, or one for all."
            )
        if self.train_clusters >= self.clusters:
            raise ValueError(
                f"{option('train_clusters')} is {self.train_clusters}, which leaves none of the "
                f"{self.clusters} clusters to test on. Lower it, or raise {option('clusters')}."
            )
        if self.train_rows >= self.train_clusters * size:
            raise ValueError(
                f"{option('train_rows')} is {self.train_rows:,}, but the training clusters hold only about "
                f"{self.train_clusters * size:,.0f} rows. Lower it, or raise {option('log_size_mean')}."
            )
        if self.clusters * size > MOST_ROWS:
            raise ValueError(
                f"A run would have about {self.clusters * size:,.0f} rows, and the limit is {MOST_ROWS:,}. "
                f"Lower {option('clusters')} or {option('log_size_mean')}."
            )
        return self

    @property
    def predictors(self) -> int:
        return len(self.normal_sds) + len(self.prevalences)

    @property
    def coef(self) -> Floats:
        return np.resize(np.array(self.coefficients), self.predictors)

    @property
    def curve_rows(self) -> Floats:
        """The first predictor along its range, and the others at their means."""
        rows = np.tile([0.0] * len(self.normal_sds) + list(self.prevalences), (len(_CURVE), 1))
        rows[:, 0] = _CURVE * self.normal_sds[0]
        return rows


@dataclass(frozen=True, eq=False)
class Simulation:
    """Means over the runs.

    `table` has `icc, method, citl, slope, citl_mcse, slope_mcse` in clusters not seen in training, and
    `conditional` the same for the unused rows of the training clusters. `curves` has `icc, method, x1, risk`,
    where the method `true` is the true marginal risk.
    """

    settings: SimulationSettings
    table: pd.DataFrame
    conditional: pd.DataFrame
    curves: pd.DataFrame
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Run:
    new: Floats  # citl and slope, by method
    known: Floats
    curves: Floats  # by method
    remarks: tuple[str, ...]


def simulate(
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Simulation:
    """Calibration by method and ICC. Takes the fields of `SimulationSettings` as keywords.

    A run's data depend only on the seed, its ICC and its number, not on the other runs or on the workers.
    """
    chosen = _checked(settings)
    cells = list(product(chosen.icc, range(chosen.runs)))
    runs = run_all(_run, chosen, cells, Workers(jobs, scheduler, progress), stage="Simulating")
    by_icc = {
        icc: runs[index * chosen.runs : (index + 1) * chosen.runs] for index, icc in enumerate(chosen.icc)
    }

    rows, curves = chosen.curve_rows, []
    for icc, group in by_icc.items():
        risks = dict(zip(METHODS, np.mean([run.curves for run in group], axis=0), strict=True))
        risks["true"] = LogisticResponse(_sigma(icc)).marginal(chosen.intercept + rows @ chosen.coef)
        curves += [
            pd.DataFrame({"icc": icc, "method": m, "x1": rows[:, 0], "risk": r}) for m, r in risks.items()
        ]
    remarks = pd.Series([remark for run in runs for remark in run.remarks]).value_counts()
    return Simulation(
        chosen,
        _means({icc: [run.new for run in group] for icc, group in by_icc.items()}, METHODS),
        _means({icc: [run.known for run in group] for icc, group in by_icc.items()}, KNOWN_CLUSTER_METHODS),
        pd.concat(curves, ignore_index=True),
        tuple(f"In {count:,} of {counted(len(runs), 'run')}, {remark}." for remark, count in remarks.items()),
    )


def _checked(settings: dict[str, Any]) -> SimulationSettings:
    try:
        return SimulationSettings(**settings)
    except ValidationError as error:
        fault = error.errors()[0]
    if not fault["loc"]:
        raise InputError(str(fault["ctx"]["error"]))
    name = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        raise InputError(f"There is no setting {name!r}. {choices(name, SimulationSettings.model_fields)}")
    raise InputError(f"{option(name)} cannot be {fault['input']!r}. {fault['msg']}.")


def _sigma(icc: float) -> float:
    return math.sqrt(icc / (1 - icc) * LOGISTIC_VARIANCE)


def _population(
    settings: SimulationSettings, icc: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Ints]:
    sizes = rng.poisson(rng.lognormal(settings.log_size_mean, settings.log_size_sd, settings.clusters))
    groups = np.repeat(np.arange(settings.clusters), sizes)
    normal = [rng.normal(0, sd, len(groups)) for sd in settings.normal_sds]
    X = np.array(normal + [rng.random(len(groups)) < share for share in settings.prevalences]).T
    eta = settings.intercept + X @ settings.coef + rng.normal(0, _sigma(icc), settings.clusters)[groups]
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
    methods: dict[str, tuple[Fit, Callable[[Floats], Floats]]] = {
        "gee": (gee, gee.response.marginal),
        "ignore": (plain, plain.response.marginal),
        "integrate": (mixed, response.marginal),
        "zeger": (mixed, response.zeger),
        "zero": (mixed, response.at_zero),
        "conditional": (mixed, partial(response.conditional, posterior=posterior, groups=groups[unused])),
    }

    def risks(names: tuple[str, ...], rows: Floats) -> list[Floats]:
        return [predict(fit.linear_predictor(rows)) for fit, predict in map(methods.__getitem__, names)]

    new = np.array([_calibration(y[drawn:], each) for each in risks(METHODS, X[drawn:])])
    known = np.array([_calibration(y[unused], each) for each in risks(KNOWN_CLUSTER_METHODS, X[unused])])
    remarks = {
        "sigma was estimated as 0": response.sigma == 0,
        "the training rows were separated, and a weak prior was used": plain.separating,
        "the training clusters had fewer rows than were asked for, and all were used": drawn
        < settings.train_rows,
        "GEE did not converge, and its independence fit was used": not gee.optimiser.converged,
        "too few events left a measure undefined, and it is not in the means": np.isnan([*new, *known]).any(),
    }
    curves = np.array(risks(METHODS, settings.curve_rows))
    return _Run(new, known, curves, tuple(remark for remark, applies in remarks.items() if applies))


def _calibration(y: Floats, risks: Floats) -> tuple[float, float]:
    """Calibration-in-the-large and the calibration slope."""
    if not len(y):
        return math.nan, math.nan
    logits = logit(risks)
    with_slope = Sample(logits[:, None], y)
    if is_constant(with_slope.everything):
        return math.nan, math.nan
    line = fit_logistic(with_slope, inference=False)
    level = fit_logistic(Sample(np.empty((len(y), 0)), y, offset=logits), inference=False)
    return level.intercept, math.nan if line.separating or line.aliased else float(line.coef[0])


def _means(values: dict[float, list[Floats]], methods: tuple[str, ...]) -> pd.DataFrame:
    rows = [
        (icc, m, *pair)
        for icc, runs in values.items()
        for run in runs
        for m, pair in zip(methods, run, strict=True)
    ]
    cells = pd.DataFrame(rows, columns=["icc", "method", "citl", "slope"]).groupby(["icc", "method"])
    return cells.mean().join(cells.sem().add_suffix("_mcse")).reset_index()
