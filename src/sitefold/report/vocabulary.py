"""The report's own sentences in the user's words: "hospital" for a site, and "patient" where each row is one."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sitefold.report.blocks import (
    REFERENCES,
    Answer,
    Block,
    Chart,
    Code,
    Heading,
    Headline,
    NoteList,
    Paragraph,
    PrintedTable,
)

# Not within an option, a target, a formula or a file's name; and not a row by its number.
_WORD = (
    r"(?:(?P<article>\b[Aa]) )?(?<![\w/])(?<!--)(?<!new-)(?<!\| )"
    r"(?P<word>[Ss]ite|[Rr]ow(?! \d))(?P<plural>s?)(?![\w=/]|\.\w|-word)"
)
_QUOTED = r"(?<!\w)'[^']*'(?!\w)|\N{LEFT DOUBLE QUOTATION MARK}[^\N{RIGHT DOUBLE QUOTATION MARK}]*"
# One is in these, and not at them.
_PLACES = (
    r"countr(?:y|ies)|stud(?:y|ies)|cit(?:y|ies)|registr(?:y|ies)|(?:region|trial|cohort|district|ward)s?"
)
_AT_A_PLACE = re.compile(rf"\b[Aa]t(?= (?!least|most|time|risk)(?:[\w,-]+ ){{0,3}}(?:{_PLACES})\b)")
_MENTION = re.compile(r"\b(site|row)s?\b", re.IGNORECASE)
# Where rows are set against patients, or are the lines of a file.
_KEEPS_ROWS = re.compile(r"patient|header|totals|nothing in", re.IGNORECASE)


class Vocabulary:
    """`site` is "singular" or "singular/plural". `names` are the user's own texts, which stay as they are."""

    def __init__(self, site: str | None, rows_are_patients: bool, names: Iterable[str]) -> None:
        one, _, several = (site or "site").partition("/")
        self._words = {"site": (one, several or _plural(one))} | (
            {"row": ("patient", "patients")} if rows_are_patients else {}
        )
        self._says_in = bool(re.fullmatch(_PLACES, one))
        self._names = {name for name in names if _MENTION.search(name)}
        phrases = sorted(
            (name for name in self._names if not _MENTION.fullmatch(name)), key=len, reverse=True
        )
        self._pattern = re.compile("|".join([*map(re.escape, phrases), _QUOTED, _WORD]))

    def __call__(self, text: str) -> str:
        if text in self._names or not _MENTION.search(text):
            return text

        def swapped(found: re.Match[str]) -> str:
            word = found["word"] or ""
            if word.lower() not in self._words or (
                word.lower() == "row" and _KEEPS_ROWS.search(_sentence(found))
            ):
                return found[0]
            own = self._words[word.lower()][bool(found["plural"])]
            article = f"{found['article']}{'n' * _takes_an(own)} " if found["article"] else ""
            return article + (own[0].upper() + own[1:] if word[0].isupper() else own)

        text = self._pattern.sub(swapped, text)
        return (
            _AT_A_PLACE.sub(lambda found: "In" if found[0] == "At" else "in", text) if self._says_in else text
        )

    def block(self, block: Block) -> Block:
        match block:
            case Heading() | Paragraph():
                return replace(block, text=self(block.text))
            case NoteList() if block.title != REFERENCES:
                return replace(block, items=list(map(self, block.items)), title=self(block.title))
            case Chart():
                return replace(block, title=self(block.title), caption=self(block.caption))
            case Headline():
                return Headline(list(map(self.answer, block.answers)))
            case PrintedTable():
                return self.table(block)
            case Code() | NoteList():
                return block

    def answer(self, answer: Answer) -> Answer:
        return Answer(**{name: self(text) for name, text in vars(answer).items()})

    def table(self, table: PrintedTable) -> PrintedTable:
        rows = [
            [self(cell) if j in table.words and isinstance(cell, str) else cell for j, cell in enumerate(row)]
            for row in table.rows
        ]
        return replace(
            table,
            title=self(table.title),
            header=list(map(self, table.header)),
            rows=rows,
            note=self(table.note),
        )


def _plural(noun: str) -> str:
    if re.search(r"[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def _takes_an(noun: str) -> bool:
    return bool(re.match(r"[aeio]|[AEFHILMNORSX][A-Z]", noun))


def _sentence(found: re.Match[str]) -> str:
    text = found.string
    return text[text.rfind(". ", 0, found.start()) + 1 : text.find(". ", found.end()) % (len(text) + 1)]
