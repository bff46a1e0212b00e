"""The final model's equation, written so that it can be worked by hand, with an example."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from sitefold.models.response import ZEGER, LinearResponse, LogisticResponse
from sitefold.models.survival_response import HazardResponse
from sitefold.report.blocks import MOST_ROWS, Block, Code, Heading, Paragraph, Table
from sitefold.report.wording import number, percent, printable, significant
from sitefold.validation.equation import Equation
from sitefold.validation.model import Model

_BY_HAND = 5e-5  # the largest error in a risk that a printed sum may have
_MOST_TERMS = 15


def blocks(model: Model, equation: Equation) -> Iterator[Block]:
    yield Heading("Equation")
    terms = [f"LP = {equation.intercept:.8g}"] + [
        f"   {'-' if coefficient < 0 else '+'} {abs(coefficient):.8g} * {_factor(definition)}"
        for coefficient, definition in zip(equation.coefficients, model.encoding.definitions(), strict=True)
    ]
    words, lines = _prediction(equation, model.cluster or "site")
    yield Paragraph(
        "First work out the linear predictor, LP. A comparison (==, >=) counts 1 if it is true and 0 if not, and "
        f"^ is a power. {words}"
    )
    yield Code("\n".join([*terms, "", *lines]), "equation")
    if equation.uses_clusters:
        yield Paragraph(
            f"For a {model.cluster} whose outcomes are known, sitefold predict averages over what they say of its "
            "effect, and marks the prediction as conditional."
        )
    yield from _example(model, equation)


def _factor(definition: str) -> str:
    return definition if definition.isidentifier() else f"({printable(definition)})"


def _prediction(equation: Equation, cluster: str) -> tuple[str, list[str]]:
    """How the linear predictor becomes a prediction, in words and as arithmetic."""
    response = equation.response
    if isinstance(response, LinearResponse):
        return f"It is the prediction{f' for a new {cluster}' * response.clustered}.", ["prediction = LP"]
    zero = f" This sets the {cluster}'s effect to zero, which is not the average risk at a new {cluster}."
    zero *= response.clustered
    if isinstance(response, HazardResponse):
        words = "The constant includes the baseline hazard up to the horizon, so the risk by then follows directly."
        if not equation.uses_clusters:
            return words + zero, ["risk = 1 - exp(-exp(LP))"]
        variance = f"{response.variance:.8g}"
        return f"{words} For a new {cluster} it is averaged over the gamma frailty.", [
            f"risk = 1 - (1 + {variance} * exp(LP))^(-1 / {variance})"
        ]
    if equation.rule == "zeger":
        shrunk = f"risk = 1 / (1 + exp(-LP / {math.hypot(1, ZEGER * response.sigma):.8g}))"
        return f"Zeger's rescaling then approximates the average risk at a new {cluster}.", [shrunk]
    if not equation.uses_clusters:
        return "The risk follows from it." + zero, ["risk = 1 / (1 + exp(-LP))"]
    words = (
        f"The risk at a new {cluster} is the mean of 1 / (1 + exp(-(LP + u))) over {cluster} effects u, which are "
        f"normal with mean 0 and SD {response.sigma:.4g}. Leaving u out would give risks that are too extreme."
    )
    return f"{words} The sum below gives that mean to four decimal places.", _weighted_sum(response)


def _weighted_sum(response: LogisticResponse) -> list[str]:
    """The shortest sum that stands in for the integral: Gauss-Hermite's, or even steps if sigma is large."""
    grid = np.linspace(-12 - 3 * response.sigma, 0, 97)
    exact = response.marginal(grid)
    for count in range(2, 200):
        scores, weights = hermegauss(count) if count <= _MOST_TERMS else _even_steps(count)
        nodes, weights = response.sigma * scores, weights / weights.sum()
        if np.abs(expit(grid[:, None] + nodes) @ weights - exact).max() < _BY_HAND / 2:
            break
    parts = [
        f"{weight:.7f} / (1 + exp(-(LP {'-' if node < 0 else '+'} {abs(node):.6f})))"
        for node, weight in zip(nodes, weights, strict=True)
        if weight > 5e-8
    ]
    return [f"risk = {parts[0]}", *(f"     + {part}" for part in parts[1:])]


def _even_steps(count: int) -> tuple[np.ndarray, np.ndarray]:
    scores = np.linspace(-4.5, 4.5, count)
    return scores, np.exp(-(scores**2) / 2)


def _example(model: Model, equation: Equation) -> Iterator[Block]:
    encoding = model.encoding
    if not equation.coefficients:
        return
    values = encoding.matrix(encoding.typical_row())
    eta = equation.linear_predictor(values)
    prediction = float(equation.predict(eta).values[0])
    given = [f"{name} = {value:.8g}" for name, value in encoding.medians.items()]
    given += [
        f"{name} = {level}" for name, level in encoding.most_common.items() if name not in encoding.medians
    ]
    result = f"the risk is {prediction:.4g} ({percent(prediction, 1)})"
    if isinstance(equation.response, LinearResponse):
        result = f"the prediction is {significant(prediction, 4)}"
    missing = "where chained regression does not apply" if model.imputer else "when a value is missing"
    yield Heading("Worked example")
    yield Paragraph(
        f"Take a made-up patient with each number at its median and each category at its most common: "
        f"{', '.join(given)}. Then LP = {number(eta[0], 4)}, and {result}. The model fills in the same values "
        f"{missing}."
    )
    rows = [["Intercept", number(equation.intercept, 4), "1", number(equation.intercept, 4)]] + [
        [name, significant(coefficient, 5), f"{value:.6g}", number(coefficient * value, 4)]
        for name, coefficient, value in zip(model.columns, equation.coefficients, values[0], strict=True)
        if value
    ]
    rows = [*rows[:MOST_ROWS], ["Sum, LP", "", "", number(eta[0], 4)]]
    note = "Terms whose value is 0 add nothing and are not listed." * (not values.all())
    yield Table("The example, term by term", ["Term", "Coefficient", "Value", "Product"], rows, note)
