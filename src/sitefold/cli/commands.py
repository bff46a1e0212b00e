"""The commands. Each calls the public function of its name, and shows what comes back."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import sitefold as sf
from sitefold.cli.options import Commands, Given, stated, with_options
from sitefold.errors import listed
from sitefold.options.data import Naming, OutcomeAndIds, Reading, Roles, Timing
from sitefold.options.jobs import (
    DemoOptions,
    FitOptions,
    PredictOptions,
    ScoreOptions,
    SplitOptions,
    Trusting,
    UpdateOptions,
    ValidateOptions,
)
from sitefold.options.tools import PoolOptions, SimulateOptions, SizeOptions

app = typer.Typer(
    cls=Commands,
    help="Will this prediction model work at the next hospital, on the next patient, next year?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_DATA = typer.Argument(
    metavar="DATA", help="A CSV, Excel, Parquet, SPSS, Stata or SAS file.", show_default=False
)
_FORMULA = typer.Option(
    metavar="F",
    help="Such as 'dead ~ rcs(age, 4) + sex', or 'Surv(time, status) ~ age'. Repeat as 'NAME: dead ~ age' to compare.",
)
Data = Annotated[Path, _DATA]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json, or its folder.")]
FormulaText = Annotated[list[str], _FORMULA]
_FROM_FORMULA = ("outcome",)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"sitefold {version('sitefold')}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Only here to hold --version."""


@app.command()
@with_options(DemoOptions, required=())
def demo(**given: Any) -> None:
    """Validate a model on bundled real data: stroke patients in 17 countries. The folder is sitefold-demo."""
    from sitefold.cli import screen

    screen.show(
        "Data: the International Stroke Trial (Sandercock, Niewada and Czlonkowska, 2011), under ODC-By."
    )
    given["out"] = given["out"] or Path("sitefold-demo")
    with screen.working() as progress:
        result = sf.demo(**given, progress=progress, preview=screen.show_preview)
    screen.show_result(result, given["out"])


@app.command()
@with_options(OutcomeAndIds, Timing, ValidateOptions, Naming, Reading, optional=_FROM_FORMULA)
def validate(
    data: Annotated[Path | None, _DATA] = None,
    formula: Annotated[list[str] | None, _FORMULA] = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run a plan.toml in place of options.")
    ] = None,
    **given: Any,
) -> None:
    """Split, fit, score, fit the final model, and report."""
    from sitefold.cli import screen

    with screen.working() as progress:
        options = stated(given, ValidateOptions)
        options.update(progress=progress, preview=screen.show_preview)
        if plan is not None:
            fixed = [
                name
                for name in stated(given, Roles, ValidateOptions)
                if name not in stated(given, DemoOptions, Trusting)
            ]
            if names := [f"--{name.replace('_', '-')}" for name in [*fixed, *["formula"] * bool(formula)]]:
                raise sf.InputError(
                    f"A plan fixes the analysis, so {listed(names)} cannot go with --plan. Edit the plan."
                )
            result = sf.run_plan(plan, data, **options)
        elif data is not None and not formula and given["existing"]:
            result = sf.validate(
                sf.external_study(data, given["existing"], **stated(given, Roles, Trusting)), None, **options
            )
        elif data is None or not formula:
            raise sf.InputError("Give a data file and --formula, such as 'dead ~ age + sex'; or give --plan.")
        else:
            result = sf.validate(_study(data, formula, given), _terms(formula), **options)
    screen.show_result(result, given["out"])


@app.command()
@with_options(OutcomeAndIds, Timing, SplitOptions, Reading, without=_FROM_FORMULA)
def split(data: Data, formula: FormulaText, **given: Any) -> None:
    """Make the folds and audit them, without fitting."""
    from sitefold.cli import screen

    with screen.working():
        folds = sf.split(_study(data, formula, given), _terms(formula), **stated(given, SplitOptions))
    screen.show_split(folds, given["out"])


@app.command()
@with_options(
    OutcomeAndIds, Timing, ScoreOptions, Naming, Reading, without=("available",), optional=_FROM_FORMULA
)
def score(
    data: Data,
    prediction: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The predictions. Repeat to compare.")
    ] = None,
    **given: Any,
) -> None:
    """Validate an existing model, or predictions made elsewhere."""
    from sitefold.cli import screen

    with screen.working() as progress:
        study = sf.external_study(data, given["existing"], **stated(given, Roles, Trusting))
        result = sf.score(study, prediction, **stated(given, ScoreOptions), progress=progress)
    screen.show_readings(study, result.tables["readings"], result.notes["data"])
    screen.show_result(result, given["out"])


@app.command()
@with_options(OutcomeAndIds, Timing, FitOptions, Naming, Reading, without=_FROM_FORMULA)
def fit(data: Data, formula: FormulaText, **given: Any) -> None:
    """Fit the final model only."""
    from sitefold.cli import screen

    with screen.working() as progress:
        study, options = _study(data, formula, given), stated(given, FitOptions)
        model = sf.fit(study, _terms(formula), **options, progress=progress, preview=screen.show_study)
    screen.show_model(model, study, given["out"])


@app.command()
@with_options(PredictOptions, Trusting)
def predict(model: ModelFile, data: Data, **given: Any) -> None:
    """Predict for new rows with a saved model, into a CSV of row, prediction and kind."""
    from sitefold.cli import screen

    with screen.working(), warnings.catch_warnings(action="ignore", category=UserWarning):
        predictions = sf.load_model(model, **stated(given, Trusting)).predict(
            data, **stated(given, PredictOptions)
        )
    screen.show_predictions(predictions, given["out"])


@app.command()
@with_options(UpdateOptions, Trusting)
def update(model: ModelFile, data: Data, **given: Any) -> None:
    """Adapt a model to a new site from its first outcomes, into a new JSON file."""
    from sitefold.cli import screen

    with screen.working():
        before = sf.load_model(model, **stated(given, Trusting))
        after = before.update(data, **stated(given, UpdateOptions))
    screen.show_update(before, after, given["out"])


@app.command()
@with_options(PoolOptions)
def pool(
    data: Annotated[
        list[Path], typer.Argument(metavar="FILES", help="Sites' results.json, or one table of studies.")
    ],
    **given: Any,
) -> None:
    """Pool the results that sites scored at home, or published ones."""
    from sitefold.cli import screen

    with screen.working():
        pooled = sf.pool(data, **given)
    if isinstance(pooled, sf.Result):
        screen.show_notes(pooled.notes["data"])
        screen.show_result(pooled, given["out"])
        return
    screen.show_table(pooled.summary.drop(columns=["model", "scope", "note"]), "Pooled")
    screen.show_notes([*pooled.notes, *filter(None, pooled.summary["note"])])
    screen.show(f"Report: {given['out'] / 'report.html'}")


@app.command()
@with_options(SizeOptions)
def size(**given: Any) -> None:
    """The minimum sample size for developing a model, by Riley's criteria."""
    from sitefold.cli import screen

    needed = sf.sample_size(**given)
    screen.show_table(needed.criteria, f"Rows needed, at R2 = {needed.r2:.3g}")
    screen.show(str(needed))


@app.command()
@with_options(SimulateOptions)
def simulate(**given: Any) -> None:
    """Simulate how well five kinds of prediction are calibrated in new clusters."""
    from sitefold.cli import screen

    with screen.working() as progress:
        found = sf.simulate(**given, progress=progress)
    screen.show_table(found.table, "Calibration in new clusters (ideal: citl 0, slope 1)")
    screen.show_notes(found.notes)
    screen.show(f"Report: {given['out'] / 'report.html'}")


def _terms(formulas: list[str]) -> str | list[str]:
    return formulas[0] if len(formulas) == 1 else formulas


def _study(data: Path, formulas: list[str], given: Given) -> sf.Study:
    if given.get("outcome") is not None:
        raise sf.InputError("The formula names the outcome, so leave out --outcome.")
    first, *_ = map(sf.outcome_of, formulas)
    return sf.Study(data, outcome=first, **stated(given, Roles))
