"""A design matrix held as separate columns, and the products that every fit needs of it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.kernels.lanes import (
    Lanes,
    Pointer,
    column,
    filled,
    lane_helper,
    lane_kernel,
    load,
    pointer,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH, padded
from sitefold.models.kernels.sparse import MostlyZeros

BLOCK = 1024  # Rows handled together, so that they stay in the cache between steps.
TILE = 4  # Columns handled together, so that their sums stay in registers.
_WORK_PER_PART = 200_000
_MOST_PARTS = 16


class Columns:
    """Padded columns of `n` rows. Kernels reach them by address, so swapping one copies nothing."""

    def __init__(self, arrays: Iterable[Floats], n: int, addresses: Ints | None = None) -> None:
        self.arrays = list(arrays)
        self.n = n
        if addresses is None:
            addresses = np.array([array.ctypes.data for array in self.arrays], np.intp)
        self.addresses = addresses

    @classmethod
    def of(cls, block: Floats, n: int) -> Columns:
        """The rows of a `padded` block."""
        first, stride = block.ctypes.data, block.strides[0]
        return cls(block, n, np.arange(first, first + len(block) * stride, stride))

    def __len__(self) -> int:
        return len(self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.arrays, self.n)  # A copy lives at other addresses.

    def take(self, indices: Ints) -> Columns:
        """The columns at these rising indices."""
        if len(indices) == len(self):
            return self
        return Columns(map(self.arrays.__getitem__, indices.tolist()), self.n, self.addresses[indices])

    def joined(self, array: Floats) -> Columns:
        return Columns([*self.arrays, array], self.n, np.append(self.addresses, array.ctypes.data))

    @property
    def is_large(self) -> bool:
        """Whether a pass over the rows takes much longer than the Python around it."""
        return self.n * (len(self) + WIDTH) > _WORK_PER_PART

    def parts(self) -> list[int]:
        """Bounds of the pieces that threads share. They depend on the shape alone, so sums always agree."""
        pairs = self.n * (len(self) + WIDTH) // (2 * _WORK_PER_PART)
        count = max(1, min(2 * pairs, _MOST_PARTS))
        return [self.n * part // count & -WIDTH for part in range(count)] + [self.n]

    def times(self, coef: Floats) -> Floats:
        """X @ coef."""
        out: Floats = padded(1, self.n)[0]
        in_threads(lambda rows: _times(self.addresses, coef, *rows, out), list(pairwise(self.parts())))
        return out[: self.n]

    def dot(self, values: Floats) -> Floats:
        """X' values."""
        return self._summed(_dot, values, tiled(len(self)))[: len(self)]

    def gram(self, weights: Floats) -> Floats:
        """X' diag(weights) X. Blocks of rows without weight cost next to nothing."""
        if (sparse := self.sparse) is not None:
            return sparse.gram(weights[: self.n])
        size = tiled(len(self))
        return symmetric(self._summed(_gram, weights, size, size), len(self))

    @cached_property
    def sparse(self) -> MostlyZeros | None:
        """The same columns, if many are indicators of categories."""
        return MostlyZeros.of(self.arrays, self.n)

    def moments(self, weights: Floats) -> Floats:
        """The sum of each column (across) by padded weights, and that of its squares."""
        sums = np.empty((2, len(self)))
        _moments(self.addresses, weights, self.n, sums)
        return sums

    def cluster_sums(self, weights: Floats, starts: Ints) -> Floats:
        """The weighted sum of each column (across) in each cluster (down)."""
        sums = np.empty((len(starts) - 1, len(self)))
        _cluster_sums(self.addresses, weights, starts, sums)
        return sums

    def cluster_grams(self, weights: Floats, starts: Ints) -> Floats:
        """`gram` for each cluster."""
        tiles = np.zeros((len(starts) - 1, tiled(len(self)), tiled(len(self))))
        _cluster_grams(self.addresses, weights, starts, padded(1, BLOCK)[0], tiles)
        return each_symmetric(tiles, len(self))

    def squared_lengths(self, triangle: Floats) -> Floats:
        """For each row x, the squared length of `triangle` @ x, where the matrix is lower triangular."""
        out: Floats = padded(1, self.n)[0]
        triangle = np.ascontiguousarray(triangle)
        in_threads(lambda rows: _lengths(self.addresses, triangle, *rows, out), list(pairwise(self.parts())))
        return out[: self.n]

    def _summed(self, add: Callable[..., None], values: Floats, *shape: int) -> Floats:
        parts = self.parts()
        sums = np.zeros((len(parts) - 1, *shape))

        def work(part: int) -> None:
            add(self.addresses, values, parts[part], parts[part + 1], padded(1, BLOCK)[0], sums[part])

        in_threads(work, range(len(sums)))
        return np.asarray(sums.sum(axis=0))


def tiled(size: int) -> int:
    """Room for sums that are written a whole tile at a time."""
    return -(-size // TILE) * TILE


def symmetric(tiles: Floats, size: int) -> Floats:
    """The matrix whose upper triangle `add_gram` filled."""
    matrix = np.empty((size, size))
    _mirror(tiles, matrix)
    return matrix


def each_symmetric(tiles: Floats, size: int) -> Floats:
    """`symmetric` for a stack of matrices."""
    upper = np.triu(tiles[:, :size, :size])
    return np.asarray(upper + np.triu(upper, 1).transpose(0, 2, 1))


@lane_helper
def linear(addresses: Ints, coef: Floats, row: int) -> Lanes:
    value = filled(0.0)
    for term in range(len(coef)):
        value += coef[term] * load(column(addresses, term), row)
    return value


@lane_helper
def tile(addresses: Ints, first: int, size: int) -> tuple[Pointer, ...]:
    """Four columns from `first` on. Past the last of `size` columns it repeats that one."""
    last = size - 1
    return (
        column(addresses, first),
        column(addresses, min(first + 1, last)),
        column(addresses, min(first + 2, last)),
        column(addresses, min(first + 3, last)),
    )


@lane_helper
def tile_at(columns: tuple[Pointer, ...], row: int) -> tuple[Lanes, ...]:
    return load(columns[0], row), load(columns[1], row), load(columns[2], row), load(columns[3], row)


@lane_helper
def tile_plus(sums: tuple[Lanes, ...], values: tuple[Lanes, ...], factor: Lanes) -> tuple[Lanes, ...]:
    return (
        sums[0] + values[0] * factor,
        sums[1] + values[1] * factor,
        sums[2] + values[2] * factor,
        sums[3] + values[3] * factor,
    )


@lane_helper
def _add_totals(out: Floats, first: int, size: int, sums: tuple[Lanes, ...]) -> None:
    out[first] += total(sums[0])
    out[first + 1] += total(sums[1]) * (first + 1 < size)
    out[first + 2] += total(sums[2]) * (first + 2 < size)
    out[first + 3] += total(sums[3]) * (first + 3 < size)


@lane_helper
def add_dot(addresses: Ints, size: int, start: int, count: int, values: Pointer, out: Floats) -> None:
    """Add X' values, over `count` rows from `start`. `values` begins at that row, and ends in zeros."""
    zero = filled(0.0)
    for first in range(0, size, TILE):
        columns = tile(addresses, first, size)
        sums: tuple[Lanes, ...] = (zero, zero, zero, zero)
        for row in range(0, count, WIDTH):
            sums = tile_plus(sums, tile_at(columns, start + row), load(values, row))
        _add_totals(out, first, size, sums)


@lane_helper
def add_gram(addresses: Ints, size: int, start: int, count: int, weights: Pointer, out: Floats) -> None:
    """Add the upper triangle of X' diag(weights) X, over rows as in `add_dot`."""
    zero = filled(0.0)
    for block in range(0, count, BLOCK):
        for top in range(0, size, TILE):
            down = tile(addresses, top, size)
            for left in range(top, size, TILE):
                across = tile(addresses, left, size)
                first: tuple[Lanes, ...] = (zero, zero, zero, zero)
                second = third = fourth = first
                for row in range(block, min(block + BLOCK, count), WIDTH):
                    weight = load(weights, row)
                    factors, values = tile_at(down, start + row), tile_at(across, start + row)
                    first = tile_plus(first, values, weight * factors[0])
                    second = tile_plus(second, values, weight * factors[1])
                    third = tile_plus(third, values, weight * factors[2])
                    fourth = tile_plus(fourth, values, weight * factors[3])
                _add_totals(out[top], left, size, first)
                _add_totals(out[top + 1], left, size, second)
                _add_totals(out[top + 2], left, size, third)
                _add_totals(out[top + 3], left, size, fourth)


@lane_kernel
def _mirror(tiles: Floats, matrix: Floats) -> None:
    for down in range(len(matrix)):
        for across in range(down + 1):
            matrix[down, across] = matrix[across, down] = tiles[across, down]


@lane_kernel
def _times(addresses: Ints, coef: Floats, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop, WIDTH):
        store(out, row, linear(addresses, coef, row))


@lane_kernel
def _lengths(addresses: Ints, triangle: Floats, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop, WIDTH):
        squares = filled(0.0)
        for term in range(len(triangle)):
            value = linear(addresses, triangle[term, : term + 1], row)
            squares += value * value
        store(out, row, squares)


@lane_helper
def copy_block(values: Floats, start: int, count: int, block: Floats) -> bool:
    """Whether any value is not zero."""
    nonzero = 0
    for row in range(count):
        block[row] = values[start + row]
        nonzero += values[start + row] != 0
    store(block, count, 0.0)
    return nonzero > 0


@lane_kernel
def _dot(addresses: Ints, values: Floats, start: int, stop: int, block: Floats, out: Floats) -> None:
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        if copy_block(values, first, count, block):
            add_dot(addresses, len(addresses), first, count, pointer(block), out)


@lane_kernel
def _gram(addresses: Ints, weights: Floats, start: int, stop: int, block: Floats, out: Floats) -> None:
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        if copy_block(weights, first, count, block):
            add_gram(addresses, len(addresses), first, count, pointer(block), out)


@lane_kernel
def _moments(addresses: Ints, weights: Floats, n: int, sums: Floats) -> None:
    for term in range(len(addresses)):
        values, first, second = column(addresses, term), filled(0.0), filled(0.0)
        for row in range(0, n, WIDTH):
            weighted = load(values, row) * load(weights, row)
            first += weighted
            second += weighted * load(values, row)
        sums[0, term], sums[1, term] = total(first), total(second)


@lane_kernel
def _cluster_grams(addresses: Ints, weights: Floats, starts: Ints, block: Floats, out: Floats) -> None:
    for cluster in range(len(out)):
        _gram(addresses, weights, starts[cluster], starts[cluster + 1], block, out[cluster])


@lane_kernel
def _cluster_sums(addresses: Ints, weights: Floats, starts: Ints, sums: Floats) -> None:
    for cluster in range(len(sums)):
        start, stop = starts[cluster], starts[cluster + 1]
        whole = stop - (stop - start) % WIDTH
        for term in range(len(addresses)):
            values, lanes = column(addresses, term), filled(0.0)
            for row in range(start, whole, WIDTH):
                lanes += load(values, row) * load(weights, row)
            value = total(lanes)
            for row in range(whole, stop):
                value += values[row] * weights[row]
            sums[cluster, term] = value
