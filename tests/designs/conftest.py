import numpy as np
import pandas as pd
import pytest

from sitefold.designs.design import make_design
from sitefold.options.analysis import Splitting
from sitefold.study.study import Study

ROLES = ("site", "patient", "time", "label_time", "horizon", "ids_restart")


@pytest.fixture
def design_of():
    """A design from columns named after their roles, or from a frame and the roles given."""

    def build(columns, outcome="y", target=None, seed=0, **options):
        frame = pd.DataFrame(columns)
        if outcome == "y" and "y" not in frame:
            frame["y"] = np.arange(len(frame)) % 2
        roles = {role: role for role in ROLES if role in frame}
        roles |= {role: options.pop(role) for role in ROLES if role in options}
        study = Study(frame, outcome=outcome, **roles)
        design = make_design(study, Splitting(**options), target, seed)
        design.study = study
        return design

    return build


@pytest.fixture
def cohort():
    """Visits at 6 sites over 300 days. Some patients change site, and a few rows have no time."""

    def build(seed, n_rows=400):
        rng = np.random.default_rng(seed)
        patient = rng.integers(n_rows // 3, size=n_rows)
        time = patient * 600 // n_rows + rng.integers(100, size=n_rows).astype(float)
        time[rng.random(n_rows) < 0.02] = np.nan
        return pd.DataFrame(
            {
                "site": np.where(rng.random(n_rows) < 0.05, rng.integers(6, size=n_rows), patient % 6),
                "patient": patient,
                "time": time,
                "label_time": time + rng.integers(20, size=n_rows),
                "x": rng.normal(size=n_rows),
                "y": (rng.random(n_rows) < 0.3).astype(int),
            }
        )

    return build
