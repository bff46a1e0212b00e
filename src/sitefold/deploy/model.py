"""The final model, and its use on new rows."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Ints
from sitefold.columns.labels import Categories, read_labels
from sitefold.deploy.history import knowing_patients
from sitefold.deploy.new_rows import NewRows, read_new_rows
from sitefold.deploy.saved import Adaptation, SavedModel, read_saved
from sitefold.errors import InputError, counted, listed, option
from sitefold.features.encoding import Encoding
from sitefold.files.table import Table
from sitefold.files.write import csv_writer, write_file, write_files
from sitefold.learners.equation import Equation
from sitefold.notes.new_rows import NewRowsNote
from sitefold.options.data import Reading
from sitefold.options.jobs import PredictOptions, UpdateOptions
from sitefold.options.option import keywords


class Model(SavedModel):
    """A model fitted to all rows, from `fit`, `validate` or `load_model`.

    Attributes
    ----------
    name, n, settings, notes
        What was fitted, to how many rows, what tuning chose, and what was done about a hard fit.
    tables
        Coefficients with their intervals, site effects, and the other tables of the fit.
    equation, estimator
        A regression's numbers, or the fitted scikit-learn estimator. The other is None.
    adaptations
        What `update` has learnt of each site.

    Examples
    --------
    >>> study = sf.Study(sf.demo_data(), outcome="positive", site="clinic")
    >>> sf.fit(study, "age + gender", model="random-intercept")
    Model(random-intercept: age + gender; fitted to 15,223 rows)
    """

    def __repr__(self) -> str:
        return f"Model({self.name}: {self.encoding.formula}; fitted to {counted(self.n, 'row')})"

    @property
    def encoding(self) -> Encoding:
        return self.predictor.preparation.encoding

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.encoding.names())

    @property
    def equation(self) -> Equation | None:
        return self.predictor if isinstance(self.predictor, Equation) else None

    @property
    def estimator(self) -> Any:
        return getattr(self.predictor, "estimator", None)

    @keywords(PredictOptions)
    def predict(self, data: Any, options: PredictOptions) -> pd.DataFrame:
        """The expected outcome of each row: its risk, or its mean.

        A model with cluster effects gives E[y | x] = the mean of f(xb + u) over u. For a site that it knows, or a
        patient in `history`, u has that cluster's posterior distribution (conditional). Otherwise u has the
        distribution of all clusters (marginal), which assumes that the new cluster is like a random one of them.

        Parameters
        ----------
        data
            A file or a frame, with the model's predictors.
        {options}

        Returns
        -------
        DataFrame
            `row`, `prediction` and `kind`. What was filled in or is out of range is listed in `.attrs["notes"]`.

        References
        ----------
        Pavlou, Ambler, Seaman and Omar (2015). A note on obtaining correct marginal predictions from a random
        intercepts model for binary outcomes. BMC Medical Research Methodology 15:59.

        Examples
        --------
        >>> study = sf.Study(sf.demo_data(), outcome="positive", site="clinic")
        >>> model = sf.fit(study, "age", model="random-intercept")
        >>> model.predict({"age": [40, 40], "clinic": ["picu", "elsewhere"]})["kind"].tolist()
        ['conditional', 'marginal']
        """
        new, predictor = self._read(data, options), self.predictor
        labels = [*self.sites, *(each.site for each in self.adaptations if each.site is not None)]
        sites = self._sites(new.table, options.site, labels) if labels else None
        cluster = None if sites is None else _places(sites, self.sites)
        if options.history is not None:
            if self.cluster != "patient" or self.equation is None or not self.equation.uses_clusters:
                raise InputError(
                    f"{option('history')} is for a model with an effect for each patient; this has none."
                )
            history = self._read(options.history, options, outcomes=True)
            predictor, cluster = knowing_patients(self.equation, self.study, history, new.table)
        predicted = predictor.predict(new.predictors, cluster)

        if self.adaptations:
            unadapted = self.predictor.predict(new.predictors)
            rows = _rows_by_site(None, len(new.table)) | _rows_by_site(sites, len(new.table))
            for each in self.adaptations:
                if (here := rows.get(each.site)) is not None:
                    predicted.values[here], predicted.kinds[here], _ = each.change.apply(unadapted.take(here))

        notes = list(new.notes)
        if labels and sites is None:
            notes.append(NewRowsNote.NO_SITE_COLUMN(column=str(self.study.site)))
        for note in new.surprises:
            warnings.warn(str(note), stacklevel=3)
        frame = pd.DataFrame(
            {"row": new.predictors.rows, "prediction": predicted.values, "kind": predicted.kind_names()}
        )
        frame.attrs["notes"] = notes + new.surprises
        if options.out is not None:
            write_file(options.out, csv_writer(frame), inputs=self._inputs(data, options.history))
        return frame

    @keywords(UpdateOptions)
    def update(self, data: Any, options: UpdateOptions) -> "Model":
        """A copy that is adapted to each site in `data`, from all of that site's outcomes so far.

        "site-effect" takes the posterior of the site's effect, and is the default where the model has site
        effects. "intercept", the default otherwise, fits a in link(E[y]) = a + link(prediction), and "slope" fits
        a and b in a + b link(prediction). Weak priors keep both finite with few rows. No coefficient changes, so
        the predictors are assumed to act as they did in training. Without a site column, the copy is adapted for
        every row that it predicts.

        Parameters
        ----------
        data
            A file or a frame, with the predictors and the outcome.
        {options}

        Returns
        -------
        Model
            This one is left as it was.

        References
        ----------
        Steyerberg and others (2004). Validation and updating of predictive logistic regression models: a study
        on sample size and shrinkage. Statistics in Medicine 23:2567.

        Examples
        --------
        >>> data = sf.demo_data()
        >>> here = data["clinic"] == "picu"
        >>> model = sf.fit(sf.Study(data[~here], outcome="positive", site="clinic"), "age", model="random-intercept")
        >>> [(each.site, each.method) for each in model.update(data[here]).adaptations]
        [('picu', 'site-effect')]
        """
        possible = self.predictor.update_methods(self.cluster)
        method = next((each for each in possible if options.method in (None, each)), None)
        if method is None:
            raise InputError(
                f"{option('method')} is {options.method!r}; this model can be updated by {listed(possible)}."
            )
        new = self._read(data, options, outcomes=True)
        has_outcome = ~new.outcome.missing
        sites = self._sites(
            new.table, options.site, [*self.sites, *(each.site or "" for each in self.adaptations)]
        )
        if sites is not None and (gaps := np.flatnonzero(sites.missing & has_outcome)).size:
            raise InputError(
                f"The site is missing in {counted(len(gaps), 'row')}, first in row {gaps[0] + 1}. Fill it in."
            )
        unadapted, learnt = self.predictor.predict(new.predictors), []
        for label, rows in _rows_by_site(sites, len(new.table)).items():
            if not len(rows := rows[has_outcome[rows]]):
                continue
            try:
                change = self.predictor.update(method, unadapted.take(rows), new.outcome.take(rows))
            except InputError as error:
                raise InputError(f"Site {label}: {error}" if sites else str(error)) from None
            learnt.append(Adaptation(label, method, len(rows), change))
        renewed = {each.site for each in learnt}
        kept = [each for each in self.adaptations if each.site not in renewed and None not in renewed]
        notes = [*new.notes, *new.surprises]
        if known := [label for label in self.sites if label in renewed]:
            notes.append(NewRowsNote.SITE_RELEARNT(sites=listed(known)))
        updated = replace(
            self,
            study=replace(self.study, site=self.study.site or options.site),
            adaptations=(*kept, *learnt),
            notes=(*self.notes, *(NewRowsNote.IN_UPDATE(note=str(note)) for note in notes)),
        )
        if options.out is not None:
            updated.save(options.out, inputs=self._inputs(data))
        return updated

    def save(self, path: str | Path, *, inputs: Sequence[Path] = ()) -> None:
        """Write the model as a JSON file, with a .skops file beside it for a scikit-learn estimator.

        None of `inputs` is ever written over.
        """
        write_files(Path(path).parent, self.files(Path(path).name), inputs=inputs)

    def _inputs(self, *data: Any) -> list[Path]:
        return [*self.source, *(Path(each) for each in data if isinstance(each, str | os.PathLike))]

    def _read(self, data: Any, reading: Reading, outcomes: bool = False) -> NewRows:
        return read_new_rows(data, reading, self.study, self.predictor, self.ranges, outcomes=outcomes)

    def _sites(self, table: Table, column: str | None, labels: list[str]) -> Categories | None:
        if column is None and (self.study.site is None or self.study.site not in table):
            return None
        return read_labels(table, column or str(self.study.site), levels=labels)


def load_model(path: str | Path, *, trusted: Sequence[str] = ()) -> Model:
    """Read a model that any release of sitefold has saved. No code in the file is run.

    Parameters
    ----------
    path
        A model.json, or the folder that holds it.
    trusted
        Full names of your own classes and functions, which a saved pipeline may then load.

    Returns
    -------
    Model

    Examples
    --------
    >>> sf.fit(sf.Study(sf.demo_data(), outcome="positive"), "age").save("model.json")
    >>> sf.load_model("model.json").columns
    ('age',)
    """
    return Model(**read_saved(Path(path, "model.json") if Path(path).is_dir() else Path(path), trusted))


def _rows_by_site(sites: Categories | None, n: int) -> dict[str | None, Ints]:
    """Without a site column, all rows stand under None."""
    if sites is None:
        return {None: np.arange(n)}
    ends = np.cumsum(np.bincount(sites.codes + 1, minlength=len(sites.levels) + 1))
    _, *rows = np.split(np.argsort(sites.codes, kind="stable"), ends[:-1])
    return dict(zip(sites.levels, rows, strict=True))


def _places(column: Categories, labels: tuple[str, ...]) -> Ints:
    """Each row's place among `labels`, or -1."""
    place = {label: code for code, label in enumerate(labels)}
    return np.array([*(place.get(level, -1) for level in column.levels), -1], dtype=np.intp)[column.codes]
