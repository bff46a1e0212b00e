"""Timing and table printing, shared by the benchmarks."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

Value = TypeVar("Value")
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def best_time(work: Callable[[], Value], runs: int = 5, budget: float = 3.0) -> tuple[float, Value]:
    """The shortest of up to `runs` calls, in seconds, and the last value. Stops once `budget` is spent."""
    times: list[float] = []
    while True:
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
        if len(times) == runs or sum(times) > budget:
            return min(times), value


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
