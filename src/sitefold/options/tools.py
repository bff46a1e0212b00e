"""The options of the jobs that need no rows of patients."""

from dataclasses import dataclass

from sitefold.options.analysis import Level, Seed
from sitefold.options.data import ColumnName, Reading, column_name
from sitefold.options.jobs import Reporting, Running, Saving
from sitefold.options.option import Many, One, Option

MOST_SIMULATED_ROWS = 10_000_000


@dataclass(kw_only=True)
class Published:
    metric: One[str | None] = Option("M", "For a table of studies: auc, oe, slope, citl or the like.")
    estimate: ColumnName = Option("COL", "Each study's estimate.", read=column_name)
    se: ColumnName = Option("COL", "Standard errors.", read=column_name)
    lower: ColumnName = Option(
        "COL", "Lower 95% limits, used where there is no standard error.", read=column_name
    )
    upper: ColumnName = Option("COL", "Upper 95% limits.", read=column_name)
    n: ColumnName = Option("COL", "Numbers of patients, used where there is neither.", read=column_name)
    events: ColumnName = Option("COL", "Numbers of events.", read=column_name)
    study: ColumnName = Option("COL", "The studies' names.", read=column_name)


@dataclass(kw_only=True)
class PoolOptions(Reading, Reporting, Level, Published):
    pass


@dataclass(kw_only=True)
class SizeOptions:
    parameters: Option[int, int] = Option(
        "N", "Candidate coefficients, without the intercept.", required=True, ge=1
    )
    prevalence: One[float | None] = Option("P", "Binary outcome: the share of events.", gt=0, lt=1)
    auc: One[float | None] = Option("C", "Binary outcome: the C-statistic that you expect.", gt=0.5, lt=1)
    r2: One[float | None] = Option(
        "R2", "The R2 that you expect (Cox-Snell's, unless the outcome is continuous).", gt=0, lt=1
    )
    sd: One[float | None] = Option("X", "Continuous outcome: its SD.", gt=0)
    mean: One[float | None] = Option("X", "Continuous outcome: its mean.")
    rate: One[float | None] = Option("X", "Time to an event: events per unit of time.", gt=0)
    follow_up: One[float | None] = Option("T", "Time to an event: the mean follow-up.", gt=0)
    horizon: One[float | None] = Option("T", "Time to an event: the time by which risk is predicted.", gt=0)
    shrinkage: One[float] = Option("S", "The least acceptable shrinkage factor.", 0.9, gt=0, lt=1)


@dataclass(kw_only=True)
class Population:
    """Clusters have Poisson(exp(N(log_size_mean, log_size_sd^2))) rows. Normal predictors come before binary ones."""

    icc: Many[float, float] = Option("X", "An intracluster correlation.", (0.05, 0.15, 0.3), ge=0, le=0.95)
    intercept: One[float] = Option("A", "The true intercept.", -3.0, ge=-20, le=20)
    runs: One[int] = Option("N", "Runs for each ICC.", 100, ge=1, le=100_000)
    clusters: One[int] = Option("N", "Clusters in each run.", 100, ge=3, le=MOST_SIMULATED_ROWS)
    log_size_mean: One[float] = Option("X", "The mean of a cluster's log size.", 5.7, ge=0, le=15)
    log_size_sd: One[float] = Option("X", "Its SD.", 0.3, ge=0, le=2)
    normal_sds: Many[float, float] = Option("X", "A normal predictor's SD.", (1.0, 0.3, 0.2), gt=0)
    prevalences: Many[float, float] = Option("P", "A binary predictor's share.", (0.2, 0.3, 0.4), gt=0, lt=1)
    coefficients: Many[float, float] = Option("B", "One for all predictors, or one for each.", (1.0,))
    train_rows: One[int] = Option("N", "People to train on.", 1000, ge=10)
    train_clusters: One[int] = Option("N", "Clusters that they come from.", 20, ge=2)


@dataclass(kw_only=True)
class SimulationSettings(Seed, Population):
    """All that decides a simulation's results."""


@dataclass(kw_only=True)
class SimulateOptions(Running, Saving, SimulationSettings):
    pass
