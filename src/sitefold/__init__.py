"""Will this prediction model work at the next hospital, on the next patient, next year?

Names are imported on first use, so that `import sitefold` and the command line start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_EXPORTS = {
    "api": ("Split", "fit", "load_model", "load_result", "run_plan", "score", "split", "validate"),
    "designs.audit": ("Audit", "audit_splits"),
    "designs.splitters": (
        "FutureSplit",
        "NewPatientSplit",
        "NewSiteFutureSplit",
        "NewSiteSplit",
        "NextVisitSplit",
    ),
    "errors": ("InputError",),
    "files.read": ("read_table",),
    "result": ("Result",),
    "study.demo": ("demo_data",),
    "study.study": ("Study",),
    "validation.model": ("Model",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
