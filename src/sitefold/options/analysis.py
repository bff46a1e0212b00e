"""The options that decide the results, and so stand in the plan. They are grouped by the jobs that take them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sitefold.errors import InputError, option
from sitefold.options.data import ColumnName, Length, Moment, column_name, written
from sitefold.options.option import Flag, Many, One, Option

Filling = Literal["multiple", "simple", "iterative", "none"]


def _stopping_rule(given: object) -> str:
    with suppress(ValueError):
        if (rule := str(given).lower()) in ("aic", "bic") or 0 < float(rule) < 1:
            return rule
    raise InputError(f"{option('select')} is {given!r:.40}. Give aic, bic, or a p-value such as 0.05.")


@dataclass(kw_only=True)
class Seed:
    seed: One[int] = Option("N", "Seed for all that is random.", 0, ge=0, lt=2**32)


@dataclass(kw_only=True)
class Level:
    level: One[float] = Option("P", "The level of the intervals.", 0.95, gt=0, lt=1)


@dataclass(kw_only=True)
class Sharing:
    min_cell: One[int] = Option("N", "The fewest patients behind anything in a shareable file.", 5, ge=1)


@dataclass(kw_only=True)
class Aim(Seed):
    target: One[str | None] = Option(
        "T", "Who the model is for: new-site, new-patient, future, future-all, next-visit or new-site-future."
    )
    primary: One[str | None] = Option("METRIC", "Drives tuning and comparison.  [default: log_loss, or rmse]")


@dataclass(kw_only=True)
class Splitting:
    folds: One[int | None] = Option("K", "The number of folds, groups of sites or test periods.")
    repeats: One[int] = Option("R", "Repeat the split with other random folds.", 1)
    fold_column: ColumnName = Option("COL", "A column of your own folds.", read=column_name)
    cut: Many[Moment, str] = Option("T", "A time at which a model is built.", read=written)
    every: Length = Option("D", "Build a new model at this interval, such as 1mo.", read=written)
    window: Length = Option("D", "Train on this much of the past only.", read=written)
    gap: Length = Option("D", "Leave this much time between training rows and the cut.", read=written)


@dataclass(kw_only=True)
class Learning:
    cluster: One[Literal["site", "patient"] | None] = Option(
        "ROLE", "site or patient: whose effects the model fits."
    )
    impute: One[Filling | None] = Option(
        "HOW", "For gaps: multiple, simple (median), iterative or none.  [default: multiple, for regressions]"
    )
    imputations: One[int | None] = Option(
        "M", "How many imputations.  [default: by the missing information]", ge=2, le=1_000
    )
    draws: One[int | None] = Option(
        None,
        "Try this many settings drawn from `tune`.  [default: 20, if it has distributions]",
        ge=1,
        le=10_000,
    )
    oversample: Flag = Option("", "Copy the rarer outcome in each training set, and show what that does.")
    add_size: Flag = Option("", "Add each cluster's size as a predictor.")
    add_means: Flag = Option("", "Add each cluster's mean of each predictor.")
    select: Option[str | float | None, str | None] = Option(
        "RULE", "Drop weak terms, in each training set: aic, bic or a p-value.", read=_stopping_rule
    )
    shrink: Flag = Option("", "Shrink a regression by a factor learnt inside the training rows.")
    recalibrate: Flag = Option("", "Add each existing model with a new intercept, and with a new slope too.")
    choose_best: Flag = Option("", "Add the model 'best', which picks one of the others on inner folds.")


@dataclass(kw_only=True)
class Bootstrap:
    bootstrap: One[int | None] = Option(
        "B", "Correct for optimism with this many resamples.", ge=20, le=100_000
    )


@dataclass(kw_only=True)
class Comparisons:
    compare_random: Flag = Option("", "Show how much a random split of rows would flatter the model.")
    compare_target: Many[str, str] = Option("T", "Show the answer for another target too.")
    local_patients: Many[int, int] = Option("N", "Show the gain from updating on N local patients.", ge=1)
    importance: Flag = Option(
        "", "Measure what each predictor adds in held-out rows, and how far it marks the site."
    )
    retraining: Flag = Option(
        "", "Set a frozen model, and one on a sliding window, beside the retrained one."
    )
    sensitivity: One[float | None] = Option(
        "P", "Learn the threshold that gives this sensitivity.", gt=0, lt=1
    )


@dataclass(kw_only=True)
class Measuring:
    threshold: Many[float, float] = Option("RISK", "Count alerts and misses at this threshold.", gt=0, lt=1)
    subgroup: Many[str | int, str] = Option(
        "COL", "Measure in each group of this column; age:50,65 makes bands.", read=column_name
    )
    per_patient: One[Literal["mean", "max"] | None] = Option(
        "HOW", "Score one prediction for each patient: the mean or the max of their rows."
    )
    censoring: One[Literal["cox", "km"] | None] = Option(
        "HOW", "Weights for censoring: cox (by site and predictions) or km (by site alone).  [default: cox]"
    )


@dataclass(kw_only=True)
class Baseline:
    scale: One[Literal["risk", "log-odds", "lp", "points"] | None] = Option(
        "KIND",
        "What the columns hold: risk, log-odds, lp (without its intercept) or points.  [default: risk]",
    )
    baseline: Option[str | float | None, str | None] = Option(
        "COL|X",
        "What skill is measured against.  [default: the development's mean, or the observed]",
        read=str,
    )


@dataclass(kw_only=True)
class Choices(Sharing, Level, Measuring, Bootstrap, Comparisons, Learning, Splitting, Aim, Baseline):
    """Every option of this module."""
