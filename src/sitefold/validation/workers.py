"""Runs independent pieces of work on local cores or a Dask cluster, with the same results on either."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import cloudpickle
import joblib
from threadpoolctl import ThreadpoolController

from sitefold.compiled import threads
from sitefold.errors import InputError, option
from sitefold.options.jobs import Progress, Running

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Value = TypeVar("Value")

CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Workers:
    """Where work runs. `progress` is called with the stage, the pieces done and the pieces in all."""

    jobs: int | None = None
    scheduler: str | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1 and self.jobs != -1:
            raise InputError(
                f"{option('jobs')} is {self.jobs}. Give 1 or more, or leave it out for all cores."
            )

    @classmethod
    def of(cls, options: Running) -> "Workers":
        return cls(options.jobs, options.scheduler, options.progress)

    @property
    def cores(self) -> int:
        return int(joblib.cpu_count() if self.jobs in (None, -1) else self.jobs)


def run_all(
    work: Callable[[Shared, Item], Value],
    shared: Shared,
    items: Sequence[Item],
    workers: Workers,
    *,
    stage: str,
    processes: bool = False,
) -> list[Value]:
    """`[work(shared, item) for item in items]`, with `shared` sent to each worker once.

    Local work runs in threads, which suits compiled kernels. Ask for `processes` where it holds the GIL.
    """
    values: list[Value] = []
    with _started(work, shared, items, workers, processes) as results:
        for value in results:
            values.append(value)
            if workers.progress:
                workers.progress(stage, len(values), len(items))
    return values


@contextmanager
def _started(
    work: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], workers: Workers, processes: bool
) -> Iterator[Iterator[Any]]:
    cores = min(workers.cores, len(items))
    parallel = joblib.Parallel
    if workers.scheduler:
        parcel = _Parcel(cloudpickle.dumps(shared))
        with _cluster(workers.scheduler), joblib.parallel_config(backend="dask", scatter=[parcel]):
            yield parallel(-1, return_as="generator")(joblib.delayed(_remote)(work, parcel, i) for i in items)
    elif processes and cores > 1:
        with TemporaryDirectory() as folder:
            path = Path(folder, "shared")
            path.write_bytes(cloudpickle.dumps(shared))
            yield parallel(cores, return_as="generator")(
                joblib.delayed(_remote)(work, path, i) for i in items
            )
    else:
        kernel_threads = workers.cores // max(cores, 1)
        with one_library_thread():
            yield parallel(max(cores, 1), prefer="threads", return_as="generator")(
                joblib.delayed(_local)(work, shared, item, kernel_threads) for item in items
            )


@dataclass(frozen=True)
class _Parcel:
    content: bytes

    def read_bytes(self) -> bytes:
        return self.content


@lru_cache(maxsize=1)
def _unpacked(source: Path | _Parcel) -> Any:
    """A worker keeps the data of the current run, and so all that it has cached on them."""
    return cloudpickle.loads(source.read_bytes())


def _remote(work: Callable[[Any, Any], Any], source: Path | _Parcel, item: Any) -> Any:
    shared = _unpacked(source)
    with one_library_thread():
        return _local(work, shared, item, 1)


def _local(work: Callable[[Any, Any], Any], shared: Any, item: Any, kernel_threads: int) -> Any:
    with threads(kernel_threads):
        return work(shared, item)


def one_library_thread() -> Any:
    """Holds BLAS and OpenMP to one thread, which spares the cores and keeps rounding the same everywhere."""
    return _controller(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _controller(modules_imported: int) -> Any:
    """Finding the libraries is slow, and new ones come only with an import."""
    return ThreadpoolController()


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(f"{option('scheduler')} needs Dask. Install sitefold's 'dask' extra.") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Check the address, start one with 'dask scheduler', "
            f"or leave out {option('scheduler')} to use this machine."
        ) from error
    with client:
        yield
