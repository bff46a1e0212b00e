"""Sorting rows by cluster."""

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.kernels.lanes import column, lane_kernel

_COPY_BLOCK = 512


@lane_kernel
def scatter(source: Ints, centre: Floats, position: Ints, start: int, stop: int, targets: Ints) -> None:
    """`source` is a matrix's address and strides, so that one compilation serves every memory layout."""
    values, down, across = column(source, 0), source[1], source[2]
    for first in range(start, stop, _COPY_BLOCK):
        last = min(first + _COPY_BLOCK, stop)
        for index in range(len(targets)):
            target, middle = column(targets, index), centre[index]
            for row in range(first, last):
                target[position[row] if len(position) else row] = values[row * down + index * across] - middle


@lane_kernel
def place(codes: Ints, free: Ints) -> None:
    """A counting sort: replace each code by the next free position of its cluster."""
    for row in range(len(codes)):
        cluster = codes[row]
        codes[row] = free[cluster]
        free[cluster] += 1


@lane_kernel
def mark_varying(addresses: Ints, starts: Ints, keep: Bools, constant: Bools) -> None:
    for term in range(1, len(addresses)):
        values, cluster, previous = column(addresses, term), 0, -1
        for row in range(starts[-1]):
            while row >= starts[cluster + 1]:
                cluster += 1
            if keep[row]:
                if previous >= starts[cluster] and values[row] != values[previous]:
                    constant[term] = False
                    break
                previous = row
