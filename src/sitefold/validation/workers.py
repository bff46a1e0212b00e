"""Runs independent pieces of work on local cores or a Dask cluster, with the same results on either."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import cloudpickle
import joblib
from threadpoolctl import ThreadpoolController

from sitefold.compiled import threads
from sitefold.errors import InputError, option
from sitefold.files.staging import scratch_folder
from sitefold.options.jobs import Progress, Running

CONNECT_SECONDS = 5
QUEUE_SECONDS = 600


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
    def of(cls, options: Running) -> Workers:
        return cls(options.jobs, options.scheduler, options.progress)

    @property
    def cores(self) -> int:
        return int(joblib.cpu_count() if self.jobs in (None, -1) else self.jobs)


def run_all[Shared, Item, Value](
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
        # Not through joblib, which stays on this machine while the cluster has only one thread.
        with _cluster(workers.scheduler) as client:
            _await_worker(client, workers)
            parcel = client.scatter(_Parcel(cloudpickle.dumps(shared)), broadcast=True, hash=False)
            # An executor fetches each result at once, so that it is not lost with its worker.
            executor = client.get_executor(pure=False)
            tasks = [executor.submit(partial(_remote, work, item=item), parcel) for item in items]
            yield (task.result() for task in tasks)
    elif processes and cores > 1:
        with scratch_folder(Path(gettempdir()), "sitefold-", mode=0o700) as folder:
            path = folder / "shared"
            path.write_bytes(cloudpickle.dumps(shared))
            pool = parallel(
                cores, return_as="generator", initializer=_end_with_parent, initargs=_lifeline()[:1]
            )
            yield pool(joblib.delayed(_remote)(work, path, item) for item in items)
    else:
        kernel_threads = workers.cores // max(cores, 1)
        with one_library_thread():
            yield parallel(max(cores, 1), prefer="threads", return_as="generator")(
                joblib.delayed(_local)(work, shared, item, kernel_threads) for item in items
            )


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe that nothing is sent down. The system closes its sending end when this process ends, however it ends."""
    return multiprocessing.Pipe(duplex=False)


def _end_with_parent(lifeline: Any) -> None:
    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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
def _cluster(address: str) -> Iterator[Any]:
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
        yield client


def _await_worker(client: Any, workers: Workers) -> None:
    # A task, and not a count of workers, because an adaptive cluster starts none until it has work.
    probe = client.submit(int, pure=False)
    for _ in range(QUEUE_SECONDS):
        with suppress(TimeoutError):
            probe.result(timeout=1)
            return
        if workers.progress:
            workers.progress("Waiting for a Dask worker", 0, 1)
    raise InputError(
        f"The Dask scheduler at {workers.scheduler!r} has had no free worker for {QUEUE_SECONDS} seconds. Run this "
        f"again once one has left the queue, or leave out {option('scheduler')} to use this machine."
    )
