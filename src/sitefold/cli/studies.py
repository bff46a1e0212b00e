"""The commands that start from a study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sitefold import api
from sitefold.cli import options as group
from sitefold.cli.options import stated
from sitefold.cli.screen import console, show, show_analysis, show_notes, working
from sitefold.errors import InputError, listed
from sitefold.files.write import Content, csv_writer, write_file, write_folder
from sitefold.outputs import check_output, plan_bytes, record_plan
from sitefold.report.export import check_formats
from sitefold.report.terminal import print_summary, print_table
from sitefold.study.demo import DEMO_PATH
from sitefold.study.formula import split_formula
from sitefold.study.study import Study
from sitefold.validation.analysis import Analysis, prepare
from sitefold.validation.describe import study_facts
from sitefold.validation.findings import Findings
from sitefold.validation.plan import Plan
from sitefold.validation.scoring import plan_scoring, run_scoring
from sitefold.validation.validate import assignments, run_fit, run_validation
from sitefold.validation.workers import Workers

Given = dict[str, Any]
_MOST_FOLDS_SHOWN = 15
_STUDY = group.ROLES, group.TIMES, group.READING
_ANALYSIS = group.DESIGN, group.MODELS, group.EXTRAS

DEMO_FORMULA = "positive ~ rcs(age, 4) + gender + order_set"
DEMO = {
    "site": "clinic",
    "patient": "patient",
    "time": "day",
    "label_time": "result_day",
    "horizon": "2",
    "model": ["random-intercept", "logistic"],
    "compare_target": ["new-patient", "future"],
    "compare_random": True,
}


def demo(out: Path, given: Given) -> None:
    show("COVID-19 tests at the Children's Hospital of Philadelphia, 2020, de-identified by Amrom Obstfeld.")
    data = out / DEMO_PATH.name
    write_file(data, DEMO_PATH.read_bytes())
    validate(data, DEMO_FORMULA, None, out, given | DEMO)


def validate(data: Path | None, formula: str | None, plan_file: Path | None, out: Path, given: Given) -> None:
    with working() as progress:
        workers = Workers(**stated(given, group.WORKERS), progress=progress)
        if plan_file is not None:
            if extra := [*stated(given, *_STUDY, *_ANALYSIS), *["formula"] * bool(formula)]:
                names = listed(f"--{name.replace('_', '-')}" for name in extra)
                raise InputError(
                    f"A plan fixes the analysis, so {names} cannot go with --plan. Edit the plan."
                )
            plan, work, analysis = api.from_plan(plan_file, data)
        elif data is None or formula is None:
            raise InputError("Give a data file and --formula, such as 'dead ~ age + sex'; or give --plan.")
        else:
            analysis = prepared = _prepare(data, formula, given)
            plan, work = prepared.plan, lambda workers: run_validation(prepared, workers)
        if analysis is not None:
            show_analysis(analysis)
        result = _finish(plan, lambda: work(workers), out, given, [plan_file] if plan_file else [])
    _show_result(result, out)


def score(data: Path, outcome: str, prediction: list[str], options: Given, out: Path, given: Given) -> None:
    with working() as progress:
        study = _study(data, outcome, given)
        plan = plan_scoring(study, prediction, **options)
        result = _finish(plan, lambda: run_scoring(study, plan, Workers(progress=progress)), out, given, [])
    print_table(result.tables["readings"], console, f"How {study.table.name} was read")
    show_notes(result.notes["data"])
    _show_result(result, out)


def split(data: Path, formula: str, out: Path, given: Given) -> None:
    from sitefold.report.page import split_files

    check_output(out, ["assignments.csv", "report.html"], [data])
    with working():
        analysis = _prepare(data, formula, given)
        show_analysis(analysis)
    audit, design, study = analysis.audit, analysis.design, analysis.study
    contents: dict[str, Content] = {
        "folds.csv": csv_writer(audit.folds),
        "assignments.csv": csv_writer(assignments(analysis)),
        "extrapolation.csv": csv_writer(audit.extrapolation),
        "plan.toml": plan_bytes(analysis.plan, out),
    }
    page = split_files(audit, design.description, [*study.notes, *design.notes], study_facts(study))
    write_folder(out, contents | page, inputs=[data])
    show(design.description)
    shown = audit.folds.iloc[:_MOST_FOLDS_SHOWN, :5].dropna(axis=1, how="all")
    print_table(shown, console, f"{len(shown)} of {len(audit.folds):,} folds")
    show(f"Folds: {out / 'assignments.csv'}", f"Audit: {out / 'report.html'}")


def fit(data: Path, formula: str, out: Path, given: Given) -> None:
    with working() as progress:
        analysis = _prepare(data, formula, given)
        show_analysis(analysis, audited=False)
        record_plan(analysis.plan, out, [], names=())
        model = run_fit(analysis, Workers(**stated(given, group.WORKERS), progress=progress))
    tables = {f"tables/{name}.csv": csv_writer(table) for name, table in model.tables.items() if len(table)}
    write_folder(out, {**model.files(), **tables, "plan.toml": plan_bytes(analysis.plan, out)}, inputs=[data])
    for name in ("coefficients", "parameters", "optimism"):
        if name in model.tables and len(table := model.tables[name]):
            print_table(
                table.drop(columns=["definition", "model"], errors="ignore"), console, name.capitalize()
            )
    show_notes([*(f"Chosen: {name} = {value}" for name, value in model.settings.items()), *model.notes])
    show(f"{model.name}, fitted to {model.n:,} of {len(analysis.study.table):,} rows: {out / 'model.json'}")


def _study(data: Path, outcome: str | tuple[str, str], given: Given) -> Study:
    roles = stated(given, *_STUDY)
    pairs = [pair.partition("=") for pair in roles.get("available", [])]
    if not all(name and column for name, _, column in pairs):
        raise InputError("--available takes PREDICTOR=TIMECOL, such as --available lactate=lab_time.")
    roles["available"] = {name: column for name, _, column in pairs}
    return Study(data, outcome=outcome, **roles)


def _prepare(data: Path, formula: str, given: Given) -> Analysis:
    outcome, _ = split_formula(formula)
    if outcome is None:
        raise InputError(f"The formula {formula!r} names no outcome. Write it as 'outcome ~ predictors'.")
    return prepare(_study(data, outcome, given), formula, **stated(given, *_ANALYSIS))


def _finish(
    plan: Plan, work: Callable[[], Findings], out: Path, given: Given, inputs: list[Path]
) -> Findings:
    figures = given["figures"] or []
    check_formats(figures)
    return api.finish(plan, work, out, inputs=inputs, figures=figures)


def _show_result(result: Findings, out: Path) -> None:
    print_summary(result, console)
    show(f"Report: {out / 'report.html'}")
