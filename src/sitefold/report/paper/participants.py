"""Methods: who was studied, for what outcome, and whether they were enough."""

from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.outcomes.reading import outcome_columns
from sitefold.outcomes.words import NET_RISK
from sitefold.report.paper.phrases import ask, by_horizon, named, quoted
from sitefold.report.paper.references import Citations
from sitefold.report.view import View


def enters_late(view: View) -> bool:
    return len(outcome_columns(view.plan.study.outcome)) > 2


def source(view: View, cite: Citations) -> Iterator[str]:
    facts = view.facts
    yield ask("describe the source of the data, the setting, the dates and the eligibility criteria")
    if facts.pooled:
        yield (
            f"The data stayed at the {counted(len(facts.pooled), 'site')} that held them. Each site evaluated the "
            "predictions in its own patients, and shared only its estimates and its outcomes in narrow groups of "
            "predictions."
        )
    elif (facts.input_sites or 0) > 1:
        yield f"The data came from {counted(facts.input_sites or 0, 'site')}."
    if facts.time_span:
        start, end = facts.time_span
        yield f"They covered the period from about {'' if facts.dated else 'time '}{start} to {end}."
    if facts.patients not in (None, facts.rows):
        yield "A patient could contribute more than one row."
    if view.plan.study.weights:
        yield (
            "Each row was weighted by the inverse of its probability of being sampled, so that estimates refer to "
            "the source population; counts are unweighted."
        )
        yield ask("describe the sampling")


def outcome(view: View, cite: Citations) -> Iterator[str]:
    facts, study = view.facts, view.plan.study
    name = named(view, facts.outcome_column)
    name = quoted(name) if name == facts.outcome_column else name
    event = (
        ""
        if facts.event_label in (None, "", "1", "True")
        else f", with {quoted(facts.event_label)} as the event"
    )
    if view.own.horizon is None:
        yield f"The outcome was {name}, a {facts.outcome_kind} variable{event}."
        yield ask("define the outcome, and say how, when and by whom it was assessed")
        return
    risk = "cumulative incidence" if facts.competing_events else "risk"
    yield (
        f"The outcome was the time to the event recorded in {name}{event}, and predictions were of its {risk} "
        f"{by_horizon(facts.horizon or '')}."
    )
    if further := study.horizons[1:]:
        yield f"We also assessed predictions {listed(map(by_horizon, further), most=len(further))}."
    if causes := facts.competing_events:
        yield f"We treated {listed(f'status {quoted(each)}' for each in causes)} as competing with the event."
    elif study.competing == "censor":
        yield f"Competing events were treated as censoring, so risks are those that would hold if {NET_RISK}."
    elif study.competing:
        yield "Events of all causes were combined into one composite outcome."
    if enters_late(view):
        yield "Patients were at risk only from their time of entry (left truncation)."
    yield ask(
        "define the event and the origin and unit of time, and say how and by whom the event was assessed"
    )


def sample_size(view: View, cite: Citations) -> Iterator[str]:
    if not (size := view.facts.sample_size):
        yield ask("explain how the size of the study was arrived at")
        return

    def rows(count: int, events: int | None) -> str:
        return counted(count, size.unit) + ("" if events is None else f" with {counted(events, 'event')}")

    r2 = "Nagelkerke " * view.kind.family.gives_risks + "R\N{SUPERSCRIPT TWO}"
    yield (
        f"For {counted(size.parameters, 'candidate parameter')} and an assumed {r2} of 0.15, the criteria of Riley and "
        f"colleagues{cite('sample-size')} required at least {rows(size.needed_rows, size.needed_events)}."
    )
    short = ", which fell short of this" * (size.rows < size.needed_rows)
    yield f"The smallest training set had {rows(size.rows, size.events)}{short}."
    if view.facts.sites or size.unit == "patient":
        yield "The criteria assume independent observations, and so give a lower bound for clustered data."
    yield ask("say whether the size of the study was planned")
