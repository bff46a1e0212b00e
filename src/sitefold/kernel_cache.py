"""Compiled kernels on disk, under a key that covers all the source they can be built from.

Numba's own key covers only a kernel's file, though helpers and constants from other files are compiled into it.
"""

import hashlib
import inspect
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

_ROOT = Path(__file__).parent
# A kernel sees only its module's globals, so imports inside functions do not count.
_IMPORT = re.compile(rb"^(?:from|import) sitefold\.([\w.]+)", re.MULTILINE)


uncached: list[Any] = []
"""The kernels for which there is no folder to write in. They are compiled in each run."""


def cached(dispatcher: Any) -> Any:
    """In place of Numba's `cache=True`, which fails at import where it can write nowhere."""
    try:
        dispatcher._cache = _Cache(inspect.unwrap(dispatcher))
    except RuntimeError, OSError:
        uncached.append(dispatcher)
    return dispatcher


class _Naming(CompileResultCacheImpl):  # type: ignore[misc]
    """The key goes into the files' names, so that no race or kill can leave old code under a new key."""

    def __init__(self, function: Any) -> None:
        self._key = _source_key(Path(inspect.getfile(function)))
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{self._key}"


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Naming

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full home folder is no reason to lose the run.
            super().save_overload(signature, compiled)


@cache
def _source_key(module: Path) -> str:
    """A digest of the module and of all that it imports from this package, directly or not."""
    reached, pending = set(), {module}
    while pending:
        reached |= pending
        pending = {path for each in pending for path in _read(each)[1]} - reached
    return hashlib.sha256(b"".join(_read(path)[0] for path in sorted(reached))).hexdigest()[:12]


@cache
def _read(module: Path) -> tuple[bytes, list[Path]]:
    """A module's digest, and the files that it imports. A package stands for all its modules."""
    source = module.read_bytes()
    imported: list[Path] = []
    for name in _IMPORT.findall(source):
        path = _ROOT.joinpath(*name.decode().split("."))
        imported += path.glob("*.py") if path.is_dir() else [path.with_suffix(".py")]
    return hashlib.sha256(source).digest(), imported
