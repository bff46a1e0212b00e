"""The final model: what model.json holds, and its use on new rows."""

import hashlib
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PrivateAttr, model_validator

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, counted, listed, option
from sitefold.files.table import Table
from sitefold.files.write import write_file
from sitefold.measures.kinds import KINDS
from sitefold.study.cells import rows_phrase
from sitefold.study.columns import Categories, read_labels
from sitefold.study.roles import Roles
from sitefold.study.times import read_times
from sitefold.validation.adaptation import Adaptation, Unadapted, methods_for
from sitefold.validation.encoding import Encoding
from sitefold.validation.equation import Equation, Predicted
from sitefold.validation.imputation import Imputer
from sitefold.validation.new_rows import NewRows, read_new_rows
from sitefold.validation.stored import Frame, Stored
from sitefold.validation.training import rows_of

if TYPE_CHECKING:
    from sitefold.validation.fitted_estimator import FittedEstimator


class Model(Stored):
    """A model fitted to all rows. It holds no patient identifier; docs/formats.md describes the fields."""

    NOUN: ClassVar[str] = "model"

    name: str
    outcome_kind: Literal["binary", "continuous", "time-to-event"]
    study: Roles
    horizon: float | None = None
    cluster: Literal["site", "patient"] | None = None
    n: int
    encoding: Encoding
    ranges: dict[str, tuple[float, float]]
    imputer: Imputer | None = None
    columns: tuple[str, ...] = ()
    equation: Equation | None = None
    estimator_sha256: str | None = None
    sites: tuple[str, ...] = ()
    site_posteriors: tuple[tuple[float, ...], ...] = ()
    adaptations: tuple[Adaptation, ...] = ()
    settings: dict[str, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tables: dict[str, Frame] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)
    _fitted: "FittedEstimator | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        try:
            columns = tuple(self.encoding.names())
            self.encoding.matrix(self.encoding.typical_row())
        except (KeyError, IndexError, ZeroDivisionError) as error:
            raise ValueError(f"Its encoding does not fit its formula: {error}.") from None
        if self.equation and not (
            columns == self.columns and len(columns) == len(self.equation.coefficients)
        ):
            raise ValueError("Its coefficients do not fit its formula.")
        if self.equation and not np.isfinite([self.equation.intercept, *self.equation.coefficients]).all():
            raise ValueError("A coefficient is not a finite number.")
        if self.equation and len(self.sites) != len(self.site_posteriors):
            raise ValueError("Its sites and their effects differ in number.")
        if len({len(posterior) for posterior in self.site_posteriors}) > 1:
            raise ValueError("A site's effect is incomplete.")
        return self

    def __repr__(self) -> str:
        return f"Model({self.name}: {self.encoding.formula}; fitted to {counted(self.n, 'row')})"

    __str__ = __repr__

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn estimator; None for a regression of ours, which has an `equation`."""
        return self._fitted and self._fitted.estimator

    def predict(
        self, data: Any, *, history: Any = None, site: str | None = None, **reading: Any
    ) -> pd.DataFrame:
        """`row`, `prediction` and `kind` for each row of a file or frame.

        A prediction is conditional where the row's site is known to the model, and marginal otherwise.
        `site` names the site column if it has another name here. For a model clustered by patient, `history`
        gives earlier rows with outcomes, and makes those patients' predictions conditional.
        What was filled in or is out of range is listed in `.attrs["notes"]`.
        """
        new = self._read(data, reading)
        labels = [*self.sites, *(each.site for each in self.adaptations if each.site is not None)]
        sites = self._sites(new.table, site, labels) if labels else None
        cluster = np.full(len(new.table), -1) if sites is None else _places(sites, self.sites)
        posterior = np.array(self.site_posteriors) if self.site_posteriors else None
        if history is not None:
            cluster, posterior = self._patient_effects(new.table, self._read(history, reading, outcomes=True))
        predicted = self._predict(new, posterior, cluster)

        if self.adaptations:
            unadapted, kind = self._unadapted(new), KINDS[self.outcome_kind]
            rows = _rows_by_site(None, len(new.table)) | _rows_by_site(sites, len(new.table))
            for each in self.adaptations:
                if (here := rows.get(each.site)) is not None:
                    predicted.values[here], predicted.kinds[here] = each.apply(kind, unadapted.take(here))

        notes = list(new.notes)
        if labels and sites is None:
            notes.append(
                f"There is no column {self.study.site!r}, so each row is taken to be from an unknown site."
            )
        for note in new.surprises:
            warnings.warn(note, stacklevel=2)
        frame = pd.DataFrame(
            {"row": new.predictors.rows, "prediction": predicted.values, "kind": predicted.kind_names()}
        )
        frame.attrs["notes"] = notes + new.surprises
        return frame

    def update(
        self, data: Any, *, method: str | None = None, site: str | None = None, **reading: Any
    ) -> Self:
        """A copy that is adapted to each site in `data`, from all of that site's outcomes so far.

        `method` is "site-effect" (the posterior of the site's effect; the default where the model has site
        effects), "intercept" (the default otherwise) or "slope" (intercept and slope). Without a site column,
        the copy is adapted for every row that it predicts.
        """
        possible = methods_for(self.equation, self.cluster)
        chosen = next((each for each in possible if method in (None, each)), None)
        if chosen is None:
            raise InputError(
                f"{option('method')} is {method!r}; this model can be updated by {listed(possible)}."
            )
        new = self._read(data, reading, outcomes=True)
        sites = self._sites(new.table, site, [*self.sites, *(each.site or "" for each in self.adaptations)])
        if sites is not None and (gaps := np.flatnonzero(sites.missing & new.has_outcome)).size:
            raise InputError(
                f"The site is missing in {counted(len(gaps), 'row')}, first in row {gaps[0] + 1}. Fill it in."
            )
        unadapted, kind = self._unadapted(new), KINDS[self.outcome_kind]
        learnt, has_outcome = [], new.has_outcome
        for label, rows in _rows_by_site(sites, len(new.table)).items():
            if not len(rows := rows[has_outcome[rows]]):
                continue
            outcomes = new.y[rows], rows_of(new.follow_up, rows)
            try:
                learnt.append(
                    Adaptation.learn(label, chosen, kind, unadapted.take(rows), outcomes, self.horizon)
                )
            except InputError as error:
                raise InputError(f"Site {label}: {error}" if sites else str(error)) from None
        renewed = {each.site for each in learnt}
        kept = [each for each in self.adaptations if each.site not in renewed and None not in renewed]
        notes = [*new.notes, *new.surprises]
        if known := [label for label in self.sites if label in renewed]:
            notes.append(f"What the model knew of site {listed(known)} is replaced by what these rows show.")
        updated = {
            "study": replace(self.study, site=self.study.site or site),
            "adaptations": (*kept, *learnt),
            "notes": (*self.notes, *(f"Update: {note}" for note in notes)),
        }
        return self.model_copy(update=updated)

    def files(self, name: str = "model.json") -> dict[str, bytes]:
        """The content of model.json and, for a scikit-learn estimator, of model.skops."""
        stored, files = self, {}
        if self._fitted is not None:
            from sitefold.validation.estimator_file import dump_estimator

            content = files[str(Path(name).with_suffix(".skops"))] = dump_estimator(self._fitted)
            stored = self.model_copy(update={"estimator_sha256": hashlib.sha256(content).hexdigest()})
        return files | {name: stored.model_dump_json(indent=1).encode()}

    def save(self, path: str | Path, *, inputs: tuple[Path, ...] = ()) -> None:
        """Write the model as a JSON file, with a .skops file beside it for a scikit-learn estimator."""
        for name, content in self.files(Path(path).name).items():
            write_file(Path(path).with_name(name), content, inputs=inputs)

    @classmethod
    def load(cls, path: str | Path, *, trusted: tuple[str, ...] = ()) -> Self:
        """Read model.json, or the folder that holds it. `trusted` names classes of your own in a pipeline."""
        path = Path(path, "model.json") if Path(path).is_dir() else Path(path)
        model = cls.read(path)
        if model.equation is None:
            from sitefold.validation.estimator_file import load_estimator

            model._fitted = load_estimator(path.with_suffix(".skops"), model.estimator_sha256, trusted)
        return model

    def _read(self, data: Any, reading: dict[str, Any], outcomes: bool = False) -> NewRows:
        kind = self.outcome_kind if outcomes else None
        return read_new_rows(data, reading, self.study, self.encoding, self.ranges, self.imputer, kind)

    def _sites(self, table: Table, column: str | None, labels: list[str]) -> Categories | None:
        if column is None and (self.study.site is None or self.study.site not in table):
            return None
        return read_labels(table, column or str(self.study.site), levels=labels)

    def _predict(self, new: NewRows, posterior: Floats | None, cluster: Ints) -> Predicted:
        if self.equation is not None:
            return self.equation.predict(self._eta(new), posterior, cluster)
        assert self._fitted is not None
        return self._fitted.predict(self.encoding, new.predictors, cluster)

    def _eta(self, new: NewRows) -> Floats:
        assert self.equation is not None
        return self.equation.linear_predictor(self.encoding.matrix(new.predictors))

    def _unadapted(self, new: NewRows) -> Unadapted:
        if self.equation is None:
            return Unadapted(self._predict(new, None, np.full(len(new.table), -1)).values, None, None)
        eta = self._eta(new)
        return Unadapted(self.equation.predict(eta).values, eta, self.equation)

    def _patient_effects(self, table: Table, history: NewRows) -> tuple[Ints, Floats]:
        if self.cluster != "patient" or self.equation is None or not self.equation.uses_clusters:
            raise InputError(
                f"{option('history')} is for a model with an effect for each patient; this has none."
            )
        before, now = (self._patient_keys(each) for each in (history.table, table))
        rows = np.flatnonzero(history.has_outcome & before.notna().to_numpy())
        codes, patients = pd.factorize(before.iloc[rows])
        posterior = self.equation.response.posterior(
            self._eta(history)[rows], history.y[rows], codes, len(patients), rows_of(history.follow_up, rows)
        )
        places = pd.Index(patients).get_indexer(pd.Index(now))
        if (time := self.study.time) and time in table and time in history.table:
            latest = np.full(len(patients) + 1, np.nan)
            np.fmax.at(latest, codes, read_times(history.table, time).values[rows])
            if (leaking := latest[places] >= read_times(table, time).values).any():
                raise InputError(
                    f"For {rows_phrase(leaking)} of {table.name}, {option('history')} has an outcome of that "
                    f"patient that is not earlier, by {time!r}. Keep only earlier rows in the history."
                )
        return places, posterior

    def _patient_keys(self, table: Table) -> "pd.Series[str]":
        def keys(name: str | None, role: Literal["site", "patient"]) -> "pd.Series[str]":
            ids = read_labels(table, str(name), role=role)
            return (
                pd.Series(pd.Categorical.from_codes(ids.codes, pd.Index(list(ids.levels))))
                .astype("str")
                .str.lower()
            )

        patient = keys(self.study.patient, "patient")
        return keys(self.study.site, "site") + "/" + patient if self.study.ids_restart else patient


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
