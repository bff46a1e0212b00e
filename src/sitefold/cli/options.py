"""The options that commands share, each written once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])


class Option(NamedTuple):
    type: Any
    metavar: str
    help: str


def _flag(help: str) -> Option:
    return Option(bool, "", help)


Options = dict[str, Option]

READING: Options = {
    "na": Option(list[str], "CODE", "A code for a missing value: 99 in every column, or chol=0 in one."),
    "sheet": Option(str, "NAME", "The workbook's sheet, by name or number."),
    "header_row": Option(int, "N", "The line that holds the column names."),
    "encoding": Option(str, "NAME", "The text file's encoding, such as cp932."),
    "delimiter": Option(str, "CHAR", "The text file's delimiter, such as ';' or tab."),
    "decimal": Option(str, "CHAR", "The decimal mark, '.' or ','."),
    "date_order": Option(str, "ORDER", "dmy, mdy or ymd, for dates such as 01/02/2024."),
}
ROLES: Options = {
    "site": Option(str, "COL", "The column of hospitals, clinics or studies."),
    "patient": Option(str, "COL", "The column of patient ids."),
    "ids_restart": _flag("Patient ids start again in each site."),
    "event": Option(str, "LABEL", "The outcome's value that is the event, unless it is 0/1."),
    "continuous": _flag("The outcome is a measurement, although it has few values."),
    "competing": Option(str, "HOW", "censor or composite, for a status with a competing event."),
    "horizon": Option(str, "D", "How far ahead the outcome lies: 180d, 6mo or a number."),
}
TIMES: Options = {
    "time": Option(str, "COL", "When each prediction is made: dates or numbers."),
    "label_time": Option(str, "COL", "When the outcome became known; +COL for a delay."),
    "available": Option(list[str], "PREDICTOR=TIMECOL", "When a predictor became known."),
}
SEED: Options = {"seed": Option(int, "N", "Seed for all that is random.  [default: 0]")}
DESIGN: Options = {
    "target": Option(str, "T", "new-site, new-patient, future, next-visit or new-site-future."),
    "folds": Option(int, "K", "The number of folds, groups of sites or test periods."),
    "repeats": Option(int, "R", "Repeat the split with other random folds."),
    "fold_column": Option(str, "COL", "A column of your own folds."),
    "cut": Option(list[str], "T", "A time at which a model is built. Repeatable."),
    "every": Option(str, "D", "Build a new model at this interval, such as 1mo."),
    "window": Option(str, "D", "Train on this much of the past only."),
    "gap": Option(str, "D", "Leave this much time between training rows and the cut."),
} | SEED
PRIMARY: Options = {
    "primary": Option(str, "METRIC", "Drives tuning and comparison.  [default: log_loss, or rmse]"),
    "level": Option(float, "P", "The level of the intervals.  [default: 0.95]"),
}
THRESHOLD: Options = {
    "threshold": Option(list[float], "RISK", "A threshold for decision curves. Repeatable.")
}
MODELS: Options = {
    "model": Option(
        list[str],
        "M",
        "logistic, linear, firth, ridge, lasso, random-intercept (also :zeger, :zero), gee, forest, boosting, "
        "cox or frailty. Repeatable; the first is the final model.",
    ),
    "cluster": Option(str, "ROLE", "site or patient: whose effects the model fits."),
    "impute": Option(str, "HOW", "simple (median or most common) or iterative.  [default: simple]"),
    "oversample": _flag("Copy the rarer outcome in each training set, and show what that does."),
    "add_size": _flag("Add each cluster's size as a predictor."),
    "add_means": _flag("Add each cluster's mean of each predictor."),
    "choose_best": _flag("Add the model 'best', which picks one of the others on inner folds."),
    "bootstrap": Option(int, "B", "Correct for optimism with this many resamples."),
} | PRIMARY
EXTRAS: Options = {
    "compare_random": _flag("Show how much a random split of rows would flatter the model."),
    "compare_target": Option(list[str], "T", "Show the answer for another target too. Repeatable."),
    "local_patients": Option(list[int], "N", "Show the gain from updating on N local patients. Repeatable."),
} | THRESHOLD
WORKERS: Options = {
    "jobs": Option(int, "N", "How many cores to use.  [default: all]"),
    "scheduler": Option(str, "ADDRESS", "Run on this Dask cluster."),
}
FIGURES: Options = {
    "figures": Option(list[str], "FORMAT", "Also save each figure as svg, pdf or png. Repeatable.")
}


def with_options(*groups: Options) -> Callable[[Command], Command]:
    """Declare options that a command receives in its `**given`."""

    def declare(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        for name, each in (pair for group in groups for pair in group.items()):
            flag = typer.Option(f"--{name.replace('_', '-')}", metavar=each.metavar or None, help=each.help)
            default, kind = (False, bool) if each.type is bool else (None, each.type | None)
            annotation = Annotated[kind, flag]  # type: ignore[valid-type]
            own.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
        vars(command)["__signature__"] = inspect.Signature(own)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return declare


def stated(given: dict[str, Any], *groups: Options) -> dict[str, Any]:
    """The options of these groups that the user gave."""
    names = (name for group in groups for name in group)
    return {name: given[name] for name in names if given.get(name) is not None and given[name] is not False}
