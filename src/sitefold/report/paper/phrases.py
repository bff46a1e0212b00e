"""Turns of phrase that the parts of a draft share."""

import re
from collections.abc import Iterable

from sitefold.errors import listed
from sitefold.report.view import View, horizon_words
from sitefold.report.wording import Estimate, in_sentence

AUTHORS = "[Authors: "
# Labels that tend to start with somebody's name, as in "Glasgow coma scale".
_EPONYMOUS = re.compile(r"\b(score|index|class|scale|criteria|disease|syndrome|lymphoma|grade)\b|'s\b")


def ask(what: str) -> str:
    """A place for what only the authors can know."""
    return f"{AUTHORS}{what}.]"


def quoted(name: object) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"


def all_of(items: Iterable[object]) -> str:
    """A list that is never cut short, with semicolons if its items have commas or conjunctions of their own."""
    words = list(map(str, items))
    if len(words) > 1 and any(re.search(", | and ", word) for word in words):
        return f"{'; '.join(words[:-1])}; and {words[-1]}"
    return listed(words, most=len(words))


def named(view: View, column: str) -> str:
    """A column within a sentence. A label is written for a table, and so loses its capital."""
    label = view.label(column)
    is_plain = label != column and re.match(r"[A-Z][a-z]+\b", label) and not _EPONYMOUS.search(label)
    return label[0].lower() + label[1:] if is_plain else label


def measure(view: View, metric: str) -> str:
    """With its article, if it takes one."""
    label = in_sentence(view.metrics[metric].label)
    return label if "'s " in label or label.startswith("calibration-") else f"the {label}"


def with_interval(view: View, estimate: Estimate, unit: str = "") -> str:
    if not estimate.defined:
        return "undefined"
    interval = estimate.interval.replace(" to ", f"{unit} to ") + unit
    return estimate.point + unit + f" ({view.level} CI {interval})" * bool(estimate.interval)


def values_of(view: View, estimates: dict[str, Estimate]) -> str:
    """Such as 'the Brier score was 0.21 and the O:E ratio 1.02'. Empty if none is defined."""
    known = [(name, each) for name, each in estimates.items() if each.defined]
    return all_of(
        f"{measure(view, name)}{' was' * (place == 0)} {with_interval(view, each)}"
        for place, (name, each) in enumerate(known)
    )


def time_words(time: str) -> str:
    """A length of time as a plan has it, such as '6mo', in words."""
    units = {"h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
    if found := re.fullmatch(rf"([\d.]+) ?({'|'.join(units)})", time):
        return f"{found[1]} {units[found[2]]}{'s' * (found[1] != '1')}"
    return time


def by_horizon(time: str) -> str:
    return f"by {horizon_words(time_words(time))}"
