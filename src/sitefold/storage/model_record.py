"""model.json. docs/formats.md describes the fields."""

from typing import Annotated, Any, Literal

from pydantic import Field

from sitefold.storage.migrations import FORMAT
from sitefold.storage.values import Frame, Record, StoredNote

Vector = tuple[float, ...]


class EncodingRecord(Record):
    formula: str
    medians: dict[str, float]
    levels: dict[str, tuple[str, ...]]
    most_common: dict[str, str]
    constants: dict[str, Vector]
    unobserved: tuple[str, ...] = ()
    margins_as_r: bool = False
    pooled: tuple[str, ...] = ()
    few_values: dict[str, Vector] = Field(default_factory=dict)


class ImputationStepRecord(Record):
    target: int
    intercept: float
    coefficients: Vector
    low: float
    high: float


class ImputerRecord(Record):
    numbers: tuple[str, ...]
    indicators: tuple[tuple[str, str], ...]
    starts: Vector = ()
    steps: tuple[ImputationStepRecord, ...] = ()
    coded: tuple[str, ...] = ()


class LogisticRecord(Record):
    sigma: float
    family: Literal["logistic"]


class LinearRecord(Record):
    sigma: float
    residual_sd: float
    family: Literal["linear"]


class HazardRecord(Record):
    variance: float
    horizon: float
    times: Vector
    baseline: Vector
    baseline_at_event: Vector
    inestimable: str | None = None
    family: Literal["hazard"]


class EquationRecord(Record):
    intercept: float
    coefficients: Vector
    response: Annotated[LogisticRecord | LinearRecord | HazardRecord, Field(discriminator="family")]
    rule: Literal["marginal", "zero", "zeger"] = "marginal"


class AdaptationRecord(Record):
    site: str | None
    method: Literal["site-effect", "intercept", "slope"]
    n: int
    posterior: Vector = ()
    intercept: float = 0.0
    slope: float = 1.0
    hazard_ratio: float | None = None


class ModelRecord(Record):
    format: int = FORMAT
    name: str
    outcome_kind: Literal["binary", "continuous", "time-to-event"]
    study: dict[str, Any]
    horizon: float | None = None
    cluster: Literal["site", "patient"] | None = None
    n: int
    encoding: EncodingRecord
    ranges: dict[str, tuple[float, float]]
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
