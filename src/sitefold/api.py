"""The jobs that users ask for, each from a study to a result."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sitefold.designs.audit import Audit
from sitefold.errors import InputError, listed
from sitefold.outputs import read_plan, record_plan
from sitefold.result import Result
from sitefold.study.study import Study
from sitefold.validation.analysis import Analysis, prepare
from sitefold.validation.findings import Findings
from sitefold.validation.model import Model
from sitefold.validation.plan import NOT_OPTIONS, Plan
from sitefold.validation.scoring import plan_scoring, run_scoring
from sitefold.validation.validate import assignments, run_fit, run_validation
from sitefold.validation.workers import Progress, Workers

load_model = Model.load
load_result = Result.load


def validate(
    study: Study,
    predictors: str | Sequence[str],
    *,
    model: Any = None,
    target: str | None = None,
    tune: Any = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Split as the target requires, fit, score, and fit the final model.

    Parameters
    ----------
    predictors
        A formula, with or without its left-hand side, or a list of columns.
    model
        A name such as "random-intercept", or a scikit-learn estimator or pipeline. A list, or a mapping from
        names, runs several on the same folds; the first becomes the final model.
    target
        Who the model is for: "new-site", "new-patient", "future", "next-visit" or "new-site-future".
    tune
        Settings to try, such as {"C": [0.1, 1]}. They are chosen on inner folds that follow the target.
    out
        A folder that gets the plan before any fit, and the results after.
    jobs, scheduler
        How many local cores to use (all, by default), or the address of a Dask scheduler.
    progress
        Called with the stage, the pieces done and the pieces in all.
    **options
        The command line's options, by the same names: `folds`, `repeats`, `fold_column`, `cut`, `every`,
        `window`, `gap`, `cluster`, `primary`, `impute`, `oversample`, `add_size`, `add_means`, `choose_best`,
        `compare_random`, `compare_target`, `bootstrap`, `local_patients`, `threshold`, `level` and `seed`.
    """
    workers = Workers(jobs, scheduler, progress)
    analysis = prepare(study, predictors, model, tune, target=target, **options)
    return finish(analysis.plan, lambda: run_validation(analysis, workers), out)


def score(
    study: Study, prediction: str | Sequence[str], *, out: str | Path | None = None, **options: Any
) -> Result:
    """Measure predictions made elsewhere, held in one or more columns of the study's data.

    The options are `baseline` (a number or a column; by default the observed mean), `target` (whether the
    intervals are for a "new-site" or a "new-patient"), `primary`, `threshold`, `level` and `seed`.
    """
    plan = plan_scoring(study, prediction, **options)
    return finish(plan, lambda: run_scoring(study, plan, Workers()), out)


def fit(
    study: Study,
    predictors: str | Sequence[str],
    *,
    model: Any = None,
    tune: Any = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Model:
    """The final model only, as `validate` would fit it. With `bootstrap`, `tables["optimism"]` validates it."""
    return run_fit(prepare(study, predictors, model, tune, **options), Workers(jobs, scheduler))


@dataclass(frozen=True, repr=False)
class Split:
    """Folds and their audit. Iterating gives (train, test) positions, from 0, in the rows of the input."""

    analysis: Analysis

    @property
    def audit(self) -> Audit:
        return self.analysis.audit

    @property
    def folds(self) -> pd.DataFrame:
        return self.audit.folds

    @property
    def assignments(self) -> pd.DataFrame:
        return assignments(self.analysis)

    def __iter__(self) -> Any:
        positions = self.analysis.study.rows - 1
        return ((positions[fold.train], positions[fold.test]) for fold in self.analysis.design)

    def __repr__(self) -> str:
        design = self.analysis.design
        return "\n".join([design.description, *design.notes, repr(self.audit)])


def split(study: Study, predictors: str | Sequence[str] = (), **options: Any) -> Split:
    """The folds that `validate` would use, and their audit, without fitting."""
    return Split(prepare(study, predictors, **options))


def run_plan(
    path: str | Path,
    data: Any = None,
    *,
    model: Any = None,
    tune: Any = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run a plan.toml. Give `data` if it has moved or was a frame, and `model` if it was a Python estimator."""
    workers = Workers(jobs, scheduler)
    plan, work, _ = from_plan(path, data, model, tune)
    return finish(plan, lambda: work(workers), out, inputs=[Path(path)])


def from_plan(
    path: str | Path, data: Any = None, model: Any = None, tune: Any = None
) -> tuple[Plan, Callable[[Workers], Findings], Analysis | None]:
    """The plan with every default settled, the work that it asks for, and the analysis if it fits a model."""
    stored = read_plan(path)
    if data is None and stored.data is None:
        raise InputError(
            f'{path} names no data file. Give the data beside the plan, or add a line: data = "FILE".'
        )
    if stored.estimators and model is None:
        raise InputError(
            f"{path} was made with {listed(stored.estimators)} from Python, and a plan runs no code. "
            "Rerun it there, with run_plan(path, model=your_estimator, tune=your_settings)."
        )
    if not (stored.formula or stored.prediction):
        raise InputError(f'{path} has no formula. Add a line such as: formula = "outcome ~ age + sex".')
    study = Study(stored.data if data is None else data, **asdict(stored.study))
    options = stored.model_dump(exclude=NOT_OPTIONS, exclude_defaults=True)
    analysis = None
    if stored.formula:
        models = list(stored.model) if model is None else model
        analysis = prepare(study, stored.formula, models, tune or stored.grids() or None, **options)
    plan = analysis.plan if analysis else plan_scoring(study, stored.prediction, **options)
    if stored.data_sha256 not in (None, plan.data_sha256):
        raise InputError(
            f"{study.table.name} is not the data that {path} was written for: the hashes differ. Give the "
            "original data, or remove the line data_sha256 from the plan to run it on these."
        )
    if analysis:
        return plan, lambda workers: run_validation(analysis, workers), analysis
    return plan, lambda workers: run_scoring(study, plan, workers), None


def finish(
    plan: Plan,
    work: Callable[[], Findings],
    out: str | Path | None,
    *,
    inputs: Sequence[Path] = (),
    figures: Sequence[str] = (),
) -> Result:
    """Do the work; with `out`, put the plan on record first and save the result after."""
    if out is None:
        return Result.of(work())
    record_plan(plan, Path(out), inputs)
    result = Result.of(work())
    result.save(out, figures=figures, inputs=inputs)
    return result
