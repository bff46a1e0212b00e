"""The final model's equation, written so that it can be worked by hand, with an example."""

import re
from collections.abc import Iterator, Sequence

from sitefold.deploy.model import Model
from sitefold.learners.equation import Equation
from sitefold.report.blocks import MOST_ROWS, Block, Code, Heading, Paragraph, PrintedTable
from sitefold.report.wording import number, percent, printable, significant


def written(words: str, lines: Sequence[str]) -> Iterator[Block]:
    yield Heading("Equation")
    yield Paragraph(
        "First work out the linear predictor, LP. A comparison (==, >=) counts 1 if it is true and 0 if not, and "
        f"^ is a power. {words}"
    )
    yield Code("\n".join(map(printable, lines)), "equation")


def blocks(model: Model, equation: Equation) -> Iterator[Block]:
    words, lines = equation.written(model.top_level)
    yield from written(words, lines)
    if equation.uses_clusters:
        yield Paragraph(
            f"For a {model.top_level} whose outcomes are known, sitefold predict averages over what they say of its "
            "effect, and marks the prediction as conditional."
            + f" If the {''.join(model.groups[1:])!r} within it is new, it is partly-conditional."
            * (len(model.groups) > 1)
        )
    yield from _example(model, equation, set(re.findall(r"\w+", " ".join(lines))))


def _example(model: Model, equation: Equation, mentioned: set[str]) -> Iterator[Block]:
    """Only the numbers that the written equation mentions are given: a lasso may leave out thousands."""
    encoding = model.encoding
    if not equation.coefficients:
        return
    typical, words = encoding.typical_row(), equation.outcome.words
    values, eta = encoding.matrix(typical), equation.linear_predictor(typical)
    prediction = float(equation.predict(typical).values[0])
    given = [
        f"{name} = {value:.8g}"
        for name, value in encoding.medians.items()
        if mentioned.issuperset(re.findall(r"\w+", name))
    ]
    given += [
        f"{name} = {level}" for name, level in encoding.most_common.items() if name not in encoding.medians
    ]
    shown = words.predicted.format(
        value=prediction, number=significant(prediction, 4), percent=percent(prediction, 1)
    )
    missing = "The model fills in the same values when a value is missing."
    if equation.gap_model:
        missing = "For a patient with gaps, sitefold predict gives the mean over what they could hold."
    elif equation.preparation.imputer:
        missing = "The model fills in the same values where chained regression does not apply."
    yield Heading("Worked example")
    yield Paragraph(
        f"Take a made-up patient with each number at its median and each category at its most common: "
        f"{', '.join(given)}. Then LP = {number(eta[0], 4)}, and the {words.prediction} is {shown}. {missing}"
    )
    rows = [["Intercept", number(equation.intercept, 4), "1", number(equation.intercept, 4)]] + [
        [name, significant(coefficient, 5), f"{value:.6g}", number(coefficient * value, 4)]
        for name, coefficient, value in zip(model.columns, equation.coefficients, values[0], strict=True)
        if value and coefficient
    ]
    rows = [*rows[:MOST_ROWS], ["Sum, LP", "", "", number(eta[0], 4)]]
    note = "Terms whose value is 0 add nothing and are not listed." * (
        not (values.all() and all(equation.coefficients))
    )
    yield PrintedTable("The example, term by term", ["Term", "Coefficient", "Value", "Product"], rows, note)
