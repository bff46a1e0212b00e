"""The three verdicts in words. `measures.verdicts` has decided them."""

from dataclasses import replace

import pandas as pd

from sitefold.errors import listed
from sitefold.measures.verdicts import Question
from sitefold.report.blocks import Answer
from sitefold.report.cautions import undermining
from sitefold.report.view import View, records
from sitefold.report.wording import Estimate, in_sentence, number, percent, span
from sitefold.results.results import Results

_NO_VALUE = "These data cannot say"
_TONES = {"good": "fine", "uncertain": "unsure", "poor": "poor"}
_WORDS: dict[Question, dict[str, str]] = {
    "ranking": {
        "very_well": "Yes, very well",
        "well": "Yes, moderately well",
        "weakly": "Only weakly",
        "chance": "No better than chance",
        "backwards": "Worse than chance",
        "maybe_well": "Fairly well, but not surely",
        "maybe_weakly": "Better than chance, perhaps weakly",
        "maybe_chance": "Not shown to beat chance",
        "no_interval": "Uncertain: too few data",
    },
    "calibration": {
        "calibrated": "Yes, it is calibrated",
        "nearly": "Nearly: slightly off",
        "too_low": "too low",
        "too_high": "too high",
        "too_extreme": "too extreme",
        "too_narrow": "too narrow in range",
        "reversed": "reversed",
        "bent": "the curve bends",
        "far": "far from the ideal",
        "maybe_too_low": "Uncertain: probably too low",
        "maybe_too_high": "Uncertain: probably too high",
        "off_here": "Uncertain: off here, but sites vary",
        "wide": "Uncertain: wide intervals",
        "no_curve": "Uncertain: there is no curve",
    },
    "next_site": {
        "near": "Not far",
        "sites_differ": "Possibly far: sites differ",
        "all_off": "Far: it is off at every site",
        "wide": "Uncertain: the range is wide",
    },
}


def with_verdicts(results: Results) -> Results:
    """With the table `verdicts`, which names no site or patient."""
    rows = [
        (
            model,
            question,
            view.own.verdicts[question].grade,
            " ".join(filter(None, [f"{each.verdict}.", each.detail, each.text, each.caveat])),
        )
        for model in results.facts.models
        for view in [View(results, model)]
        for question, each in zip(_WORDS, answers(view), strict=True)
    ]
    table = pd.DataFrame(rows, columns=["model", "question", "verdict", "text"])
    shared = results.shared
    if shared is not None and all(own.verdicts for own in shared.facts.models.values()):
        shared = replace(shared, tables={"verdicts": table, **shared.tables})
    return replace(results, tables={"verdicts": table, **results.tables}, shared=shared)


def answers(view: View) -> list[Answer]:
    doubts = undermining(view)
    found = []
    for question, answer in zip(_WORDS, (_ranking(view), _calibration(view), _next_site(view)), strict=True):
        caveat = f"Beware: {'; '.join(doubts[question])}." * bool(doubts[question])
        if (decided := view.own.verdicts.get(question)) is None:
            found.append(
                replace(
                    answer,
                    verdict="Not judged",
                    caveat="For a verdict, run the plan again." * bool(answer.figure),
                )
            )
            continue
        words = listed(_WORDS[question].get(ground, _NO_VALUE) for ground in decided.grounds)
        words = "No: " * (question == "calibration" and decided.grade == "poor") + words
        found.append(replace(answer, verdict=words, tone=_TONES[decided.grade], caveat=caveat))
    return found


def _in_hand(view: View, question: str, text: str, measure: str, metric: str, scope: str) -> Answer:
    found = view.in_hand(metric, scope)
    where = " at these sites" * view.has_sites
    interval = f"{view.level} CI {found.interval}{where}" * bool(found.interval)
    return Answer(question, text, measure, found.point, interval)


def _undefined(view: View, question: str, metric: str, scope: str) -> Answer:
    why = view.row(metric, scope).get("note") or "too little data"
    return Answer(question, f"The {in_sentence(view.metrics[metric].label)} is undefined: {why}.")


def _ranking(view: View) -> Answer:
    scope, metric = "within_site" if view.has_sites else "overall", view.key.ranking
    question = "Does it rank patients" + (" within a site?" if view.has_sites else "?")
    if not (found := view.estimate(metric, scope)).defined:
        return _undefined(view, question, metric, scope)
    text = _RANKING_WORDS[metric](view, "two patients" + " at the same site" * view.has_sites, found)
    if view.has_sites and found.interval:
        text += f" For the mean over all such sites, the interval is {found.interval}."
    label = view.metrics[metric].label
    return _in_hand(
        view, question, text, f"Within-site {in_sentence(label)}" if view.has_sites else label, metric, scope
    )


def _auc_words(view: View, two: str, found: Estimate) -> str:
    return (
        f"Of {two}, one with the event and one without, the first gets the higher risk {percent(found.value)} "
        "of the time. Chance would give 50%."
    )


def _slope_words(view: View, two: str, found: Estimate) -> str:
    text = f"When the predictions for {two} differ by 1, their outcomes differ by {found.point} on average."
    like = getattr(view.own.verdicts.get("ranking"), "as_auc", None)
    return text + (f" They correlate as a C-statistic of {number(like)} would." if like is not None else "")


def _ratio_words(shift: Estimate) -> str:
    return f"For every 100 events predicted, {number(100 * shift.value, 0)} occurred."


def _mean_error_words(shift: Estimate) -> str:
    side = "above" if shift.value > 0 else "below"
    return f"Outcomes were on average {number(abs(shift.value), shift.places)} {side} their predictions."


_RANKING_WORDS = {"auc": _auc_words, "slope": _slope_words}
_SHIFT_WORDS = {"oe": _ratio_words, "citl": _mean_error_words}
_NEXT_SITE_WORDS = {
    "oe": "For every 100 events predicted, a site could see {low} to {high}.",
    "citl": "A site's outcomes could lie this far below or above its predictions, on average.",
}


def _calibration(view: View) -> Answer:
    question, metric = (
        f"Are its {view.words.prediction}s right{' at these sites together' * view.has_sites}?",
        view.key.shift,
    )
    if not (shift := view.estimate(metric)).defined:
        return _undefined(view, question, metric, "overall")
    text = _SHIFT_WORDS[metric](shift)
    if (slope := view.estimate("slope")).defined:
        meaning = "more means predictions that are too alike"
        if slope.value <= 1:
            meaning = "less means predictions that are too extreme"
        text += f" The slope is {slope.point}, ideally 1; {meaning}."
    if not view.estimate("ici").defined:
        return _in_hand(view, question, text, view.metrics[metric].label, metric, "overall")
    return _in_hand(view, question, text, "Mean gap of the calibration curve (ICI)", "ici", "overall")


def _next_site(view: View) -> Answer:
    question = f"How far off can {'the next' if view.new_sites or not view.has_sites else 'one'} site be?"
    if not view.has_sites:
        why = "No site was declared" if view.facts.sites is None else "Only one site was tested"
        return Answer(question, f"{why}, so these results may not hold anywhere else.")
    metric = view.key.shift
    if not (next_site := view.next_site(metric)).interval:
        why = view.row(metric, "within_site").get("note") or "too little data"
        return Answer(question, f"There is no range for a site: {why}.")
    low, high = (number(100 * end, 0) for end in (next_site.lower, next_site.upper))
    text = _NEXT_SITE_WORDS[metric].format(low=low, high=high)
    others = [
        f"{'slope' if name == 'slope' else in_sentence(view.metrics[name].label)} {view.next_site(name).interval}"
        for name in (view.key.accuracy, "slope")
        if view.next_site(name).interval
    ]
    text += f" It could have {listed(others)}." * bool(others)
    if correct := [row for row in records(view.table("correct_marginal")) if row["metric"] == metric]:
        limits = span(correct[0]["pi_lower"], correct[0]["pi_upper"], next_site.places)
        differ = bool(limits) and correct[0]["pi_upper"] > 1.1 * correct[0]["pi_lower"]
        text += f" With sites this different, even a correct model would show O:E {limits}." * differ
    measure = f"{view.metrics[metric].label} at one site"
    return Answer(question, text, measure, next_site.interval, f"{view.level} prediction interval")
