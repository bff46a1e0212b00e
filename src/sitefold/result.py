"""The result that users hold: findings that can be shown, drawn, saved and loaded."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from sitefold.errors import InputError
from sitefold.files.write import Content, csv_writer, write_folder
from sitefold.outputs import (
    EARLIER_PRIMARIES,
    RESULT_FILES,
    check_output,
    earlier_primaries,
    holds_plan,
    plan_bytes,
    read_plan,
)
from sitefold.validation.findings import Findings
from sitefold.validation.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREDICTION_TYPES = {"fold": "category", "model": "category", "kind": "category", "outcome": "float64"}


class Result(Findings):
    """What `validate` and `score` return.

    `summary`, `sites`, `folds` and `predictions` are the tables of the CSV files of those names, and `tables`
    holds all the others by name. `model` is the final model, `plan` the plan, and `notes` lists by topic what
    was left out, filled in or found wrong.
    """

    @classmethod
    def of(cls, findings: Findings) -> Self:
        return cls.model_construct(**dict(findings))

    def __repr__(self) -> str:
        from sitefold.report.terminal import summary_text

        return summary_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from sitefold.report.page import notebook_html

        return notebook_html(self)

    @property
    def figure_names(self) -> list[str]:
        from sitefold.report.figures import figure_names

        return figure_names(self)

    def figure(self, name: str, model: str | None = None) -> "Figure":
        """One of `figure_names` as a Matplotlib figure, for `model` or else the first."""
        from sitefold.report.figures import figure

        return figure(self, name, model)

    def save(self, folder: str | Path, *, figures: Iterable[str] = (), inputs: Iterable[Path] = ()) -> None:
        """Write the report, tables, plan and model. Either all are written, or the folder stays as it was.

        `figures` lists formats (svg, pdf, png) in which to save each figure, with each table as CSV, for a journal.
        """
        from sitefold.report.export import journal_files
        from sitefold.report.page import report_html

        folder, inputs = Path(folder), [*inputs, *([Path(self.plan.data)] if self.plan.data else [])]
        check_output(folder, [*RESULT_FILES, *["model.json"] * bool(self.model)], inputs)
        notes = dict(self.notes)
        contents: dict[str, Content] = {}
        try:
            contents |= self.model.files() if self.model else {}
        except InputError as error:
            notes["fits"] = [*notes["fits"], f"The final model was not saved. {error}"]
        # The results are sent around, so they name the data file and not its folder.
        shown = self.model_copy(
            update={
                "plan": self.plan.model_copy(update={"data": self.plan.data and Path(self.plan.data).name}),
                "facts": self.facts | {EARLIER_PRIMARIES: earlier_primaries(folder, self)},
                "notes": notes,
            }
        )
        for name in ("summary", "sites", "folds", "predictions"):
            contents[f"{name}.csv"] = csv_writer(getattr(self, name))
        contents["results.json"] = shown.model_dump_json().encode()
        contents["report.html"] = report_html(shown).encode()
        contents |= journal_files(shown, [figures] if isinstance(figures, str) else list(figures))
        if not holds_plan(folder, inputs):
            contents["plan.toml"] = plan_bytes(self.plan, folder)
        write_folder(folder, contents, inputs=inputs)

    @classmethod
    def load(cls, path: str | Path, *, trusted: tuple[str, ...] = ()) -> Self:
        """Read a folder of results, or its results.json, with the predictions and model that lie beside it."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        result = cls.read(path)
        beside: dict[str, object] = {}
        if (model := path.with_name("model.json")).exists():
            beside["model"] = Model.load(model, trusted=trusted)
        if (rows := path.with_name("predictions.csv")).exists():
            beside["predictions"] = pd.read_csv(
                rows,
                dtype=_PREDICTION_TYPES,
                keep_default_na=False,
                na_values=[""],
            )
        if (plan := path.with_name("plan.toml")).exists():
            beside["plan"] = result.plan.model_copy(update={"data": read_plan(plan).data})
        return result.model_copy(update=beside)
