"""The final model, and its use on new rows."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.durations import Duration
from sitefold.columns.labels import Categories, read_labels
from sitefold.columns.numbers import as_number
from sitefold.deploy.disclosure import patients_in
from sitefold.deploy.groups import combined, label_parts, outer_label, places
from sitefold.deploy.history import AtSites, knowing_patients, patient_codes
from sitefold.deploy.new_rows import read_new_rows
from sitefold.deploy.saved import Adaptation, SavedModel, read_saved
from sitefold.errors import InputError, counted, listed, option
from sitefold.features.encoding import Encoding
from sitefold.files.table import Table
from sitefold.files.write import csv_writer, write_file, write_files
from sitefold.learners.equation import Equation, SiteEffect
from sitefold.learners.predictor import Surroundings
from sitefold.models.prediction import Predicted
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.jobs import PredictOptions, Trusting, UpdateOptions
from sitefold.options.option import keywords
from sitefold.outcomes.words import NET_RISK
from sitefold.study.rows import Predictors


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
            `row` (counted from 1), `prediction` and `kind`, under a frame's own index. With several horizons a row
            has a line for each, and there is a column `horizon`. What was filled in or is out of range is listed in
            `.attrs["notes"]`.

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
        new, predictor, labels = read_new_rows(data, options, self), self.predictor, self.named_sites
        sites = self.read_sites(new.table, options.site) if labels else None
        cluster, notes = self.places(sites), list(new.notes)
        adaptations = self.adaptations
        if options.history is not None:
            predictor, cluster, on_history = self._knowing_history(options, new.table)
            notes += on_history
            adaptations = tuple(each for each in adaptations if each.method != "site-effect")
        horizons, using = (
            self._horizons(options.horizon),
            replace(self, predictor=predictor, adaptations=adaptations),
        )
        found = [
            each.adapted(each.predictor.predict(new.predictors, cluster), new.predictors, sites)
            for each in map(using.at, horizons)
        ]
        if (undefined := ~np.isfinite(np.sum([each.values for each in found], axis=0))).any():
            raise InputError(
                f"The prediction is infinite or undefined in {rows_phrase(undefined)}. Check those rows for extreme "
                "values; if they have none, the model's file is damaged."
            )
        if labels and sites is None:
            notes.append(NewRowsNote.NO_SITE_COLUMN(column=self.site_columns[0]))
        for note in new.surprises:
            warnings.warn(str(note), stacklevel=3)
        values, kinds = (np.column_stack(each).ravel() for each in list(zip(*found, strict=True))[:2])
        columns: dict[str, Any] = {"row": new.predictors.rows.repeat(len(found))}
        columns |= {"horizon": np.tile(np.array(horizons), len(new.table))} if len(found) > 1 else {}
        frame = pd.DataFrame(columns | {"prediction": values, "kind": Predicted(values, kinds).kind_names()})
        if self.study.competing == "censor":
            frame["assumes"] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), pd.Index([NET_RISK]))
            notes.append(NewRowsNote.NET_RISK())
        if (index := _own_index(data)) is not None:
            frame.index = index.repeat(len(found)) if len(found) > 1 else index
        frame.attrs["notes"] = notes + new.surprises
        if options.out is not None:
            write_file(options.out, csv_writer(frame), inputs=self._inputs(data, options.history))
        return frame

    @keywords(UpdateOptions)
    def update(self, data: Any, options: UpdateOptions) -> Self:
        """A copy that is adapted to each site in `data`, from all of that site's outcomes so far.

        "site-effect" takes the posterior of the site's effect, averaged over the uncertainty of sigma and of the
        intercept. It is the default where the model has site effects.
        "intercept", the default otherwise, fits a in link(E[y]) = a + link(prediction), and "slope" fits
        a and b in a + b link(prediction). Weak priors keep both finite with few rows. No coefficient changes, so
        the predictors are assumed to act as they did in training. Without a site column, the copy is adapted for
        every row that it predicts. Rows too recent for slow outcomes to be in are left out, as in `validate`.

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
        possible = self.predictor.update_methods("site" if self.has_patients_in_sites else self.cluster)
        method = next((each for each in possible if options.method in (None, each)), None)
        if method is None:
            raise InputError(
                f"{option('method')} is {options.method!r}; this model can be updated by {listed(possible)}."
            )
        new = read_new_rows(data, options, self, outcomes=True)
        if not (has_outcome := ~new.outcome.missing).any():
            raise InputError(
                f"Every outcome in {new.table.name} is of a row too recent for slow outcomes to be in, and would "
                "distort the outcome rate. Update the model later."
            )
        sites, people = self.read_sites(new.table, options.site), patient_codes(new.table, self.study)
        if sites is not None and (gaps := np.flatnonzero(sites.missing & has_outcome)).size:
            raise InputError(
                f"The site is missing in {counted(len(gaps), 'row')}, first in row {gaps[0] + 1}. Fill it in."
            )
        nested = len(self.site_columns) > 1
        if nested and (sites is None or any(outer_label(label) == label for label in sites.levels)):
            raise InputError(
                f"To update this model, every row needs both {listed(map(repr, self.site_columns))}. Fill them in."
            )
        unadapted, learnt = self.predictor.predict(new.predictors), []
        for label, rows in _rows_by_site(sites, len(new.table)).items():
            if not len(rows := rows[has_outcome[rows]]):
                continue
            around = Surroundings(people[rows] if self.has_patients_in_sites else None)
            if nested and (outer := outer_label(str(label))) in self.sites:
                around = Surroundings(outer=self.sites.index(outer))
            try:
                change = self.predictor.update(method, unadapted.take(rows), new.outcome.take(rows), around)
            except InputError as error:
                raise InputError(f"Site {label}: {error}" if sites else str(error)) from None
            learnt.append(Adaptation(label, method, len(rows), change, patients_in(people[rows])))
        renewed = {each.site for each in learnt}
        kept = [each for each in self.adaptations if each.site not in renewed and None not in renewed]
        # Notes on particular rows can quote a patient's values, so they are shown and not saved.
        notes = [NewRowsNote.IN_UPDATE_ROWS(note=str(note)) for note in (*new.notes, *new.surprises)]
        notes += [NewRowsNote.IN_UPDATE(note=str(note)) for note in new.counts]
        if known := [label for label in self.sites if label in renewed]:
            notes.append(NewRowsNote.IN_UPDATE(note=str(NewRowsNote.SITE_RELEARNT(sites=listed(known)))))
        site, codebook = next(reversed(self.site_columns), options.site), self.codebook
        if site and sites is not None:
            codebook = codebook.learning(site, new.table, options.site or site)
        updated = replace(
            self,
            study=self.study if self.site_columns else replace(self.study, site=site),
            min_cell=options.min_cell or self.min_cell,
            codebook=codebook,
            adaptations=(*kept, *learnt),
            notes=(*self.notes, *notes),
        ).with_own_labels()
        if options.out is not None:
            updated = updated.shareable(learnt)
            updated.save(options.out, inputs=self._inputs(data))
        return updated

    def save(self, path: str | Path, *, inputs: Sequence[Path] = ()) -> None:
        """Write the model as a JSON file, with a .skops file beside it for a scikit-learn estimator.

        None of `inputs` is ever written over. An update from fewer than `min_cell` patients is never written: it is
        left out with a warning, or refused if it is the only one.
        """
        shared = self.shareable()
        for note in shared.notes[len(self.notes) :]:
            warnings.warn(str(note), stacklevel=2)
        write_files(Path(path).parent, shared.files(Path(path).name), inputs=inputs)

    def _horizons(self, given: Sequence[str]) -> Sequence[float | None]:
        own = self.predictor.outcome.risk_horizons
        if given and not own:
            raise InputError(
                f"{option('horizon')} is for a time to an event, and this model's outcome is not. Leave it out."
            )
        asked = [Duration.parse(each) for each in given]
        in_units = any(as_number(each) is None for each in given)
        if in_units and all(as_number(each) is not None for each in self.study.horizons):
            raise InputError(
                f"The model's horizon is a plain number, {own[0]:g}. Give {option('horizon')} in the same units."
            )
        return [each.length for each in asked] or own or [None]

    def _knowing_history(self, options: PredictOptions, table: Table) -> tuple[Equation, Ints, list[Note]]:
        equation = self.equation
        if self.cluster != "patient" or equation is None or not equation.uses_clusters:
            raise InputError(
                f"{option('history')} is for a model with an effect for each patient; this has none."
            )
        if len(self.groups) > 1 and not self.has_patients_in_sites:
            raise InputError(
                f"{option('history')} cannot learn effects that lie within patients. Fit the model with one effect for "
                "each patient."
            )
        history = read_new_rows(options.history, options, self, outcomes=True)
        if not self.has_patients_in_sites:
            return knowing_patients(equation, self.study, history, table)
        now, before = (self.read_sites(each, options.site) for each in (table, history.table))
        if (now is None) != (before is None):
            raise InputError(
                f"A patient's effect is learnt within a site, so both the data and {option('history')} need the column "
                f"{self.site_columns[0]!r}, or neither. Add it."
            )
        learnt = {
            each.site: np.array([each.change.posterior])
            for each in self.adaptations
            if isinstance(each.change, SiteEffect)
        }
        known = (
            dict(
                zip(
                    self.sites, [] if equation.posterior is None else equation.posterior[:, None], strict=True
                )
            )
            | learnt
        )
        return knowing_patients(equation, self.study, history, table, AtSites(before, now, known))

    def _inputs(self, *data: Any) -> list[Path]:
        return [*self.source, *(Path(each) for each in data if isinstance(each, str | os.PathLike))]

    def places(self, sites: Categories | None) -> Ints | None:
        """Each row's place among the sites that it knows, or -1."""
        return None if sites is None else places(sites, self.sites, len(self.site_columns) > 1)

    def adapted(self, predicted: Predicted, predictors: Predictors, sites: Categories | None) -> Predicted:
        """With what `update` has learnt, in place."""
        if self.adaptations:
            unadapted = self.predictor.predict(predictors)
            rows = _rows_by_site(None, len(predictors)) | _rows_by_site(sites, len(predictors))
            for each in self.adaptations:
                if (here := rows.get(each.site)) is not None:
                    predicted.values[here], predicted.kinds[here], _ = each.change.apply(unadapted.take(here))
        return predicted

    def read_sites(self, table: Table, column: str | None) -> Categories | None:
        """`column` stands in for the model's own, or for its inner one."""
        names = self.site_columns or (column,)
        found = [
            read_labels(self.codebook.governing(table, name or given, labels, given), given, levels=labels)
            if given and (given in table or given == column)
            else None
            for name, given, labels in zip(
                names,
                (*names[:-1], column or names[-1]),
                label_parts(self.named_sites, len(names)),
                strict=True,
            )
        ]
        return found[0] if len(found) == 1 or found[0] is None else combined(found[0], found[1])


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
    return Model(
        **read_saved(
            Path(path, "model.json") if Path(path).is_dir() else Path(path), Trusting(trusted=trusted).trusted
        )
    )


def _own_index(data: Any) -> pd.Index[Any] | None:
    """pandas aligns on the index, so under any other the predictions would go to the wrong rows."""
    if isinstance(data, Mapping) and any(isinstance(column, pd.Series) for column in data.values()):
        data = pd.DataFrame(dict(data))
    return data.index if isinstance(data, pd.DataFrame) else None


def _rows_by_site(sites: Categories | None, n: int) -> dict[str | None, Ints]:
    """Without a site column, all rows stand under None."""
    if sites is None:
        return {None: np.arange(n)}
    ends = np.cumsum(np.bincount(sites.codes + 1, minlength=len(sites.levels) + 1))
    _, *rows = np.split(np.argsort(sites.codes, kind="stable"), ends[:-1])
    return dict(zip(sites.levels, rows, strict=True))
