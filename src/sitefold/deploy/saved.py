"""All that a saved model holds, and its way to and from model.json."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from sitefold.arrays import Bools, Floats
from sitefold.columns.block import in_blocks
from sitefold.deploy.codebook import Codebook
from sitefold.deploy.groups import label_parts
from sitefold.errors import InputError, counted, option
from sitefold.features.encoding import Encoding
from sitefold.features.iterative import ImputationStep, Imputer
from sitefold.features.preparation import Preparation
from sitefold.files.table import name_key
from sitefold.learners.equation import Equation, SiteEffect
from sitefold.learners.predictor import Change, Predictor, UpdateMethod
from sitefold.models.mixed.responses import MixedLinearResponse, MixedLogisticResponse
from sitefold.models.new_site import SitePrior
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival.incidence import IncidenceResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.data import Roles
from sitefold.options.option import from_record, values_of
from sitefold.outcomes.kinds import KINDS
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.reading import outcome_columns
from sitefold.outcomes.recalibration import HazardRatio, Line
from sitefold.storage.model_record import AdaptationRecord, ModelRecord
from sitefold.storage.reading import first_fault, read_stored
from sitefold.study.rows import MOST_DESCRIBED

_RESPONSES = {
    each.family: each
    for each in (
        LogisticResponse,
        LinearResponse,
        HazardResponse,
        IncidenceResponse,
        MixedLogisticResponse,
        MixedLinearResponse,
    )
}
_AS_THEY_ARE: tuple[str, ...] = ("name", "cluster", "n", "min_cell", "ranges", "margins", "sites")
_AS_THEY_ARE += ("groups", "settings", "notes", "tables", "versions", "data_sha256")


@dataclass(frozen=True)
class Adaptation:
    """What `n` outcomes changed for one site; for every row, if `site` is None. A file does not keep `patients`."""

    site: str | None
    method: UpdateMethod
    n: int
    change: Change
    patients: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SavedModel:
    """`sites` are the labels of the predictor's cluster codes, with "" for one that is not to be named.

    `ranges` stop short of each number's extremes, and values up to its `margins` beyond them are no surprise.
    """

    name: str
    study: Roles
    cluster: Literal["site", "patient"] | None
    n: int
    predictor: Predictor
    ranges: dict[str, tuple[float, float]]
    margins: dict[str, tuple[float, float]] = field(default_factory=dict)
    min_cell: int = 5
    codebook: Codebook = field(default_factory=Codebook)
    groups: tuple[str, ...] = ()
    """The columns of the formula's random effects, the outer first."""
    sites: tuple[str, ...] = ()
    adaptations: tuple[Adaptation, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    data_sha256: str | None = None
    source: tuple[Path, ...] = ()
    """The files that it was loaded from."""

    @property
    def named_sites(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.sites, *(each.site for each in self.adaptations)])))

    @property
    def site_columns(self) -> tuple[str, ...]:
        """Those that say where a row is from: the groups above any patient; or else the declared site."""
        patient = name_key(self.study.patient or "")
        above = tuple(takewhile(lambda name: name_key(name) != patient, self.groups))
        return above or tuple(filter(None, [self.study.site]))

    @property
    def top_level(self) -> str:
        """What a new cluster is called."""
        roles = {name_key(getattr(self.study, role) or ""): role for role in ("site", "patient")}
        return roles.get(name_key(self.groups[0]), self.groups[0]) if self.groups else self.cluster or "site"

    @property
    def has_patients_in_sites(self) -> bool:
        return self.cluster == "patient" and len(self.groups) > 1 and self.site_columns[:1] == self.groups[:1]

    def at(self, horizon: float | None) -> Self:
        """The same model, for the risk by another time. A recalibration is taken to hold at any."""
        if horizon is None or horizon == self.predictor.outcome.risk_horizon:
            return self
        predictor, adaptations = self.predictor.at(horizon), []
        for each in self.adaptations:
            if isinstance(each.change, SiteEffect) and isinstance(predictor, Equation):
                each = replace(
                    each,
                    change=SiteEffect(predictor.new_site_effects, each.change.posterior, predictor.effects),
                )
            adaptations.append(each)
        return replace(self, predictor=predictor, adaptations=tuple(adaptations))

    def outside(self, name: str, values: Floats) -> Bools:
        """Which values of a number lie further out than training would lead one to expect."""
        (low, high), (below, above) = self.ranges.get(name, (-np.inf, np.inf)), self.margins.get(name, (0, 0))
        return np.asarray((values < low - below) | (values > high + above))

    def strays(self, numbers: Mapping[str, Floats]) -> dict[str, int]:
        """How many values are `outside`, in the columns that have any.

        Among thousands of columns a few always have one, so there a column counts only if a fifth of its values are.
        """
        found: dict[str, int] = {}
        for names, cells in in_blocks(numbers):
            ends = np.array([self.ranges.get(name, (-np.inf, np.inf)) for name in names])
            ends += np.array([self.margins.get(name, (0, 0)) for name in names]) * [-1, 1]
            found.update(
                zip(names, ((cells < ends[:, :1]) | (cells > ends[:, 1:])).sum(axis=1).tolist(), strict=True)
            )
        least = 1 if len(numbers) <= MOST_DESCRIBED else len(next(iter(numbers.values()))) / 5
        return {name: count for name, count in found.items() if count >= least}

    def with_own_labels(self) -> Self:
        """With no value label but those of the sites, categories and outcome values that it names anyway."""
        known = {name: list(levels) for name, levels in self.predictor.preparation.encoding.levels.items()}
        known[outcome_columns(self.study.outcome)[-1]] = list(self.codebook.outcome_values)
        for site, labels in zip(
            self.site_columns, label_parts(self.named_sites, len(self.site_columns)), strict=False
        ):
            known[site] = list(dict.fromkeys([*known.get(site, ()), *labels]))
        return replace(self, codebook=self.codebook.within(known))

    def shareable(self, latest: Sequence[Adaptation] = ()) -> Self:
        """Without updates from too few patients. It is refused if none is left: of all, or of the `latest`."""

        def enough(each: Adaptation) -> bool:
            return each.patients is None or each.patients >= self.min_cell

        kept = tuple(filter(enough, self.adaptations))
        if not (lost := len(self.adaptations) - len(kept)):
            return self
        if not any(map(enough, latest or self.adaptations)):
            raise InputError(
                f"The update rests on fewer than {counted(self.min_cell, 'patient')} at any one site, so a model file "
                f"would give their outcomes away. Wait for more, or, if the file stays with the data, lower "
                f"{option('min_cell')} in the update."
            )
        note = NewRowsNote.TOO_FEW_TO_SAVE(sites=lost, least=self.min_cell)
        return replace(self, adaptations=kept, notes=(*self.notes, note)).with_own_labels()

    def files(self, name: str = "model.json") -> dict[str, bytes]:
        """The content of model.json and, for a scikit-learn estimator, of model.skops."""
        if (shared := self.shareable()) is not self:
            return shared.files(name)
        predictor, files = self.predictor, {}
        fields, estimator = predictor.to_record()
        if estimator is not None:
            from sitefold.deploy.estimator_file import dump_estimator

            content, loaded = dump_estimator(estimator)
            files[str(Path(name).with_suffix(".skops"))] = content
            _check_copy(predictor, replace(predictor, estimator=loaded["estimator"]))  # type: ignore[type-var]
            fields["estimator_sha256"] = hashlib.sha256(content).hexdigest()
        fields |= {name: getattr(self, name) for name in _AS_THEY_ARE} | {
            "notes": [note for note in self.notes if note.code != NewRowsNote.IN_UPDATE_ROWS.code],
            "codebook": self.codebook,
            "outcome_kind": predictor.outcome.kind,
            "study": values_of(self.study),
            "horizon": predictor.outcome.risk_horizon,
            "horizons": predictor.outcome.risk_horizons,
            "competing_events": predictor.outcome.competing_events,
            "encoding": predictor.preparation.encoding,
            "imputer": predictor.preparation.imputer,
            "columns": predictor.preparation.encoding.names(),
            "adaptations": [
                {"site": each.site, "method": each.method, "n": each.n, **each.change.to_record()}
                for each in self.adaptations
            ],
        }
        try:
            record = ModelRecord.model_validate(fields)
        except ValidationError as error:
            raise InputError(
                f"The model cannot be saved: {first_fault(error)} Check the data for extreme values."
            ) from None
        return files | {name: record.model_dump_json(indent=1).encode()}


def _check_copy(predictor: Predictor, loaded: Predictor) -> None:
    row = predictor.preparation.encoding.typical_row().take(np.zeros(2, np.intp))
    try:
        expected = predictor.predict(row).values
    except InputError:
        return  # An encoder may know no such made-up row.
    if not np.allclose(loaded.predict(row).values, expected, equal_nan=True):
        raise InputError("Once saved, the estimator would predict otherwise: skops cannot hold all of it.")


def read_saved(path: Path, trusted: Sequence[str]) -> dict[str, Any]:
    """The fields of a SavedModel."""
    record, roles, preparation = read_stored(path, "model", _checked)
    outcome, beside = (
        KINDS[record.outcome_kind].blank(record.horizon, record.horizons, record.competing_events),
        path.with_suffix(".skops"),
    )
    predictor: Predictor
    if record.equation is None:
        from sitefold.deploy.estimator_file import load_estimator
        from sitefold.learners.scikit.fitted import FittedEstimator

        state = load_estimator(beside, record.estimator_sha256, trusted)
        predictor = FittedEstimator.from_record(state, preparation, outcome)
    else:
        equation = dict(record.equation)
        for name in ("response", "site_response"):
            equation[name] = equation[name] and _response(equation[name])
        if (prior := record.equation.site_prior) is not None:
            equation["site_prior"] = SitePrior(**dict(prior))
        posterior = np.array(record.site_posteriors) if record.site_posteriors else None
        predictor = Equation(
            preparation, outcome, **equation, gap_model=record.gap_model.built() if record.gap_model else None
        ).knowing(posterior, np.array(record.site_gaps) if record.site_gaps else None)
    adaptations = (
        Adaptation(each.site, each.method, each.n, _change(each, predictor, outcome))
        for each in record.adaptations
    )
    built = {
        "study": roles,
        "predictor": predictor,
        "codebook": Codebook(**dict(record.codebook)),
        "adaptations": tuple(adaptations),
        "source": (path, beside),
    }
    return {name: getattr(record, name) for name in _AS_THEY_ARE} | built


def _response(record: Any) -> Any:
    fields: dict[str, Any] = dict(record)
    if "parts" in fields:
        fields["parts"] = tuple(map(_response, record.parts))
    return _RESPONSES[record.family](**fields)


def _checked(content: dict[str, Any]) -> tuple[ModelRecord, Roles, Preparation]:
    record = ModelRecord.model_validate(content)
    encoding, imputer = Encoding(**dict(record.encoding)), None
    if record.imputer is not None:
        steps = tuple(ImputationStep(**dict(step)) for step in record.imputer.steps)
        imputer = replace(Imputer(**dict(record.imputer)), steps=steps)
    try:
        columns = tuple(encoding.names())
        encoding.matrix(encoding.typical_row())
    except (KeyError, IndexError, ZeroDivisionError) as error:
        raise ValueError(f"Its encoding does not fit its formula: {error}.") from None
    if set(encoding.parsed.columns) != {*encoding.medians, *encoding.levels}:
        raise ValueError("Its encoding does not fit its formula.")
    if (equation := record.equation) and not (
        columns == record.columns and len(columns) == len(equation.coefficients)
    ):
        raise ValueError("Its coefficients do not fit its formula.")
    return record, from_record(Roles, record.study), Preparation(encoding, imputer)


def _change(record: AdaptationRecord, predictor: Predictor, outcome: Outcome) -> Change:
    if record.method == "site-effect":
        assert isinstance(predictor, Equation)
        return SiteEffect(predictor.new_site_effects, record.posterior, predictor.effects)
    if record.hazard_ratio is not None:
        return HazardRatio(record.hazard_ratio)
    return Line(outcome.family, record.intercept, record.slope)
