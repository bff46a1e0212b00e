"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re

import pytest
import typer
from command_line import succeeds
from made_up import clinics
from manual import FENCE, ROOT, blocks, commands, text_of

import sitefold as sf
from sitefold.cli.commands import app

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def prose(page):
    return FENCE.sub("", text_of(page))


def links(page):
    """Each local link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def pages_with(find):
    pages = [page for page in PAGES if find(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@pages_with(lambda page: page.parent.name != "tutorials" and blocks(page, "python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    assert names["sf"] is sf


@pages_with(commands)
def test_commands_have_only_options_that_exist(page):
    for name, *arguments in commands(page):
        assert COMMANDS[name].make_context(name, arguments).params


def test_the_readmes_commands_lead_from_a_file_to_an_updated_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = clinics().rename(columns={"y": "disease", "stage": "cp"}).assign(sex=lambda f: f["day"] % 2)
    frame.to_csv("heart.csv", index=False)
    for name in ("new_hospital.csv", "first_outcomes.csv"):
        frame.iloc[:30].assign(site="new").to_csv(name, index=False)
    for arguments in commands(PAGES[0]):
        succeeds(*arguments)
    assert sf.load_model("local.json").adaptations[0].site == "new"


@pages_with(links)
def test_links_lead_to_files_and_headings(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} == {
        path for path, _ in links(index)
    }


def test_the_reference_lists_every_option_and_public_name():
    text = text_of(DOCS / "reference/commands.md")
    flags = {
        flag
        for command in COMMANDS.values()
        for each in command.params
        for flag in each.opts
        if flag[0] == "-"
    }
    assert [name for name in [*flags, *sf.__all__] if not re.search(rf"{name}\b", text)] == []
