"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from command_line import succeeds
from made_up import clinics

import sitefold as sf
from sitefold.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def blocks(page, language):
    return re.findall(
        rf"^```(?:{language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "\n".join(blocks(page, "sh|bash|console|text")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("sitefold ")]


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


@pages_with(lambda page: blocks(page, "python"))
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_lists_every_option_and_public_name():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    flags = {
        flag
        for command in COMMANDS.values()
        for each in command.params
        for flag in each.opts
        if flag[0] == "-"
    }
    assert [name for name in [*flags, *sf.__all__] if not re.search(rf"{name}\b", text)] == []
