"""Multiple imputation beside the complete data: bias and coverage of coefficients, and calibration of risks.

python simulations/missing_data.py [--sets 500] [WORD ...]   only the cells whose name holds one of the words

The command fails if a coefficient or the SD between sites is off by more than 5% (8% with visits), or an interval
covers less than 92%, by more than twice the Monte Carlo error.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import sitefold as sf

SITES, ROWS, SITE_SD, HORIZON = 15, 100, 0.5, 1.0
OUTCOMES = ("binary", "continuous", "censored")
GAPS = ("random", "predictors", "outcome", "sites")
PLAIN = "x + z + w + smoker + grade + stage"
TRUTH = {"x": 1.0, "z": 0.0, "w": 0.5, "smoker": 0.6, "grade": 0.4, "stage[II]": 0.5, "stage[III]": -0.5}
# What else a cell has: its formula, and its true coefficients.
SHAPES = {
    "": (PLAIN, TRUTH),
    "curved": (f"{PLAIN} + I(x^2) + x:w", TRUTH | {"I(x ** 2)": 0.4, "x:w": -0.5}),
    "visits": (PLAIN, TRUTH),
    "skewed": (PLAIN, TRUTH | {"x": 0.5}),
}
CELLS = [(outcome, gaps, "") for outcome, gaps in product(OUTCOMES, GAPS)]
CELLS += [("binary", "outcome", shape) for shape in SHAPES if shape] + [("continuous", "outcome", "visits")]


def patients(rng, outcome, shape, sites=SITES, rows=ROWS):
    """Correlated predictors of each kind, whose levels differ by site. With visits, `smoker` is the patient's own."""
    n, site = sites * rows, np.repeat(np.arange(sites), rows)
    patient = np.arange(n) // (4 if shape == "visits" else 1)

    def noise(site_sd, own=0.7 * (shape == "visits")):
        mixed = own * rng.normal(size=n)[patient] + np.sqrt(1 - own**2) * rng.normal(size=n)
        return mixed + rng.normal(0, site_sd, sites)[site]

    z, w = noise(0.3, 1), noise(0)
    x = 0.6 * z + 0.8 * noise(0.4)
    frame = pd.DataFrame({"site": site, "patient": patient, "z": z, "w": w, "x": x})
    frame["smoker"] = (0.5 * z + noise(0.3, 1) > 0.5).astype(float)
    frame["grade"] = np.digitize(0.4 * x + 0.3 * w + noise(0.4), [-0.6, 0.4, 1.2]).astype(float)
    stage = np.argmax([noise(0.3), noise(0.3) + 0.4 * z, noise(0.3) - 0.4 * w - 0.3], axis=0)
    frame["stage"] = np.array(["I", "II", "III"], object)[stage]
    if shape == "skewed":
        x = frame["x"] = np.exp(0.8 * x)
    columns = dict(frame) | {
        "stage[II]": stage == 1,
        "stage[III]": stage == 2,
        "I(x ** 2)": x**2,
        "x:w": x * w,
    }
    eta = sum(value * columns[term] for term, value in SHAPES[shape][1].items()).to_numpy()
    eta = (
        eta - 1.8 + rng.normal(0, SITE_SD, sites)[site] + (shape == "visits") * rng.normal(0, 0.8, n)[patient]
    )
    if outcome == "binary":
        return frame.assign(y=rng.binomial(1, expit(eta)), expected=expit(eta))
    if outcome == "continuous":
        return frame.assign(y=eta + rng.normal(0, 1.2, n), expected=eta)
    event, censored = rng.exponential(np.exp(-eta)), rng.uniform(0.2, 3, n)
    expected = -np.expm1(-HORIZON * np.exp(eta))
    return frame.assign(
        time=np.minimum(event, censored), y=(event <= censored).astype(int), expected=expected
    )


def with_gaps(rng, frame, gaps):
    """30% of x is missing and 15% of three others; or a quarter of the sites lack x, and another quarter grade."""
    frame, driver = frame.copy(), np.zeros(len(frame))
    if gaps == "sites":
        lacking = rng.permutation(frame["site"].max() + 1)[frame["site"]] % SITES
        return frame.assign(x=frame["x"].mask(lacking < 4), grade=frame["grade"].mask(lacking >= SITES - 4))
    if gaps == "predictors":
        driver = frame["z"] + 0.5 * frame["w"]
    elif gaps == "outcome":
        driver = 0.8 * (frame["y"] - frame["y"].mean()) / frame["y"].std() + 0.5 * frame["z"]
    for name, share in {"x": 0.27, "smoker": 0.13, "grade": 0.13, "stage": 0.13}.items():
        share += 0.025 * (gaps == "random")
        frame[name] = frame[name].mask(rng.random(len(frame)) < expit(logit(share) + driver))
    return frame


def fitted(frame, outcome, shape, **options):
    roles = {"outcome": "y", "site": "site"} | ({"patient": "patient"} if shape == "visits" else {})
    if outcome == "censored":
        roles |= {"outcome": ("time", "y"), "horizon": HORIZON}
    model = "frailty" if outcome == "censored" else "random-intercept"
    return sf.fit(sf.Study(frame, **roles), SHAPES[shape][0], model=model, jobs=1, **options)


def site_sd(model):
    response = model.equation.response
    return response.sigma if hasattr(response, "sigma") else np.sqrt(response.variance)


def one_set(cell, seed):
    """The estimates, and for new sites the sums from which calibration is worked out."""
    warnings.simplefilter("ignore")
    (outcome, gaps, shape), rng = cell, np.random.default_rng([seed, CELLS.index(cell)])
    frame = patients(rng, outcome, shape)
    whole, imputed = (
        fitted(each, outcome, shape, seed=seed) for each in (frame, with_gaps(rng, frame, gaps))
    )
    tables = [model.tables["coefficients"].set_index("term").iloc[1:] for model in (whole, imputed)]
    estimates = tables[1][["estimate", "lower", "upper", "fmi"]].join(
        tables[0][["estimate", "lower", "upper"]].add_prefix("complete_")
    )
    estimates.loc["site SD", ["estimate", "complete_estimate"]] = site_sd(imputed), site_sd(whole)
    new = with_gaps(rng, patients(rng, outcome, shape, 60, 8), gaps)
    new["prediction"] = imputed.predict(new.drop(columns="site"))["prediction"]
    new["incomplete"] = new.isna().any(axis=1)
    return estimates.reset_index(), new[["incomplete", "expected", "prediction"]]


def calibration(rows, outcome):
    """Observed over expected (for a number, their difference), and the slope."""
    expected, prediction = rows["expected"].to_numpy(), rows["prediction"].to_numpy()
    if outcome == "continuous":
        return expected.mean() - prediction.mean(), np.polyfit(prediction, expected, 1)[0]
    terms, line = np.column_stack([np.ones(len(rows)), logit(prediction).clip(-12, 12)]), np.array([0.0, 1.0])
    for _ in range(8):
        risk = expit(terms @ line)
        line += np.linalg.solve((terms.T * risk * (1 - risk)) @ terms, terms.T @ (expected - risk))
    return expected.mean() / prediction.mean(), line[1]


def summary(cell, results):
    table = pd.concat([each[0] for each in results])
    truth = table["term"].map(SHAPES[cell[2]][1])
    if (
        cell[2] == "visits"
    ):  # The model has no effect for patients, so its coefficients are not the true ones.
        truth = table.groupby("term")["complete_estimate"].transform("mean")
    table = table.assign(
        difference=table["estimate"] - table["complete_estimate"],
        covers=100.0 * ((table["lower"] <= truth) & (truth <= table["upper"])).mask(table["lower"].isna()),
        width=table["upper"] - table["lower"],
        error=(table["estimate"] - truth) ** 2,
    ).astype({"covers": float})
    by_term = table.groupby("term", sort=False)
    means = by_term.mean()
    # A coefficient of 0 is held to 5% of the size of the others.
    size = means["complete_estimate"].abs().where(means.index != "z", 0.5)
    return pd.DataFrame(
        {
            "complete": means["complete_estimate"],
            "imputed": means["estimate"],
            "off": 100 * means["difference"] / size * np.sign(means["complete_estimate"]),
            "off_error": 100 * by_term["difference"].sem() / size,
            "covers": means["covers"],
            "width_ratio": means["width"] / (3.92 * np.sqrt(means["error"])),
            "fmi": means["fmi"],
        }
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--sets", type=int, default=500)
    parser.add_argument("words", nargs="*")
    asked, lines, short = parser.parse_args(), [], False
    for cell in (
        cell for cell in CELLS if not asked.words or any(word in "-".join(cell) for word in asked.words)
    ):
        with ProcessPoolExecutor() as pool:
            results = list(pool.map(partial(one_set, cell), range(asked.sets), chunksize=5))
        terms, new = summary(cell, results), pd.concat([each[1] for each in results])
        print(" ".join(cell), terms.round(3).to_string(), sep="\n", file=sys.stderr)
        short |= (terms["off"].abs() - 2 * terms["off_error"] > (8 if cell[2] == "visits" else 5)).any()
        short |= (terms["covers"] < 92 - 2 * np.sqrt(92 * 8 / asked.sets)).any()
        slopes = terms.drop("site SD")
        cells = [cell[0], ", ".join(filter(None, cell[1:]))]
        cells += [f"{slopes['off'].min():.1f} to {slopes['off'].max():.1f}", f"{terms['off']['site SD']:.1f}"]
        cells += [f"{slopes['covers'].min():.1f} to {slopes['covers'].max():.1f}"]
        cells += [f"{slopes['width_ratio'].min():.2f} to {slopes['width_ratio'].max():.2f}"]
        cells += [
            "{:.2f}, {:.2f}".format(*calibration(rows, cell[0])) for _, rows in new.groupby("incomplete")
        ]
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], file=sys.stderr, flush=True)
    print(
        "| Outcome | Gaps depend on | Coefficients off by, % | Site SD off by, % | Intervals cover, % | Width ratio "
        "| Complete rows: level, slope | Rows with gaps: level, slope |",
        "|---" * 8 + "|",
        *lines,
        sep="\n",
    )
    sys.exit(int(short))


if __name__ == "__main__":
    main()
