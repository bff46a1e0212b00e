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
