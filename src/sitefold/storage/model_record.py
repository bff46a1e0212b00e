"""model.json. docs/formats.md describes the fields."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sitefold.storage.migrations import FORMAT
from sitefold.storage.values import Frame, Record, StoredNote

# No fit gives a number beyond this, and the product of two is still finite.
LARGEST = 1e150
Real = Annotated[float, Field(ge=-LARGEST, le=LARGEST, allow_inf_nan=False)]
Size = Annotated[float, Field(ge=0, le=LARGEST, allow_inf_nan=False)]
Positive = Annotated[float, Field(ge=1 / LARGEST, le=LARGEST, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, lt=2**63)]
Vector = tuple[Real, ...]
_LARGEST_SD = 200  # of a cluster's effect on the scale of log odds or log hazards
_FAMILIES = {"binary": "logistic", "continuous": "linear", "time-to-event": "hazard"}


def _need(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _are_probabilities(values: Vector) -> bool:
    return min(values, default=-1) >= 0 and math.isclose(sum(values), 1, abs_tol=1e-6)


class EncodingRecord(Record):
    formula: str
    medians: dict[str, Real]
    levels: dict[str, tuple[str, ...]]
    most_common: dict[str, str]
    constants: dict[str, Vector]
    unobserved: tuple[str, ...] = ()
    margins_as_r: bool = False
    pooled: tuple[str, ...] = ()
    few_values: dict[str, Vector] = Field(default_factory=dict)


class CodebookRecord(Record):
    value_labels: dict[str, dict[str, str]] = Field(default_factory=dict)
    two_codes: dict[str, tuple[Real, Real]] = Field(default_factory=dict)
    outcome_values: dict[str, bool] = Field(default_factory=dict)
    label_delay: Size = 0.0


class ImputationStepRecord(Record):
    target: int
    intercept: Real
    coefficients: Vector
    low: Real
    high: Real


class ImputerRecord(Record):
    numbers: tuple[str, ...]
    indicators: tuple[tuple[str, str], ...]
    starts: Vector = ()
    steps: tuple[ImputationStepRecord, ...] = ()
    coded: tuple[str, ...] = ()

    def fits(self, encoding: EncodingRecord) -> bool:
        width = len(self.numbers) + len(self.indicators)
        return (
            set(self.numbers) <= set(encoding.medians)
            and all(name in encoding.levels for name, _ in self.indicators)
            and len(self.starts) == width
            and all(0 <= step.target < width == len(step.coefficients) for step in self.steps)
            and all(step.low <= step.high for step in self.steps)
        )


class LogisticRecord(Record):
    sigma: Annotated[Size, Field(le=_LARGEST_SD)]
    family: Literal["logistic"]

    def allows(self, posterior: Vector) -> bool:
        reach = abs(posterior[0]) + abs(posterior[1]) * len(posterior) if len(posterior) > 2 else math.inf
        return reach < 1e5 and posterior[1] >= 0 and _are_probabilities(posterior[2:])


class LinearRecord(Record):
    sigma: Size
    residual_sd: Size
    family: Literal["linear"]

    def allows(self, posterior: Vector) -> bool:
        return len(posterior) == 2 and posterior[1] >= 0


class HazardRecord(Record):
    variance: Annotated[Size, Field(le=_LARGEST_SD**2)]
    horizon: Size
    times: tuple[Size, ...]
    baseline: tuple[Size, ...]
    baseline_at_event: tuple[Size, ...]
    inestimable: str | None = None
    family: Literal["hazard"]

    @model_validator(mode="after")
    def _has_a_baseline(self) -> Self:
        whole = len(self.times) == len(self.baseline) == len(self.baseline_at_event)
        _need(whole and (self.times or self.inestimable), "Its baseline hazard is incomplete.")
        rising = all(a <= b * (1 + 1e-9) for each in (self.times, self.baseline) for a, b in pairwise(each))
        _need(rising, "Its baseline hazard is out of order.")
        return self

    def allows(self, posterior: Vector) -> bool:
        return len(posterior) == 2 and min(posterior) >= 0


class SitePriorRecord(Record):
    sds: tuple[Positive, ...]
    weights: tuple[Positive, ...]

    @model_validator(mode="after")
    def _is_a_mixture(self) -> Self:
        _need(len(self.sds) == len(self.weights) and _are_probabilities(self.weights), "It is incomplete.")
        return self


class EquationRecord(Record):
    intercept: Real
    coefficients: Vector
    response: Annotated[LogisticRecord | LinearRecord | HazardRecord, Field(discriminator="family")]
    rule: Literal["marginal", "zero", "zeger"] = "marginal"
    site_prior: SitePriorRecord | None = None


class AdaptationRecord(Record):
    site: str | None
    method: Literal["site-effect", "intercept", "slope"]
    n: Count
    posterior: Vector = ()
    intercept: Real = 0.0
    slope: Real = 1.0
    hazard_ratio: Positive | None = None


class ModelRecord(Record):
    format: int = FORMAT
    name: str
    outcome_kind: Literal["binary", "continuous", "time-to-event"]
    study: dict[str, Any]
    horizon: Size | None = None
    cluster: Literal["site", "patient"] | None = None
    n: Count
    min_cell: Count = 5
    encoding: EncodingRecord
    codebook: CodebookRecord = Field(default_factory=CodebookRecord)
    ranges: dict[str, tuple[Real, Real]]
    margins: dict[str, tuple[Size, Size]] = Field(default_factory=dict)
    imputer: ImputerRecord | None = None
    columns: tuple[str, ...] = ()
    equation: EquationRecord | None = None
    estimator_sha256: str | None = None
    sites: tuple[str, ...] = ()
    site_posteriors: tuple[Vector, ...] = ()
    adaptations: tuple[AdaptationRecord, ...] = ()
    settings: dict[str, str] = Field(default_factory=dict)
    notes: tuple[StoredNote, ...] = ()
    tables: dict[str, Frame] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        encoding, family, named = self.encoding, _FAMILIES[self.outcome_kind], list(filter(None, self.sites))
        _need(set(encoding.levels) == set(encoding.most_common), "Its encoding is incomplete.")
        _need(self.imputer is None or self.imputer.fits(encoding), "Its imputer does not fit its encoding.")
        _need(len(set(named)) == len(named), "It has a site twice.")
        _need(all(low <= high for low, high in self.ranges.values()), "A range ends before it starts.")
        timed = family == "hazard"
        _need((self.horizon is not None) == timed, "Its horizon does not fit its outcome.")
        _need(
            timed or not any(each.hazard_ratio for each in self.adaptations),
            "An update does not fit its outcome.",
        )
        learnt = [each.posterior for each in self.adaptations if each.method == "site-effect"]
        if self.equation is None:
            _need(self.estimator_sha256, "It has neither an equation nor an estimator.")
            _need(not learnt, "It has a site's effect, but no equation.")
            return self
        response = self.equation.response
        _need(response.family == family, "Its equation does not fit its outcome.")
        _need(self.equation.rule != "zeger" or family == "logistic", "Its rule does not fit its outcome.")
        _need(getattr(response, "horizon", None) == self.horizon, "It has two horizons.")
        _need(len(self.sites) == len(self.site_posteriors), "Its sites and their effects differ in number.")
        whole = len(set(map(len, self.site_posteriors))) <= 1
        _need(
            whole and all(map(response.allows, [*self.site_posteriors, *learnt])),
            "A site's effect is incomplete.",
        )
        return self
