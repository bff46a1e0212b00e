"""The result that users hold: tables that can be shown, drawn, saved and loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sitefold.api.folder import (
    WORD_FILE,
    check_output,
    earlier_primaries,
    holds_plan,
    inputs_of,
    plan_bytes,
    read_plan,
    result_files,
)
from sitefold.api.saved_tables import SavedTables
from sitefold.deploy.model import Model, load_model
from sitefold.errors import InputError
from sitefold.files.write import Content, csv_writer, write_folder
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.results.plan import Plan
from sitefold.results.results import Results, Topic
from sitefold.results.tables import TableName
from sitefold.storage.reading import blaming
from sitefold.storage.values import SENTENCES

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console

_PREDICTION_TYPES = {
    "fold": "category",
    "model": "category",
    "kind": "category",
    "assumes": "category",
    "horizon": "float64",
    "outcome": "float64",
}


class Result:
    """What `validate` and `score` return. Printing it gives the findings on one screen.

    Examples
    --------
    >>> result = sf.validate(sf.Study(sf.demo_data(), outcome="positive", site="clinic"), "age", folds=3)
    >>> result.models, len(result.folds), result.facts["events"]
    (['logistic'], 3, 865)
    >>> result.save("out")
    """

    def __init__(self, results: Results, source: Path | None = None) -> None:
        self._results, self._source = results, source

    @property
    def summary(self) -> pd.DataFrame:
        """Each model's metrics in each scope, with their intervals."""
        return self._results.summary

    @property
    def sites(self) -> pd.DataFrame:
        """Each model's metrics at each site."""
        return self._results.sites

    @property
    def folds(self) -> pd.DataFrame:
        """What each fold holds, and its audit."""
        return self._results.folds

    @property
    def predictions(self) -> pd.DataFrame:
        """Each model's prediction for each tested row."""
        return self._results.predictions

    @property
    def tables(self) -> dict[TableName, pd.DataFrame]:
        """All other tables by name. One that does not apply is absent."""
        return self._results.tables

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Single values: the study's counts, and under "models" each model's own."""
        return self._results.facts.model_dump(mode="json", exclude_unset=True, context=SENTENCES)

    @property
    def notes(self) -> dict[Topic, list[Note]]:
        """By topic, what was left out, filled in or found wrong: sentences, each with a `code` and `values`."""
        return self._results.notes

    @property
    def plan(self) -> Plan:
        return self._results.plan

    @property
    def models(self) -> list[str]:
        """The names in the tables' `model` column. The first leads the report, and is the final model."""
        return list(self._results.facts.models)

    @property
    def model(self) -> Model | None:
        """The final model; None for given predictions."""
        return self._results.model

    @property
    def fold_models(self) -> dict[str, dict[str, Model]]:
        """By model and fold, what that fold's training rows gave. They are held in memory, and never saved."""
        if not self._results.fold_models:
            raise InputError("This result has no folds' models. Run validate with keep_models=True.")
        return self._results.fold_models

    @property
    def shareable(self) -> Results:
        """What results.json holds."""
        return self._results.shared or self._results

    def __repr__(self) -> str:
        from sitefold.report.terminal import summary_text

        with blaming(self._source):
            return summary_text(self._results)

    def _repr_html_(self) -> str:
        from sitefold.report.page import notebook_html

        with blaming(self._source):
            return notebook_html(self._results)

    def show(self, console: Console) -> None:
        """Print the summary as the command line does: in colour, and without the audit, which it shows first."""
        from sitefold.report.terminal import print_summary

        with blaming(self._source):
            print_summary(self._results, console)

    @property
    def figure_names(self) -> list[str]:
        from sitefold.report.figures import figure_names

        with blaming(self._source):
            return figure_names(self._results)

    def figure(self, name: str, model: str | None = None) -> Figure:
        """One of `figure_names` as a Matplotlib figure, for `model` or else the first."""
        from sitefold.report.figures import figure

        with blaming(self._source):
            return figure(self._results, name, model)

    def save(
        self,
        folder: str | Path,
        *,
        figures: Iterable[str] = (),
        word: bool = False,
        inputs: Iterable[Path] = (),
    ) -> None:
        """Write the report, tables, plan and model. Either all are written, or the folder stays as it was.

        report.html, results.json and model.json may be sent around. The other files stay with the data.

        `figures` lists formats (svg, pdf, png) in which to save each figure, with each table as CSV, for a journal.
        `word` adds report.docx, which holds what report.html does and may be sent around too.
        None of `inputs` is ever written over.
        """
        from sitefold.report.export import journal_files
        from sitefold.report.page import report_html

        results, plan = self._results, self.plan
        folder, inputs = Path(folder), inputs_of(plan, inputs)
        check_output(folder, [*result_files(word=word), *["model.json"] * bool(self.model)], inputs)
        contents: dict[str, Content] = {}
        unsaved = []
        try:
            contents |= self.model.files() if self.model else {}
        except InputError as error:
            unsaved.append(FitNote.MODEL_NOT_SAVED(cause=str(error)))
        earlier = earlier_primaries(folder, results)

        def as_saved(each: Results) -> Results:
            # The results are sent around, so they name files and not their folders.
            return replace(
                each,
                plan=plan.with_paths(lambda path: Path(path).name),
                facts=each.facts.model_copy(update={"earlier_primaries": earlier}),
                notes=each.notes | ({"fits": [*each.notes["fits"], *unsaved]} if unsaved else {}),
                model=results.model,
            )

        complete, shown = as_saved(results), as_saved(self.shareable)
        for name in ("summary", "sites", "folds", "predictions"):
            if len((table := getattr(self, name)).columns):  # results.json alone has no predictions
                contents[f"{name}.csv"] = csv_writer(table)
        with blaming(self._source):
            contents["results.json"] = content = shown.json()
            if results.shared is not None:
                contents["private.json"] = complete.private_json(shown, content)
            contents["report.html"] = report_html(shown).encode()
            if word:
                from sitefold.report.paper.word import report_docx

                contents[WORD_FILE] = report_docx(shown)
            contents |= journal_files(
                complete, shown, [figures] if isinstance(figures, str) else list(figures)
            )
        if not (holds_plan(folder, inputs) or results.facts.pooled):
            contents["plan.toml"] = plan_bytes(plan, folder)
        write_folder(folder, contents, inputs=inputs)


def load_result(path: str | Path, *, trusted: Sequence[str] = ()) -> Result:
    """Read results that any release of sitefold has saved, with all that lies beside them.

    Parameters
    ----------
    path
        A folder of results, or its results.json.
    trusted
        As in `load_model`.

    Returns
    -------
    Result

    Examples
    --------
    >>> _ = sf.validate(sf.Study(sf.demo_data(), outcome="positive"), "age", folds=3, out="out")
    >>> sf.load_result("out").plan.primary
    'log_loss'
    """
    path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
    saved = SavedTables(path.parent)
    results = Results.read(path)
    if (private := path.with_name("private.json")).exists():
        results = results.completed(path.read_bytes(), private)
    beside: dict[str, Any] = {}
    if (model := path.with_name("model.json")).exists():
        beside["model"] = load_model(model, trusted=trusted)
    if path.with_name("predictions.csv").exists():
        tested = int(sum(results.folds.get("n_test", pd.Series()).dropna()))  # counts each repeat
        rows = sum(max(tested, model.rows) for model in results.facts.models.values())
        rows *= len(results.plan.study.horizons) or 1
        beside["predictions"] = saved.read(
            "predictions.csv", _PREDICTION_TYPES, least_rows=rows, optional=("horizon", "assumes")
        )
    if (plan := path.with_name("plan.toml")).exists():
        paths = read_plan(plan)
        beside["plan"] = replace(results.plan, data=paths.data, existing=paths.existing, split=paths.split)
    return Result(replace(results, **beside), path)
