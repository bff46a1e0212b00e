"""Existing models as contenders: as they stand, and recalibrated in the training rows."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.deploy.disclosure import patients_in
from sitefold.deploy.model import Model, load_model
from sitefold.deploy.new_rows import read_new_rows
from sitefold.deploy.saved import Adaptation
from sitefold.deploy.typed import EquationFile, typed_model
from sitefold.errors import InputError, listed, option
from sitefold.features.formula import Formula
from sitefold.features.preparation import Preparation
from sitefold.files.table import Table
from sitefold.headcount import Headcount
from sitefold.learners.cache import Specification
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Contender, Learner, Trained
from sitefold.learners.predictor import Change, Predictor, PredictorRecord, UpdateMethod
from sitefold.models.prediction import Predicted
from sitefold.notes.existing import ExistingNote
from sitefold.notes.note import Note
from sitefold.options.data import Reading
from sitefold.outcomes.outcome import Outcome
from sitefold.results.facts import ExistingFacts
from sitefold.results.plan import Plan
from sitefold.study.rows import Predictors
from sitefold.study.study import Study
from sitefold.validation.external import case_mix

_NO_TERMS = Specification(Formula(()))
_DECIDING = ("encoding", "imputer", "equation", "gap_model", "sites", "site_posteriors", "adaptations")
_ABSURD_RATIO, _ABSURD_RISK, _ABSURD_SDS = 10, 1e-6, 3


class Source(NamedTuple):
    """What a user gave. `path` is None for a model in memory."""

    content: Model | EquationFile
    path: Path | None
    name: str | None = None
    column: bool = False

    @property
    def outcome(self) -> Outcome:
        return self.content.predictor.outcome if isinstance(self.content, Model) else self.content.outcome

    @property
    def title(self) -> str:
        if self.path is None:
            return f"the column {self.content.name}" if self.column else "a model in memory"
        return self.path.name


def sources(given: Any, table: Table | None = None, trusted: Sequence[str] = ()) -> list[Source]:
    """From one, a list, or a mapping from names. A column of `table` holds a model's predictions."""
    if isinstance(given, Mapping):
        return [
            source._replace(name=str(name))
            for name, each in given.items()
            for source in sources(each, table, trusted)
        ]
    if given is None or isinstance(given, list | tuple):
        return [source for each in given or () for source in sources(each, table, trusted)]
    if isinstance(given, Model):
        return [Source(given, None)]
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"{option('existing')} got {given!r:.60}. Give a Model, a model.json or an equation file."
        )
    if table is not None and str(given) in table and not Path(given).exists():
        return [
            Source(
                EquationFile(name=str(given), link="identity", linear_predictor=f"`{given}`"),
                None,
                column=True,
            )
        ]
    path = Path(given, "model.json") if Path(given).is_dir() else Path(given)
    return [
        Source(
            load_model(path, trusted=trusted) if path.suffix.lower() == ".json" else EquationFile.read(path),
            path.absolute(),
        )
    ]


@dataclass(frozen=True, eq=False)
class Existing:
    """Its predictions for the study's rows, made once: as `predict` gives them, and before any site's effect."""

    model: Model
    source: Source
    predictors: Predictors
    standing: Predicted
    unadapted: Predicted
    sites: Categories | None = None

    def at(self, horizon: float, rows: Ints, *, standing: bool) -> Predicted:
        """For some rows, the risk by another time."""
        model, predictors = (
            self.model.at(_own_horizon(self.model.predictor.outcome, horizon) or horizon),
            self.predictors.take(rows),
        )
        sites = replace(self.sites, codes=self.sites.codes[rows]) if self.sites and standing else None
        predicted = model.predictor.predict(predictors, model.places(sites))
        return (model.adapted(predicted, predictors, sites) if standing else predicted)._replace(eta=None)

    def contenders(self, recalibrate: bool) -> Iterator[Contender]:
        name, methods = self.model.name, list[UpdateMethod](["intercept", "slope"] * recalibrate)
        yield Contender(name, _NO_TERMS, Kept(self), "existing")
        yield from (
            Contender(f"{name}+{how}", _NO_TERMS, Recalibrated(self, how), "recalibrated") for how in methods
        )

    @property
    def development(self) -> pd.DataFrame | None:
        return self.model.tables.get("patients")

    def facts(self) -> ExistingFacts:
        model = self.model
        words, lines = ("", []) if model.equation is None else model.equation.written(model.top_level)
        lines += [
            f"Then, for {each.site or 'every site'}: {each.change}" for each in model.adaptations if lines
        ]
        return ExistingFacts(
            source=self.source.title,
            sha256=_fingerprint(self.source),
            words=words,
            equation=tuple(lines),
            rows=model.n if isinstance(self.source.content, Model) else None,
            expected_auc=case_mix.figure(self.development, case_mix.EXPECTED_AUC),
        )

    def tables(self, outcome: Outcome, rows: Ints, headcount: Headcount) -> dict[str, pd.DataFrame]:
        """Of these of the study's rows."""
        predictors, encoding, values = (
            self.predictors.take(rows),
            self.model.encoding,
            self.standing.values[rows],
        )
        here = case_mix.patients(outcome.take(rows), predictors, encoding, values, headcount.take(rows))
        own = {
            name: table
            for name, table in self.model.tables.items()
            if name in ("coefficients", "parameters", "effects")
        }
        return own | {"case_mix": case_mix.case_mix(self.development, here)}


@dataclass(frozen=True)
class LookedUp(Predictor):
    """An existing model's predictions, which were made beforehand at the first horizon.

    A `change` is to the unadapted ones.
    """

    preparation: Preparation
    outcome: Outcome
    existing: Existing
    change: Change | None = None

    @property
    def uses_clusters(self) -> bool:
        return False

    @property
    def knows_all_times(self) -> bool:
        return (
            isinstance(self.existing.source.content, Model)
            and self.existing.source.outcome.risk_horizon is not None
        )

    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        existing, horizon, standing = self.existing, self.outcome.risk_horizon, self.change is None
        rows = np.searchsorted(existing.predictors.rows, predictors.rows)
        if horizon is None or horizon == self.outcome.risk_horizons[0]:
            found = (existing.standing if standing else existing.unadapted).take(rows)
        else:
            found = existing.at(horizon, rows, standing=standing)
        return found if self.change is None else self.change.apply(found)

    def to_record(self) -> PredictorRecord:
        raise AssertionError("The existing model is saved in its place.")


@dataclass(frozen=True, kw_only=True)
class TrainedExisting(Trained):
    model: Model


@dataclass(frozen=True)
class Kept(Learner):
    existing: Existing
    learns = False

    def train(self, frame: ModelFrame) -> Trained:
        return _trained(frame, self.existing, self.existing.model)


@dataclass(frozen=True)
class Recalibrated(Learner):
    existing: Existing
    method: UpdateMethod

    def train(self, frame: ModelFrame) -> Trained:
        existing, training = self.existing, frame.training
        rows, origin = training.positions, training.rows.origin[training.positions]
        line = training.outcome.take(rows).recalibration(
            existing.unadapted.values[origin], self.method == "slope"
        )
        people = training.rows.clusters.get("patient", training.rows.origin)[rows]
        learnt = Adaptation(None, self.method, len(rows), line, patients_in(people))
        trained = _trained(frame, existing, replace(existing.model, adaptations=(learnt,)), line)
        shown = ("intercept", "slope")[: 1 + (self.method == "slope")]
        return replace(trained, settings={name: f"{line.to_record()[name]:.3g}" for name in shown})


def _trained(
    frame: ModelFrame, existing: Existing, model: Model, change: Change | None = None
) -> TrainedExisting:
    predictor = LookedUp(frame.preparation, frame.training.outcome.without_rows(), existing, change)
    return TrainedExisting(frame=frame, predictor=predictor, model=model)


def read_existing(
    study: Study,
    given: Any,
    taken: Collection[str],
    min_cell: int,
    *,
    new_sites: bool,
    trusted: Sequence[str] = (),
) -> list[Existing]:
    """`taken` are the other models' names. Where the question is about `new_sites`, no site counts as known."""
    found, names = [], set(taken)
    for source in sources(given, study.table, trusted):
        if isinstance(source.content, EquationFile):
            source = source._replace(content=source.content.as_risk(study))
        _check_outcome(source, study)
        existing = _applied(source, study, min_cell, new_sites)
        stem = None if source.path is None or isinstance(source.content, EquationFile) else source.path.stem
        name = first = source.name or (stem if stem not in (None, "model") else None) or existing.model.name
        while name in names:
            name = f"existing {first}" if name == first else f"existing {first} {len(names) + 1}"
        names.add(name)
        found.append(existing := replace(existing, model=replace(existing.model, name=name)))
        study.notes += _notes(existing, study)
    return found


def on_record(plan: Plan, found: Sequence[Existing]) -> Plan:
    """A model in memory is described, as an estimator is."""
    files, in_memory = {}, {}
    for model, source in ((each.model, each.source) for each in found):
        if source.path is None and not source.column:
            in_memory[model.name] = repr(model)
        else:
            files[model.name] = str(source.path or source.content.name)
    return replace(plan, existing=files or (), estimators=plan.estimators | in_memory)


def _check_outcome(source: Source, study: Study) -> None:
    own, wanted = source.outcome, study.outcome
    if own.family.gives_risks != wanted.family.gives_risks:
        raise InputError(
            f"{source.title} predicts a {own.kind} outcome, and {study.outcome_name!r} is {wanted.kind}. Check "
            f"{option('outcome')}, and an equation's link."
        )
    for horizon in wanted.risk_horizons if own.risk_horizon or len(wanted.risk_horizons) > 1 else ():
        if _own_horizon(own, horizon) is None:
            times = listed(f"{each:g}" for each in own.risk_horizons) or "one horizon"
            raise InputError(
                f"{source.title} gives the risk by {times}, and {option('horizon')} is {horizon:g}. Use its "
                "horizon, with follow-up in the same units."
            )


def _own_horizon(outcome: Outcome, horizon: float | None) -> float | None:
    """The one of a model's horizons that is this, or nearly, as 1825 days are five years."""
    return next(
        (each for each in outcome.risk_horizons if horizon and np.isclose(each, horizon, 0.005)), None
    )


def _applied(source: Source, study: Study, min_cell: int, new_sites: bool) -> Existing:
    sites = None
    if isinstance(model := source.content, EquationFile):
        typed = typed_model(model, source.title, study, min_cell)
        model, predictors = typed.model, typed.predictors
    else:
        model = model.at(_own_horizon(source.outcome, study.outcome.risk_horizon))
        new = read_new_rows(study.table, Reading(), model)
        predictors = new.predictors.take(study.rows - 1)
        for name, values in predictors.columns().items():
            if name in study.table:
                study.as_predictor(name, values)
        column = study.roles.site if model.site_columns[-1:] == (model.study.site,) else None
        if model.named_sites and not new_sites and (found := model.read_sites(new.table, column)):
            sites = replace(found, codes=found.codes[study.rows - 1])
    study.check_available(model.encoding.parsed.sources)
    standing = unadapted = model.predictor.predict(predictors)
    if sites is not None or model.adaptations:
        standing = model.adapted(model.predictor.predict(predictors, model.places(sites)), predictors, sites)
    study.outcome.family.check(standing.values, source.title)
    return Existing(
        model, source, predictors, standing._replace(eta=None), unadapted._replace(eta=None), sites
    )


def _notes(existing: Existing, study: Study) -> Iterator[Note]:
    """They count rows and name no value, as results are sent around."""
    model, predictors = existing.model, existing.predictors
    if model.data_sha256 == study.table.sha256():
        yield ExistingNote.OWN_DATA(model=model.name)
    if model.study.competing == "censor" and study.outcome.competing_events:
        yield ExistingNote.OF_NET_RISK(model=model.name)
    for name, rows in model.strays(predictors.numbers).items():
        yield ExistingNote.OUTSIDE_DEVELOPMENT(model=model.name, column=name, rows=rows)
    for name, column in predictors.categories.items():
        unknown = np.array(
            [*(level not in model.encoding.level_codes[name] for level in column.levels), False]
        )
        if rows := int(unknown[column.codes].sum()):
            taken = model.predictor.stand_in(name)
            yield ExistingNote.UNKNOWN_TO_MODEL(model=model.name, column=name, rows=rows, taken=taken)
    if finding := _absurdity(existing.standing.values, study.outcome):
        yield ExistingNote.ABSURD(model=model.name, finding=finding)


def _absurdity(values: Floats, outcome: Outcome) -> str:
    mean, observed = float(values.mean()), outcome.baseline()
    if not outcome.family.gives_risks:
        far = np.sqrt(np.mean((values - observed) ** 2)) > _ABSURD_SDS * outcome.y.std()
        return f"its predictions lie over {_ABSURD_SDS} SDs of the outcome from the mean outcome" * bool(far)
    if (share := np.mean(np.minimum(values, 1 - values) < _ABSURD_RISK)) > 0.1:
        return f"{share:.0%} of its risks are all but 0 or 1"
    far = abs(np.diff(outcome.family.link(np.array([mean, observed])))[0]) > np.log(_ABSURD_RATIO)
    return f"its mean risk is {mean:.2g}, which is far from what was observed" * bool(far)


def _fingerprint(source: Source) -> str:
    if isinstance(model := source.content, EquationFile):
        parts: list[Any] = [model.link, model.expression.replace(" ", ""), model.baseline_survival]
    elif model.equation is None and model.source:
        # An estimator is not written the same way twice, so its own file stands for it.
        parts = [
            hashlib.sha256(model.source[-1].read_bytes()).hexdigest(),
            repr(model.encoding),
            repr(model.adaptations),
        ]
    else:
        saved = json.loads(model.files()["model.json"])
        parts = [saved[key] for key in (*_DECIDING, "estimator_sha256")]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
