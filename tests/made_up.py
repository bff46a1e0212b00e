"""Small simulated studies for tests."""

import numpy as np
import pandas as pd
from scipy.special import expit


def clinics(sites=6, size=60, sigma=0.7, seed=0, visits=1):
    """Rows with a binary outcome `y`, a continuous one `value`, and predictors with gaps, in random order."""
    rng = np.random.default_rng(seed)
    n = sites * size
    site = np.repeat(np.arange(sites), size)
    frame = pd.DataFrame(
        {
            "site": [f"S{code}" for code in site],
            "patient": [f"PID{number:05d}X" for number in np.arange(n) // visits],
            "day": rng.integers(0, 400, n),
            "age": rng.normal(60, 10, n).round(1),
            "marker": rng.lognormal(0, 0.5, n),
            "stage": rng.choice(["I", "II", "III"], n, p=[0.5, 0.3, 0.2]),
        }
    )
    signal = (frame["age"] - 60) / 12 + np.log(frame["marker"]) + 0.6 * (frame["stage"] == "III")
    signal += rng.normal(0, sigma, sites)[site]
    frame["y"] = rng.binomial(1, expit(signal - 0.8))
    frame["value"] = signal + rng.normal(size=n)
    frame.loc[rng.random(n) < 0.1, "marker"] = np.nan
    frame.loc[rng.random(n) < 0.05, "stage"] = None
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def plain(summary):
    """The summary with the plain values over all predictions in place of the levelled ones."""
    rows = summary.assign(scope=summary["scope"].replace("stacked", "overall"))
    return rows.drop_duplicates(["model", "metric", "scope"], keep="last").sort_values(
        ["model", "metric", "scope"]
    )


def pick(table, **where):
    """The one row of a table that has these values."""
    rows = table.loc[(table[list(where)] == pd.Series(where)).all(axis=1)]
    assert len(rows) == 1, rows
    return rows.iloc[0]
