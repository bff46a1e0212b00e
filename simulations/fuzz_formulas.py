"""Random formulas, well formed and damaged. Each must end in a model or an InputError.

python simulations/fuzz_formulas.py [COUNT] [SEED]    exits with 1, and lists the formulas, if any does not
"""

import random
import sys
import warnings

import numpy as np
import pandas as pd

import sitefold as sf
from sitefold.features.formula import parse_formula

NUMBERS, CATEGORIES = ["x", "z", "k", "blood pressure", "`a-b`"], ["a", "b"]
CONSTANTS = ["0", "1", "2", "3", "4", ".5", "-1", "2.5", "1e308", "1e999", "1e-320", "99", "TRUE", "'q'"]
SETTINGS = ["df", "knots", "degree", "raw", "Boundary.knots", "constraints", "ref", "exclude"]
SCRAPS = [
    *"()[]{}`'\",.~|^*:/+-=<>%!&$@#\\ \n\t\0é年",
    *[
        "%in%",
        "%%",
        "**",
        "c(",
        "I(",
        "C(",
        "np.",
        "contr.treatment(",
        "lambda",
        "None",
        "column_0",
        "y",
        "1j",
    ],
]


def cohort():
    rng, n = np.random.default_rng(0), 60
    numbers = {name: rng.normal(size=n) for name in ("y", "x", "blood pressure", "a-b")}
    frame = pd.DataFrame(numbers).assign(z=rng.uniform(1, 5, n), k=rng.integers(3, size=n))
    frame = frame.assign(a=rng.choice(["p", "q", "r"], n), b=rng.choice(["u", "v"], n))
    frame.loc[:5, ["k", "a"]] = None
    return frame


def expression(rng, depth=2):
    if not depth or rng.random() < 0.5:
        return rng.choice(NUMBERS * 4 + CONSTANTS)
    left, right = expression(rng, depth - 1), expression(rng, depth - 1)
    sign = rng.choice(["+", "-", "*", "/", "^", "%%", ">", "==", "!="])
    function = rng.choice(["log", "exp", "abs", "sqrt", "I"])
    return rng.choice([f"({left} {sign} {right})", f"{function}({left})", f"(a == {rng.choice(CONSTANTS)})"])


def setting(rng):
    several = ", ".join(rng.choices(CONSTANTS, k=rng.randint(0, 3)))
    value = rng.choice(["2", "3", "4", rng.choice(CONSTANTS), f"c({several})", f"[{several}]"])
    return rng.choice([value, value, f"{rng.choice(SETTINGS)}={value}"])


def terms(rng, depth=2):
    if depth and rng.random() < 0.6:
        left, right = terms(rng, depth - 1), terms(rng, depth - 1)
        return rng.choice([f"{left} {rng.choice('++*:/-')} {right}"] * 4 + [f"({left} + {right})^2"])
    function = rng.choice(["ns", "bs", "rcs", "cr", "poly", "scale", "center", "C", "as.factor"])
    arguments = [expression(rng, 1), *(setting(rng) for _ in range(rng.choice([0, 1, 1, 1, 2])))]
    column = rng.choice([*NUMBERS, *CATEGORIES, "."])
    return rng.choice([column, f"I({expression(rng)})", f"{function}({', '.join(arguments)})"])


def formula(rng):
    text = terms(rng)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice(["", rng.choice(SCRAPS)]) + text[start + rng.randint(0, 2) :]
    return text


def fuzz(count, seed):
    """How many formulas gave a model, and what went wrong with any that neither did nor were refused."""
    rng, frame = random.Random(seed), cohort()
    study, fitted, failures = sf.Study(frame, outcome="y"), 0, {}
    for text in (formula(rng) for _ in range(count)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                model = sf.fit(study, text, folds=2)
                assert np.isfinite(model.predict(frame)["prediction"]).all(), "A prediction is not finite."
            saved = model.encoding.formula
            assert parse_formula(saved).text == saved, "The saved formula reads back as another."
            fitted += 1
        except sf.InputError:
            pass
        except Exception as error:
            failures[text] = repr(error)
    return fitted, failures


if __name__ == "__main__":
    count, seed = map(int, [*sys.argv[1:], *["50000", "0"][len(sys.argv) - 1 :]])
    fitted, failures = fuzz(count, seed)
    for text, error in failures.items():
        print(f"{text!r}: {error}")
    print(f"{count:,} formulas: {fitted:,} models, {len(failures):,} failures")
    sys.exit(bool(failures))
