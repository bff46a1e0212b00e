"""The final model: its estimates, its settings, and the checks of its assumptions."""

from collections.abc import Callable, Iterator

import pandas as pd

from sitefold.errors import counted, listed
from sitefold.outcomes.methods import Penalised, Unpenalised
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Code, Heading, NoteList, Paragraph, PrintedTable
from sitefold.report.sections import effects, equation, follow_up, importance, ratios, stability
from sitefold.report.view import UPDATES, View, records
from sitefold.report.wording import Estimate, abridged, number, p_equals, p_value, percent, significant

_ASSUMPTIONS = {
    "cluster_size": ("A {cluster}'s effect is unrelated to its size", "its size", "--add-size"),
    "cluster_means": (
        "A {cluster}'s effect is unrelated to its predictors",
        "its mean predictors",
        "--add-means",
    ),
}
_DOUBTFUL = 0.05


def method_words(view: View, name: str) -> str:
    """What kind of model a name stands for, to follow 'The model was'."""
    facts, plan = view.facts.models[name], view.plan
    variants = view.models[-2:] * plan.retraining
    if name in variants:
        return f"the same model {'built once' if name == variants[0] else 'on a sliding window'}"
    if facts.method == "best":
        rivals = [each for each in view.models[1:] if each not in variants]
        return f"the best of {listed(rivals, most=12)}, chosen on inner folds"
    if facts.method in ("existing", "recalibrated"):
        own, _, how = (name, "", "") if facts.existing else name.rpartition("+")
        return f"the existing model {own}" + f" with a new {UPDATES.get(how, '').lower()}" * bool(how)
    words = f"the estimator {facts.oversamples or name}"
    if method := view.kind.methods.get(facts.method):
        cluster = (*facts.groups, str(plan.cluster))[0]
        own = effects.effects_words(facts, cluster) if "{effects}" in method.words else ""
        words = method.words.format(cluster=cluster, effects=own)
        if facts.groups and isinstance(method, Penalised):
            frailty = f"a gamma frailty for each {cluster}" * (facts.horizon is not None)
            words += f", and {frailty or effects.effects_words(facts, cluster)}"
        words += ", for each cause" * bool(view.facts.competing_events)
        if plan.select and isinstance(method, Unpenalised):
            rule = f"the {plan.select.upper()}" if plan.select in ("aic", "bic") else f"p < {plan.select}"
            words += f", with backward selection by {rule}"
        if plan.shrink and isinstance(method, Unpenalised | Penalised):
            words += ", shrunk by its calibration slope on inner folds"
    return words + ", trained with the rarer outcome oversampled" * bool(facts.oversamples)


def formulas(view: View) -> list[str]:
    """As they were asked for, before any selection."""
    plan = view.plan
    shared = [plan.formula] if isinstance(plan.formula, str) else list(plan.formula or ())
    return [*shared, *(f"{name}: {each.get('formula')}" for name, each in plan.candidates.items())]


def blocks(view: View, charts: Callable[..., list[Block]]) -> Iterator[Block]:
    model, settings = view.results.model, view.own.settings
    if view.own.existing:
        yield Paragraph(f"The final model is {method_words(view, view.model)}, as it stands.")
        yield _settings(view)
        return
    chosen = f" Its settings were {listed(f'{name} = {value}' for name, value in settings.items())}." * bool(
        settings
    )
    yield Paragraph(
        f"The final model is {method_words(view, view.model)}. It was fitted to "
        f"{counted(view.facts.rows_at('final'), 'row')} by the same procedure as in each fold, so the "
        f"validation describes that procedure.{chosen} To use it: sitefold predict model.json NEW_DATA --out FILE."
    )
    yield Code("\n".join(map(abridged, [*formulas(view), *view.plan.estimators.values()])))
    yield ratios.table(view)
    yield from charts("effects")
    yield _coefficients(view)
    yield follow_up.competing_coefficients(view)
    yield effects.parameters(view)
    yield from effects.heterogeneity(view, charts("site_coefficients"))
    if model is not None and model.equation is not None:
        yield from equation.blocks(model, model.equation)
        for each in model.adaptations:
            yield Paragraph(f"Its predictions are then recalibrated, on the scale of LP: {each.change}.")
    elif model is not None:
        yield Paragraph("This model has no equation to print. It is saved in model.skops, beside model.json.")
    if len(facts := view.whole("site_facts")):
        note = "Derived once, without outcomes. New data must have these columns."
        yield PrintedTable.of("Site-level predictors", facts, note, "tables/site_facts.csv")
    yield effects.site_effects(view)
    yield from importance.blocks(view, charts("importance"))
    yield from stability.blocks(view, charts("instability"))
    yield from _assumptions(view)
    yield from follow_up.proportional_hazards(view, charts("effects_over_time"))
    yield _settings(view)
    yield NoteList(view.notes("fits"), "Notes on the fits")


def _estimate(row: dict[str, float]) -> Estimate:
    return effects.sized(row["estimate"], row["lower"], row["upper"])


def _coefficients(view: View) -> PrintedTable:
    table = view.table("coefficients")
    rows: list[list[Cell]] = [
        [row["term"], _estimate(row), significant(row["se"], 2)] for row in records(table.head(MOST_ROWS))
    ]
    note = f"Coefficients are {view.words.coefficients}, with 95% confidence intervals where the method gives them."
    if "model_se" in table and not table["se"].equals(table["model_se"]):
        note += " They are cluster-robust, so they allow for rows of one site or patient being alike."
    note += " They are sandwich intervals, which allow for the sampling weights." * bool(
        view.plan.study.weights
    )
    if view.own.loglik is not None and not view.plan.study.weights:
        note += f" {'Mean log' if view.own.imputations else 'Log'}-likelihood {number(view.own.loglik)}."
    header = ["Term", "Coefficient", "Standard error"]
    if "unshrunk_estimate" in table and table["unshrunk_estimate"].notna().any():
        header[2] = "Before shrinkage"
        for cells, row in zip(rows, records(table), strict=False):
            cells[2] = _estimate({name: row[f"unshrunk_{name}"] for name in ("estimate", "lower", "upper")})
    if len(table) and view.plan.select:
        note += " The intervals take no account of the selection, and so are too narrow."
    if "fmi" in table and table["fmi"].notna().any():
        header.append("Missing information")
        for cells, row in zip(rows, records(table), strict=False):
            cells.append(percent(row["fmi"]))
        note += f" They pool {view.own.imputations} imputations, by Rubin's rules."
    if len(marginal := view.table("marginal_coefficients")):
        header.append("Marginal coefficient")
        for cells, row in zip(rows, records(marginal), strict=False):
            cells.append(_estimate(row))
        note += (
            f" The first hold within a {view.levels[0]}; the marginal ones approximate the average over all."
        )
    return PrintedTable(
        "Coefficients of the final model",
        header,
        rows,
        note,
        file="tables/coefficients.csv",
        left_off=len(table) - len(rows),
    )


def doubtful_assumptions(view: View) -> list[str]:
    cluster = view.levels[0]
    return [
        f"A {cluster}'s effect seems related to {_ASSUMPTIONS[row['test']][1]} (p {p_equals(row['p_value'])}), "
        f"which can bias predictions for a new {cluster}. The remedy is {_ASSUMPTIONS[row['test']][2]}."
        for row in records(view.table("assumptions"))
        if row["p_value"] < _DOUBTFUL
    ]


def _assumptions(view: View) -> Iterator[Block]:
    rows = []
    for row in records(view.table("assumptions")):
        assumption, _, remedy = _ASSUMPTIONS[row["test"]]
        finding = f"In doubt: rerun with {remedy}" if row["p_value"] < _DOUBTFUL else "No evidence against it"
        rows.append(
            [assumption.format(cluster=view.levels[0]), p_value(row["p_value"]), row["note"] or finding]
        )
    if rows:
        yield Heading("Assumptions")
        note = "Score tests of the final model. With few clusters they miss all but gross departures."
        yield PrintedTable(
            "Checks of the model's two assumptions", ["Assumption", "p", "Finding"], rows, note, (0, 2)
        )


def _settings(view: View) -> PrintedTable:
    table, rows = view.whole("settings"), []
    for (model, setting), part in table.groupby(["model", "setting"], sort=False) if len(table) else ():
        counts, numbers = part["value"].value_counts(), pd.to_numeric(part["value"], errors="coerce")
        chosen = "; ".join(f"{value} ({count:,})" for value, count in counts.items())
        if len(counts) > 6 and numbers.notna().all():
            chosen = f"from {numbers.min():.3g} to {numbers.max():.3g}"
        final = view.facts.models[str(model)].settings.get(str(setting), "")
        rows.append([str(model), str(setting), chosen, final])
    note = "Each fold learnt these from its own training rows. tables/settings.csv lists every fold."
    header = ["Model", "Setting", "Chosen (number of folds)", "Final model"]
    return PrintedTable("Settings chosen", header, rows, note, (0, 1, 2, 3))
