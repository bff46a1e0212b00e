"""The report of a validation, its short form for a notebook, and the page of `split`."""

from collections.abc import Iterator, Mapping, Sequence

from sitefold.designs.audit.audit import Audit
from sitefold.errors import counted
from sitefold.report.blocks import Block, Headline, NoteList, Paragraph, Section, section
from sitefold.report.cautions import cautions
from sitefold.report.drawing import Drawing
from sitefold.report.figures import design_drawings, drawings
from sitefold.report.headline import findings_words
from sitefold.report.html import page, template
from sitefold.report.paper import checklist, text
from sitefold.report.sections import (
    alerts,
    comparisons,
    data,
    design,
    external,
    follow_up,
    missing,
    model,
    performance,
    periods,
    sites,
    subgroups,
)
from sitefold.report.verdicts import answers
from sitefold.report.view import View, data_words
from sitefold.report.wording import capital
from sitefold.results.facts import StudyFacts
from sitefold.results.results import Results

_CARE = "Read with care"
_FEW_FOLDS = 12  # up to which the table of folds says as much as a plot of it


def report_html(results: Results) -> str:
    view = View(results)
    return page(
        "Validation report \N{MIDDLE DOT} draft",
        view.spoken(view.title),
        view.spoken(view.subtitle),
        sections(view, drawings(view)),
    )


def sections(view: View, known: Mapping[str, Drawing]) -> Iterator[Section]:
    """The report's sections, with those of its figures that are in `known`."""
    for each in _sections(view, known):
        yield Section(each.name, view.spoken(each.title), list(map(view.spoken.block, each.blocks)))


def _sections(view: View, known: Mapping[str, Drawing]) -> Iterator[Section]:
    def charts(*names: str) -> list[Block]:
        return [known[name].chart() for name in names if name in known]

    yield from section(
        "findings",
        "Findings",
        [
            Headline(answers(view)),
            *charts("overview"),
            NoteList(findings_words(view)),
            NoteList(cautions(view), _CARE),
        ],
    )
    yield from section(
        "performance",
        "Performance",
        [
            performance.summary_table(view),
            *charts("calibration", "decision_curve"),
            performance.benefit_table(view),
            performance.glossary(view),
        ],
    )
    yield from section("follow-up", "Follow-up", follow_up.blocks(view, charts))
    yield from section("alerts", "Alerts", alerts.blocks(view, charts("roc")))
    yield from section(
        "subgroups", "Subgroups", subgroups.blocks(view, charts("subgroups", "subgroup_calibration"))
    )
    yield from section("periods", "Over time", periods.blocks(view, charts("periods", "case_mix_by_period")))
    if view.has_sites:
        yield from section(
            "sites",
            "Sites",
            [
                *charts("forest", "forest_all"),
                *sites.heterogeneity(view),
                sites.concordance_table(view),
                *charts("site_calibration", "site_decision_curves"),
                *sites.site_tables(view),
            ],
        )
    yield from section("comparisons", "Comparisons", comparisons.blocks(view, charts))
    yield from section(
        "data", "Data", data.blocks(view, charts("flow"), missing.blocks(view, charts("imputed")))
    )
    if view.fitted:
        apart = charts("extrapolation") if len(view.results.folds) > _FEW_FOLDS else []
        yield from section("design", "Design", design.blocks(view, charts("folds"), apart))
        yield from section("model", "Model", model.blocks(view, charts))
    yield from section("existing", "Existing model", external.blocks(view))
    yield from section("text", "Draft text", text.blocks(view))
    yield from section("checklist", "Checklist", checklist.blocks(view))
    yield from section("record", "Record", text.record(view))


def notebook_html(results: Results) -> str:
    view = View(results)
    shown: list[Block] = [
        Headline(answers(view)),
        performance.summary_table(view),
        NoteList(findings_words(view)),
    ]
    if care := cautions(view):
        shown.append(NoteList(care, _CARE))
    return template("notebook.html").render(
        title=view.spoken(view.title),
        subtitle=view.spoken(view.subtitle),
        shown=list(map(view.spoken.block, shown)),
    )


def split_files(audit: Audit, description: str, notes: Sequence[str], facts: StudyFacts) -> dict[str, bytes]:
    """The folds and their audit, where nothing was fitted."""
    count = len(audit.folds)
    apart = audit.extrapolation if count > _FEW_FOLDS else audit.extrapolation[:0]
    charts = {each.name: [each.chart()] for each in design_drawings(audit.picture, apart, count)}
    blocks = [
        Paragraph(description),
        NoteList(notes),
        *charts.get("folds", []),
        *design.audit_blocks(audit.folds, audit.extrapolation, audit.notes),
        *charts.get("extrapolation", []),
    ]
    title = f"{counted(count, 'fold')} for predicting {facts.outcome}"
    html = page(
        "Folds and audit", title, f"{capital(data_words(facts))}.", section("design", "Design", blocks)
    )
    return {"report.html": html.encode()}
