"""A model formula as plain data. formulaic expands the terms; none of the text is ever run."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from sitefold.errors import InputError
from sitefold.features.formula_terms import (
    ALLOWED,
    CALLABLE,
    IS_MISSING,
    OFFSET,
    STRATA,
    STRING,
    WORD,
    Column,
    Factor,
    IsMissing,
    leaves,
    parse_factor,
    quoted,
)
from sitefold.files.table import Table
from sitefold.outcomes.time_columns import survival_columns

MAX_COLUMNS = 100_000
_MOST_EXPANDED = 2_000
"""The terms that one product or power may make."""
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# R's spellings, as Python's parser takes them.
_RESPELT = {
    "^": "**",
    "%%": "%",
    "%/%": "//",
    "as.factor": "factor",
    "is.na": IS_MISSING,
    "Boundary.knots": "boundary",
}
_NAME = re.compile(rf"`([^`]+)`|({WORD})")
_ONLY_NAMES = re.compile(rf"(?:`[^`]+`|{WORD})(?: \+ (?:`[^`]+`|{WORD}))*+")
_CALL_OR_SETTING = re.compile(r"\s*(\(|=(?!=))")
_TRUTH = {"TRUE": True, "True": True, "FALSE": False, "False": False}

Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    """The right-hand side of a model. `text` parses to the same terms without the data at hand."""

    terms: tuple[Term, ...]

    @cached_property
    def text(self) -> str:
        written = (
            ":".join(map(_code, term)) if name is None else quoted(name)
            for term, name in zip(self.terms, self.bare, strict=True)
        )
        return " + ".join(written) or "1"

    @cached_property
    def bare(self) -> list[str | None]:
        """For each term that is only a column's name, that name. Wide data have thousands, so passes skip them."""
        return [term[0].label if len(term) == 1 and term[0].is_bare else None for term in self.terms]

    @cached_property
    def derived(self) -> list[Term]:
        """The terms that are not `bare`."""
        return [term for term, name in zip(self.terms, self.bare, strict=True) if name is None]

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(chain(*self.terms)))

    @cached_property
    def derived_factors(self) -> list[Factor]:
        return list(dict.fromkeys(chain(*self.derived)))

    @cached_property
    def columns(self) -> list[str]:
        names: list[str] = []
        for term, name in zip(self.terms, self.bare, strict=True):
            names += [name] if name else [leaf.name for factor in term for leaf in leaves(factor.expression)]
        return list(dict.fromkeys(names))

    @property
    def offsets(self) -> list[Term]:
        """The terms whose coefficient is 1."""
        return [
            term for term in self.derived if any(factor.label.startswith(f"{OFFSET}(") for factor in term)
        ]

    @property
    def strata(self) -> list[Term]:
        return [
            term for term in self.derived if any(factor.label.startswith(f"{STRATA}(") for factor in term)
        ]

    @property
    def later(self) -> dict[Term, float]:
        """The terms that act only after a time."""
        return {term: factor.start for term in self.derived for factor in term if factor.start is not None}

    @property
    def of_follow_up(self) -> list[str]:
        """The labels of the terms that only a hazard has."""
        return list(map(term_label, [*self.strata, *self.later]))

    def terms_of(self, columns: Collection[str]) -> list[Term]:
        """Those that read any of these columns."""
        return [
            self.terms[place]
            for place in sorted({place for name in columns for place in self._readers.get(name, ())})
        ]

    @cached_property
    def _readers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for place, (term, bare) in enumerate(zip(self.terms, self.bare, strict=True)):
            for name in [bare] if bare else Formula((term,)).columns:
                found.setdefault(name, []).append(place)
        return found

    @cached_property
    def indicators(self) -> dict[str, str]:
        """Those of `columns` that say where another has gaps, with the name of that other."""
        found = (leaf for factor in self.derived_factors for leaf in leaves(factor.expression))
        return {leaf.name: leaf.source for leaf in found if isinstance(leaf, IsMissing)}

    @cached_property
    def sources(self) -> list[str]:
        """The columns that a table must have."""
        return list(dict.fromkeys(self.indicators.get(name, name) for name in self.columns))

    @cached_property
    def transformed(self) -> frozenset[str]:
        """The columns that some factor does arithmetic on."""
        plain = (None, "C")
        factors = (
            f
            for f in self.derived_factors
            if f.transform not in plain or not isinstance(f.expression, Column)
        )
        return frozenset(leaf.name for factor in factors for leaf in leaves(factor.expression))

    @cached_property
    def unreferenced(self) -> frozenset[tuple[Term, Factor]]:
        """Where a category would have no reference level, by R's rule: no earlier term has the term's other parts."""
        found, earlier = set(), dict[Factor, set[int]]()
        for place, term in enumerate(self.terms):
            own = _timeless(term)
            for factor in own if len(own) > 1 else ():
                if not set.intersection(*(earlier.get(other, set()) for other in own if other != factor)):
                    found.add((term, factor))
            for factor in term:
                earlier.setdefault(factor, set()).add(place)
        return frozenset(found)

    @cached_property
    def anchored(self) -> frozenset[Factor]:
        """The factors whose zero point matters, as they multiply something that is not in the model by itself."""
        found, complete = set[Factor](), {frozenset[Factor]()}
        for term in map(frozenset, map(_timeless, self.terms)):
            lacking = [factor for factor in term if term - {factor} not in complete]
            found.update(lacking)
            if not lacking:
                complete.add(term)
        return frozenset(found)


def _timeless(term: Term) -> Term:
    return tuple(factor for factor in term if factor.start is None)


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def _code(factor: Factor) -> str:
    plain = factor.expression == Column(factor.label)
    return quoted(factor.label) if plain else factor.label


def formula_name(text: str) -> tuple[str | None, str]:
    """The name in 'NAME: y ~ x', if there is one, and the rest."""
    named = re.fullmatch(r"\s*(\w[^:~`(]*?)\s*:([^~]*~.*)", text, flags=re.DOTALL)
    return (None, text) if named is None else (named[1], named[2])


def split_formula(text: str) -> tuple[str | tuple[str, ...] | None, str]:
    """The outcome (a column, the columns of `Surv`, or None) and the right-hand side."""
    text = formula_name(text)[1]
    sides = re.fullmatch(r"((?:`[^`]*`|[^~`])*+)~(.*)", text, flags=re.DOTALL)
    if sides is None:
        return None, text
    left, right = sides.groups()
    return survival_columns(left) or left.strip().strip("`") or None, right


def outcome_of(formula: str) -> str | tuple[str, ...]:
    """The outcome that a formula names, as `Study` takes it.

    Returns
    -------
    str or tuple
        A column, or the time and status columns of `Surv`.

    Examples
    --------
    >>> sf.outcome_of("Surv(days, dead) ~ age + sex")
    ('days', 'dead')
    """
    if (outcome := split_formula(formula)[0]) is None:
        raise InputError(f"The formula {formula!r} names no outcome. Write it as 'outcome ~ predictors'.")
    return outcome


def parse_formula(text: str, table: Table | None = None, spare: Sequence[str] = ()) -> Formula:
    """Parse a right-hand side.

    With a `table`, every name must be one of its columns, and names with spaces or brackets need no backticks.
    A `.` stands for all of `spare`. Without a table the text is a saved model's, whose terms are taken as they
    were when it was fitted.
    """
    if not text.strip():
        raise InputError(
            "The formula names no predictors. Write 'outcome ~ a + b', or 'outcome ~ 1' for none."
        )
    if table is None and _ONLY_NAMES.fullmatch(text):
        return of_columns(tuple(ticked or word for ticked, word in _NAME.findall(text)))
    if table is not None and text.strip() == ".":
        return of_columns(tuple(map(table.find, spare)))
    code, names = _stand_ins(text, table, spare)
    terms, saved = _expand(code, text), table is None
    factors = {part: parse_factor(part, names, saved) for part in dict.fromkeys(chain(*terms))}
    # By itself, after() is part of the baseline hazard.
    formula = Formula(tuple(filter(_timeless, (tuple(factors[part] for part in term) for term in terms))))
    if len(formula.strata) > 1 or any(len(term) > 1 for term in formula.strata):
        raise InputError(
            "A formula can have one strata(), outside any interaction. To cross columns, make one that has both."
        )
    if any(len(term) - len(_timeless(term)) > 1 for term in formula.terms):
        raise InputError(
            "A term can have one after(). For two changes, write x + x:after(100) + x:after(365)."
        )
    if any(len(term) > 1 for term in formula.offsets):
        raise InputError(
            "An offset cannot be part of an interaction. Write offset(a * b), or use a plain term."
        )
    for factor in formula.factors:
        if factor.start is None and not any(leaves(factor.expression)):
            raise InputError(f"The formula term {factor.label} uses no column. Remove it.")
        if factor.transform == "cr" and factor in formula.anchored and not saved:
            raise InputError(
                f"{factor.label} is in an interaction whose other part is not a term, which has no agreed "
                "meaning. Add that term, as * does, or use ns."
            )
    return formula


@lru_cache(maxsize=4)
def of_columns(names: tuple[str, ...]) -> Formula:
    """A term for each column."""
    _check_count(len(names))
    _check_names(names)
    return Formula(tuple((Factor(name, Column(name), name),) for name in dict.fromkeys(names)))


def _check_count(terms: int) -> None:
    if terms > MAX_COLUMNS:
        raise InputError(
            f"There are {terms:,} predictors, and the limit is {MAX_COLUMNS:,}. Leave out some, by a rule that does "
            "not look at the outcome."
        )


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if "`" in name:
            raise InputError(f"Column {name!r} has a backtick in its name. Rename it.")


def _stand_ins(text: str, table: Table | None, spare: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Swap each column for a plain identifier, so that no name is mangled or taken for code."""
    stand_ins: dict[str, str] = {}

    def stand_in(name: str) -> str:
        names = [name] if table is None else table.elements(name)
        _check_names(names)
        short = [stand_ins.setdefault(each, f"column_{len(stand_ins)}") for each in names]
        _check_count(len(stand_ins))
        return short[0] if len(short) == 1 else f"({' + '.join(short)})"

    def truth(match: re.Match[str]) -> str | None:
        word = match[0]
        if word in (*_TRUTH, "T", "F") and re.search(r"\braw\s*=\s*$", text[: match.start()]):
            return str(word[0] == "T")
        is_constant = word in _TRUTH and table is not None and word not in table
        return str(int(_TRUTH[word])) if is_constant else None

    def swap(match: re.Match[str]) -> str:
        if match.lastgroup == "name":
            return stand_in(match[0])
        if match.lastgroup == "ticked":
            return stand_in(match[0][1:-1])
        if match.lastgroup == "word" and not _CALL_OR_SETTING.match(text, match.end()):
            return truth(match) or stand_in(match[0])
        if match[0] == "%in%":
            raise InputError(
                "The formula has '%in%'. For x within each level of a, write x:a, or a/x to add a itself. "
                """For a set of categories, write I((a == "p") + (a == "q"))."""
            )
        if match[0] == ".":
            return f"({' + '.join(map(stand_in, spare)) or 1})"
        return _RESPELT.get(match[0], match[0])

    unquoted = re.sub(r"`[^`]+`", "`", text)
    odd = (
        "|".join(map(re.escape, _needing_quotes(() if table is None else list(table.columns), unquoted)))
        or "(?!)"
    )
    token = (
        rf"(?P<ticked>`[^`]+`)|(?P<name>(?<!\w)(?:{odd})(?!\w))|{STRING}|%(?:in|/)?%|{_NUMBER}"
        rf"|(?P<word>{WORD})|[.^]"
    )
    return re.sub(token, swap, text), {short: name for name, short in stand_ins.items()}


def _needing_quotes(columns: Sequence[str], text: str) -> list[str]:
    """Longest first, the names in `text` that are not one word and could not be read as a formula of other columns."""
    words = {*columns, *CALLABLE}

    def is_formula(name: str) -> bool:
        plain = re.fullmatch(r"[\w.\s+\-*/:()^,]*", name) and not re.search(r"\w\s+\w|\b\d+[^\W\d]", name)
        return bool(plain) and set(re.findall(WORD, name)) <= words

    odd = (
        name
        for name in columns
        if not (name.isidentifier() and name.isascii()) and name.strip() and name in text
    )
    return sorted((name for name in odd if not is_formula(name)), key=len, reverse=True)


def _expand(code: str, text: str) -> list[list[str]]:
    """The factors of each term, after formulaic has multiplied out `*`, `**` and `/`."""
    if "|" in re.sub(STRING, "", code):
        raise InputError(
            "The formula has a '|' that is not in a random effect. Add those as terms of their own, in brackets, as in "
            "'y ~ age + (1 | site)'. For 'or', write I(a + b > 0)."
        )
    try:
        if "~" in re.sub(STRING, "", code):
            raise InputError(f"The formula {text.strip()!r} has a second '~'. Write 'outcome ~ a + b'.")
        terms = _sum_of_terms(code)
    except InputError:
        raise
    except Exception:  # The parser fails in many ways on text that is no formula.
        raise InputError(
            f"The formula {text.strip()[:200]!r} cannot be read. Join terms with +, as in 'y ~ age + sex', "
            f"and check its brackets and quotes. {ALLOWED}"
        ) from None
    if ["1"] not in terms:
        raise InputError("A prediction model needs its intercept. Remove '- 1' or '+ 0' from the formula.")
    return sorted((term for term in terms if term != ["1"]), key=len)


def _sum_of_terms(code: str) -> list[list[str]]:
    """A part at a time, as formulaic's work grows with the square of a sum's length. Most need no multiplying out."""
    terms = {frozenset(["1"]): ["1"]}
    for sign, part in _summands(code):
        if re.fullmatch(r"column_\d+|\(column_\d+( \+ column_\d+)*\)", part):
            own = [[name] for name in part.strip("()").split(" + ")]
        elif re.fullmatch(r"\w+\([\w, ]*\)", part):
            own = [[ast.unparse(ast.parse(part))]]
        elif part in ("0", "1"):
            own, sign = [["1"]], "+" if (sign == "+") == (part == "1") else "-"
        elif ["1"] in (own := _multiplied_out(part)):
            own.remove(["1"])
        else:
            terms.pop(frozenset(["1"]), None)
        for term in own:
            _ = terms.setdefault(frozenset(term), term) if sign == "+" else terms.pop(frozenset(term), None)
        _check_count(len(terms) - 1)
    return list(terms.values())


def _multiplied_out(code: str) -> list[list[str]]:
    from formulaic.parser import DefaultFormulaParser  # slow to import

    parser = DefaultFormulaParser()
    if _most_terms(parser.get_ast(code)) > 50 * _MOST_EXPANDED:
        raise InputError(f"The formula expands to over {_MOST_EXPANDED:,} terms. Use fewer interactions.")
    return [[factor.expr for factor in term.factors] for term in parser.get_terms(code).root]


def _summands(code: str) -> list[tuple[str, str]]:
    """The parts between the signs that stand outside any brackets, each with its sign."""
    parts, depth, start, sign = [], 0, 0, "+"
    for mark in re.finditer(rf"{STRING}|(?<!\w){_NUMBER}|[-+(){{}}]", code):
        depth += (mark[0] in ("(", "{")) - (mark[0] in (")", "}"))
        if depth == 0 and mark[0] in ("+", "-"):
            if part := code[start : mark.start()].strip():
                parts.append((sign, part))
            # As in a + -b.
            start, sign = mark.end(), mark[0] if part else "+" if sign == mark[0] else "-"
    if not (last := code[start:].strip()):
        raise ValueError("a sign without a term")
    return [*parts, (sign, last)]


def _most_terms(node: Any) -> float:
    """An upper bound on the work of expanding a parsed formula, found without expanding it."""
    sums, total = [node], 0.0
    while sums:
        node = sums.pop()
        if not hasattr(node, "args"):
            total += 1
        elif node.operator.symbol in ("+", "-"):
            sums.extend(node.args)
        elif node.operator.symbol == "**":
            total += min(_most_terms(node.args[0]) + 1, 1e9) ** min(float(str(node.args[1])), 30)
        else:
            left, right = map(_most_terms, node.args)
            total += left * right + (0 if node.operator.symbol == ":" else left + right)
    return total
