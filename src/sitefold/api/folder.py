"""The plan in a folder of results: written before any fit, and remembered when a rerun changes it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sitefold.errors import InputError
from sitefold.files.write import check_folder, locked, recorded, write_folder
from sitefold.results.plan import Plan
from sitefold.results.results import Results

RESULT_FILES = (
    "report.html",
    "summary.csv",
    "sites.csv",
    "folds.csv",
    "predictions.csv",
    "results.json",
    "private.json",
)
WORD_FILE = "report.docx"


def result_files(*, word: bool) -> list[str]:
    return [*RESULT_FILES, *[WORD_FILE] * word]


def plan_bytes(plan: Plan, folder: Path) -> bytes:
    """Paths are relative to the plan, so that a project can be moved whole."""

    def relative(path: str) -> str:
        if Path(path).absolute().anchor != folder.absolute().anchor:
            return path
        return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()

    return plan.with_paths(relative).toml()


def read_plan(path: str | Path) -> Plan:
    return Plan.read(path).with_paths(lambda each: os.path.normpath(Path(path).resolve().parent / each))


def check_output(folder: Path, names: Sequence[str], inputs: Sequence[Path] = ()) -> None:
    """Refuse a folder that cannot take these files, or where they would displace another command's work."""
    for name in ("results.json", "model.json"):
        if name not in names and (folder / name).exists():
            raise InputError(
                f"{folder} holds a {name} from other work, which this run would not renew. Choose another folder."
            )
    check_folder(folder, names, inputs)


def record_plan(
    plan: Plan, folder: Path, inputs: Sequence[Path], names: Sequence[str] = RESULT_FILES
) -> str | None:
    """Check that the folder can take the results, and put the plan there before any fit.

    An earlier plan stays with its results until the new ones replace them; the new plan waits beside it.
    Returns the recorded digest of the folder's plan.toml, for `saving`.
    """
    inputs = inputs_of(plan, inputs)
    renewed = ["model.json"] * plan.fits + ["plan.toml"] * (not holds_plan(folder, inputs))
    check_output(folder, [*names, *renewed], inputs)
    with locked(folder):
        name = "plan.pending.toml" if (folder / "plan.toml").exists() else "plan.toml"
        write_folder(folder, {name: plan_bytes(plan, folder)}, inputs=inputs, keep_others=True)
        return recorded(folder).get("plan.toml")


@contextmanager
def saving(folder: Path, inputs: Sequence[Path], plan_digest: str | None) -> Iterator[list[Path]]:
    """Keep other runs out of the folder, and yield the inputs that must stay as they are.

    A run from the folder's own plan.toml leaves it alone, unless another run has since put its plan there.
    """
    with locked(folder):
        displaced = recorded(folder).get("plan.toml") not in (None, plan_digest)
        yield [path for path in inputs if not (displaced and holds_plan(folder, [path]))]


def inputs_of(plan: Plan, others: Iterable[Path] = ()) -> list[Path]:
    return [*others, *plan.files]


def holds_plan(folder: Path, inputs: Sequence[Path]) -> bool:
    """Whether the folder's plan.toml is the one being run, and so must stay as it is."""
    return any(path.resolve() == (folder / "plan.toml").resolve() for path in inputs)


def earlier_primaries(folder: Path, results: Results) -> tuple[str, ...]:
    """The other primary metrics that runs into this folder have had, oldest first."""
    earlier = results.facts.earlier_primaries
    with suppress(InputError):
        before = Results.read(folder / "results.json")
        earlier = (*before.facts.earlier_primaries, str(before.plan.primary), *earlier)
    return tuple(metric for metric in dict.fromkeys(earlier) if metric != results.plan.primary)
