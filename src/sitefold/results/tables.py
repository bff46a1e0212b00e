"""The tables that a result can hold, besides its summary, sites, folds and predictions."""

from collections.abc import Mapping
from typing import Any, Literal, cast, get_args

import pandas as pd

# The points of figures, and tables that the report prints whole, are saved as CSV only with the figures.
Backing = Literal[
    "calibration_curve",
    "calibration_groups",
    "site_calibration_curves",
    "distribution",
    "site_decision_curves",
    "picture",
    "flow",
    "readings",
    "correct_marginal",
    "concordance",
    "imputed_bands",
    "instability",
    "as_one_site",
    "risk_groups",
    "subgroup_calibration",
    "effects_over_time",
    "effect_curves",
]
TableName = Literal[
    Backing,
    "verdicts",
    "decision_curve",
    "thresholds",
    "site_thresholds",
    "roc_curve",
    "average_precision",
    "subgroups",
    "periods",
    "period_case_mix",
    "drift",
    "comparison",
    "site_comparison",
    "case_mix",
    "selection",
    "importance",
    "characteristics",
    "characteristics_by_outcome",
    "imputed",
    "completeness",
    "extrapolation",
    "effects",
    "coefficients",
    "competing_coefficients",
    "proportional_hazards",
    "risk_curves",
    "marginal_coefficients",
    "parameters",
    "site_effects",
    "site_coefficients",
    "heterogeneity",
    "assumptions",
    "site_facts",
    "settings",
    "fit_notes",
    "targets",
    "optimism",
    "local_updates",
]


def known_tables(tables: Mapping[str, pd.DataFrame]) -> dict[TableName, pd.DataFrame]:
    """Those that have rows. A name that is not listed here is a fault of the program."""
    assert set(tables) <= set(get_args(TableName)), set(tables) - set(get_args(TableName))
    return {cast(TableName, name): table for name, table in tables.items() if len(table)}


def by_model(frames: Mapping[Any, pd.DataFrame], column: str = "model") -> pd.DataFrame:
    parts = [frame.assign(**{column: name}) for name, frame in frames.items()]
    # An empty part would change the types of the columns.
    stacked = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    return stacked[[column, *stacked.columns.drop(column)]]


def stacked_tables(tables: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """From tables by model and name to one table for each name."""
    names = dict.fromkeys(name for some in tables.values() for name in some)
    return {
        name: by_model({model: some[name] for model, some in tables.items() if name in some})
        for name in names
    }
