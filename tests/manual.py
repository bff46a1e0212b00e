"""Finds the manual's examples, and runs them as a reader would."""

import re
import shlex
from pathlib import Path

from command_line import succeeds

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for kind, code in FENCE.findall(text_of(page)) if kind == language]


def shell_lines(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def commands(page):
    lines = shell_lines("\n".join(blocks(page, "sh")))
    return [arguments for program, *arguments in lines if program == "sitefold"]


def follow(page):
    """Run every command and Python block in order, but for the installation. Returns the Python names."""
    names = {}
    for language, code in FENCE.findall(text_of(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        assert language == "sh"
        for program, *arguments in shell_lines(code):
            if program != "pip":
                assert program == "sitefold"
                succeeds(*arguments)
    return names
