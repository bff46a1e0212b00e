"""What a model knows of how its training columns were coded, which governs how new rows are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sitefold.arrays import Ints
from sitefold.columns.block import in_blocks
from sitefold.columns.cells import cells_of
from sitefold.columns.labels import read_labels
from sitefold.columns.numbers import FALSE, TRUE, as_number
from sitefold.columns.spellings import match_labels
from sitefold.deploy.disclosure import patients_in
from sitefold.deploy.waiting import usual_delay
from sitefold.errors import InputError, listed
from sitefold.files.missing import MISSING_WORDS
from sitefold.files.table import Table, plain
from sitefold.study.rows import Predictors
from sitefold.study.study import Study

Levels = Mapping[str, Sequence[str]]
_TWO_CODES = ((0.0, 1.0), (1.0, 2.0))
_DIGITS = dict.fromkeys(TRUE | {"1"}, "1") | dict.fromkeys(FALSE | {"0"}, "0")


@dataclass(frozen=True)
class Codebook:
    """It is empty in a model of format 1."""

    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column, each code's label."""
    two_codes: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Numeric predictors that were only ever 0 and 1, or 1 and 2."""
    outcome_values: dict[str, bool] = field(default_factory=dict)
    """Whether each is an event."""
    label_delay: float = 0.0
    """The delay by which nearly all labels were in; 0 unless it depended on the outcome."""

    @classmethod
    def of(cls, study: Study, predictors: Predictors, min_cell: int, groups: Sequence[str] = ()) -> Self:
        table, people = study.table, np.arange(study.n) if study.patient is None else study.patient.codes
        names = [
            *filter(table.value_labels.__contains__, predictors.numbers),
            *predictors.categories,
            study.outcome_columns[-1],
            study.roles.site,
            *groups,
        ]
        labels = {name: _labels(table, name) for name in names if name and name in table}
        two_codes = {}
        for own, cells in in_blocks(predictors.numbers):
            for j in np.flatnonzero(np.isin(cells[:, 0], (0, 1, 2)) | np.isnan(cells[:, 0])).tolist():
                values = cells[j]
                if (
                    (codes := (float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))) in _TWO_CODES
                    and not (values % 1 > 0).any()
                    and min(patients_in(people[values == code]) for code in codes) >= min_cell
                ):
                    two_codes[own[j]] = codes
        return cls(labels, two_codes, _outcome_values(study, people, min_cell), usual_delay(study, min_cell))

    def within(self, known: Levels) -> Self:
        """Only the labels that mean missing, or are among the `known` levels of their column."""
        kept: dict[str, dict[str, str]] = {}
        for name, labels in self.value_labels.items():
            levels = known.get(name, ())
            # Two codes with one label are read as two levels, each with its code.
            numbered = match_labels([f"{label} ({code})" for code, label in labels.items()], levels)
            alike = match_labels(list(labels.values()), levels)
            for (code, label), *matches in zip(labels.items(), numbered, alike, strict=True):
                if level := next(filter(None, matches), label if label.lower() in MISSING_WORDS else None):
                    kept.setdefault(name, {})[code] = level
        return replace(self, value_labels=kept)

    def learning(self, name: str, table: Table, column: str) -> Self:
        """With the labels of this column too. A code that has come to mean two things is forgotten."""
        old, new = self.value_labels.get(name, {}), _labels(table, column)
        labels = {code: label for code, label in (new | old).items() if new.get(code, label) == label}
        return replace(self, value_labels=self.value_labels | {name: labels})

    def governing(self, table: Table, name: str, levels: Sequence[str], column: str | None = None) -> Table:
        """The table, with value labels under which a column reads as the model's column `name` did.

        A file's own labels say what its codes mean, and bare codes mean what they did in training.
        """
        column, trained = table.find(column or name), self.value_labels.get(name, {})
        own = table.value_labels.get(column, {})
        if own:
            codes = [_written(code) for code in own]
            by_label, by_code = match_labels(list(own.values()), levels), match_labels(codes, levels)
            labels = {
                code: label
                for (code, label), text, label_known, code_known in zip(
                    own.items(), codes, by_label, by_code, strict=True
                )
                if label_known or not code_known or text in trained
            }
        elif trained and _holds_codes(table, column, trained, levels):
            labels = {
                code if (number := as_number(code)) is None else number: label
                for code, label in trained.items()
            }
        else:
            return table
        return replace(table, value_labels={**table.value_labels, column: labels})


def _written(code: float | str) -> str:
    return code if isinstance(code, str) else repr(float(code)).removesuffix(".0")


def _labels(table: Table, name: str) -> dict[str, str]:
    if not (labels := table.value_labels.get(table.find(name))):
        return {}
    missing = {plain(code).lower() for code in table.missing_codes(name)}
    return {
        _written(code): "NA" if plain(label).lower() in missing else plain(label)
        for code, label in labels.items()
    }


def _holds_codes(table: Table, column: str, trained: Mapping[str, str], levels: Sequence[str]) -> bool:
    """Labels can be numbers too, as where the codes 1 to 3 stand for the grades 0 to 2."""
    if not any(match_labels(list(trained), levels)):
        return True
    texts = cells_of(table.column(column)).texts.to_pylist()
    readings = [
        (text, code and trained[code], label)
        for text, code, label in zip(
            texts, match_labels(texts, list(trained)), match_labels(texts, levels), strict=True
        )
    ]
    unclear = [text for text, by_code, by_label in readings if by_code and by_label and by_code != by_label]
    only_codes = any(by_code and not by_label for _, by_code, by_label in readings)
    only_labels = any(by_label and not by_code for _, by_code, by_label in readings)
    if unclear and only_codes == only_labels:
        raise InputError(
            f"{table.where(column)} has {listed(map(repr, unclear))}, which could be the codes or the labels of the "
            f"training data ({listed(f'{code} = {label!r}' for code, label in trained.items())}). Give the rows "
            "in a file with value labels, as the training data were."
        )
    return only_codes or not unclear


def _outcome_values(study: Study, people: Ints, min_cell: int) -> dict[str, bool]:
    """A value that few patients have goes unnamed, unless it is the commonest of the events or of the others."""
    if (events := study.outcome.events()) is None:
        return {}
    labels = read_labels(study.table, study.outcome_columns[-1], role="outcome")
    codes, values = labels.codes[study.rows - 1], {}
    for is_event in (False, True):
        counts = np.bincount(codes[events == is_event] + 1, minlength=len(labels.levels) + 1)[1:]
        for code in np.flatnonzero(counts).tolist():
            if code == counts.argmax() or patients_in(people[codes == code]) >= min_cell:
                values[labels.levels[code]] = is_event
    if values and all(value.lower() in _DIGITS for value in labels.levels):
        value, is_event = next(iter(values.items()))
        one = is_event == (_DIGITS[value.lower()] == "1")
        return {"0": not one, "1": one}
    return values
