"""The options of each job, with those that say only where it runs and where its outputs go."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sitefold.options.analysis import (
    Aim,
    Baseline,
    Bootstrap,
    Comparisons,
    Learning,
    Level,
    Measuring,
    Sharing,
    Splitting,
)
from sitefold.options.data import ColumnName, Length, Reading, column_name, written
from sitefold.options.option import Flag, Many, One, Option

Progress = Callable[[str, int, int], None]
Place = Option[str | Path | None, Path | None]
Anything = Option[Any, Any]


@dataclass(kw_only=True)
class Models:
    model: Anything = Option(
        "M",
        "logistic, linear, firth, ridge, lasso, random-intercept (also :zeger, :zero), gee, forest, boosting, "
        "xgboost, lightgbm, cox or frailty. Several run on the same folds; the first is the final model.",
    )
    tune: Anything = Option(
        None,
        'Settings to try, such as {"C": [0.1, 1]}, or distributions. They are chosen on inner folds.',
    )


@dataclass(kw_only=True)
class Trusting:
    trusted: Many[str, str] = Option(
        "NAME", "A class or function of your own that a saved model may load, and so run."
    )


@dataclass(kw_only=True)
class Keeping:
    keep_models: Flag = Option(None, "Keep each fold's fitted model, in `fold_models`.")


@dataclass(kw_only=True)
class Earlier(Trusting):
    existing: Anything = Option(
        "MODEL", "A model.json, an equation in a TOML file, or a column of a model's risks."
    )


@dataclass(kw_only=True)
class Watching:
    progress: One[Progress | None] = Option(
        None, "Called with the stage, the pieces done and the pieces in all."
    )


@dataclass(kw_only=True)
class Running(Watching):
    jobs: One[int | None] = Option("N", "How many cores to use.  [default: all]")
    scheduler: One[str | None] = Option("ADDRESS", "Run on this Dask cluster.")


@dataclass(kw_only=True)
class Previewing:
    preview: One[Callable[[Any], None] | None] = Option(
        None, "Called with the `Split` before any fit, to show how the data were read and will be split."
    )


@dataclass(kw_only=True)
class Saving:
    out: Place = Option("DIR", "The folder for the results.")


@dataclass(kw_only=True)
class Reporting(Saving):
    figures: Many[str, str] = Option("FORMAT", "Also save each figure as svg, pdf or png.")
    word: Flag = Option("", "Also save the report as report.docx, for Word.")


@dataclass(kw_only=True)
class SplitOptions(Saving, Sharing, Learning, Models, Splitting, Aim):
    """The models are checked against the folds, and stand in the plan that is saved with them."""


@dataclass(kw_only=True)
class FitOptions(Previewing, Running, Level, Bootstrap, SplitOptions):
    pass


@dataclass(kw_only=True)
class ValidateOptions(Keeping, Reporting, Measuring, Comparisons, Earlier, FitOptions):
    pass


@dataclass(kw_only=True)
class ScoreOptions(Watching, Reporting, Sharing, Level, Measuring, Aim, Baseline, Earlier):
    split: Place = Option(
        "DIR", "The folder of `split` whose folds the predictions came from, to check them by."
    )
    every: Length = Option(
        "D", "Measure in periods of this length, such as 1mo, and test for drift.", read=written
    )


@dataclass(kw_only=True)
class DemoOptions(Previewing, Running, Reporting):
    pass


@dataclass(kw_only=True)
class RerunOptions(Keeping, DemoOptions, Earlier, Models):
    pass


@dataclass(kw_only=True)
class NewRowsOptions(Reading):
    out: Place = Option("FILE", "The file to write.")
    site: ColumnName = Option("COL", "The site column, if its name differs here.", read=column_name)


@dataclass(kw_only=True)
class PredictOptions(NewRowsOptions):
    horizon: Many[str | float, str] = Option(
        "D", "For a time to an event.  [default: the model's]", read=written
    )
    history: Anything = Option(
        "FILE", "Patients' earlier rows and outcomes, for a model clustered by patient."
    )


@dataclass(kw_only=True)
class UpdateOptions(NewRowsOptions):
    method: One[str | None] = Option("HOW", "site-effect, intercept or slope.")
    min_cell: One[int | None] = Option(
        "N", "The fewest patients of a site whose update is saved.  [default: the model's]", ge=1
    )
