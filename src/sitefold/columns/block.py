"""Many columns of numbers in one array, so that a pass over them is a few calls and not one for each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.files.table import WIDE

_CELLS_AT_ONCE = 1 << 17
MOST_ROWS = 50_000
"""With more, a call for each column costs nothing beside its work, and a block would be one more copy."""


class NumberBlock(Mapping[str, Floats]):
    """`cells` has a line for each column, at its place among `names`."""

    def __init__(self, names: Sequence[str], cells: Floats, places: dict[str, int] | None = None) -> None:
        self.names, self.cells = names, cells
        self.places = places or {name: place for place, name in enumerate(names)}

    def __getitem__(self, name: str) -> Floats:
        return self.cells[self.places[name]]  # type: ignore[no-any-return]

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def keys(self) -> Any:
        return self.places.keys()

    def take(self, rows: Ints) -> Self:
        return type(self)(self.names, self.cells.take(rows, axis=1), self.places)


def selected(numbers: Mapping[str, Floats], names: Sequence[str]) -> Mapping[str, Floats]:
    """These columns in this order, as a block if they are many and short."""
    if isinstance(numbers, NumberBlock) and len(names) > WIDE:
        return numbers if names == numbers.names else NumberBlock(names, stacked(numbers, names))
    if len(names) > WIDE and len(numbers[names[0]]) <= MOST_ROWS:
        return NumberBlock(names, stacked(numbers, names))
    return {name: numbers[name] for name in names}


def joined(*parts: Mapping[str, Floats]) -> Mapping[str, Floats]:
    filled = list(filter(len, parts))
    if len(filled) == 1:
        return filled[0]
    numbers = {name: values for part in filled for name, values in part.items()}
    return selected(numbers, list(numbers))


def stacked(numbers: Mapping[str, Floats], names: Sequence[str]) -> Floats:
    """A line for each of these columns, in a new array."""
    if isinstance(numbers, NumberBlock):
        return (
            numbers.cells.copy()
            if names == numbers.names
            else numbers.cells[[numbers.places[name] for name in names]]
        )
    return np.array([numbers[name] for name in names])


def in_blocks(numbers: Mapping[str, Floats]) -> Iterator[tuple[Sequence[str], Floats]]:
    """All the columns, as many at a time as the cache holds, and without a copy."""
    if not isinstance(numbers, NumberBlock):
        yield from (([name], values[None]) for name, values in numbers.items())
        return
    step = _CELLS_AT_ONCE // max(numbers.cells.shape[1], 1) + 1
    for start in range(0, len(numbers), step):
        yield numbers.names[start : start + step], numbers.cells[start : start + step]
