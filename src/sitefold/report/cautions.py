"""What a reader must know before trusting the headline, and which verdicts each thing undermines."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from sitefold.errors import counted, listed
from sitefold.measures.verdicts import Question
from sitefold.notes.data import StudyNote
from sitefold.notes.design import AuditNote, Unused
from sitefold.notes.existing import ExistingNote
from sitefold.notes.fits import MeasureNote
from sitefold.report.sections.design import CHECKS, is_too_small, sample_size_words
from sitefold.report.sections.follow_up import doubtful_hazards
from sitefold.report.sections.importance import site_marker_words
from sitefold.report.sections.missing import gaps, lacking
from sitefold.report.sections.model import doubtful_assumptions
from sitefold.report.sections.stability import overfitting_words
from sitefold.report.view import View, records
from sitefold.report.wording import in_sentence, percent

_FEW_EVENTS = 100
_FEW_SITES = 8
_TOO_GOOD = 0.98  # an AUC
_HEAVY_WEIGHT = 10
_LACKING_ROWS = 20
_MUCH = 0.1  # of the rows

_ALL: tuple[Question, ...] = get_args(Question)
_OF_RISKS: tuple[Question, ...] = ("calibration", "next_site")
_OF_EXISTING = {
    ExistingNote.ABSURD.code: "its predictions look absurd",
    ExistingNote.OF_NET_RISK.code: "it ignores competing events",
    ExistingNote.OWN_DATA.code: "it was fitted to these rows",
}
# Rows before the first cut train, which is what they are for.
_BEFORE_THE_PERIOD = (Unused.BEFORE_FIRST_CUT, Unused.BEFORE_WINDOW, Unused.EARLIER_AT_HELD_OUT_SITE)


class Caution(NamedTuple):
    """`brief` stands beside the verdicts on `questions`."""

    text: str
    brief: str = ""
    questions: tuple[Question, ...] = ()


def cautions(view: View, *, audit: bool = True) -> list[str]:
    """Those that undermine a verdict come first. `audit` says whether to repeat the audit's notes."""
    return [each.text for each in sorted(_all(view, audit), key=lambda each: not each.questions)]


def undermining(view: View) -> dict[Question, list[str]]:
    found = _all(view, audit=True)
    return {
        question: list(dict.fromkeys(each.brief for each in found if question in each.questions))
        for question in _ALL
    }


def _all(view: View, audit: bool) -> list[Caution]:
    return [
        *_on_the_plan(view),
        *(_on_the_audit(view) if audit else ()),
        *_on_the_data(view),
        *_on_the_model(view),
        *map(Caution, filter(None, [site_marker_words(view)])),
    ]


def _on_the_plan(view: View) -> Iterator[Caution]:
    if earlier := view.facts.earlier_primaries:
        labels = [in_sentence(view.metrics[name].label) if name in view.metrics else name for name in earlier]
        yield Caution(
            f"The primary metric was changed: earlier runs into this folder used {listed(labels)}, and this one "
            f"uses {in_sentence(view.primary.label)}. A metric chosen after seeing results can flatter the model."
        )
    if view.target == "random" and (view.facts.sites or view.facts.patients or view.facts.time_span):
        text = (
            "A random split of the rows ignores sites, patients and time, so these results can be too good."
        )
        yield Caution(text, "the split is random", _ALL)
    if plain := view.own.oversamples:
        with_it, without = view.estimate("oe"), view.estimate("oe", model=plain)
        text = f"Oversampling distorts risks: the O:E ratio is {with_it.point} with it and {without.point} without."
        yield Caution(text, "oversampling distorts risks", _OF_RISKS)
    if view.own.zero_effects and view.kind.family.gives_risks:
        text = "This model sets the cluster's effect to zero, which is not the average risk in a new cluster."
        yield Caution(text, "the cluster's effect is set to zero", _OF_RISKS)


def _on_the_audit(view: View) -> Iterator[Caution]:
    for note in view.notes("audit"):
        if note.code in CHECKS:
            yield Caution(note, "the audit found a leak", _ALL)
        elif note.code == AuditNote.EXTRAPOLATION.code and view.new_sites:
            yield Caution(note, "the model extrapolates in some folds", ("next_site",))
        else:
            yield Caution(note)


def _on_the_rows(view: View) -> Iterator[Caution]:
    given, scored = view.facts.rows_at("input"), view.facts.rows_at("tested")
    if (lost := given - (view.facts.rows_at("analysed") if view.fitted else scored)) > _MUCH * given:
        text = f"{counted(lost, 'row')} of {given:,} ({percent(lost / given)}) could not be analysed."
        yield Caution(text, f"{percent(lost / given)} of rows were left out", _ALL)
    if not (untested := [step for step in view.facts.flow if step.stage == "untested"]):
        return
    text = f"Not scored: {listed(f'{step.rows:,} rows ({step.reason})' for step in untested)}."
    missed = sum(step.rows for step in untested if step.reason not in _BEFORE_THE_PERIOD)
    if (share := missed / (missed + scored)) > _MUCH:
        brief = (
            f"{percent(share)} of the {'period' if view.facts.time_span else 'data'}'s rows were not scored"
        )
        yield Caution(f"{text} So {brief}.", brief, _ALL)
    else:
        yield Caution(text)


def _on_the_data(view: View) -> Iterator[Caution]:
    own = view.own
    yield from _on_the_rows(view)
    for note in view.notes("data"):
        if note.code == StudyNote.FOLLOW_UP_FROM_ENTRY.code:
            yield Caution(note, "follow-up seems to be counted from entry", _ALL)
        elif note.code in (StudyNote.SAME_IN_PATIENTS.code, StudyNote.PER_PATIENT.code):
            yield Caution(note)
        elif brief := _OF_EXISTING.get(note.code):
            yield Caution(note, brief, _ALL if note.values["model"] == view.model else ())
    if view.new_sites and view.tested_sites < _FEW_SITES:
        sites = f"only {counted(view.tested_sites, 'site')}"
        yield Caution(f"With {sites}, little can be said about other sites.", sites, ("next_site",))
    for note in own.notes:
        if note.code == MeasureNote.DOMINANT_SITE.code:
            yield Caution(
                note, f"one site has {percent(float(note.values['share']))} of the rows", ("calibration",)
            )
        else:
            yield Caution(note)
    if (
        events := own.events if own.event_patients is None else own.event_patients
    ) is not None and events < _FEW_EVENTS:
        few = (
            f"only {counted(events, 'event')}"
            if events == own.events
            else f"only {counted(events, 'patient')} with an event"
        )
        yield Caution(
            f"The {counted(own.rows, 'scored row')} hold {few}, so every estimate is rough.", few, _ALL[:2]
        )
    share = (missing := gaps(view))["missing"] / missing["n"]
    # A site of a few rows can lack a value by chance.
    lacked = (whole := lacking(view))[whole["n"] >= _LACKING_ROWS]["variable"].value_counts()
    if len(much := share[(share > _MUCH) | share.index.isin(lacked.index)]):
        where = {name: f"; lacking at {counted(count, 'site')}" for name, count in lacked.items()}
        names = listed(
            (f"{name} ({percent(value)}{where.get(name, '')})" for name, value in much.items()), most=4
        )
        yield Caution(f"Many values are missing: {names}.")
    if short := own.short_follow_up_sites:
        rows, sites = counted(own.short_follow_up_rows, "row"), counted(short, "site")
        text = f"Follow-up ends before the horizon at {sites} ({rows}), which cannot be scored there."
        yield Caution(text, f"{sites} could not be scored", _ALL)
    if (weight := own.largest_censoring_weight or 0) > _HEAVY_WEIGHT:
        text = f"Few patients are followed to the horizon, so one may stand for as many as {weight:.0f}."
        yield Caution(text, "few are followed to the horizon", _ALL[:2])
    if certain := max(own.rows_without_link, own.clipped_rows):
        text = (
            f"In {counted(certain, 'row')} the risk is 0 or 1. The slope and the curve leave those out, and the log "
            f"loss takes them to be {own.clip_bound:g} from it."
        )
        yield Caution(text, f"{counted(certain, 'risk')} of 0 or 1", ("calibration",))


def _on_the_model(view: View) -> Iterator[Caution]:
    if "auc" in view.metrics and view.estimate("auc").value > _TOO_GOOD:
        text = "The ranking is almost perfect, which is rare. Check that no predictor gives the outcome away."
        yield Caution(text, "a predictor may give the outcome away", _ALL[:2])
    if drifted := {row["metric"] for row in records(view.table("drift")) if row["drifted"]}:
        touched = {"ranking": view.key.ranking in drifted, "calibration": bool(drifted - {view.key.accuracy})}
        text = "Performance changed over time, so results over all periods may not hold today."
        yield Caution(text, "it changed over time", tuple(each for each in _ALL if touched.get(each)))
    if overfitting := overfitting_words(view):
        yield Caution(overfitting)
    if is_too_small(view):
        yield Caution(sample_size_words(view))
    if text := doubtful_hazards(view):
        yield Caution(text, "hazards are not proportional", ("calibration",))
    for text in doubtful_assumptions(view):
        yield Caution(text, "an assumption of the model is in doubt", ("next_site",))
