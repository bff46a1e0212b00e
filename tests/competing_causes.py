"""Made-up patients with two causes, whose true risks are known."""

import numpy as np
import pandas as pd

COEF = np.array([[0.7, -0.4], [0.5, 0.5]])  # of x and z, for the event and for death
RATES = np.array([1 / 20, 1 / 25])


def patients(seed=0, sites=8, rows=150, variance=0.3, late=False):
    """With `late`, half would enter after a delay, and those who did not last that long are unseen."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(sites), rows)
    X = np.column_stack([rng.normal(size=len(site)), rng.integers(2, size=len(site))])
    frailty = rng.gamma(1 / variance, variance, (sites, 2))[site] if variance else 1
    entry = rng.uniform(0, 12, len(site)) * (rng.random(len(site)) < 0.5) * late
    times = np.column_stack(
        [entry + rng.uniform(2, 40, len(site)), rng.exponential(1 / (RATES * frailty * np.exp(X @ COEF.T)))]
    )
    columns = {
        "site": site,
        "x": X[:, 0],
        "z": X[:, 1],
        "ward": rng.choice(["a", "b", "c"], len(site)),
        "entry": entry,
    }
    frame = pd.DataFrame(columns | {"time": times.min(axis=1), "status": times.argmin(axis=1)})
    return frame[frame["time"] > entry].reset_index(drop=True)


def true_risk(frame, horizon, variance=0.3):
    """At a new site, by Gauss-Legendre over time."""
    nodes, weights = np.polynomial.legendre.leggauss(30)
    times, rates = (
        (nodes[:, None, None] + 1) * horizon / 2,
        RATES * np.exp(frame[["x", "z"]].to_numpy() @ COEF.T),
    )
    spread = 1 + (variance + 1e-9) * rates * times
    density = rates[:, 0] / spread[..., 0] * (spread ** (-1 / (variance + 1e-9))).prod(axis=2)
    return weights @ density * horizon / 2
