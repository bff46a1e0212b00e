"""Shrinkage, instability and paired differences, where the truth is known.

python simulations/final_models.py [--sets 500]
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from missing_data import calibration
from scipy.special import expit

import sitefold as sf

COEFFICIENTS = np.append(np.full(5, 0.34), np.zeros(10))
WAYS = {
    "Plain": {},
    "--shrink": {"shrink": True},
    "--model ridge": {"model": "ridge"},
    "--select aic": {"select": "aic"},
    "--select aic --shrink": {"select": "aic", "shrink": True},
}
THRESHOLD, SITES, ROWS = 0.25, 8, 250


def patients(rng, n):
    """15 predictors, of which 5 matter, and 20% events."""
    frame = pd.DataFrame(rng.normal(size=(n, 15))).add_prefix("x")
    expected = expit(frame.to_numpy() @ COEFFICIENTS - 1.55)
    return frame.assign(y=rng.binomial(1, expected)), expected


def developed(way, seed):
    """The true slope and excess log loss of a model from 400 rows, and its risks for some new patients."""
    warnings.simplefilter("ignore")
    new, expected = patients(np.random.default_rng(10**6), 10_000)
    study = sf.Study(patients(np.random.default_rng(seed), 400)[0], outcome="y")
    risk = sf.fit(study, ".", seed=seed, jobs=1, **WAYS[way]).predict(new)["prediction"].to_numpy()
    rows = pd.DataFrame({"expected": expected, "prediction": risk})
    excess = np.mean(
        expected * np.log(expected / risk) + (1 - expected) * np.log((1 - expected) / (1 - risk))
    )
    return calibration(rows, "binary")[1] if np.ptp(risk) > 1e-9 else np.nan, excess, risk[:500]


def indices(seed):
    study = sf.Study(patients(np.random.default_rng(seed), 400)[0], outcome="y")
    results = (sf.validate(study, ".", jobs=1, **options) for options in ({}, {"bootstrap": 50}))
    return [each.facts["models"]["logistic"]["instability"] for each in results]


def two_scores(frame):
    return frame.assign(
        first=expit(0.6 * frame.x0 - 1.5), second=expit(0.34 * frame[["x0", "x1", "x2"]].sum(axis=1) - 1.5)
    )


def differences(rows, seed):
    frame = two_scores(patients(np.random.default_rng(seed), rows)[0]).assign(site=np.arange(rows) % SITES)
    tables = sf.score(
        sf.Study(frame, outcome="y", site="site"), ["first", "second"], threshold=THRESHOLD
    ).tables
    overall = (
        tables["comparison"].query("scope == 'overall' and metric == 'net_benefit'").assign(scope="overall")
    )
    return pd.concat([overall, tables["site_comparison"].assign(scope="one site")])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--sets", type=int, default=500)
    seeds = range(parser.parse_args().sets)
    with ProcessPoolExecutor() as pool:
        print(
            "| Model | Mean true slope | Median | 5% to 95% | Excess log loss x 1000 |\n" + "|---" * 5 + "|"
        )
        for way in WAYS:
            slopes, excess, risks = map(
                np.array, zip(*pool.map(partial(developed, way), seeds, chunksize=5), strict=True)
            )
            low, median, high = np.nanquantile(slopes, [0.05, 0.5, 0.95])
            figures = f"{np.nanmean(slopes):.2f} | {median:.2f} | {low:.2f} to {high:.2f} | {1000 * excess.mean():.1f}"
            print(f"| {way} | {figures} |")
            if way == "Plain":
                instability = np.abs(risks - np.median(risks, axis=0)).mean()
        folds, resamples = np.mean(list(pool.map(indices, seeds[:50])), axis=0)
        print(
            f"\nInstability: true {instability:.4f}, from folds {folds:.4f}, from resamples {resamples:.4f}\n"
        )

        truth = (
            differences(2_000_000, 10**6).query("scope == 'one site'").groupby("metric")["difference"].mean()
        )
        table = pd.concat(pool.map(partial(differences, SITES * ROWS), seeds, chunksize=5), ignore_index=True)
        true = table["metric"].map(truth)
        table = table.assign(
            covers=100.0 * true.between(table["lower"], table["upper"]),
            power=100.0 * ((table["lower"] > 0) | (table["upper"] < 0)),
            width=table["upper"] - table["lower"],
        )
        groups = table.groupby(["scope", "metric"])
        ratio = groups["width"].mean() / (3.92 * groups["difference"].std())
        print(groups[["covers", "power"]].mean().assign(width_ratio=ratio).round(2).to_string())


if __name__ == "__main__":
    main()
