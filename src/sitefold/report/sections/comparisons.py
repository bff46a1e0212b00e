"""Results side by side: models, targets, the bootstrap, and local updating."""

import math
from collections.abc import Callable, Iterator

from sitefold.errors import counted, listed
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Heading, Paragraph, PrintedTable
from sitefold.report.headline import better_model
from sitefold.report.view import TARGETS, UPDATES, View, records
from sitefold.report.wording import UNDEFINED, Estimate, capital, in_sentence, number, p_value, span

_MOST_RIVALS = 4
Charts = Callable[..., list[Block]]


def blocks(view: View, charts: Charts) -> Iterator[Block]:
    if len(view.models) > 1:
        yield Heading("Models")
        yield model_table(view)
        yield from charts("comparison") if len(view.models) > 2 else ()
        yield _difference_table(view)
        yield _benefit_table(view)
        yield _site_table(view)
        if view.plan.oversample:
            yield Heading("What oversampling does")
            yield Paragraph(" ".join(oversampling_words(view)))
        yield from charts("calibration_by_model")
    if len(view.whole("targets")):
        yield Heading("Targets")
        yield Paragraph(
            "Each target asks its own question and tests its own rows, so the answers need not agree. Report the one "
            "that matches how the model will be used."
            + " A random split answers none of them, and is here to show what it would have claimed."
            * view.plan.compare_random
        )
        yield from charts("targets")
        yield target_table(view)
    if len(view.whole("optimism")):
        yield Heading("Optimism")
        yield _optimism_table(view)
    if len(view.whole("local_updates")):
        yield Heading("Local updating")
        yield from charts("local_updates")
        yield _update_table(view)


def model_table(view: View) -> PrintedTable:
    metrics = view.compared_metrics
    ranking = view.within_site_metrics
    rows: list[list[Cell]] = [
        [
            model,
            *(view.estimate(metric.name, model=model) for metric in metrics),
            *(view.estimate(name, "within_site", model) for name in ranking),
        ]
        for model in view.models
    ]
    header = [
        "Model",
        *(metric.label for metric in metrics),
        *(f"{view.metrics[name].label} within sites" for name in ranking),
    ]
    note = "All were tested on the same rows. Judge them by the paired differences, not by whether intervals overlap."
    if view.fitted and not view.plan.choose_best:
        note += " The score of a model picked from this table is flattered; --choose-best validates the choice too."
    return PrintedTable("Each model over all tested rows", header, rows, note)


def _difference_table(view: View) -> PrintedTable:
    rows: list[list[Cell]] = []
    shown = [metric.name for metric in view.compared_metrics]
    for row in records(view.whole("comparison")):
        if row["metric"] in shown:
            metric, difference = view.metrics[row["metric"]], view.difference(row)
            better = better_model(view, row) or capital(row["note"]) or "Not clear"
            label = (
                metric.label
                + ", within sites" * (row["scope"] == "within_site")
                + " (primary)" * (metric is view.primary)
            )
            first = metric is view.primary and row["scope"] == "overall"
            rows.append([row["model"] * first, label, difference, p_value(row["p_value"]), better])
    header = ["Model", "Measure", f"Difference ({view.level} CI)", "p", "Better"]
    note = "The primary metric decides. The p-values are not adjusted for their number."
    return PrintedTable(f"Each model less {view.model}", header, rows, note, (0, 1, 4))


def _benefit_table(view: View) -> PrintedTable:
    rows: list[list[Cell]] = [
        [
            row["model"],
            f"{100 * row['threshold']:.4g}%",
            Estimate.of((100 * row[name] for name in ("difference", "lower", "upper")), 2),
            p_value(row["p_value"]),
        ]
        for row in records(view.whole("comparison"))
        if (row["metric"], row["scope"]) == ("net_benefit", "overall")
    ]
    header = ["Model", "Threshold", f"Difference ({view.level} CI)", "p"]
    return PrintedTable(f"Net benefit per 100 patients, less that of {view.model}", header, rows[:MOST_ROWS])


def _site_table(view: View) -> PrintedTable:
    found: dict[str, dict[str, Cell]] = {}
    for row in records(view.whole("site_comparison")):
        if row["metric"] == view.primary.name:
            found.setdefault(row["site"], {})[row["model"]] = view.difference(row)
    rivals = view.models[1 : _MOST_RIVALS + 1]
    rows = [[site, *(cells.get(name, UNDEFINED) for name in rivals)] for site, cells in found.items()]
    return PrintedTable(
        f"{view.primary.label} at each site, less that of {view.model}",
        ["Site", *rivals],
        rows[:MOST_ROWS],
        "With many sites, some intervals leave out 0 by chance.",
        file="tables/site_comparison.csv",
        left_off=len(rows[MOST_ROWS:]),
    )


def oversampling_words(view: View) -> Iterator[str]:
    for name, facts in view.facts.models.items():
        if plain := facts.oversamples:
            changes = [
                f"the {in_sentence(view.metrics[metric].label)} from {view.estimate(metric, model=plain).point} to "
                f"{view.estimate(metric, model=name).point}"
                for metric in ("oe", "log_loss", "auc")
            ]
            yield f"For {plain}, oversampling moved {changes[0]} (ideally 1), {changes[1]}, and {changes[2]}."
    yield "Only training rows were copied, so the test rows have their natural share of events."


def target_table(view: View) -> PrintedTable:
    metrics, found = view.compared_metrics, {}
    for row in records(view.whole("targets")):
        found[row["target"], row["metric"], row["scope"]] = row
    columns = [(metric.label, metric.name, "overall") for metric in metrics]
    columns += [
        (f"{view.metrics[name].label} within sites", name, "within_site") for name in view.within_site_metrics
    ]
    rows: list[list[Cell]] = [
        [
            TARGETS[target][1],
            *(view.read(name, found.get((target, name, scope), {})) for _, name, scope in columns),
        ]
        for target in dict.fromkeys(key[0] for key in found)
    ]
    return PrintedTable(
        f"Performance of {view.model} under each target", ["Target", *(column[0] for column in columns)], rows
    )


def _optimism_table(view: View) -> PrintedTable:
    table, several = records(view.whole("optimism")), len(view.models) > 1
    rows: list[list[Cell]] = [
        [
            *[row["model"]] * several,
            view.metrics[row["metric"]].label,
            *(number(row[name], view.places[row["metric"]]) for name in ("apparent", "optimism")),
            view.read(row["metric"], row),
            view.estimate(row["metric"], model=row["model"]),
        ]
        for row in table
    ]
    header = [*["Model"] * several, "Measure", "Apparent", "Optimism", "Corrected", "Cross-validated"]
    note = (
        f"The whole procedure was repeated on {counted(view.plan.bootstrap or 0, 'resample')} of the "
        f"{table[0]['unit']}s. Optimism is how much better a refit does on its own resample than on the original rows."
    )
    if unseen := list(dict.fromkeys(row["model"] for row in table if row.get("method") == "out-of-bag")):
        note += (
            f" That would flatter {listed(unseen)}, which can learn rows by heart. Its corrected value is the "
            f"mean over the {table[0]['unit']}s that were not drawn, which is a little pessimistic."
        )
    if (fewest := min(row["resamples"] for row in table)) < (view.plan.bootstrap or 0):
        note += f" Some measures were defined in as few as {fewest:,} of them."
    return PrintedTable("Performance corrected by the bootstrap", header, rows, note, range(1 + several))


def _update_table(view: View) -> PrintedTable:
    found = {
        (r["method"], r["patients"], r["metric"], r["scope"]): r for r in records(view.whole("local_updates"))
    }
    shift = view.key.shift
    rows: list[list[Cell]] = []
    for method, patients in sorted(
        {key[:2] for key in found}, key=lambda key: (list(UPDATES).index(key[0]), key[1])
    ):
        site = found.get((method, patients, shift, "within_site"), {})
        next_site = span(site.get("pi_lower", math.nan), site.get("pi_upper", math.nan), view.places[shift])
        overall = [
            view.read(name, found[method, patients, name, "overall"]) for name in (view.primary.name, "slope")
        ]
        rows.append([UPDATES[method], number(patients, 0), *overall, next_site or UNDEFINED])
    header = [
        "Update",
        "Local patients",
        view.primary.label,
        "Calibration slope",
        f"{view.metrics[shift].label} at one site",
    ]
    note = "Every line is scored on the same rows, which no update used. The last column is a prediction interval."
    return PrintedTable("Performance after updating", header, rows, note)
