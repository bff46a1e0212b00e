"""Checks on what users hand to the measures."""

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.errors import InputError, counted, option


def check_finite(values: Floats, name: str) -> None:
    if (bad := ~np.isfinite(values)).any():
        raise InputError(
            f"{name!r} is missing or infinite in {_where(bad)}. Fill in those values, or remove the rows."
        )


def check_risks(values: Floats, name: str) -> None:
    check_finite(values, name)
    if (bad := (values < 0) | (values > 1)).any():
        percentages = values.min() >= 0 and values.max() <= 100
        remedy = (
            "If these are percentages, divide by 100." if percentages else ""
        ) + f" For a linear predictor or a points score, give {option('scale')}."
        raise InputError(
            f"{name!r} must hold risks from 0 to 1, but is outside that range in {_where(bad)}, "
            f"for example {values[bad][0]:g}. {remedy.strip()}"
        )


def _where(bad: Bools) -> str:
    return f"{counted(int(bad.sum()), 'row')} of {len(bad):,}"
