"""The single values of a result, as results.json holds them under `facts`."""

from typing import Literal

from pydantic import Field

from sitefold.measures.verdicts import Grade, Question
from sitefold.outcomes.outcome import Kind
from sitefold.storage.values import Number, Record, StoredNote

Stage = Literal["input", "left_out", "analysed", "untested", "tested", "final"]
_STAGE_WORDS: dict[Stage, str] = {
    "input": "in the input",
    "left_out": "left out",
    "analysed": "analysed",
    "untested": "never tested",
    "tested": "tested",
    "final": "in the final model",
}


class Step(Record):
    """A line of the flow of rows."""

    stage: Stage
    rows: int
    reason: str = ""

    @property
    def words(self) -> str:
        return ": ".join(filter(None, [_STAGE_WORDS[self.stage], self.reason]))


class Sizes(Record):
    """`events` counts rows, by the horizon if there is one, and `event_patients` the patients that they belong to."""

    rows: int
    events: int | None
    patients: int | None = None
    event_patients: int | None = None
    sites: int | None


class StudyFacts(Sizes):
    data: str
    outcome: str
    outcome_column: str
    outcome_kind: Kind
    event_label: str | None
    horizon: str | None
    input_sites: int | None
    time_span: tuple[str, str] | None
    dated: bool
    competing_events: tuple[str, ...] = ()
    labels: dict[str, str] = Field(default_factory=dict)


class DesignFacts(Record):
    target: str
    folds: int
    description: str


class SizeFacts(Record):
    """Riley's minimum, beside the smallest training set. Its `rows` and `events` count each `unit` once."""

    parameters: int
    needed_rows: int
    needed_events: int | None
    note: str
    smallest_fold: str
    unit: Literal["row", "patient"] = "row"
    rows: int
    events: int | None


class OptimiserFacts(Record):
    method: str
    converged: bool
    steps: int
    nodes: int
    remaining: Number


class VerdictFacts(Record):
    grade: Grade
    grounds: tuple[str, ...]
    as_auc: Number = None


class ExistingFacts(Record):
    """`sha256` is the same wherever the same model is run. `words` and `equation` say how to work it by hand."""

    source: str
    sha256: str
    words: str = ""
    equation: tuple[str, ...] = ()
    rows: int | None = None
    expected_auc: Number = None


class ModelFacts(Sizes):
    """The counts are of the rows that were scored.

    `method` and `oversamples` are as in `Contender`. docs/reference/tables.md describes the facts of the measures."""

    method: str
    oversamples: str | None
    zero_effects: bool
    settings: dict[str, str] = Field(default_factory=dict)
    loglik: Number = None
    optimiser: OptimiserFacts | None = None
    imputations: int = 0
    keeps_gaps: bool = False
    formula: str | None = None
    groups: tuple[str, ...] = ()
    """Of the formula's random effects, the outer first: "site", "patient", or a column."""
    slopes: tuple[str, ...] = ()
    existing: ExistingFacts | None = None
    expected_auc: Number = None
    instability: Number = None
    instability_from: Literal["resamples", "jackknife", "folds"] | None = None

    level: float
    unit: Literal["site", "patient", "row"]
    units: int
    two_stage_shown: bool
    two_stage_note: str
    baseline: dict[str, Number]
    sites_with_curves: int
    verdicts: dict[Question, VerdictFacts] = Field(default_factory=dict)
    rows_without_link: int = 0
    site_sd: Number = None
    site_icc: Number = None
    notes: list[StoredNote]

    clip_bound: float | None = None
    clipped_rows: int = 0
    horizon: float | None = None
    median_follow_up: Number = None
    censored_before_horizon: int = 0
    largest_censoring_weight: Number = None
    short_follow_up_sites: int = 0
    short_follow_up_rows: int = 0


class Facts(StudyFacts):
    """The first of `models` leads the report, and is the final model. Given predictions have no `design`."""

    flow: tuple[Step, ...]
    models: dict[str, ModelFacts]
    design: DesignFacts | None = None
    sample_size: SizeFacts | None = None
    earlier_primaries: tuple[str, ...] = ()
    skill_against: Literal["development", "folds"] | None = None
    pooled: tuple[str, ...] = ()
    """The sites whose own results these were pooled from."""

    def rows_at(self, stage: Stage) -> int:
        return sum(step.rows for step in self.flow if step.stage == stage)
