"""All that a saved model holds, and its way to and from model.json."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from sitefold.features.encoding import Encoding
from sitefold.features.imputation import ImputationStep, Imputer
from sitefold.features.preparation import Preparation
from sitefold.learners.equation import Equation, SiteEffect
from sitefold.learners.predictor import Change, Predictor, UpdateMethod
from sitefold.models.new_site import SitePrior
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.notes.note import Note
from sitefold.options.data import Roles
from sitefold.options.option import from_record, values_of
from sitefold.outcomes.kinds import KINDS
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.recalibration import HazardRatio, Line
from sitefold.storage.model_record import AdaptationRecord, ModelRecord
from sitefold.storage.reading import read_stored

_RESPONSES = {"logistic": LogisticResponse, "linear": LinearResponse, "hazard": HazardResponse}
_AS_THEY_ARE = ("name", "cluster", "n", "ranges", "sites", "settings", "notes", "tables", "versions")


@dataclass(frozen=True)
class Adaptation:
    """What `n` outcomes changed for one site; for every row, if `site` is None."""

    site: str | None
    method: UpdateMethod
    n: int
    change: Change


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SavedModel:
    """`sites` are the labels of the predictor's cluster codes. It holds no patient identifier."""

    name: str
    study: Roles
    cluster: Literal["site", "patient"] | None
    n: int
    predictor: Predictor
    ranges: dict[str, tuple[float, float]]
    sites: tuple[str, ...] = ()
    adaptations: tuple[Adaptation, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    source: tuple[Path, ...] = ()
    """The files that it was loaded from."""

    def files(self, name: str = "model.json") -> dict[str, bytes]:
        """The content of model.json and, for a scikit-learn estimator, of model.skops."""
        predictor, files = self.predictor, {}
        fields, estimator = predictor.to_record()
        if estimator is not None:
            from sitefold.deploy.estimator_file import dump_estimator

            content = files[str(Path(name).with_suffix(".skops"))] = dump_estimator(estimator)
            fields["estimator_sha256"] = hashlib.sha256(content).hexdigest()
        fields |= {name: getattr(self, name) for name in _AS_THEY_ARE} | {
            "outcome_kind": predictor.outcome.kind,
            "study": values_of(self.study),
            "horizon": predictor.outcome.risk_horizon,
            "encoding": predictor.preparation.encoding,
            "imputer": predictor.preparation.imputer,
            "columns": predictor.preparation.encoding.names(),
            "adaptations": [
                {"site": each.site, "method": each.method, "n": each.n, **each.change.to_record()}
                for each in self.adaptations
            ],
        }
        return files | {name: ModelRecord.model_validate(fields).model_dump_json(indent=1).encode()}


def read_saved(path: Path, trusted: Sequence[str]) -> dict[str, Any]:
    """The fields of a SavedModel."""
    record, roles, preparation = read_stored(path, "model", _checked)
    outcome, beside = KINDS[record.outcome_kind].blank(record.horizon), path.with_suffix(".skops")
    predictor: Predictor
    if record.equation is None:
        from sitefold.deploy.estimator_file import load_estimator
        from sitefold.learners.scikit.fitted import FittedEstimator

        state = load_estimator(beside, record.estimator_sha256, trusted)
        predictor = FittedEstimator.from_record(state, preparation, outcome)
    else:
        equation = dict(record.equation)
        equation["response"] = _RESPONSES[record.equation.response.family](**dict(record.equation.response))
        if (prior := record.equation.site_prior) is not None:
            equation["site_prior"] = SitePrior(**dict(prior))
        posterior = np.array(record.site_posteriors) if record.site_posteriors else None
        predictor = Equation(preparation, outcome, **equation, posterior=posterior)
    adaptations = (
        Adaptation(each.site, each.method, each.n, _change(each, predictor, outcome))
        for each in record.adaptations
    )
    built = {
        "study": roles,
        "predictor": predictor,
        "adaptations": tuple(adaptations),
        "source": (path, beside),
    }
    return {name: getattr(record, name) for name in _AS_THEY_ARE} | built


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
    if (equation := record.equation) is not None:
        if not (columns == record.columns and len(columns) == len(equation.coefficients)):
            raise ValueError("Its coefficients do not fit its formula.")
        if not np.isfinite([equation.intercept, *equation.coefficients]).all():
            raise ValueError("A coefficient is not a finite number.")
        if len(record.sites) != len(record.site_posteriors):
            raise ValueError("Its sites and their effects differ in number.")
    elif any(each.method == "site-effect" for each in record.adaptations):
        raise ValueError("It has a site's effect, but no equation.")
    if len({len(posterior) for posterior in record.site_posteriors}) > 1:
        raise ValueError("A site's effect is incomplete.")
    return record, from_record(Roles, record.study), Preparation(encoding, imputer)


def _change(record: AdaptationRecord, predictor: Predictor, outcome: Outcome) -> Change:
    if record.method == "site-effect":
        assert isinstance(predictor, Equation)
        return SiteEffect(predictor.new_site_effects, record.posterior)
    if record.hazard_ratio is not None:
        return HazardRatio(record.hazard_ratio)
    return Line(outcome.family, record.intercept, record.slope)
