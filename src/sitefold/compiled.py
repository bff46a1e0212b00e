"""How kernels are compiled, and how their work is shared among threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

import numba

from sitefold.kernel_cache import cached

# Sums may be reordered so that loops vectorise; infinities and NaN keep their meaning.
_VECTOR_MATH = {"reassoc", "contract", "arcp", "nsz"}
# One thread a core, or fewer where NUMBA_NUM_THREADS says so, as it does in joblib's workers.
_CORES: int = numba.config.NUMBA_NUM_THREADS
_thread_limit = ContextVar("thread_limit", default=_CORES)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads can share the work."""
    return cast(
        Function, cached(numba.njit(function, nogil=True, fastmath=_VECTOR_MATH, error_model="numpy"))
    )


@contextmanager
def threads(most: int) -> Iterator[None]:
    """Let `in_threads` use at most `most` threads within the block. Results do not depend on it."""
    token = _thread_limit.set(most)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def allowed_threads() -> int:
    return min(_thread_limit.get(), _CORES)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because threads do not survive a fork."""
    return ThreadPoolExecutor(_CORES, thread_name_prefix="sitefold")


def in_threads[Item](work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `work` on every item, in any order.

    Only the main thread shares its work out: any other thread is already one of several.
    """
    pending = iter(items)

    def drain() -> None:
        for item in pending:
            work(item)

    count = min(len(items), allowed_threads())
    if count < 2 or threading.current_thread() is not threading.main_thread():
        return drain()
    helpers = [_pool(os.getpid()).submit(drain) for _ in range(count - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return None


def all_done[Item](jobs: Sequence[Callable[[], Item]], *, threaded: bool) -> list[Item]:
    """What each job returns, in order."""
    if not threaded:
        return [job() for job in jobs]
    results: dict[int, Item] = {}
    in_threads(lambda index: results.update({index: jobs[index]()}), range(len(jobs)))
    return [results[index] for index in range(len(jobs))]
