"""model.json. docs/reference/formats.md describes the fields."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sitefold.storage.gap_record import GapModelRecord
from sitefold.storage.migrations import FORMAT
from sitefold.storage.values import (
    Count,
    Frame,
    Positive,
    Real,
    Record,
    Size,
    StoredNote,
    Vector,
    are_probabilities,
    need,
)

_LARGEST_SD = 200  # of a cluster's effect on the scale of log odds or log hazards
_FAMILIES = {"binary": "logistic", "continuous": "linear", "time-to-event": "hazard"}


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
        return reach < 1e5 and posterior[1] >= 0 and are_probabilities(posterior[2:])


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
        need(whole and (self.times or self.inestimable), "Its baseline hazard is incomplete.")
        rising = all(a <= b * (1 + 1e-9) for each in (self.times, self.baseline) for a, b in pairwise(each))
        need(rising, "Its baseline hazard is out of order.")
        return self

    def allows(self, posterior: Vector) -> bool:
        return len(posterior) == 2 and min(posterior) >= 0


class IncidenceRecord(Record):
    horizon: Size
    parts: tuple[HazardRecord, ...]
    causes: tuple[str, ...] = ()
    cuts: tuple[Positive, ...] = ()
    forms: tuple[Vector, ...] = ()
    inestimable: str | None = None
    family: Literal["incidence"]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        strata, rest = divmod(len(self.parts), len(self.causes) + 1)
        forms = (len(self.causes) + 1) * (len(self.cuts) + 1) - (strata == 1)
        need(strata and not rest and len(self.forms) == forms, "Its hazards are incomplete.")
        need(self.inestimable or all(part.times for part in self.parts), "Its hazards are incomplete.")
        need(list(self.cuts) == sorted(set(self.cuts)), "Its periods are out of order.")
        return self

    def allows(self, posterior: Vector) -> bool:
        return len(posterior) == 2 * len(self.causes) + 2 and min(posterior) >= 0


class _MixedRecord(Record):
    sigmas: tuple[Size, ...]
    correlations: tuple[Annotated[Real, Field(ge=-1, le=1)], ...] = ()
    slopes: tuple[Annotated[int, Field(ge=0)], ...] = ()
    centres: Vector = ()
    scales: tuple[Positive, ...] = ()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        count = len(self.slopes)
        sizes = len(self.sigmas), len(self.correlations), len(self.centres), len(self.scales)
        whole = count <= 2 and sizes == (max(count + 1, 2), count * (count + 1) // 2, count, count)
        need(whole, "Its random effects are incomplete.")
        return self


class MixedLogisticRecord(_MixedRecord):
    family: Literal["mixed logistic"]

    @model_validator(mode="after")
    def _is_finite(self) -> Self:
        own = zip(self.sigmas[1:], self.scales, strict=False)
        spreads = [sd * scale for sd, scale in own] or self.sigmas
        need(max(spreads) <= _LARGEST_SD, "An SD of its random effects is too large.")
        return self

    def allows(self, posterior: Vector) -> bool:
        nodes, rest = divmod(len(posterior) - 1, len(self.slopes) + 2)
        return (
            nodes > 0
            and not rest
            and posterior[0] in (0, not self.slopes)
            and are_probabilities(posterior[1 : 1 + nodes])
        )


class MixedLinearRecord(_MixedRecord):
    residual_sd: Size
    family: Literal["mixed linear"]

    def allows(self, posterior: Vector) -> bool:
        return len(posterior) == 3 + 2 * len(self.slopes) and posterior[0] in (0, 1)


class SitePriorRecord(Record):
    sds: tuple[Positive, ...]
    weights: tuple[Positive, ...]

    @model_validator(mode="after")
    def _is_a_mixture(self) -> Self:
        need(len(self.sds) == len(self.weights) and are_probabilities(self.weights), "It is incomplete.")
        return self


class EquationRecord(Record):
    intercept: Real
    coefficients: Vector
    response: Annotated[
        LogisticRecord
        | LinearRecord
        | HazardRecord
        | IncidenceRecord
        | MixedLogisticRecord
        | MixedLinearRecord,
        Field(discriminator="family"),
    ]
    rule: Literal["marginal", "zero", "zeger"] = "marginal"
    site_prior: SitePriorRecord | None = None
    site_response: (
        Annotated[MixedLogisticRecord | MixedLinearRecord | IncidenceRecord, Field(discriminator="family")]
        | None
    ) = None

    @model_validator(mode="after")
    def _effects_agree(self) -> Self:
        response, other = self.response, self.site_response
        slopes = getattr(response, "slopes", ())
        need(all(j < len(self.coefficients) for j in slopes), "A random slope has no column.")
        need(
            all(len(form) == len(self.coefficients) + 1 for form in getattr(response, "forms", ())),
            "Its hazards do not fit its columns.",
        )
        shared = "family", "slopes", "forms", "causes", "cuts"
        need(
            other is None or all(getattr(other, name, ()) == getattr(response, name, ()) for name in shared),
            "Its effects do not agree.",
        )
        need(
            self.site_prior is None or not isinstance(response, _MixedRecord | IncidenceRecord),
            "Its effects do not agree.",
        )
        return self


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
    horizons: tuple[Size, ...] = ()
    competing_events: tuple[str, ...] = ()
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
    groups: Annotated[tuple[str, ...], Field(max_length=2)] = ()
    sites: tuple[str, ...] = ()
    site_posteriors: tuple[Vector, ...] = ()
    gap_model: GapModelRecord | None = None
    site_gaps: tuple[Vector, ...] = ()
    adaptations: tuple[AdaptationRecord, ...] = ()
    settings: dict[str, str] = Field(default_factory=dict)
    notes: tuple[StoredNote, ...] = ()
    tables: dict[str, Frame] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)
    data_sha256: str | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        encoding, family, named = self.encoding, _FAMILIES[self.outcome_kind], list(filter(None, self.sites))
        need(set(encoding.levels) == set(encoding.most_common), "Its encoding is incomplete.")
        need(self.imputer is None or self.imputer.fits(encoding), "Its imputer does not fit its encoding.")
        need(len(set(named)) == len(named), "It has a site twice.")
        need(all(low <= high for low, high in self.ranges.values()), "A range ends before it starts.")
        timed = family == "hazard"
        need(
            (self.horizon is not None) == timed and self.horizon in (self.horizons or [self.horizon]),
            "Its horizon does not fit its outcome.",
        )
        need(
            timed or not any(each.hazard_ratio for each in self.adaptations),
            "An update does not fit its outcome.",
        )
        learnt = [each.posterior for each in self.adaptations if each.method == "site-effect"]
        if self.equation is None:
            need(self.estimator_sha256, "It has neither an equation nor an estimator.")
            need(not learnt, "It has a site's effect, but no equation.")
            return self
        response = self.equation.response
        need(
            response.family.replace("incidence", "hazard").endswith(family),
            "Its equation does not fit its outcome.",
        )
        need(getattr(response, "causes", ()) == self.competing_events, "Its competing events do not agree.")
        need(self.equation.rule != "zeger" or family == "logistic", "Its rule does not fit its outcome.")
        need(getattr(response, "horizon", None) == self.horizon, "It has two horizons.")
        need(len(self.sites) == len(self.site_posteriors), "Its sites and their effects differ in number.")
        whole = len(set(map(len, self.site_posteriors))) <= 1
        need(
            whole and all(map(response.allows, [*self.site_posteriors, *learnt])),
            "A site's effect is incomplete.",
        )
        return self

    @model_validator(mode="after")
    def _gaps_agree(self) -> Self:
        if (gaps := self.gap_model) is None:
            need(not self.site_gaps, "It knows of sites' gaps, but has no model for them.")
            return self
        levels, medians = self.encoding.levels, self.encoding.medians
        for bands in (column.bands for column in gaps.columns):
            named = sorted(bands.labels) == sorted(levels.get(bands.name, ()))
            need(
                named and bool(bands.values) == (bands.name in medians), "Its bands do not fit its encoding."
            )
        whole = len(self.site_gaps) in (0, len(self.sites)) and all(map(gaps.allows, self.site_gaps))
        need(whole, "What it knows of a site's gaps is incomplete.")
        return self
