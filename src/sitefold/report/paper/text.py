"""Drafts of the Methods and Results, written from what was run, and the record of the run."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from sitefold.errors import listed
from sitefold.report.blocks import REFERENCES, Block, Code, Heading, NoteList, Paragraph
from sitefold.report.paper import (
    contrasts,
    findings,
    imputation,
    measuring,
    modelling,
    participants,
    predictors,
    validation,
)
from sitefold.report.paper.references import Citations
from sitefold.report.view import View
from sitefold.report.wording import abridged

# Under each heading, what writes the sentences of each paragraph.
_METHODS = {
    "participants and outcome": (participants.source, participants.outcome, participants.sample_size),
    "predictors and model": (predictors.candidates, modelling.models),
    "missing data": (imputation.handling,),
    "validation": (validation.design, validation.further),
    "measures and uncertainty": (measuring.measures, measuring.censoring, measuring.uncertainty),
    "software": (measuring.software,),
}


def blocks(view: View) -> Iterator[Block]:
    yield Paragraph(
        "These paragraphs describe what was run, and are a draft for the authors to check and edit. Notes in square "
        "brackets mark what only they can supply."
    )
    cite = Citations()
    for title, writers in _METHODS.items():
        yield from _part(f"Methods: {title}", *(write(view, cite) for write in writers))
    yield from _part("Results: participants", chain(findings.participants(view), contrasts.case_mix(view)))
    yield from _part("Results: final model", findings.final_model(view))
    yield from _part(
        "Results: performance",
        findings.performance(view),
        findings.utility(view),
        findings.between_sites(view),
    )
    yield from _part(
        "Results: further analyses",
        contrasts.models(view),
        contrasts.subgroups(view),
        contrasts.periods(view),
        contrasts.designs(view),
    )
    yield NoteList(cite.entries, REFERENCES)


def _part(title: str, *paragraphs: Iterable[str]) -> Iterator[Block]:
    if texts := list(filter(None, map(" ".join, paragraphs))):
        yield Heading(title)
        yield from map(Paragraph, texts)


def record(view: View) -> Iterator[Block]:
    if sites := view.facts.pooled:
        yield Paragraph(f"Pooled from the results of {listed(sites, most=len(sites))}.")
        return
    yield Paragraph(
        "These choices were fixed before this run fitted or measured anything. To run them again: sitefold validate "
        "--plan plan.toml --out DIR."
    )
    lines = view.plan.with_paths(lambda path: Path(path).name).toml().decode().strip().split("\n")
    yield Code("\n".join(map(abridged, lines)))
