"""Results: the model beside other models, designs, subgroups, periods and updates."""

import math
from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.paper.measuring import subgroup_column
from sitefold.report.paper.phrases import all_of, measure, named, quoted, values_of, with_interval
from sitefold.report.view import TARGETS, UPDATES, View, records
from sitefold.report.wording import capital, number, p_equals, percent
from sitefold.validation.external.case_mix import LINEAR_PREDICTOR, OUTCOME

_MOST_NAMED = 6
_NOTABLE = 0.2  # SDs


def case_mix(view: View) -> Iterator[str]:
    rows = [row for row in records(view.table("case_mix")) if not math.isnan(row.get("difference", math.nan))]
    if not (rows := [row for row in rows if row["variable"] not in (OUTCOME, LINEAR_PREDICTOR)]):
        return
    apart = sorted(
        (row for row in rows if abs(row["difference"]) > _NOTABLE), key=lambda row: -abs(row["difference"])
    )
    names = listed(dict.fromkeys(named(view, row["variable"]) for row in apart))
    yield (
        f"The standardised difference from the development data exceeded {_NOTABLE} for "
        f"{names or 'none of the predictors'}."
    )


def models(view: View) -> Iterator[str]:
    """Recalibrated, retrained and oversampled variants are models like any other."""
    primary, shown = view.primary.name, dict.fromkeys([view.key.explained, view.key.shift])
    differences = {
        row["model"]: row
        for row in records(view.whole("comparison"))
        if (row["metric"], row["scope"]) == (primary, "overall")
    }
    for name in view.models[1:]:
        if not (
            words := values_of(
                view, {each: view.estimate(each, model=name) for each in {primary: None} | shown}
            )
        ):
            continue
        yield f"For {quoted(name)}, {words}."
        if (row := differences.get(name)) and (difference := view.difference(row)).defined:
            verdict = ""
            if view.primary.ideal is None and difference.excludes(0):
                ahead = (difference.value > 0) == (view.primary.direction == "higher")
                verdict = f", in favour of {quoted(name if ahead else row['reference'])}"
            yield (
                f"The difference from {quoted(row['reference'])} in {measure(view, primary)} was "
                f"{with_interval(view, difference)}{verdict}."
            )


def designs(view: View) -> Iterator[str]:
    names = dict.fromkeys([view.primary.name, view.key.explained])
    rows = [
        row for row in records(view.whole("targets")) if row["scope"] == "overall" and row["metric"] in names
    ]
    for target in dict.fromkeys(row["target"] for row in rows if row["target"] != view.target):
        found = {row["metric"]: view.read(row["metric"], row) for row in rows if row["target"] == target}
        if words := values_of(view, found):
            yield f"When performance was instead estimated {TARGETS[target][0]}, {words}."
    for row in records(view.table("optimism")):
        if row["metric"] in names and (corrected := view.read(row["metric"], row)).defined:
            yield (
                f"{capital(measure(view, row['metric']))} was {number(row['apparent'], corrected.places)} in the "
                f"development data, and {with_interval(view, corrected)} after correction by the bootstrap."
            )
    yield from _updating(view)


def _updating(view: View) -> Iterator[str]:
    """Every method is given, so that none is picked by its result."""
    name, ways = view.primary.name, dict[str, dict[int, str]]()
    for row in records(view.whole("local_updates")):
        if (row["metric"], row["scope"]) == (name, "overall"):
            ways.setdefault(row["method"], {})[row["patients"]] = view.read(name, row).point
    for way, found in ways.items():
        if way == "none":
            yield f"Before local updating, {measure(view, name)} was {all_of(found.values())}."
        else:
            yield (
                f"After updating the {UPDATES[way].lower()} on {all_of(found)} local patients, it was "
                f"{all_of(found.values())}{', respectively' * (len(found) > 1)}."
            )


def subgroups(view: View) -> Iterator[str]:
    if not len(table := view.table("subgroups")):
        return
    count = counted(len(table.drop_duplicates(["column", "level"])), "subgroup")
    clear = records(table[table["p_adjusted"] < 1 - view.plan.level].sort_values("p_adjusted", kind="stable"))
    if table["p_adjusted"].isna().all():
        yield "There were too few data to compare the subgroups."
    elif not clear:
        yield (
            f"After correction for multiplicity, there was no clear evidence that performance differed between the "
            f"{count}, which does not show that it was equal."
        )
    # Of two groups, each is the other's rest.
    pairs = set(table.groupby("column")["level"].nunique().loc[lambda counts: counts == 2].index)
    distinct = list(
        {
            (row["column"], row["metric"], row["column"] in pairs or row["level"]): row for row in clear
        }.values()
    )
    for row in distinct[:_MOST_NAMED]:
        values, metric = (row["estimate"], row["estimate"] - row["difference"]), row["metric"]
        if metric in view.metrics:
            what, (own, rest) = measure(view, metric), (number(each, view.places[metric]) for each in values)
        else:
            what, (own, rest) = (
                f"sensitivity at a threshold of {100 * row['threshold']:.4g}%",
                map(percent, values),
            )
        yield (
            f"Where {subgroup_column(view, row['column'])} was {quoted(row['level'])}, {what} was {own}, against "
            f"{rest} in the rest (adjusted p {p_equals(row['p_adjusted'])})."
        )
    if more := len(distinct[_MOST_NAMED:]):
        yield f"We found {counted(more, 'further difference')} between subgroups."


def periods(view: View) -> Iterator[str]:
    tests = records(view.table("drift"))
    for row in (drifts := [row for row in tests if row["drifted"]]):
        before, after = (number(row[side], view.places[row["metric"]]) for side in ("before", "after"))
        yield (
            f"Over time, {measure(view, row['metric'])} {'rose' if row['after'] > row['before'] else 'fell'} from "
            f"{before} to {after} (adjusted p {p_equals(row['p_value'])}), most likely in the period from "
            f"{row['began']}."
        )
    if tests and not drifts:
        count = counted(view.table("periods")["period"].nunique(), "period")
        yield f"There was no clear evidence of a change in performance over the {count}."
