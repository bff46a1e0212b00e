"""Arrays laid out for the kernels, which read `WIDTH` values at a time and check no bounds."""

import numpy as np

from sitefold.arrays import Floats, Ints

WIDTH = 8


def padded(rows: int, length: int) -> Floats:
    """Rows of zeros that start on cache lines and can be read `WIDTH` places past `length`."""
    # An odd number of lines keeps the rows from competing for the same cache sets.
    stride = ((length // WIDTH + 2) | 1) * WIDTH
    memory = np.zeros(rows * stride + WIDTH)
    skip = -memory.ctypes.data // 8 % WIDTH
    return memory[skip : skip + rows * stride].reshape(rows, stride)


def padded_copy(values: Floats) -> Floats:
    copy: Floats = padded(1, len(values))[0]
    copy[: len(values)] = values
    return copy


def workspace(lengths: list[int]) -> tuple[Floats, Ints]:
    """Zeros, and the addresses in them of padded arrays of these lengths."""
    ends = np.cumsum([0, *((length // WIDTH + 2) * WIDTH for length in lengths)])
    memory = padded(1, int(ends[-1]))[0]
    return memory, memory.ctypes.data + memory.itemsize * ends[:-1]
