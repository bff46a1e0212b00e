"""The commands and their help. The work is in `studies`, `models` and `tools`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sitefold.cli import options as group
from sitefold.cli.options import Option, stated, with_options

app = typer.Typer(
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
    metavar="F", help="Such as 'dead ~ rcs(age, 4) + sex', or 'Surv(time, status) ~ age'."
)
Data = Annotated[Path, _DATA]
Folder = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json, or its folder.")]
SiteColumn = Annotated[
    str | None, typer.Option(metavar="COL", help="The site column, if its name differs here.")
]
STUDY = group.ROLES, group.TIMES, group.DESIGN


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
@with_options(group.WORKERS, group.FIGURES)
def demo(out: Folder = Path("sitefold-demo"), **given: Any) -> None:
    """Validate a model on bundled real data: COVID-19 tests at 88 clinics."""
    from sitefold.cli import studies

    studies.demo(out, given)


@app.command()
@with_options(*STUDY, group.MODELS, group.EXTRAS, group.FIGURES, group.WORKERS, group.READING)
def validate(
    out: Folder,
    data: Annotated[Path | None, _DATA] = None,
    formula: Annotated[str | None, _FORMULA] = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run a plan.toml in place of options.")
    ] = None,
    **given: Any,
) -> None:
    """Split, fit, score, fit the final model, and report."""
    from sitefold.cli import studies

    studies.validate(data, formula, plan, out, given)


@app.command()
@with_options(*STUDY, group.MODELS, group.READING)
def split(data: Data, formula: Annotated[str, _FORMULA], out: Folder, **given: Any) -> None:
    """Make the folds and audit them, without fitting."""
    from sitefold.cli import studies

    studies.split(data, formula, out, given)


SCORING = (
    {
        "baseline": Option(str, "COL|X", "What skill is measured against.  [default: the observed mean]"),
        "target": Option(str, "T", "What the intervals are for: new-site or new-patient."),
    }
    | group.PRIMARY
    | group.THRESHOLD
    | group.SEED
)


@app.command()
@with_options(group.ROLES, SCORING, group.FIGURES, group.READING)
def score(
    data: Data,
    outcome: Annotated[str, typer.Option(metavar="COL", help="The outcome, or 'Surv(time, status)'.")],
    prediction: Annotated[list[str], typer.Option(metavar="COL", help="The predictions. Repeat to compare.")],
    out: Folder,
    **given: Any,
) -> None:
    """Validate predictions made elsewhere."""
    from sitefold.cli import studies

    studies.score(data, outcome, prediction, stated(given, SCORING), out, given)


@app.command()
@with_options(*STUDY, group.MODELS, group.WORKERS, group.READING)
def fit(data: Data, formula: Annotated[str, _FORMULA], out: Folder, **given: Any) -> None:
    """Fit the final model only."""
    from sitefold.cli import studies

    studies.fit(data, formula, out, given)


@app.command()
@with_options(group.READING)
def predict(
    model: ModelFile,
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV of row, prediction and kind.")],
    site: SiteColumn = None,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Patients' earlier rows and outcomes.")
    ] = None,
    **given: Any,
) -> None:
    """Predict for new rows with a saved model."""
    from sitefold.cli import models

    models.predict(model, data, out, site, history, stated(given, group.READING))


@app.command()
@with_options(group.READING)
def update(
    model: ModelFile,
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The adapted model, a JSON file.")],
    method: Annotated[
        str | None, typer.Option(metavar="HOW", help="site-effect, intercept or slope.")
    ] = None,
    site: SiteColumn = None,
    **given: Any,
) -> None:
    """Adapt a model to a new site from its first outcomes."""
    from sitefold.cli import models

    models.update(model, data, out, method, site, stated(given, group.READING))


PUBLISHED = {
    "se": Option(str, "COL", "Standard errors."),
    "lower": Option(str, "COL", "Lower 95% limits, used where there is no standard error."),
    "upper": Option(str, "COL", "Upper 95% limits."),
    "n": Option(str, "COL", "Numbers of patients, used where there is neither."),
    "events": Option(str, "COL", "Numbers of events."),
    "study": Option(str, "COL", "The studies' names."),
    "level": group.PRIMARY["level"],
}


@app.command()
@with_options(PUBLISHED, group.READING)
def pool(
    data: Data,
    metric: Annotated[str, typer.Option(metavar="M", help="Such as auc, oe, slope or citl.")],
    estimate: Annotated[str, typer.Option(metavar="COL", help="Each study's estimate.")],
    out: Folder,
    **given: Any,
) -> None:
    """Pool published per-study results in a meta-analysis."""
    from sitefold.cli import tools

    tools.pool(data, metric, estimate, out, stated(given, PUBLISHED, group.READING))


SIZE = {
    "prevalence": Option(float, "P", "Binary outcome: the share of events."),
    "auc": Option(float, "C", "Binary outcome: the AUC that you expect."),
    "r2": Option(float, "R2", "The R2 that you expect (Cox-Snell's, unless the outcome is continuous)."),
    "sd": Option(float, "X", "Continuous outcome: its SD."),
    "mean": Option(float, "X", "Continuous outcome: its mean."),
    "rate": Option(float, "X", "Time to an event: events per unit of time."),
    "follow_up": Option(float, "T", "Time to an event: the mean follow-up."),
    "horizon": Option(float, "T", "Time to an event: the time by which risk is predicted."),
    "shrinkage": Option(float, "S", "The least acceptable shrinkage factor.  [default: 0.9]"),
}


@app.command()
@with_options(SIZE)
def size(
    parameters: Annotated[
        int, typer.Option(metavar="N", help="Candidate coefficients, without the intercept.")
    ],
    **given: Any,
) -> None:
    """The minimum sample size for developing a model, by Riley's criteria."""
    from sitefold.cli.screen import console, show
    from sitefold.measures.sample_size import sample_size
    from sitefold.report.terminal import print_table

    needed = sample_size(parameters=parameters, **stated(given, SIZE))
    print_table(needed.criteria, console, f"Rows needed, at R2 = {needed.r2:.3g}")
    show(str(needed))


SIMULATION = {
    "icc": Option(list[float], "X", "An intracluster correlation. Repeatable.  [default: 0.05, 0.15, 0.3]"),
    "intercept": Option(float, "A", "The true intercept.  [default: -3]"),
    "runs": Option(int, "N", "Runs for each ICC.  [default: 100]"),
    "clusters": Option(int, "N", "Clusters in each run.  [default: 100]"),
    "log_size_mean": Option(float, "X", "The mean of a cluster's log size.  [default: 5.7]"),
    "log_size_sd": Option(float, "X", "Its SD.  [default: 0.3]"),
    "normal_sds": Option(list[float], "X", "A normal predictor's SD. Repeatable.  [default: 1, 0.3, 0.2]"),
    "prevalences": Option(
        list[float], "P", "A binary predictor's share. Repeatable.  [default: 0.2, 0.3, 0.4]"
    ),
    "coefficients": Option(list[float], "B", "One for all predictors, or repeated for each.  [default: 1]"),
    "train_rows": Option(int, "N", "People to train on.  [default: 1000]"),
    "train_clusters": Option(int, "N", "Clusters that they come from.  [default: 20]"),
} | group.SEED


@app.command()
@with_options(SIMULATION, group.WORKERS)
def simulate(out: Folder, **given: Any) -> None:
    """Simulate how well five kinds of prediction are calibrated in new clusters."""
    from sitefold.cli import tools

    tools.simulate(out, stated(given, SIMULATION, group.WORKERS))
