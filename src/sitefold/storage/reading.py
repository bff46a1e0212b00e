"""Reading a stored file: its version, its migration to today's format, and clear refusals. No code is run."""

import json
import platform
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from sitefold.errors import InputError
from sitefold.storage.migrations import FORMAT, migrated

Noun = Literal["plan", "model", "results"]
_MISSHAPEN = (
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RecursionError,
    StopIteration,
)


def _number(text: str) -> float:
    if not abs(number := float(text)) < 1e300:
        raise ValueError(f"it has the number {text[:30]}")
    return number


def _parsed(text: str, noun: Noun) -> Any:
    if noun == "plan":
        return tomllib.loads(text)
    # Results may hold the huge limits of a degenerate fit.
    content = json.loads(text, parse_constant=_number, parse_float=_number if noun == "model" else None)
    if "\\ud" in text.lower():  # Half a surrogate pair is valid JSON, but no text.
        json.dumps(content, ensure_ascii=False).encode()
    return content


def versions(modules: Iterable[str] = ()) -> dict[str, str]:
    """Of what every run uses, and of these `modules`, which have been imported."""
    others = {name: str(getattr(sys.modules.get(name), "__version__", "")) for name in modules}
    return _own_versions() | {name: number for name, number in others.items() if number}


@cache
def _own_versions() -> dict[str, str]:
    packages = ("sitefold", "numpy", "scipy", "pandas", "numba", "scikit-learn", "formulaic")
    return {name: version(name) for name in packages} | {"python": platform.python_version()}


def read_stored[Loaded](path: str | Path, noun: Noun, load: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """`load` gets the content in today's format, and raises a ValueError if it is not valid."""
    try:
        content = _parsed(Path(path).read_text(encoding="utf-8-sig"), noun)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a sitefold {noun} file: {error}.") from None
    found = content.get("format") if isinstance(content, dict) else None
    if type(found) is not int or found < 1:
        raise InputError(f"{path} is not a sitefold {noun} file: it lacks 'format = {FORMAT}'.")
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, from a newer sitefold. This one reads {noun} files up to "
            f"format {FORMAT}. Upgrade sitefold."
        )
    try:
        with _misshapen_as(ValueError, "A part of it is missing or misshapen"):
            return load(migrated(noun, content))
    except ValueError as error:
        problem = first_fault(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged, or is not a valid sitefold {noun} file. {problem}") from None


def blaming(path: Path | None) -> AbstractContextManager[None]:
    """Around the use of results that were read from `path`, whose tables and facts may not fit each other."""
    if path is None:
        return nullcontext()
    return _misshapen_as(
        InputError, f"{path} is damaged. Copy it again, or run its plan. The fault", ValueError
    )


@contextmanager
def _misshapen_as(kind: type[ValueError], message: str, *others: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (*_MISSHAPEN, *others)
    try:
        yield
    except InputError:
        raise
    except caught as error:
        raise kind(f"{message}: {type(error).__name__}, {str(error)[:80]}.") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    where = ".".join(part for part in map(str, fault["loc"]) if part.isidentifier())
    if fault["type"] == "extra_forbidden":
        return f"There is no setting {where!r}. Check its spelling."
    if fault["type"] == "missing":
        return f"{where!r} is missing."
    if fault["type"] == "value_error":
        return f"{where and where + ': '}{fault['ctx']['error']}"
    return f"{where} is {repr(fault['input'])[:60]}. {fault['msg']}."
