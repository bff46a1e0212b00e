"""The findings in words: three answers, what the comparisons show, and reasons for care.

A verdict rests on an interval, never on an estimate alone. An interval that is wide gives "uncertain".
"""

from collections.abc import Iterator
from typing import Any

from sitefold.errors import listed
from sitefold.report.blocks import Answer
from sitefold.report.view import UPDATES, View, records
from sitefold.report.wording import Estimate, in_sentence, number, percent, span

# An interval inside the close bounds rules out a gross error; an estimate inside the slight ones is a slight error.
# Those of the mean error are shares of the RMSE.
_CLOSE = {"oe": (0.8, 1.25), "slope": (0.7, 1.3), "citl": (-0.25, 0.25)}
_SLIGHT = {"oe": (0.95, 1.05), "slope": (0.9, 1.1), "citl": (-0.05, 0.05)}
_CHANCE = {"auc": 0.5, "slope": 0.0}
_NO_VALUE = "These data cannot say"


def answers(view: View) -> list[Answer]:
    return [_ranking(view), _calibration(view), _next_site(view)]


def stated(view: View, estimate: Estimate) -> str:
    """An estimate in a sentence, with what its interval is."""
    if not estimate.defined:
        return "undefined"
    return f"{estimate.point} ({view.level} CI {estimate.interval})" if estimate.interval else estimate.point


def _answer(
    view: View, question: str, verdict: str, tone: str, text: str, measure: str, of: Estimate
) -> Answer:
    interval = f"{view.level} CI {of.interval}" if of.interval else ""
    return Answer(question, verdict, tone, text, measure, of.point, interval)


def _undefined(view: View, question: str, metric: str, scope: str) -> Answer:
    why = view.row(metric, scope).get("note") or "too little data"
    return Answer(
        question, _NO_VALUE, "unsure", f"The {in_sentence(view.metrics[metric].label)} is undefined: {why}."
    )


def _ranking(view: View) -> Answer:
    scope = "within_site" if view.has_sites else "overall"
    question = "Does it rank patients" + (" within a site?" if view.has_sites else "?")
    metric, chance = view.key.ranking, _CHANCE[view.key.ranking]
    found = view.estimate(metric, scope)
    if not found.defined:
        return _undefined(view, question, metric, scope)
    if found.lower > chance:
        verdict, tone = (
            ("Only just better than chance", "unsure")
            if metric == "auc" and found.value < 0.6
            else ("Better than chance", "fine")
        )
    elif found.upper < chance:
        verdict, tone = "Worse than chance", "poor"
    elif metric == "auc" and found.value in (0, 1):
        verdict, tone = f"{'Perfectly' if found.value else 'Backwards'}, in these data", "unsure"
    else:
        verdict, tone = "Not shown to beat chance", "unsure"
    text = _RANKING_WORDS[metric](view, "two patients" + " at the same site" * view.has_sites, found)
    label = view.metrics[metric].label
    measure = f"Within-site {in_sentence(label)}" if view.has_sites else label
    return _answer(view, question, verdict, tone, text, measure, found)


def _auc_words(view: View, two: str, found: Estimate) -> str:
    text = (
        f"Of {two}, one with the event and one without, the first gets the higher risk {percent(found.value)} "
        "of the time. Chance would give 50%."
    )
    if view.has_sites and (overall := view.estimate("auc")).defined:
        text += f" Across all rows the AUC is {overall.point}, but that mixes in differences between sites."
    return text


def _slope_words(view: View, two: str, found: Estimate) -> str:
    return (
        f"When the predictions for {two} differ by 1, their outcomes differ by {found.point} on average. "
        "Chance would give 0, and the ideal is 1."
    )


def _ratio_words(view: View, shift: Estimate) -> str:
    text, citl = (
        f"For every 100 events predicted, {number(100 * shift.value, 0)} occurred.",
        view.estimate("citl"),
    )
    return text + f" Calibration-in-the-large is {citl}, ideally 0." * citl.defined


def _mean_error_words(view: View, shift: Estimate) -> str:
    side = "above" if shift.value > 0 else "below"
    return f"Outcomes were on average {number(abs(shift.value), shift.places)} {side} their predictions."


_RANKING_WORDS = {"auc": _auc_words, "slope": _slope_words}
_SHIFT_WORDS = {"oe": _ratio_words, "citl": _mean_error_words}
_NEXT_SITE_WORDS = {
    "oe": "For every 100 events predicted, a site could see {low} to {high}.",
    "citl": "A site's outcomes could lie this far below or above its predictions, on average.",
}


def _shift(view: View) -> tuple[str, float, tuple[float, ...], tuple[float, ...]]:
    """The metric of average error, its ideal, and the bounds of a close and of a slight error."""
    metric, unit = view.key.shift, view.estimate(view.key.unit).value if view.key.unit else 1.0
    close, slight = (tuple(bound * unit for bound in bounds[metric]) for bounds in (_CLOSE, _SLIGHT))
    return metric, float(view.metrics[metric].ideal or 0), close, slight


def _calibration(view: View) -> Answer:
    question = f"Are its {view.words.prediction}s right on average?"
    metric, ideal, close, slight = _shift(view)
    shift, slope = view.estimate(metric), view.estimate("slope")
    if not shift.defined:
        return _undefined(view, question, metric, "overall")
    faults = []
    if shift.excludes(ideal) and not slight[0] <= shift.value <= slight[1]:
        faults.append("too low" if shift.value > ideal else "too high")
    if slope.excludes(1) and not _SLIGHT["slope"][0] <= slope.value <= _SLIGHT["slope"][1]:
        faults.append(
            "reversed" if slope.upper < 0 else "too extreme" if slope.value < 1 else "too narrow in range"
        )
    if faults:
        verdict, tone = f"No: {listed(faults)}", "poor"
    elif shift.within(*close) and not shift.excludes(ideal) and not slope.within(*_CLOSE["slope"]):
        verdict, tone = "In total, yes; slope uncertain", "unsure"
    elif not (shift.within(*close) and slope.within(*_CLOSE["slope"])):
        verdict, tone = "Uncertain: wide intervals" if shift.interval else "Uncertain", "unsure"
    else:
        verdict, tone = (
            "Nearly" if shift.excludes(ideal) or slope.excludes(1) else "Yes, it is calibrated",
            "fine",
        )

    text = _SHIFT_WORDS[metric](view, shift)
    if slope.defined:
        text += f" The slope is {slope}, ideally 1; less would mean predictions that are too extreme."
    return _answer(view, question, verdict, tone, text, view.metrics[metric].label, shift)


def _next_site(view: View) -> Answer:
    question = (
        "How far off can the next site be?"
        if view.new_sites or not view.has_sites
        else "How far off can one site be?"
    )
    if not view.has_sites:
        why = "No site was declared" if view.facts.sites is None else "Only one site was tested"
        return Answer(question, _NO_VALUE, "unsure", f"{why}, so these results may not hold anywhere else.")
    metric, _, close, _ = _shift(view)
    next_site = view.next_site(metric)
    if not next_site.interval:
        why = view.row(metric, "within_site").get("note") or "too little data"
        return Answer(question, _NO_VALUE, "unsure", f"There is no range for a site: {why}.")
    if next_site.within(*close):
        verdict, tone = "Not far", "fine"
    elif view.sites_differ(metric):
        verdict, tone = "Possibly far: sites differ", "unsure"
    else:
        verdict, tone = "Uncertain: the range is wide", "unsure"
    text = _NEXT_SITE_WORDS[metric].format(
        low=number(100 * next_site.lower, 0), high=number(100 * next_site.upper, 0)
    )
    others = [
        f"{'slope' if name == 'slope' else in_sentence(view.metrics[name].label)} {view.next_site(name).interval}"
        for name in (view.key.accuracy, "slope")
        if view.next_site(name).interval
    ]
    if others:
        text += f" It could have {listed(others)}."
    if correct := [row for row in records(view.table("correct_marginal")) if row["metric"] == metric]:
        limits = span(correct[0]["pi_lower"], correct[0]["pi_upper"], next_site.places)
        text += f" With sites this different, even a correct model would show O:E {limits}." * bool(limits)
    label = view.metrics[metric].label
    return Answer(
        question,
        verdict,
        tone,
        text,
        f"{label} at one site",
        next_site.interval,
        f"{view.level} prediction interval",
    )


def primary_words(view: View) -> str:
    """The primary metric, and whether the model beats giving everyone the same prediction."""
    primary, skill = view.primary, view.estimate(view.skill.name)
    words = (
        f"The primary metric, {in_sentence(primary.label)}, is {stated(view, view.estimate(primary.name))}"
    )
    if (baseline := view.own.baseline.get(primary.name)) is not None:
        words += f", against {number(baseline, view.places[primary.name])} for {baseline_words(view)}"
    if not skill.defined:
        return f"{words}."
    than = "that" if baseline is not None else baseline_words(view)
    how = (
        "better than"
        if skill.lower > 0
        else "worse than"
        if skill.upper < 0
        else "not clearly different from"
    )
    return f"{words}. In squared error the model is {how} {than}: {view.skill.label} {skill}."


def baseline_words(view: View) -> str:
    if view.fitted:
        return f"predicting the training rows' {view.words.baseline} for everyone"
    return "the given baseline" if view.plan.baseline else "predicting the observed mean for everyone"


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
    primary, label, shift = view.primary, in_sentence(view.primary.label), view.metrics[_shift(view)[0]]
    rows = {
        (row["model"], row["metric"]): row
        for row in records(view.whole("comparison"))
        if row["scope"] == "overall"
    }
    for model in rivals:
        row = rows[model, primary.name]
        if not (difference := view.difference(row)).defined:
            continue
        reference = row["reference"]
        ahead, behind = sorted(
            (reference, model),
            key=lambda name: primary.badness(view.estimate(primary.name, model=name).value),
        )
        if better_model(view, row):
            words = f"The model {ahead} does better than {behind}"
        elif round(difference.value, difference.places):
            words = f"The model {ahead} is ahead of {behind}, but not clearly"
        else:
            words = f"The models {ahead} and {behind} score alike"
        if difference.value < 0:
            difference = Estimate(-difference.value, -difference.upper, -difference.lower, difference.places)
        scores = (view.estimate(primary.name, model=name).point for name in (ahead, behind))
        words += f": {label} {' against '.join(scores)}, a difference of {stated(view, difference)}."
        if shift is not primary and (calibrated := better_model(view, rows[model, shift.name])):
            other = reference if calibrated == model else model
            good, bad = (view.estimate(shift.name, model=name).point for name in (calibrated, other))
            words += f" On average {calibrated} is the better calibrated: "
            words += f"{in_sentence(shift.label)} {good} against {bad}."
        yield words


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
    yield f"A random split of the rows would have reported {listed(pairs)}, over all rows."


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
    rivals = view.models[1:]
    if brief:
        rivals = sorted(
            rivals, key=lambda name: view.primary.badness(view.estimate(view.primary.name, model=name).value)
        )[:1]
    return [
        *comparison_words(view, rivals),
        *random_split_words(view),
        *optimism_words(view),
        *updating_words(view),
    ]
