"""Real data sets and R's answers for them, kept in a folder beside the checkout."""

from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_path(name):
    if not SHARED.is_dir():
        pytest.skip("needs the real data sets in ../shared")
    return SHARED / name


def shared_table(name):
    return pd.read_csv(shared_path(name), keep_default_na=False, na_values=[""])
