"""The findings in words: the primary metric, and what the comparisons show."""

from collections.abc import Iterator
from typing import Any

from sitefold.errors import listed
from sitefold.report.sections.alerts import alert_words
from sitefold.report.sections.external import expected_words
from sitefold.report.sections.periods import drift_words, retraining_words
from sitefold.report.sections.subgroups import subgroup_words
from sitefold.report.view import UPDATES, View, records
from sitefold.report.wording import Estimate, in_sentence, number


def stated(view: View, estimate: Estimate) -> str:
    """An estimate in a sentence, with what its interval is."""
    if not estimate.defined:
        return "undefined"
    return f"{estimate.point} ({view.level} CI {estimate.interval})" if estimate.interval else estimate.point


def primary_words(view: View) -> str:
    """The primary metric, and whether the model beats giving everyone the same prediction."""
    primary, skill = view.primary, view.estimate(view.skill.name)
    figure = f"{in_sentence(primary.label)} {stated(view, view.estimate(primary.name))}"
    if (baseline := view.own.baseline.get(primary.name)) is not None:
        figure += f" against {number(baseline, view.places[primary.name])}"
    if not skill.defined:
        return f"The model has {figure}{f' for {baseline_words(view)}' * (baseline is not None)}."
    how = (
        "more accurate"
        if skill.lower > 0
        else "less accurate"
        if skill.upper < 0
        else "not clearly more accurate"
    )
    also = f", and {view.skill.label} {skill}" * (primary is not view.skill)
    return f"The model is {how} than {baseline_words(view)}: {figure}{also}."


def baseline_words(view: View) -> str:
    if view.facts.skill_against == "development":
        return f"giving everyone the development data's average {view.words.baseline}".removesuffix(" mean")
    if view.fitted or view.facts.skill_against:
        return f"giving everyone the average {view.words.baseline}".removesuffix(" mean")
    return "the given baseline" if view.plan.baseline else "giving everyone the observed average"


def better_model(view: View, row: dict[Any, Any]) -> str | None:
    """Which model in a row of the comparison is clearly the better, if either is.

    A clear difference in calibration says nothing of which is nearer the ideal, unless the other clearly misses it.
    """
    metric = view.metrics[row["metric"]]
    found = {
        name: view.estimate(metric.name, row["scope"], name) for name in (row["model"], row["reference"])
    }
    if not view.difference(row).excludes(0):
        return None
    if metric.ideal is None:
        return str(
            row["model"] if (row["difference"] > 0) == (metric.direction == "higher") else row["reference"]
        )
    better, worse = sorted(found, key=lambda name: metric.badness(found[name].value))
    return (
        str(better)
        if found[worse].excludes(metric.ideal) and not found[better].excludes(metric.ideal)
        else None
    )


def comparison_words(view: View, rivals: list[str]) -> Iterator[str]:
    """Each other model against the first: on the primary metric, and on average error if that clearly differs."""
    primary, label, shift = view.primary, in_sentence(view.primary.label), view.metrics[view.key.shift]
    rows = {
        (row["model"], row["metric"]): row
        for row in records(view.whole("comparison"))
        if row["scope"] == "overall"
    }
    for model in rivals:
        row = rows.get((model, primary.name))
        if row is None or not (difference := view.difference(row)).defined:
            continue
        reference = row["reference"]
        ahead, behind = sorted(
            (reference, model),
            key=lambda name: primary.badness(view.estimate(primary.name, model=name).value),
        )
        if difference.value < 0:
            difference = Estimate(-difference.value, -difference.upper, -difference.lower, difference.places)
        if better_model(view, row):
            scores = (
                number(view.estimate(primary.name, model=name).value, difference.places)
                for name in (ahead, behind)
            )
            words = f"The model {ahead} does better than {behind}: {label} {' against '.join(scores)}, a difference of "
        else:
            words = f"Neither {reference} nor {model} is clearly the better model: their {label} differs by "
        words += f"{stated(view, difference)}."
        if shift is not primary and (
            calibrated := (model, shift.name) in rows and better_model(view, rows[model, shift.name])
        ):
            other = reference if calibrated == model else model
            good, bad = (view.estimate(shift.name, model=name).point for name in (calibrated, other))
            words += f" On average {calibrated} is the better calibrated: "
            words += f"{in_sentence(shift.label)} {good} against {bad}."
        yield words


def keep_or_replace_words(view: View) -> Iterator[str]:
    """For each existing model that was recalibrated too."""
    label = in_sentence(view.primary.label)
    for name, facts in view.facts.models.items():
        if facts.existing and f"{name}+slope" in view.models:
            kept, shifted, tilted = (
                view.estimate(view.primary.name, model=name + how).point
                for how in ("", "+intercept", "+slope")
            )
            yield (
                f"The model {name} has {label} {kept} as it stands, {shifted} with a new intercept, and {tilted} "
                "with a new slope too."
            )


def random_split_words(view: View) -> Iterator[str]:
    rows = {
        (row["metric"], row["scope"]): row
        for row in records(view.whole("targets"))
        if row["target"] == "random"
    }
    if not rows or view.target == "random":
        return
    names = dict.fromkeys([view.primary.name, view.key.explained])
    pairs = [
        f"{in_sentence(view.metrics[name].label)} {view.read(name, rows[name, 'overall']).point} in place of "
        f"{view.estimate(name).point}"
        for name in names
    ]
    yield f"A random split would have reported {listed(pairs)}, over the same rows."


def optimism_words(view: View) -> Iterator[str]:
    for row in records(view.table("optimism")):
        if row["metric"] == view.primary.name:
            corrected = view.read(row["metric"], row)
            yield (
                f"On its own rows the final model has {in_sentence(view.primary.label)} "
                f"{number(row['apparent'], corrected.places)}; corrected by the bootstrap, {stated(view, corrected)}."
            )


def updating_words(view: View) -> Iterator[str]:
    """By the default method, so that the method is not picked by its result."""
    rows = [
        row
        for row in records(view.whole("local_updates"))
        if (row["metric"], row["scope"]) == (view.primary.name, "overall")
    ]
    if rows:
        before, method = view.read(view.primary.name, rows[0]), rows[1]["method"]
        after = [
            f"{view.read(view.primary.name, row).point} with {row['patients']:,}"
            for row in rows
            if row["method"] == method
        ]
        yield (
            f"Updating the {UPDATES[method].lower()} at a new site takes the {in_sentence(view.primary.label)} from "
            f"{before.point} to {listed(after, most=99)} local patients."
        )


def findings_words(view: View, *, brief: bool = False) -> list[str]:
    """What the other analyses found, after the primary metric."""
    return [primary_words(view), *further_words(view, brief=brief)]


def further_words(view: View, *, brief: bool = False) -> list[str]:
    """`brief` compares the first model with its strongest rival only."""
    rivals = view.models[1 : -2 if view.plan.retraining else None]
    if brief:
        rivals = sorted(
            rivals, key=lambda name: view.primary.badness(view.estimate(view.primary.name, model=name).value)
        )[:1]
    return [
        *drift_words(view, quiet=view.fitted),
        *subgroup_words(view),
        *list(alert_words(view))[: 1 if brief else None],
        *retraining_words(view),
        *comparison_words(view, rivals),
        *keep_or_replace_words(view),
        *filter(None, [expected_words(view)]),
        *random_split_words(view),
        *optimism_words(view),
        *updating_words(view),
    ]
