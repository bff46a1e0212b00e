"""A stand-in for an array that writes down what is done to it, so that one definition gives numbers and text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_OPERATORS: dict[Any, tuple[str, int]] = {
    np.add: (" + ", _SUM),
    np.subtract: (" - ", _SUM),
    np.multiply: (" * ", _PRODUCT),
    np.divide: (" / ", _PRODUCT),
    np.power: ("^", _POWER),
}
_FUNCTIONS: dict[Any, str] = {
    np.maximum: "max({}, {})",
    np.minimum: "min({}, {})",
    np.greater_equal: "({} >= {})",
}


@dataclass(frozen=True, eq=False)
class Arithmetic(NDArrayOperatorsMixin):
    """`binding` says how tightly the text holds together, and so where it needs brackets."""

    text: str
    binding: int = _ATOM

    def __array_ufunc__(self, function: Any, method: str, left: Any, right: Any) -> Arithmetic:
        if function in _FUNCTIONS:
            return Arithmetic(_FUNCTIONS[function].format(_operand(left, _SUM), _operand(right, _SUM)))
        if function is np.subtract and not isinstance(right, Arithmetic) and right < 0:
            function, right = np.add, -right
        if function is np.power and right == 1:
            return self
        sign, binding = _OPERATORS[function]
        return Arithmetic(
            _operand(left, binding + (binding == _POWER)) + sign + _operand(right, binding + 1), binding
        )


def _operand(value: Any, least_binding: int) -> str:
    if not isinstance(value, Arithmetic):
        return f"{value:.8g}"
    return value.text if value.binding >= least_binding else f"({value.text})"
