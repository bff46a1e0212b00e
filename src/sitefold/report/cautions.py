"""What a reader must know before trusting the headline."""

from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.sections.data import gaps
from sitefold.report.sections.design import is_too_small, sample_size_words
from sitefold.report.sections.model import doubtful_assumptions
from sitefold.report.view import View
from sitefold.report.wording import in_sentence, percent

_FEW_EVENTS = 100
_FEW_SITES = 8
_TOO_GOOD = 0.98  # an AUC
_HEAVY_WEIGHT = 10

_MUCH = 0.1  # of the rows


def cautions(view: View, *, audit: bool = True) -> list[str]:
    """`audit` says whether to repeat the audit's notes."""
    return [*_on_the_plan(view), *view.notes("audit") * audit, *_on_the_data(view), *_on_the_model(view)]


def _on_the_plan(view: View) -> Iterator[str]:
    if earlier := view.facts.earlier_primaries:
        labels = [in_sentence(view.metrics[name].label) if name in view.metrics else name for name in earlier]
        yield (
            f"The primary metric was changed: earlier runs into this folder used {listed(labels)}, and this one "
            f"uses {in_sentence(view.primary.label)}. A metric chosen after seeing results can flatter the model."
        )
    if view.target == "random":
        yield "A random split of the rows ignores sites, patients and time, so these results can be too good."
    if plain := view.own.oversamples:
        with_it, without = view.estimate("oe"), view.estimate("oe", model=plain)
        yield f"Oversampling distorts risks: the O:E ratio is {with_it.point} with it and {without.point} without."
    if view.own.zero_effects and view.kind.family.gives_risks:
        yield "This model sets the cluster's effect to zero, which is not the average risk in a new cluster."


def _on_the_data(view: View) -> Iterator[str]:
    given, tested = view.facts.rows_at("input"), view.facts.rows_at("tested")
    if (lost := given - (view.facts.rows_at("analysed") if view.fitted else tested)) > _MUCH * given:
        yield f"{counted(lost, 'row')} of {given:,} ({percent(lost / given)}) could not be analysed."
    if view.new_sites and view.tested_sites < _FEW_SITES:
        yield f"With only {counted(view.tested_sites, 'site')}, little can be said about other sites."
    yield from view.own.notes
    if (events := view.own.events) is not None and events < _FEW_EVENTS:
        yield f"The {counted(tested, 'tested row')} hold only {counted(events, 'event')}, so every estimate is rough."
    share = (missing := gaps(view))["missing"] / missing["n"]
    if len(much := share[share > _MUCH]):
        names = listed((f"{name} ({percent(value)})" for name, value in much.items()), most=4)
        yield f"Many values are missing, and were filled in: {names}."
    if short := view.own.short_follow_up_sites:
        rows = counted(view.own.short_follow_up_rows, "row")
        yield f"Follow-up ends before the horizon at {counted(short, 'site')} ({rows}), which cannot be scored there."
    if (weight := view.own.largest_censoring_weight or 0) > _HEAVY_WEIGHT:
        yield f"Few patients are followed to the horizon, so one may stand for as many as {weight:.0f}."
    if clipped := view.own.clipped_rows:
        yield (
            f"In {counted(clipped, 'row')} the risk was clipped to within {view.own.clip_bound:g} of 0 or 1, so "
            "the log loss may depend on that bound."
        )


def _on_the_model(view: View) -> Iterator[str]:
    if "auc" in view.metrics and view.estimate("auc").value > _TOO_GOOD:
        yield "The ranking is almost perfect, which is rare. Check that no predictor gives the outcome away."
    if is_too_small(view):
        yield sample_size_words(view)
    yield from doubtful_assumptions(view)
