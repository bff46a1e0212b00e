"""The roles of new data, as far as an existing model tells them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sitefold.deploy.model import Model
from sitefold.errors import InputError, listed, option
from sitefold.files.read import read_table
from sitefold.files.table import split_code
from sitefold.options.data import Reading
from sitefold.options.option import declared
from sitefold.outcomes.reading import outcome_columns
from sitefold.study.study import Study
from sitefold.validation.external.existing import sources


def study_for(data: Any, existing: Any, given: dict[str, Any], trusted: Sequence[str]) -> Study:
    given = {name: value for name, value in given.items() if value is not None}
    first, *_ = (
        list(existing.values()) if isinstance(existing, Mapping) else np.atleast_1d(existing).tolist()
    ) or [None]
    is_column = isinstance(first, str) and not Path(first).suffix and not Path(first).exists()
    model = None if first is None or is_column else sources(first, trusted=trusted)[0].content
    if not isinstance(model, Model):
        if "outcome" not in given:
            raise InputError(f"{option('outcome')} is needed: the outcome's column, or 'Surv(time, status)'.")
        given.setdefault("horizon", getattr(model, "horizon", None))
        return Study(data, **given)
    own, reading = model.study, {name: given[name] for name in declared(Reading) if name in given}
    expected = [*model.encoding.parsed.sources, *outcome_columns(given.get("outcome", own.outcome))]
    table = read_table(data, expected=expected, **reading)
    roles: dict[str, Any] = {"horizon": own.horizon, "continuous": own.continuous}
    if "outcome" not in given:
        if absent := [name for name in outcome_columns(own.outcome) if name not in table]:
            raise InputError(
                f"The model's outcome was in {listed(map(repr, absent))}, which {table.name} lacks. Name it here with "
                f"{option('outcome')}."
            )
        roles |= {"outcome": own.outcome, "event": own.event, "competing": own.competing}
        codes = [code for code in own.na if split_code(code)[0] in (None, *outcome_columns(own.outcome))]
        given["na"] = [*codes, *Reading(na=given.get("na")).na]
    roles |= {
        name: column
        for name in ("site", "patient", "weights")
        if (column := getattr(own, name)) and column in table
    }
    roles["label"] = {name: text for name, text in own.label.items() if name in table}
    roles |= given
    if roles.get("site") == own.site:
        roles.setdefault("site_word", own.site_word)
    roles.setdefault("ids_restart", own.ids_restart and "site" in roles and "patient" in roles)
    return Study(table, **roles)
