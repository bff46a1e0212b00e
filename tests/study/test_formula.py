import random
import runpy
from pathlib import Path

import pandas as pd
import pytest

from sitefold import InputError, read_table
from sitefold.features.formula import parse_formula, split_formula
from sitefold.features.formula_terms import ARITHMETIC, COMPARISONS, FUNCTIONS, Apply

NAMES = ["a", "b", "c", "ph.ecog", "class", "年齢", "blood pressure", "BP (mmHg)", "体重（kg）", "2nd", "a-b"]  # noqa: RUF001
TABLE = read_table(pd.DataFrame({name: [1.0] for name in NAMES}))


@pytest.mark.parametrize(
    ("given", "terms"),
    [
        ("a*b", "a + b + a:b"),
        ("(a + b + c)^2 - a:c", "a + b + c + a:b + b:c"),
        ("I(a^2) + {a+b}", "I(a ** 2) + I(a + b)"),
        ("np.log(ph.ecog + 1) + class", "np.log(ph.ecog + 1) + class"),
        ("rcs(年齢, 4) + blood pressure", "rcs(年齢, 4) + `blood pressure`"),
        ("log(BP (mmHg)) + 2nd", "log(`BP (mmHg)`) + `2nd`"),
        ("`a-b` + c", "`a-b` + c"),
        ("a-b + c", "a + c"),
        ("1", "1"),
    ],
)
def test_terms_expand_and_their_text_parses_back_without_the_data(given, terms):
    formula = parse_formula(given, TABLE)
    assert formula.text == terms
    assert parse_formula(formula.text) == formula


def test_a_dot_is_every_spare_column():
    assert parse_formula(". - b", TABLE, ["a", "b", "blood pressure"]).columns == ["a", "blood pressure"]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [("y ~ a", "y"), ("`a~b` ~ a", "a~b"), ("Surv(days to, `st`) ~ a", ("days to", "st")), (" a", None)],
)
def test_the_outcome_is_split_off(text, outcome):
    assert split_formula(text) == (outcome, " a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + clas", "no column 'clas'.*Did you mean 'class'"),
        ("a | b", "not in a random effect"),
        ("a - 1", "intercept"),
        ("a b", "cannot be read"),
        ("", "no predictors"),
        ("a ~ b", "second '~'"),
        ("eval(a)", "not allowed"),
        ("log(scale(a))", "inside another function"),
        ("rcs(a, df=3)", r"should read rcs\(x, knots\)"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text, TABLE)


@pytest.mark.parametrize(
    "text", ["(a + b + c + class)**40", "*".join("abc" * 20), "I(" * 5000 + "a" + ")" * 5000]
)
def test_a_formula_that_would_explode_is_refused(text):
    with pytest.raises(InputError):
        parse_formula(text, TABLE)


def functions_in(expression):
    if isinstance(expression, Apply):
        yield expression.function
        for argument in expression.arguments:
            yield from functions_in(argument)


def test_any_text_is_refused_or_becomes_listed_functions_and_runs_nothing(tmp_path):
    marker = tmp_path / "ran"
    pieces = [
        *["a", "b", "`a-b`", "2", "0.5", "'x'"] * 3,
        *["+", "*", "**", ":", "-", "/", ",", "==", "<"] * 2,
        *[
            "I(",
            "log(",
            "C(",
            "rcs(",
            "np.",
            "(",
            ")",
            ")",
            "{",
            "}",
            "[",
            "]",
            ".",
            "`",
            "=",
            "\n",
            "\0",
            "#",
        ],
        *["lambda: ", "__class__", " if a else ", " for a in b", ":=", "f'{a}'", "np.load("],
        f"open({str(marker)!r}, 'w')",
        f"__import__('pathlib').Path({str(marker)!r}).touch()",
    ]
    listed = {*ARITHMETIC.values(), *COMPARISONS.values(), *FUNCTIONS.values()}
    rng, accepted = random.Random(1), 0
    for _ in range(3000):
        text = rng.choice(["{}", "I({})", "log({})", "rcs(a, {})", "C(a, {})"]).format(
            "".join(rng.choices(pieces, k=rng.randint(1, 4)))
        )
        try:
            formula = parse_formula(text, rng.choice([TABLE, None]))
        except InputError:
            continue
        accepted += 1
        assert {f for factor in formula.factors for f in functions_in(factor.expression)} <= listed
        assert parse_formula(formula.text) == formula
    assert accepted > 100
    assert not marker.exists()


def test_a_random_formula_ends_in_a_model_or_a_refusal():
    fuzz = runpy.run_path(str(Path(__file__).parents[2] / "simulations/fuzz_formulas.py"))["fuzz"]
    fitted, failures = fuzz(300, seed=1)
    assert failures == {}
    assert fitted > 30
