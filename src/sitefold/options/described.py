"""A user's Python object as text for the record, with every setting that is not its default.

Unlike a repr it is never cut short, and holds no address.
"""

import hashlib
import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np


def described(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return described(value.tolist())
    if isinstance(value, type) or inspect.isroutine(value):
        return _named(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{described(key)}: {described(each)}" for key, each in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(described, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list | set | frozenset):
        items = list(map(described, value))
        return f"[{', '.join(items if isinstance(value, list) else sorted(items))}]"
    if isinstance(value, partial):
        return _call("partial", (value.func, *value.args), value.keywords)
    if hasattr(value, "rvs") and hasattr(value, "dist"):
        return _call(value.dist.name, value.args, value.kwds)
    if hasattr(value, "get_params"):
        settings, defaults = value.get_params(deep=False), _defaults(type(value))
        changed = {
            name: each
            for name, each in settings.items()
            if name not in defaults or described(each) != described(defaults[name])
        }
        return _call(type(value).__name__, (), changed)
    if isinstance(value, np.random.RandomState):
        return f"RandomState({hashlib.sha256(value.get_state()[1]).hexdigest()[:8]})"
    if hasattr(value, "tolist"):
        return described(value.tolist())
    if " at 0x" in (text := repr(value)):
        own = {
            name: each for name, each in getattr(value, "__dict__", {}).items() if not name.startswith("_")
        }
        return _call(type(value).__name__, (), own)
    return text if isinstance(value, str) else " ".join(text.split())


def _named(function: Any) -> str:
    """All lambdas share a name, so a digest of its source tells one from another."""
    name = getattr(function, "__name__", type(function).__name__)
    with suppress(OSError, TypeError):
        if name == "<lambda>":
            source = " ".join(inspect.getsource(function).split())
            return f"<lambda {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    return str(name)


def _call(name: str, arguments: tuple[Any, ...], settings: Mapping[str, Any]) -> str:
    named = (f"{key}={described(settings[key])}" for key in sorted(settings))
    return f"{name}({', '.join([*map(described, arguments), *named])})"


def _defaults(kind: type) -> dict[str, Any]:
    """XGBoost declares most of its settings in a base class."""
    found = (
        inspect.signature(vars(each)["__init__"]).parameters
        for each in reversed(kind.__mro__[:-1])
        if "__init__" in vars(each)
    )
    return {
        name: each.default for own in found for name, each in own.items() if each.default is not each.empty
    }
