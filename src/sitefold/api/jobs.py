"""The jobs that start from a study."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any

from sitefold.api.folder import inputs_of, plan_bytes, read_plan, record_plan, result_files, saving
from sitefold.api.result import Result
from sitefold.api.split import Split
from sitefold.deploy.model import Model
from sitefold.errors import InputError, listed, option
from sitefold.files.write import Content, csv_writer, write_folder
from sitefold.options.analysis import Choices
from sitefold.options.jobs import (
    Earlier,
    FitOptions,
    Keeping,
    Previewing,
    Reporting,
    RerunOptions,
    ScoreOptions,
    SplitOptions,
    ValidateOptions,
)
from sitefold.options.option import declared, keywords, stated
from sitefold.report.export import check_formats
from sitefold.report.verdicts import with_verdicts
from sitefold.results.plan import Plan
from sitefold.study.study import Study
from sitefold.validation.analysis import Analysis, draft_plan, prepare
from sitefold.validation.entries import TUNE, Asked
from sitefold.validation.external.roles import study_for
from sitefold.validation.external.scoring import prepare_scoring
from sitefold.validation.run import run_analysis, run_fit
from sitefold.validation.workers import Workers


@keywords(ValidateOptions, predictors=None)
def validate(study: Study, predictors: Asked, options: ValidateOptions) -> Result:
    """Estimate how a model will perform for the `target`, and fit it to all rows.

    The target decides the folds, every inner split, and whether predictions are marginal or conditional. All
    that is learnt from data, from fill-in values to the choice of model, is learnt again in each fold from its
    training rows. The estimand is the performance of the final model on the target's patients. It assumes that
    the sites, patients or periods to come are like a random draw from those in the data.

    Parameters
    ----------
    study
        The data, with their roles.
    predictors
        A formula, with or without its left-hand side, or a list of columns; or a mapping from names to several.
    {options}

    In Python, `model` may also be a scikit-learn estimator or pipeline, or a mapping from names to models, where
    a `Candidate` has predictors of its own. `existing` may be a `Model`, and a list or a mapping from names.
    `out` gets the plan before any fit, and the results after.

    Returns
    -------
    Result
        Every metric with its intervals, overall and by site; the held-out predictions; and the final model.

    References
    ----------
    Steyerberg and Harrell (2016). Prediction models need appropriate internal, internal-external, and external
    validation. Journal of Clinical Epidemiology 69:245.

    Examples
    --------
    >>> study = sf.Study(sf.demo_data(), outcome="positive", site="clinic", patient="patient")
    >>> result = sf.validate(study, "rcs(age, 4) + gender", model="random-intercept", folds=5)
    >>> result.plan.target, set(result.predictions["kind"])
    ('new-site', {'marginal'})
    """
    workers = Workers.of(options)
    return _finish(_previewed(_prepared(study, predictors, options), options), workers, options)


@keywords(ScoreOptions, prediction=None)
def score(study: Study, prediction: str | Sequence[str] | None, options: ScoreOptions) -> Result:
    """Estimate the performance of an `existing` model or of given predictions, with the measures of `validate`.

    It assumes that the model behind them was not fitted to these rows. The `target` says only whether sites
    ("new-site") or patients ("new-patient") are the independent units of the intervals.

    Parameters
    ----------
    study
        The data, with their roles.
    prediction
        The column that holds the predictions, or several columns to compare.
    {options}

    Returns
    -------
    Result
        Without folds or a final model.

    References
    ----------
    Riley and others (2016). External validation of clinical prediction models using big datasets from e-health
    records or IPD meta-analysis: opportunities and challenges. BMJ 353:i3140.

    Examples
    --------
    >>> data = sf.demo_data().assign(risk=lambda tests: 0.04 + tests["age"] / 1000)
    >>> result = sf.score(sf.Study(data, outcome="positive", site="clinic"), "risk")
    >>> result.facts["models"]["risk"]["unit"]
    'site'
    """
    plan = replace(_plan(study, options), split=str(options.split.absolute()) if options.split else None)
    analysis = prepare_scoring(study, prediction, plan, options.existing, options.trusted)
    return _finish(analysis, Workers(progress=options.progress), options)


def external_study(data: Any, existing: Any, *, trusted: Sequence[str] = (), **roles: Any) -> Study:
    """A study of new data, with the roles that an existing model's own data had, but for those given here.

    The site and the patient carry over where `data` has their columns. An equation file supplies only its horizon.

    Parameters
    ----------
    data, roles
        As in `Study`.
    existing, trusted
        As in `score`. The first model is used.

    Returns
    -------
    Study

    Examples
    --------
    >>> model = sf.fit(sf.Study(sf.demo_data()[:8000], outcome="positive", site="clinic"), "age")
    >>> sf.external_study(sf.demo_data()[8000:], model).roles.site
    'clinic'
    """
    return study_for(data, existing, roles, trusted)


@keywords(FitOptions, predictors=None)
def fit(study: Study, predictors: Asked, options: FitOptions) -> Model:
    """The final model only, as `validate` would fit it.

    With `bootstrap`, `tables["optimism"]` has its apparent performance less the optimism: the mean, over refits
    to resampled clusters, of (performance in the resample - performance in the original rows).

    Parameters
    ----------
    study, predictors
        As in `validate`.
    {options}

    Returns
    -------
    Model

    References
    ----------
    Harrell, Lee and Mark (1996). Multivariable prognostic models. Statistics in Medicine 15:361.

    Examples
    --------
    >>> model = sf.fit(sf.Study(sf.demo_data(), outcome="positive"), "age + gender")
    >>> model.tables["coefficients"]["term"].tolist()
    ['Intercept', 'age', 'gender[male]']
    """
    workers = Workers.of(options)
    analysis = _previewed(_prepared(study, predictors, options), options)
    if (out := options.out) is None:
        return run_fit(analysis, workers)
    record_plan(analysis.plan, out, [], names=())
    model = run_fit(analysis, workers)
    tables = {f"tables/{name}.csv": csv_writer(table) for name, table in model.tables.items() if len(table)}
    contents: dict[str, Content] = {**model.files(), **tables, "plan.toml": plan_bytes(analysis.plan, out)}
    write_folder(out, contents, inputs=inputs_of(analysis.plan))
    return model


@keywords(SplitOptions, predictors=())
def split(study: Study, predictors: Asked, options: SplitOptions) -> Split:
    """The folds that `validate` would use, and their audit, without fitting.

    Parameters
    ----------
    study, predictors
        As in `validate`. The audit checks the predictors for copied rows and for extrapolation.
    {options}

    Returns
    -------
    Split

    Examples
    --------
    >>> study = sf.Study(sf.demo_data(), outcome="positive", patient="patient")
    >>> sf.split(study, "age", folds=3).folds["shared_patients"].tolist()
    [0, 0, 0]
    """
    folds = Split(_prepared(study, predictors, options))
    if options.out is not None:
        folds.save(options.out)
    return folds


@keywords(RerunOptions, data=None)
def run_plan(path: str | Path, data: Any, options: RerunOptions) -> Result:
    """Run a plan.toml. Reading it runs no code, so give `model` again if that was a Python estimator.

    Parameters
    ----------
    path
        The plan.
    data
        The data, if they have moved or were a frame. Other data than the plan was written for are refused.
    {options}

    Returns
    -------
    Result

    Examples
    --------
    >>> data = sf.demo_data()
    >>> first = sf.validate(sf.Study(data, outcome="positive"), "age", folds=3, out="out")
    >>> sf.run_plan("out/plan.toml", data).summary.equals(first.summary)
    True
    """
    workers, stored = Workers.of(options), read_plan(path)
    _check_plan(stored, path, data, options)
    study = Study(stored.data if data is None else data, **stated(stored.study))
    plan = draft_plan(study, stored)
    if stored.data_sha256 not in (None, plan.data_sha256):
        raise InputError(
            f"{study.table.name} is not the data that {path} was written for: the hashes differ. Give the "
            "original data, or remove the line data_sha256 from the plan to run it on these."
        )
    existing = stored.existing if options.existing is None else options.existing
    if stored.fits:
        models = stored.models() if options.model is None else options.model
        tune = options.tune or stored.grids() or None
        analysis = prepare(study, stored.formula, plan, models, tune, existing, options.trusted)
        _check_same_models(stored, analysis.plan, path)
        _previewed(analysis, options)
    else:
        analysis = prepare_scoring(
            study, stored.prediction, replace(plan, split=stored.split), existing, options.trusted
        )
    return _finish(analysis, workers, options, [Path(path)])


def _plan(study: Study, options: object) -> Plan:
    plan = draft_plan(study, options)
    if (plan.threshold or plan.sensitivity) and not study.outcome.family.gives_risks:
        name = option("threshold" if plan.threshold else "sensitivity")
        raise InputError(f"{name} is for risks, and this outcome is {study.kind}. Leave it out.")
    if plan.censoring and study.outcome.risk_horizon is None:
        raise InputError(
            f"{option('censoring')} is for a time to an event, and this outcome is {study.kind}. Leave it out."
        )
    return plan


def _prepared(study: Study, predictors: Asked, options: SplitOptions) -> Analysis:
    earlier = (options.existing, options.trusted) if isinstance(options, Earlier) else ()
    return prepare(study, predictors, _plan(study, options), options.model, options.tune, *earlier)


def _previewed(analysis: Analysis, options: Previewing) -> Analysis:
    if options.preview is not None:
        options.preview(Split(analysis))
    return analysis


def _check_plan(plan: Plan, path: str | Path, data: Any, options: RerunOptions) -> None:
    if data is None and plan.data is None:
        raise InputError(
            f'{path} names no data file. Give the data beside the plan, or add a line: data = "FILE".'
        )
    lacks_grid = TUNE in plan.estimators and options.tune is None
    if lacks_grid or (plan.estimators and options.model is None and options.existing is None):
        raise InputError(
            f"{path} was made with {listed(plan.estimators)} from Python, and a plan runs no code. "
            "Rerun it there, with run_plan(path, model=your_estimator, tune=your_settings), or existing=."
        )
    if not (plan.fits or plan.prediction or plan.existing or plan.estimators):
        raise InputError(f'{path} has no formula. Add a line such as: formula = "outcome ~ age + sex".')
    job, usable = ("fits a model", ValidateOptions) if plan.fits else ("scores predictions", ScoreOptions)
    asked = [*stated(plan, Choices), *stated(options).keys() & {"model", "tune"}]
    # Format 1 wrote its default way to fill gaps into every plan.
    idle = {"impute"} if plan.impute == "simple" else set()
    if unused := [name for name in asked if name not in {*declared(usable), *idle}]:
        raise InputError(f"{path} {job}, and so takes no {listed(unused)}. Leave that out.")


def _check_same_models(stored: Plan, now: Plan, path: str | Path) -> None:
    """Format 1 cut long descriptions short, and so cannot be held to them."""
    if stored.as_format_1 or not stored.estimators:
        return
    before, after = (
        [
            *sorted(each.estimators.values()),
            *(repr(own.get("tune") or {}) for own in each.candidates.values()),
            repr(each.grids()),
        ]
        for each in (stored, now)
    )
    for was, given in zip_longest(before, after):
        if was != given:
            alike = takewhile(bool, map(str.__eq__, str(was), str(given), strict=False))
            start = max(sum(alike) - 30, 0)
            raise InputError(
                f"{path} was made with other settings: it has {str(was)[start:][:120]}, and this run has "
                f"{str(given)[start:][:120]}. Give the same model and tune=, or start a new analysis with validate."
            )


def _finish(analysis: Analysis, workers: Workers, options: Reporting, inputs: Sequence[Path] = ()) -> Result:
    """Do the work; with `out`, put the plan on record first and save the result after."""
    check_formats(options.figures)
    if isinstance(options, Keeping) and options.keep_models:
        analysis = replace(analysis, job=replace(analysis.job, keeps_models=True))
    if options.out is None:
        if options.figures:
            raise InputError(f"{option('figures')} needs {option('out')}, the folder to save them in.")
        if options.word:
            raise InputError(f"{option('word')} needs {option('out')}, the folder to save the file in.")
        return Result(with_verdicts(run_analysis(analysis, workers)))
    plan_digest = record_plan(analysis.plan, options.out, inputs, result_files(word=options.word))
    result = Result(with_verdicts(run_analysis(analysis, workers)))
    with saving(options.out, inputs, plan_digest) as kept:
        result.save(options.out, figures=options.figures, word=options.word, inputs=kept)
    return result
