"""One factor of a formula: which expressions are allowed, and their values.

Nothing here calls `eval`. An expression is parsed, checked against the lists below, and walked.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sitefold.arrays import Floats
from sitefold.errors import InputError, listed, option

WORD = r"[^\W\d][\w.]*"
STRING = r"""'[^']*'|"[^"]*\""""
ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, np.ufunc] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sqrt": np.sqrt,
}
# Transforms that learn from the training rows, with the settings that each takes after the column.
TRANSFORMS: dict[str, tuple[str, ...]] = {
    "bs": ("df", "knots", "degree"),
    "center": (),
    "cr": ("df", "knots", "constraints"),
    "ns": ("df", "knots"),
    "poly": ("degree",),
    "rcs": ("knots",),
    "scale": (),
}
_BY_NAME_ONLY = {"ns": ("boundary",), "poly": ("raw",)}
CATEGORY = ("C", "factor")
IS_MISSING, OFFSET, STRATA, AFTER = "isna", "offset", "strata", "after"
_NAMES_A_REFERENCE = {"base", "contr", "contrast", "contrasts", "ref", "reference"}
CALLABLE = (*CATEGORY, *FUNCTIONS, IS_MISSING, OFFSET, STRATA, AFTER, *TRANSFORMS)
ALLOWED = (
    "A formula may use column names, numbers, arithmetic, comparisons and the functions "
    f"{listed(sorted(CALLABLE, key=str.lower), most=99)}."
)


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class IsMissing(Column):
    """1 where the column `source` has no value. It is read once, as a predictor of its own, so no filling alters it."""

    source: str


@dataclass(frozen=True)
class IsLevel:
    """1 where a categorical column has this level."""

    name: str
    level: str


@dataclass(frozen=True)
class Apply:
    function: Callable[..., Any]
    arguments: tuple[Expression, ...]


Expression = float | Column | IsLevel | Apply


@dataclass(frozen=True)
class Factor:
    """A column, `C(column)`, an expression, or a learnt transform of an expression."""

    label: str
    expression: Expression
    argument: str = ""  # the expression as text
    transform: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    is_comparison: bool = False  # which R takes for a category of two levels

    @property
    def is_bare(self) -> bool:
        """Whether it is a column's name and nothing more."""
        return (
            self.transform is None and type(self.expression) is Column and self.label == self.expression.name
        )

    def __hash__(self) -> int:
        return hash(self.label)

    @property
    def start(self) -> float | None:
        """The time in after(time), a factor of 1 whose term acts only from then on."""
        return dict(self.settings).get(AFTER) if self.settings else None


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if (name.isidentifier() and name.isascii()) or re.fullmatch(WORD, name) else f"`{name}`"


def parse_factor(code: str, names: Mapping[str, str], saved: bool = False) -> Factor:
    """Check `code`, in which the keys of `names` stand for columns, and return it as plain data."""

    def spelt(text: str) -> str:
        spelling = re.sub(rf"{STRING}|\w+", lambda m: quoted(names[m[0]]) if m[0] in names else m[0], text)
        return names.get(text, spelling)

    label = spelt(code)
    try:
        node = ast.parse(code, mode="eval").body
        function = _called(node)
        if not isinstance(node, ast.Name | ast.Call):
            label = f"I({label})"
        if isinstance(node, ast.Call) and function in CATEGORY:
            return _category(node, names, label, saved)
        if isinstance(node, ast.Call) and function in (STRATA, AFTER):
            return _of_follow_up(node, names, label)
        if isinstance(node, ast.Call) and function in TRANSFORMS:
            settings, argument = _settings(node, function, label, saved), node.args[0]
            return Factor(
                label, _expression(argument, names), spelt(ast.unparse(argument)), function, settings
            )
        if isinstance(node, ast.Call) and function == OFFSET and len(node.args) == 1 and not node.keywords:
            number = Apply(np.positive, (_expression(node.args[0], names),))
            return Factor(label, number, spelt(ast.unparse(node.args[0])))
        expression = _expression(node, names)
        while isinstance(node, ast.Call) and _called(node) == "I":
            node = node.args[0]
        is_comparison = isinstance(node, ast.Compare) or isinstance(expression, IsMissing)
        return Factor(label, expression, spelt(ast.unparse(node)), is_comparison=is_comparison)
    except InputError:
        raise
    except SyntaxError, ValueError, TypeError, LookupError, OverflowError, RecursionError:
        hint = "" if not any(f"{name}(" in code for name in (*CATEGORY, *TRANSFORMS)) else _OUTERMOST
        raise InputError(f"The formula term {label} is not allowed. {ALLOWED}{hint}") from None


_OUTERMOST = f" {listed([*CATEGORY, *TRANSFORMS], most=99)} cannot stand inside another function."


def _called(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr=name)) if name in FUNCTIONS:
            return name
    return ""


def _settings(node: ast.Call, function: str, label: str, saved: bool) -> tuple[tuple[str, Any], ...]:
    known = TRANSFORMS[function]
    pairs = [*zip(known, node.args[1:], strict=False), *((str(k.arg), k.value) for k in node.keywords)]
    given = dict(pairs)
    unknown = set(given) - {*known, *_BY_NAME_ONLY.get(function, ())}
    if not 0 < len(node.args) <= len(known) + 1 or unknown or (len(given) < len(pairs) and not saved):
        raise InputError(f"In the formula, {label} should read {function}({', '.join(['x', *known])}).")
    settings = {key: _setting(value) for key, value in given.items()}
    for key in {"knots", "boundary"} & set(settings) if not saved else ():
        # A single number is a count of knots for rcs, and the one knot itself for the others.
        if function == "rcs" and not isinstance(settings[key], tuple):
            continue
        knots = settings[key] = settings[key] if isinstance(settings[key], tuple) else (settings[key],)
        if len(set(knots)) < len(knots) or not all(abs(knot) < 1e100 for knot in knots):
            raise InputError(f"In {label}, the knots must be finite numbers that all differ.")
        if key == "boundary" and len(knots) != 2:
            raise InputError(f"In {label}, give two boundary knots, as in Boundary.knots=c(20, 90).")
    if function != "rcs" and isinstance(settings.get("knots"), int | float):
        settings["knots"] = (settings["knots"],)
    return tuple(settings.items())


def _setting(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and _called(node) == "c" and not node.keywords:
        node = ast.List(node.args)
    value = ast.literal_eval(node)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float | str) else tuple(float(number) for number in value)


def _of_follow_up(node: ast.Call, names: Mapping[str, str], label: str) -> Factor:
    match _called(node), node.args, node.keywords:
        case "strata", [ast.Name(id=name)], []:
            return Factor(label, Column(names[name]), transform="C")
        case "after", [ast.Constant(value=int() | float() as time)], [] if 0 < time < 1e100:
            return Factor(label, 1.0, "1", settings=((AFTER, float(time)),))
        case "strata", _, _:
            raise InputError(
                f"In the formula, {label} should read strata(column). To cross columns, make one that has both."
            )
    raise InputError(
        f"In the formula, {label} should read x:after(365), with a time above 0 in the units of follow-up."
    )


def _category(node: ast.Call, names: Mapping[str, str], label: str, saved: bool) -> Factor:
    """`C(x)`, with the reference level given as `C(x, "a")` or `C(x, contr.treatment("a"))`."""
    if not saved and (others := [k.arg for k in node.keywords if k.arg not in _NAMES_A_REFERENCE]):
        raise InputError(
            f"In the formula, {label} has {others[0]}=, and only the reference level can be set, as in "
            "C(column, 'reference level'). Merge or rename categories in the data, or declare one missing with "
            f"{option('na')}."
        )
    match [*node.args, *(keyword.value for keyword in node.keywords)]:
        case [ast.Name(id=name)]:
            return Factor(label, Column(names[name]), transform="C")
        case [ast.Name(id=name), ast.Constant(value=level)]:
            return Factor(label, Column(names[name]), transform="C", settings=(("reference", str(level)),))
        case [ast.Name() as column, ast.Call(func=ast.Attribute(attr="treatment")) as contrast]:
            call = ast.Call(node.func, [column, *contrast.args], contrast.keywords)
            return _category(call, names, label, saved)
    raise InputError(f"In the formula, {label} should read C(column) or C(column, 'reference level').")


def _expression(node: ast.expr, names: Mapping[str, str]) -> Expression:
    def apply(function: Callable[..., Any], *arguments: ast.expr) -> Apply:
        return Apply(function, tuple(_expression(argument, names) for argument in arguments))

    match node:
        case ast.Name(id=name) if name in names:
            return Column(names[name])
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.BinOp(left, sign, right) if type(sign) in ARITHMETIC:
            return apply(ARITHMETIC[type(sign)], left, right)
        case ast.UnaryOp(sign, operand) if type(sign) in ARITHMETIC:
            return apply(ARITHMETIC[type(sign)], operand)
        case ast.Compare(ast.Name(id=name), [ast.Eq() | ast.NotEq() as test], [ast.Constant(str() as level)]):
            is_level = IsLevel(names[name], level)
            return is_level if isinstance(test, ast.Eq) else Apply(np.subtract, (1.0, is_level))
        case ast.Compare(left, [test], [right]) if type(test) in COMPARISONS:
            return apply(COMPARISONS[type(test)], left, right)
        case ast.Call(ast.Name(id=function), [ast.Name(id=name)], []) if function == IS_MISSING:
            return IsMissing(f"{IS_MISSING}({quoted(names[name])})", names[name])
        case ast.Call(ast.Name(id="I"), [argument], []):
            return _expression(argument, names)
        case ast.Call(args=arguments, keywords=[]) if _called(node) in FUNCTIONS:
            if len(arguments) == FUNCTIONS[_called(node)].nin:
                return apply(FUNCTIONS[_called(node)], *arguments)
    raise ValueError("not on the list")


def leaves(expression: Expression) -> Iterator[Column | IsLevel]:
    """The columns that an expression reads."""
    if isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from leaves(argument)
    elif not isinstance(expression, float):
        yield expression


def evaluate(expression: Expression, read: Callable[[Column | IsLevel], Floats]) -> Floats:
    """The expression's value in each row; NaN where a column that it reads is missing."""
    if isinstance(expression, float):
        return np.array(expression)
    if not isinstance(expression, Apply):
        return read(expression)
    arguments = [evaluate(argument, read) for argument in expression.arguments]
    with np.errstate(all="ignore"):
        values: Floats = expression.function(*arguments)
        if expression.function in COMPARISONS.values():
            return np.where(np.isnan(arguments[0]) | np.isnan(arguments[1]), np.nan, values)
    return values
