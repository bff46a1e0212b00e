"""Intervals and calibration of models with several effects: `python simulations/mixed_effects.py [RUNS]`."""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import sitefold as sf

COEF = np.array(
    [-1.0, 0.8, 0.5, 0.4]
)  # the intercept; x, which may have a slope; z; and a fact about the site
# Sites, patients in each, rows of each patient, the SDs of site, patient and the slope of x, and the random effects.
DESIGNS = {
    "nested, 15 x 40 x 6": (15, 40, 6, (0.5, 1.2, 0), "(1 | site/patient)"),
    "nested, 6 x 60 x 3": (6, 60, 3, (0.5, 2, 0), "(1 | site/patient)"),
    "nested, small SDs": (15, 40, 4, (0.15, 0.3, 0), "(1 | site/patient)"),
    "slope, 15 x 300": (15, 300, 1, (0.6, 0, 0.4), "(x | site)"),
    "slope, 6 x 300": (6, 300, 1, (0.6, 0, 0.4), "(x | site)"),
    "slope of SD 0.1": (15, 300, 1, (0.6, 0, 0.1), "(x | site)"),
    "slope, 600 x 6": (600, 6, 1, (1.5, 0, 0.6), "(x | site)"),
}


def draw(rng, sites, patients, each, sds):
    patient = np.repeat(np.arange(sites * patients), each)
    site, n = patient // patients, len(patient)
    frame = pd.DataFrame({"site": site, "patient": patient, "x": rng.normal(size=n), "z": rng.normal(size=n)})
    frame["fact"], level = rng.normal(size=sites)[site], rng.normal(size=sites)
    slope = sds[2] * (0.3 * level + np.sqrt(0.91) * rng.normal(size=sites))
    eta = COEF[0] + frame[["x", "z", "fact"]] @ COEF[1:] + sds[0] * level[site] + slope[site] * frame["x"]
    eta += sds[1] * rng.normal(size=sites * patients)[patient]
    return frame.assign(y=1 * (rng.random(n) < special.expit(eta)), value=eta + 1.5 * rng.normal(size=n))


def intervals(design, outcome, seed):
    *shape, sds, effects = DESIGNS[design]
    rng = np.random.default_rng(seed)
    frame, roles = draw(rng, *shape, sds), {"patient": "patient"} if shape[2] > 1 else {}
    tables = sf.fit(
        sf.Study(frame, outcome=outcome, site="site", **roles), f"x + z + fact + {effects}"
    ).tables
    found = tables["coefficients"].assign(name=["intercept", "x", "z", "fact"], truth=COEF)
    spreads = tables["parameters"][:2].assign(name=["first SD", "second SD"], truth=[sds[0], sds[1] + sds[2]])
    parts = [found, spreads]
    if "heterogeneity" in tables:
        coming = tables["heterogeneity"][["estimate", "pi_lower", "pi_upper"]].set_axis(
            ["estimate", "lower", "upper"], axis=1
        )
        parts.append(coming.assign(name="new site's slope", truth=COEF[1] + sds[2] * rng.normal()))
    return pd.concat(parts)[["name", "estimate", "lower", "upper", "truth"]]


def summary(table):
    """The width is the median, over that of the range which holds 95% of the errors."""
    error = table["estimate"] - table["truth"]
    covered = (table["lower"] <= table["truth"]) & (table["truth"] <= table["upper"])
    width = (table["upper"] - table["lower"]).median() / np.ptp(np.quantile(error, [0.025, 0.975]))
    return pd.Series({"bias": error.mean(), "cover": 100 * covered.mean(), "width": width})


def calibration(seed):
    """At new sites, over all rows and where the sloped predictor is far out."""
    rng, sds, found = np.random.default_rng(seed), (0.7, 0, 0.7), {}
    train, test = draw(rng, 40, 200, 1, sds), draw(rng, 2000, 10, 1, sds)
    columns, far = ["x", "z", "fact"], test["x"] < -1.5
    for name, slopes, rule in (
        ("marginal", [0], "marginal"),
        ("zero", [0], "zero"),
        ("one intercept", [], "marginal"),
    ):
        model = sf.MixedLogistic(slopes, new_cluster=rule).fit(
            train[columns], train["y"], groups=train["site"]
        )
        risk = model.predict_proba(test[columns])[:, 1]
        found[name] = [sf.citl(test["y"], risk), sf.slope(test["y"], risk), sf.oe(test["y"][far], risk[far])]
    return pd.DataFrame(found, index=["citl", "slope", "O:E at low x"]).T


def main(runs=500):
    with Parallel(-1) as parallel:
        for design in DESIGNS:
            for outcome in ("y", "value"):
                table = pd.concat(parallel(delayed(intervals)(design, outcome, seed) for seed in range(runs)))
                found = table.groupby("name", sort=False)[["estimate", "lower", "upper", "truth"]].apply(
                    summary
                )
                print(
                    f"\n{design}, {'logistic' if outcome == 'y' else 'linear'}\n{found.T.round(2)}",
                    flush=True,
                )
        table = pd.concat(parallel(delayed(calibration)(seed) for seed in range(runs // 2)))
    print(table.groupby(level=0).agg(["mean", "sem"]).round(3))


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", 20)
    main(*map(int, sys.argv[1:]))
