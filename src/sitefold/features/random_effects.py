"""The random effects in a formula, written as in lme4."""

import re
from dataclasses import dataclass

from sitefold.errors import InputError
from sitefold.features.formula import Formula, parse_formula, term_label
from sitefold.features.formula_terms import STRING, quoted
from sitefold.files.table import Table

MOST_SLOPES = 2
_POSSIBLE = "A model can have two nested intercepts, or one grouping with an intercept and up to two slopes."


@dataclass(frozen=True)
class RandomEffects:
    """`groups` are columns, the outer first if `ordered`; otherwise the data must show which that is."""

    groups: tuple[str, ...]
    slopes: Formula
    ordered: bool = True

    @property
    def text(self) -> str:
        left = "1" + f" + {self.slopes.text}" * bool(self.slopes.terms)
        if self.ordered:
            return f"({left} | {'/'.join(map(quoted, self.groups))})"
        return " + ".join(f"(1 | {quoted(name)})" for name in self.groups)

    @property
    def is_one_intercept(self) -> bool:
        return len(self.groups) == 1 and not self.slopes.terms

    def check_against(self, fixed: Formula) -> None:
        if absent := [
            term for term in self.slopes.terms if term_label(term) not in map(term_label, fixed.terms)
        ]:
            raise InputError(
                f"{term_label(absent[0])} has a random slope and no term of its own, so its mean effect would be 0. "
                f"Add it to the formula: ... + {Formula((absent[0],)).text} + {self.text}."
            )
        if self.slopes.offsets:
            raise InputError(
                "An offset has the coefficient 1, and so no random slope. Take it out of the brackets."
            )


def split_effects(text: str, table: Table) -> tuple[str, RandomEffects | None]:
    """The fixed part of a right-hand side, and its random effects."""
    masked = re.sub(rf"`[^`]*`|{STRING}", lambda found: "_" * len(found[0]), text)
    found, kept, depth, start, bar, done = [], [], 0, 0, 0, 0
    for mark in re.finditer(r"[()|]", masked):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "(" and depth == 1:
            start, bar = mark.start(), 0
        elif mark[0] == "|" and depth == 1:
            bar = bar or mark.start()
        elif mark[0] == ")" and depth == 0 and bar:
            before, after = masked[:start].rstrip(), masked[mark.end() :].lstrip()
            if before[-1:] in ("", "+") and after[:1] in ("", "+", "-"):
                found.append((text[start + 1 : bar].strip(), text[bar + 1 : mark.start()].strip()))
                kept.append(text[done:start] + "1")
                done = mark.end()
    return ("".join(kept) + text[done:], _effects(found, table)) if found else (text, None)


def _effects(written: list[tuple[str, str]], table: Table) -> RandomEffects:
    slopes = [_slopes(left, right, table) for left, right in written]
    levels = list(dict.fromkeys(level for _, right in written for level in _levels(right.lstrip("|"), table)))
    columns = list(dict.fromkeys(name for level in sorted(levels, key=len) for name in level))
    terms = Formula(tuple(dict.fromkeys(term for each in slopes for term in each.terms)))
    nested = RandomEffects(tuple(columns[:2]), Formula(()))
    single = RandomEffects(tuple(columns[:1]), Formula(terms.terms[:MOST_SLOPES]))

    def refusal(fault: str, *nearest: RandomEffects) -> InputError:
        return InputError(
            f"{fault} {_POSSIBLE} The nearest is {', or '.join(each.text for each in nearest)}."
        )

    if len(columns) > 2 or len(levels) > 2:
        raise refusal("The formula has more than two levels of random effects.", nested)
    if len(columns) == 2 and terms.terms:
        sloped = next(
            _levels(right.lstrip("|"), table)[0][0]
            for (_, right), each in zip(written, slopes, strict=True)
            if each.terms
        )
        raise refusal(
            "The formula has random slopes and two groupings.",
            RandomEffects((sloped,), single.slopes),
            nested,
        )
    if len(columns) > len(levels):
        raise refusal("The formula has effects for pairs of groups, and none for the outer ones.", nested)
    if len(terms.terms) > MOST_SLOPES:
        raise refusal(f"The formula has {len(terms.terms)} random slopes.", single)
    apart = any(
        right.startswith("|") or re.search(r"(^|\+)\s*0\s*(\+|$)|-\s*1\b", left) for left, right in written
    )
    if apart or (terms.terms and len(written) > 1):
        raise refusal(
            "A group's intercept and slopes are always fitted together, with their correlations.", single
        )
    return RandomEffects(tuple(columns), terms, len(columns) == 1 or max(map(len, levels)) == 2)


def _slopes(left: str, right: str, table: Table) -> Formula:
    if not (left and right.strip("| ")):
        raise InputError(
            f"The random effect ({left} | {right}) is incomplete. Write (1 | group), or (1 + x | group)."
        )
    return parse_formula(re.sub(r"(^|\+)\s*0\s*(?=\+|$)|-\s*1\b", "+ 1", left), table)


def _levels(text: str, table: Table) -> list[tuple[str, ...]]:
    """The columns of each level, outer first: a/b stands for a and a:b."""
    if (text := text.strip()) in table:
        return [(table.find(text),)]
    parts = re.findall(r"`[^`]*`|[^/:`\s][^/:`]*", text)
    names = [
        table.find(re.sub(r"^(?:C|(?:as\.)?factor)\((.*)\)$", r"\1", part.strip()).strip("`"))
        for part in parts
    ]
    if len(set(names)) < len(names):
        raise InputError(f"The grouping {text} names a column twice. Write outer/inner, with two columns.")
    return [tuple(names)] if "/" not in text else [tuple(names[: count + 1]) for count in range(len(names))]
