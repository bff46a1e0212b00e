"""The plan in a folder of results: written before any fit, and remembered when a rerun changes it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sitefold.errors import InputError
from sitefold.files.write import check_folder, write_folder
from sitefold.validation.findings import Findings
from sitefold.validation.plan import Plan

EARLIER_PRIMARIES = "earlier_primaries"
_RESULT_FILES = ("report.html", "summary.csv", "sites.csv", "folds.csv", "predictions.csv", "results.json")


def plan_bytes(plan: Plan, folder: Path) -> bytes:
    """The data's path is relative to the plan, so that a project can be moved whole."""
    data = plan.data
    if data is not None and Path(data).absolute().anchor == folder.absolute().anchor:
        data = Path(os.path.relpath(Path(data).resolve(), folder.resolve())).as_posix()
    return plan.model_copy(update={"data": data}).toml()


def read_plan(path: str | Path) -> Plan:
    plan = Plan.read(path)
    return plan.model_copy(
        update={"data": plan.data and os.path.normpath(Path(path).resolve().parent / plan.data)}
    )


def record_plan(
    plan: Plan, folder: Path, inputs: Sequence[Path], names: Sequence[str] = _RESULT_FILES
) -> None:
    """Check that the folder can take the results, and put the plan there before any fit.

    An earlier plan stays with its results until the new ones replace them; the new plan waits beside it.
    """
    inputs = [*inputs, *([Path(plan.data)] if plan.data else [])]
    is_input = any(path.resolve() == (folder / "plan.toml").resolve() for path in inputs)
    check_folder(
        folder, [*names, *["model.json"] * bool(plan.formula), *["plan.toml"] * (not is_input)], inputs
    )
    name = "plan.pending.toml" if (folder / "plan.toml").exists() else "plan.toml"
    write_folder(folder, {name: plan_bytes(plan, folder)}, inputs=inputs, keep_others=True)


def earlier_primaries(folder: Path, findings: Findings) -> list[str]:
    """The other primary metrics that runs into this folder have had, oldest first."""
    earlier = list(findings.facts.get(EARLIER_PRIMARIES, []))
    with suppress(InputError):
        before = Findings.read(folder / "results.json")
        earlier = [*before.facts.get(EARLIER_PRIMARIES, []), before.plan.primary, *earlier]
    return [metric for metric in dict.fromkeys(earlier) if metric != findings.plan.primary]
