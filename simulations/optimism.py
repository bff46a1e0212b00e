"""Bias and coverage of the bootstrap's estimates.

python simulations/optimism.py [DATA_SETS]

The true value is the final model's metric on a large new sample: new patients, or new sites.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

import sitefold as sf
from sitefold.measures.scored import Scored
from sitefold.outcomes.binary import Binary

METRICS = ("auc", "log_loss", "brier", "slope", "citl")
EFFECTS = np.array([0.8, 0.5, 0.3, 0, 0, 0])
FOREST = RandomForestClassifier(25, min_samples_leaf=5)
# Sites, rows in each, the SD of their effects, and the model.
CELLS = {
    "200 independent rows": (200, 1, 0.0, None),
    "A forest, 400 independent rows": (400, 1, 0.0, FOREST),
    "20 sites of 25": (20, 25, 0.7, None),
    "8 sites of 60": (8, 60, 0.7, None),
}


def draw(rng: np.random.Generator, sites: int, size: int, sigma: float) -> pd.DataFrame:
    site = np.repeat(np.arange(sites), size)
    x = rng.normal(size=(len(site), len(EFFECTS)))
    y = rng.binomial(1, expit(x @ EFFECTS - 1 + rng.normal(0, sigma, sites)[site]))
    return pd.DataFrame(x).add_prefix("x").assign(site=site, y=y)


def one(rng: np.random.Generator, cell: tuple, new: pd.DataFrame) -> pd.DataFrame:
    study = sf.Study(draw(rng, *cell[:3]), outcome="y", site="site" if cell[2] else None)
    model = sf.fit(
        study,
        [f"x{j}" for j in range(len(EFFECTS))],
        model=cell[3],
        bootstrap=100 if cell[3] is None else 20,
        seed=int(rng.integers(2**31)),
        jobs=1,
    )
    risks = model.predict(new)["prediction"].to_numpy()
    table = model.tables["optimism"].set_index("metric").loc[list(METRICS)]
    scored = Scored(Binary(new["y"].to_numpy()), risks, risks)
    return table.assign(truth=[Binary.metrics[name].value(scored) for name in METRICS])


def main(data_sets: int) -> None:
    warnings.simplefilter("ignore")
    print("| Data | Metric | Bias, apparent | Bias, corrected | Coverage, % | Width / (3.92 SD of error) |")
    print("|---" * 6 + "|")
    for name, cell in CELLS.items():
        rng = np.random.default_rng(1)
        new = draw(rng, 50_000, 1, cell[2])
        for metric, runs in pd.concat(one(rng, cell, new) for _ in range(data_sets)).groupby(
            "metric", sort=False
        ):
            error = runs["estimate"] - runs["truth"]
            covered = runs["truth"].between(runs["lower"], runs["upper"]).mean()
            width = (runs["upper"] - runs["lower"]).mean() / (3.92 * error.std())
            bias = (runs["apparent"] - runs["truth"]).mean()
            print(
                f"| {name} | {metric} | {bias:.3f} | {error.mean():.3f} | {100 * covered:.1f} | {width:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
