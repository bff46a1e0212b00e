"""The part of model.json that says what a row's gaps could hold. docs/reference/formats.md describes the fields."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sitefold.imputation.bands import Bands
from sitefold.imputation.gap_model import BandEquation, GapColumn, GapModel
from sitefold.imputation.ordinal import divisions
from sitefold.storage.values import Record, Size, Vector, are_probabilities, need


class BandsRecord(Record):
    name: str
    values: Vector
    labels: tuple[str, ...]
    shares: tuple[Annotated[float, Field(ge=1e-12, le=1)], ...]
    ordered: bool

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        sizes = {len(each) for each in (self.values, self.labels) if each}
        whole = sizes == {len(self.shares)} and are_probabilities(self.shares) and sum(self.shares[:-1]) < 1
        need(whole and (self.labels or (self.ordered and _rise(self.values))), "Its bands are incomplete.")
        return self


class BandEquationRecord(Record):
    thresholds: Vector
    inputs: tuple[Annotated[int, Field(ge=0)], ...]
    slopes: Vector
    site_sd: Size = 0.0
    patient_sd: Size = 0.0


class GapColumnRecord(Record):
    bands: BandsRecord
    equations: tuple[BandEquationRecord, ...] = ()
    constant_within: Literal["site", "patient"] | None = None


class GapModelRecord(Record):
    columns: Annotated[tuple[GapColumnRecord, ...], Field(min_length=1)]

    def built(self) -> GapModel:
        return GapModel(
            tuple(
                GapColumn(
                    Bands(**dict(column.bands)),
                    tuple(BandEquation(**dict(equation)) for equation in column.equations),
                    column.constant_within,
                )
                for column in self.columns
            )
        )

    @model_validator(mode="after")
    def _equations_fit(self) -> Self:
        model = self.built()
        inputs = sum(len(column.bands.scores) for column in model.columns)
        for column in model.columns:
            sizes = [len(equation.thresholds) for equation in column.equations]
            need(
                sizes in ([], [each.last - each.first for each in divisions(column.bands)]),
                "An equation is missing.",
            )
        for each in model.equations:
            known = len(each.inputs) == len(each.slopes) and max(each.inputs, default=-1) < inputs
            need(known and _rise(each.thresholds), "An equation does not fit its columns.")
        return self

    def allows(self, facts: Vector) -> bool:
        """As a known site's."""
        model = self.built()
        bands = facts[2 * len(model.equations) :]
        return len(facts) == model.unknown(1).size and all(
            -1 <= band < len(column.bands) for band, column in zip(bands, model.columns, strict=True)
        )


def _rise(values: Vector) -> bool:
    return all(a <= b for a, b in pairwise(values))
