"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that loops vectorise; infinities and NaN keep their meaning.
_VECTOR_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads can share the work."""
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_VECTOR_MATH, error_model="numpy")
    return cast(Function, compile_(function))
