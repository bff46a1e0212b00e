"""Blocks as HTML. Every text is escaped here, and nowhere else."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from sitefold.report.blocks import REFERENCES, Section
from sitefold.report.wording import printable

_PRINTED_ROWS = 40
_MOST_NOTES = 12


def _visible(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    """Options such as --add-size are not to be broken at their hyphens."""
    return Markup(re.sub(r"(?<= )--[a-z][a-z-]+", r"<code>\g<0></code>", str(escape(printable(text)))))


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("sitefold.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=_visible,
    )
    environment.filters["prose"] = _prose
    environment.globals |= {
        "printed_rows": _PRINTED_ROWS,
        "most_notes": _MOST_NOTES,
        "references": REFERENCES,
    }
    return environment.get_template(name)


def page(kicker: str, title: str, subtitle: str, sections: Iterable[Section]) -> str:
    return template("page.html").render(
        kicker=kicker, title=title, subtitle=subtitle, sections=list(sections)
    )
