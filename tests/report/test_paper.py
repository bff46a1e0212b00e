"""The drafts, the checklists and the Word file."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
from made_up import clinics, pick

import sitefold as sf
from sitefold.report.blocks import Chart, NoteList, Paragraph, PrintedTable
from sitefold.report.figures import drawings
from sitefold.report.page import sections
from sitefold.report.paper import checklist, text, word
from sitefold.report.paper.references import REFERENCES
from sitefold.report.view import View

FORMAT_1 = Path(__file__).parents[1] / "format_1"


def draft(results):
    """The prose, and the list of references."""
    blocks = list(text.blocks(View(results)))
    (references,) = (block.items for block in blocks if isinstance(block, NoteList))
    return " ".join(block.text for block in blocks if isinstance(block, Paragraph)), references


def with_plan(results, **choices):
    return replace(results, plan=replace(results.plan, **choices))


def checklists(results):
    tables = [block for block in checklist.blocks(View(results)) if isinstance(block, PrintedTable)]
    return [{row[0]: row for row in table.rows} for table in tables]


@pytest.mark.parametrize("name", ["binary", "continuous", "time-to-event", "choices", "scored"])
def test_the_references_are_those_cited_in_their_order(name):
    prose, references = draft(sf.load_result(FORMAT_1 / name).shareable)
    cited = [int(each) for group in re.findall(r"\[([\d,]+)\]", prose) for each in group.split(",")]
    assert list(dict.fromkeys(cited)) == list(range(1, len(references) + 1))
    assert [int(each.partition(".")[0]) for each in references] == list(dict.fromkeys(cited))
    for author, used in {
        "Cox DR": "time-to-event",
        "Hoerl": "choices",
        "Pavlou": "binary",
        "Rubin DB": "",
    }.items():
        assert any(author in each for each in references) == (name == used)


def test_every_work_that_the_code_cites_is_known():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(text.__file__).parent.glob("*.py"))
    keys = set(re.findall(r"""cite\(['"]([\w-]+)['"]""", source))
    assert len(keys) > 20
    assert keys <= set(REFERENCES)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        (
            "rcs(age, 3) + stage",
            r"age \(years\), as a restricted cubic spline with 3 knots \[\d\]; and stage, as 3 cat",
        ),
        ("rcs(age, [40, 60, 80])", "with knots at 40, 60 and 80"),
        (
            "log(marker) + isna(marker)",
            "Glasgow score, as its logarithm and an indicator of whether it was missing",
        ),
        ("age + stage + age:stage + (1 + age | site)", r"the interaction of age \(years\) with stage\."),
        (
            "age + strata(stage) + age:after(90)",
            r"stratified by stage\. The effect of age \(years\) .* at time 90",
        ),
        ("1", "no candidate predictors"),
    ],
)
def test_a_formula_is_put_into_words(terms, words):
    results = sf.load_result(FORMAT_1 / "binary").shareable
    labels = {"age": "Age (years)", "marker": "Glasgow score"}
    results = replace(results, facts=results.facts.model_copy(update={"labels": labels}))
    assert re.search(words, draft(with_plan(results, formula=f"y ~ {terms}"))[0])


def test_wide_data_are_counted_and_not_listed():
    formula = "y ~ " + " + ".join(f"gene{number}" for number in range(5_000))
    results = with_plan(sf.load_result(FORMAT_1 / "binary").shareable, formula=formula)
    prose = draft(results)[0]
    assert "5,000 candidate predictors" in prose
    assert "gene4000" not in prose + "".join(block.text for block in text.record(View(results)))


def test_the_results_have_the_tables_numbers(results):
    result = results("binary")
    prose = draft(result.shareable)[0]
    within = pick(result.summary, model="random-intercept", metric="auc", scope="within_site")
    assert f"{within['pi_lower']:.2f} to {within['pi_upper']:.2f} for the" in prose
    for row in (
        within,
        pick(result.summary, model="logistic", metric="oe", scope="overall"),
        pick(result.tables["targets"], target="random", metric="auc", scope="overall"),
        pick(result.tables["optimism"], model="random-intercept", metric="auc"),
    ):
        assert f"{row['estimate']:.2f} (95% CI {row['lower']:.2f} to {row['upper']:.2f})" in prose


def test_competing_risks_are_described_as_such(survival_frame):
    frame = survival_frame.assign(status=lambda rows: rows["status"] * np.where(rows["day"] < 120, 2, 1))
    study = sf.Study(frame, outcome=("time", "status"), event=1, horizon=[200, 100])
    prose, references = draft(sf.validate(study, "age", folds=2, jobs=1).shareable)
    for words in (
        "cumulative incidence by time 200",
        "cause-specific Cox",
        "as controls",
        "For risks by time 100",
    ):
        assert words in prose
    assert any("Wolbers" in each for each in references)
    assert "site" not in prose.replace("sitefold", "")


def test_a_booster_is_described_with_its_tuning_and_its_gaps():
    xgboost = pytest.importorskip("xgboost")
    from scipy.stats import uniform

    model = xgboost.XGBClassifier(n_estimators=3, early_stopping_rounds=1)
    study = sf.Study(clinics(4, 30), outcome="y", site="site")
    result = sf.validate(study, "age + marker", model=model, tune={"gamma": uniform()}, draws=2, jobs=1)
    prose, references = draft(result.shareable)
    for words in ("2 settings of gamma, drawn at random", "early stopping", "were not imputed"):
        assert words in prose
    assert "multiple imputation" not in prose
    assert any("XGBoost" in each for each in references)


def test_tripod_ai_has_its_52_items_as_published():
    parts = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}
    expected = [f"{item}{part}" for item in range(1, 28) for part in "abcdefg"[: parts.get(item, 0)] or [""]]
    developed, scored = (
        checklists(sf.load_result(FORMAT_1 / name).shareable)[0] for name in ("binary", "scored")
    )
    assert list(developed) == list(scored) == expected
    assert [developed[item][2] for item in ("12b", "17", "22")] == ["Filled in", "Authors", "In part"]
    assert scored["12b"][2] == "Not applicable"


@pytest.mark.parametrize("name", ["binary", "score"])
def test_the_checklists_point_to_sections_that_exist(name, results):
    shared = results(name).shareable
    view = View(shared)
    titles = {part.title for part in sections(view, {})}
    named = {each for items in checklists(shared) for row in items.values() for each in row[3].split("; ")}
    assert named - {""} <= titles


@pytest.fixture
def few_figures(monkeypatch):
    """Drawing is most of the work."""
    monkeypatch.setattr(word, "drawings", lambda view: {"calibration": drawings(view)["calibration"]})


@pytest.mark.usefixtures("few_figures")
def test_the_word_file_has_the_pages_tables_and_figures_and_keeps_text_as_text(results, hostile_names):
    shared = results("hostile").shareable
    content = word.report_docx(shared)
    document, view = docx.Document(io.BytesIO(content)), View(shared)
    parts = list(sections(view, word.drawings(view)))
    blocks = [block for part in parts for block in part.blocks]
    tables = [block for block in blocks if isinstance(block, PrintedTable)]

    def styled(name):
        return [
            "".join(each._p.xpath(".//w:t/text()")) for each in document.paragraphs if each.style.name == name
        ]

    assert styled("Heading 1") == [part.title for part in parts]
    captions = styled("Caption")
    assert [each for each in captions if each.startswith("Table")] == [
        f"Table {number}. {table.title}" for number, table in enumerate(tables, 1)
    ]
    assert [len(each.rows) for each in document.tables] == [len(each.rows) + 1 for each in tables]
    assert all(each._tbl.xpath("w:tr[1]/w:trPr/w:tblHeader") for each in document.tables)
    assert sum(isinstance(block, Chart) for block in blocks) == len(document.inline_shapes) == 1
    assert any(each.startswith("Figure 1. Calibration") for each in captions)
    (picture,) = document.part.package.image_parts
    assert picture.image.px_width / document.inline_shapes[0].width.inches >= 299
    cells = set(document.element.xpath("//w:tc//w:t/text()"))
    assert {*hostile_names[:-1], r"esc\x1b[31m\u202e"} <= cells
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        assert not re.search(b"creator|ModifiedBy|python-docx", package.read("docProps/core.xml"))
        assert {each.date_time[0] for each in package.infolist()} == {1980}


def test_a_long_table_is_cut_and_says_where_the_rest_is():
    writer = word.WordWriter("Title", "", [])
    writer.add(PrintedTable.of("Sites", pd.DataFrame({"n": range(700)}), file="sites.csv"))
    document = docx.Document(io.BytesIO(writer.content()))
    assert len(document.tables[0].rows) == 101
    assert document.paragraphs[-1].text == "600 more lines are in sites.csv."


@pytest.mark.usefixtures("few_figures")
def test_the_word_file_is_shareable_and_is_neither_left_stale_nor_written_over(tmp_path):
    frame = clinics(1, 90).assign(risk=lambda rows: rows["age"] / 200)
    frame.to_csv(tmp_path / "data.csv")
    study, out = sf.Study(tmp_path / "data.csv", outcome="y", patient="patient"), tmp_path / "out"
    result = sf.score(study, "risk", out=out, word=True)
    assert (out / "report.docx").read_bytes() == word.report_docx(sf.load_result(out).shareable)
    with zipfile.ZipFile(out / "report.docx") as package:
        written = b"".join(
            package.read(name) for name in package.namelist() if name.endswith(("xml", "rels"))
        )
    assert b"PID0" not in written
    assert tmp_path.name.encode() not in written
    result.save(out)
    assert not (out / "report.docx").exists()
    (out / "report.docx").write_text("The authors' own")
    with pytest.raises(sf.InputError, match=r"report\.docx.*edited"):
        sf.score(study, "risk", out=out, word=True, progress=lambda *_: pytest.fail("The work was begun."))
    with pytest.raises(sf.InputError, match=r"word.* needs .*out"):
        sf.score(study, "risk", word=True)
