"""Timing and table printing, shared by the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def best_time[Value](work: Callable[[], Value], runs: int = 5, budget: float = 3.0) -> tuple[float, Value]:
    """The shortest of up to `runs` calls, in seconds, and the last value. Stops once `budget` is spent."""
    times: list[float] = []
    while True:
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
        if len(times) == runs or sum(times) > budget:
            return min(times), value


# A small go-between: a child's peak memory would otherwise include that of the process that started it.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if done.returncode:
    sys.exit(done.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run_command(*arguments: object, **environment: str) -> tuple[float, float]:
    """The seconds and peak megabytes of `sitefold` with these arguments, on Linux."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "sitefold", *map(str, arguments)]
    seconds, peak = subprocess.check_output(command, env=os.environ | environment).split()
    return float(seconds), float(peak)


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
