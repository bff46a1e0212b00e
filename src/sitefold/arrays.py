"""The array types that every stage passes along, and operations on group codes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

_BLOCK_CELLS = 1 << 17
_NARROW = 24


def row_products(matrix: Floats, coefficients: Floats) -> Floats:
    """`matrix @ coefficients`, with equal rows equal to the last bit. BLAS rounds by a row's position."""
    total = np.zeros(len(matrix))
    step = _BLOCK_CELLS // min(max(len(coefficients), 1), _BLOCK_CELLS)
    for start in range(0, len(matrix), step):
        block, sums = matrix[start : start + step], total[start : start + step]
        if len(coefficients) > _NARROW:
            np.multiply(block, coefficients, order="C").sum(axis=1, out=sums)
        else:
            for column, coefficient in zip(block.T, coefficients, strict=True):
                sums += column * coefficient
    return total


def in_turn(values: Floats) -> Floats:
    """The sum down each column, to the same last bit however many columns there are."""
    return np.asarray(values.sum(axis=0) if values.shape[1] > 1 else np.cumsum(values)[-1:])


def renumbered(codes: Ints) -> Ints:
    """The same grouping, in the same order, without unused codes."""
    numbers: Ints = np.cumsum(np.bincount(codes) > 0) - 1
    return numbers[codes]


def count_codes(codes: Ints) -> int:
    return int(codes.max(initial=-1)) + 1


def spanning(groups: Ints, others: NDArray[np.number]) -> Bools:
    """For each group, whether its rows hold more than one value of `others`."""
    any_one = np.zeros(count_codes(groups), others.dtype)
    any_one[groups] = others
    spans = np.zeros(len(any_one), bool)
    spans[groups[any_one[groups] != others]] = True
    return spans


def among(codes: Ints, wanted: Ints, n_codes: int) -> Bools:
    """`np.isin` for codes, in linear time."""
    is_wanted = np.zeros(n_codes, bool)
    is_wanted[wanted] = True
    return is_wanted[codes]


def places_among(codes: Ints, wanted: Ints, n_codes: int) -> Ints:
    """Each code's place in `wanted`; -1 if it is not there, or is -1 itself."""
    places = np.full(n_codes + 1, -1)
    places[wanted] = np.arange(len(wanted))
    return places[codes]


def nested_codes(outer: Ints, inner: Ints) -> tuple[Ints, Ints, Ints]:
    """A code for each row's pair, in the order of the outer codes; and each pair's outer and inner code."""
    width = int(inner.max(initial=0)) + 1
    codes, pairs = pd.factorize(outer * width + inner, sort=True)
    return codes, pairs // width, pairs % width
