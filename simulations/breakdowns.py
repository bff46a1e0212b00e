"""Bias, coverage and width by threshold, subgroup and period; and the error rates of the findings.

python simulations/breakdowns.py [coverage] [subgroups] [drift] [runs] [learnt] [--runs N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import sitefold as sf
from sitefold.measures.groups import Groups
from sitefold.measures.inference.drift import find_change
from sitefold.measures.inference.parts import Parts
from sitefold.measures.scored import Scored
from sitefold.outcomes.binary import Binary

# Sites, the SD of their sizes' logs, rows a patient, and whether follow-up is censored.
SETTINGS = {
    "independent rows": (1, 0, 1, False),
    "bands of the predictor": (1, 0, 1, False),
    "4 rows a patient": (1, 0, 4, False),
    "8 sites": (8, 0.5, 1, False),
    "30 unequal sites": (30, 0.9, 2, False),
    "censored, 12 sites": (12, 0.5, 1, True),
}
ROWS, THRESHOLD = 3_000, 0.2
KEYS = {"thresholds": ["metric"], "subgroups": ["metric", "level"], "periods": ["metric", "period"]}


def draw(rng, setting, rows=ROWS, *, sites=None, groups=3, shifted=0.4):
    """Sites differ in their level, in their mix of groups, and in how the groups fare."""
    count, uneven, visits, censored = SETTINGS[setting]
    count, people = (sites or count) if count > 1 else 1, rows // visits
    weights = rng.lognormal(0, uneven, count)
    patient = np.arange(rows) // visits
    site = rng.choice(count, people, p=weights / weights.sum())[patient]
    mix = rng.dirichlet(np.full(groups, 8.0 if count > 1 else 1e6), count).cumsum(axis=1)
    group = (rng.random(people)[patient, None] > mix[site, :-1]).sum(axis=1)
    x = np.sqrt(0.5) * (rng.normal(size=people)[patient] + rng.normal(size=rows)) - 1.7
    if setting == "bands of the predictor":
        group = np.searchsorted([-2.2, -1.2], x + rng.normal(size=rows))
    eta = x + shifted * (group == 0) + (visits > 1) * rng.normal(size=people)[patient]
    eta += (count > 1) * (rng.normal(0, 0.4, count)[site] + rng.normal(0, 0.15, (count, groups))[site, group])
    frame = pd.DataFrame({"site": site, "patient": patient, "group": group, "risk": special.expit(x)})
    frame["day"] = rng.integers(0, 4, rows)
    if not censored:
        return frame.assign(y=rng.binomial(1, special.expit(eta)))
    event, end = (
        rng.exponential(-1 / np.log1p(-special.expit(eta))),
        rng.exponential(np.where(group == 1, 1.5, 4)),
    )
    return frame.assign(follow=np.minimum(event, end), y=1 * (event <= end))


def score(frame, setting, **options):
    sites, _, visits, censored = SETTINGS[setting]
    roles = {"outcome": ("follow", "y"), "horizon": 1} if censored else {"outcome": "y"}
    roles |= {"site": "site"} if sites > 1 else {}
    roles |= {"patient": "patient"} if visits > 1 else {}
    return sf.score(sf.Study(frame, time="day", **roles), "risk", subgroup="group", **options).tables


def estimates(setting, seed, **size):
    tables = score(draw(np.random.default_rng(seed), setting, **size), setting, threshold=THRESHOLD, every=1)
    parts = [
        tables[name].assign(table=name, key=tables[name][keys].agg(" ".join, axis=1))
        for name, keys in KEYS.items()
    ]
    limits = {"estimate": "difference", "lower": "difference_lower", "upper": "difference_upper"}
    parts.append(
        parts[1].assign(table="differences", **{name: parts[1][own] for name, own in limits.items()})
    )
    parts.append(tables["average_precision"].assign(table="average precision", key="", metric=""))
    found = pd.concat(parts).dropna(subset="estimate")
    return found[~found["metric"].isin(["nne", "ici", "e90"])][["table", "key", "estimate", "lower", "upper"]]


def next_site_cover(setting, seed):
    """How often the range for the next site holds a new site's true value."""
    rng = np.random.default_rng(seed)
    ranges = score(draw(rng, setting), setting, threshold=THRESHOLD)["thresholds"].set_index("metric")
    new = draw(rng, "8 sites" if SETTINGS[setting][2] == 1 else setting, 400_000, sites=20)
    flagged = (new["risk"] >= THRESHOLD).to_numpy()
    truth = {
        "ppv": new[flagged].groupby("site")["y"].mean(),
        "npv": 1 - new[~flagged].groupby("site")["y"].mean(),
    }
    truth["sensitivity"] = new.assign(flagged=flagged).query("y == 1").groupby("site")["flagged"].mean()
    return {
        name: each.between(*ranges.loc[name, ["pi_lower", "pi_upper"]]).mean() for name, each in truth.items()
    }


def repeat(work, runs, *arguments):
    def quietly(seed):
        warnings.simplefilter("ignore")
        return work(*arguments, seed)

    return Parallel(-1)(delayed(quietly)(seed) for seed in range(1, runs + 1))


def coverage(runs):
    print("| Data | Intervals | Mean cover | Least cover | Largest bias / SD | Median width / needed |")
    for setting in SETTINGS:
        truth = estimates(setting, 0, rows=2_000_000, sites=4_000).set_index(["table", "key"])["estimate"]
        found = (
            pd.concat(repeat(estimates, runs, setting))
            .set_index(["table", "key"])
            .join(truth.rename("truth"))
        )
        found = found.dropna().assign(
            covers=lambda rows: rows["truth"].between(rows["lower"], rows["upper"]),
            error=lambda rows: rows["estimate"] - rows["truth"],
            width=lambda rows: rows["upper"] - rows["lower"],
        )
        each = found.groupby(["table", "key"]).agg(
            cover=("covers", "mean"), bias=("error", "mean"), sd=("error", "std"), width=("width", "median")
        )
        for table, rows in each.groupby("table"):
            print(
                f"| {setting} | {table} | {rows['cover'].mean():.1%} | {rows['cover'].min():.1%} "
                f"({rows['cover'].idxmin()[1]}) | {(rows['bias'] / rows['sd']).abs().max():.2f} | "
                f"{(rows['width'] / rows['sd']).median() / 3.92:.2f} |"
            )
    for setting in ("8 sites", "30 unequal sites"):
        print(
            setting,
            "next site:",
            pd.DataFrame(repeat(next_site_cover, runs // 5, setting)).mean().round(3).to_dict(),
        )


def names_a_group(setting, rows, shifted, seed):
    frame = draw(np.random.default_rng(seed), setting, rows, groups=10, shifted=shifted)
    return (score(frame, setting, threshold=THRESHOLD)["subgroups"]["p_adjusted"] < 0.05).any()


def subgroups(runs):
    print("| Data | Rows | A finding, with no difference | With one group's log odds 0.7 higher |")
    for setting, rows in [
        ("independent rows", 1_000),
        *((each, 5_000) for each in SETTINGS if "bands" not in each),
    ]:
        false, true = (
            np.mean(repeat(names_a_group, n, setting, rows, shift))
            for n, shift in ((runs, 0), (runs // 5, 0.7))
        )
        print(f"| {setting} | {rows:,} | {false:.1%} | {true:.0%} |")


def first_alarm(months, events, visits, falls, seed):
    """The month of the first alarm, and of the change as it was then placed. The risk is 10% on average."""
    rng, rows = np.random.default_rng(seed), months * events * 10
    patient, month = np.arange(rows) // visits, rng.permutation(rows) % months
    x = rng.normal(-2.55, 1, rows)
    chance = special.expit(x + (visits > 1) * rng.normal(size=rows)[patient]) * np.where(
        month >= falls, 0.7, 1
    )
    y = rng.binomial(1, chance)
    scored = Scored(Binary(y), special.expit(x), np.full(rows, 0.1), patient=patient if visits > 1 else None)
    periods = Groups(month, months)
    found = [
        find_change(
            Parts(scored, periods).measure(Binary.metrics[name]),
            periods.total(y),
            0.05 * share,
            repeated=True,
        )
        for name, share in (("oe", 0.6), ("slope", 0.2), ("auc", 0.2))
    ]
    return min(((each.found, each.began) for each in found if each and each.found >= 0), default=(np.inf, -1))


def drift(runs):
    print("| Months | Events a month | Rows a patient | Any alarm, with no drift |")
    for months, events, visits in ((37, 100, 1), (37, 100, 5), (37, 10, 1), (37, 3, 1), (120, 30, 1)):
        alarms = np.array(repeat(first_alarm, 2 * runs, months, events, visits, months))[:, 0]
        print(f"| {months} | {events} | {visits} | {np.isfinite(alarms).mean():.1%} |")
    print("| Months before O:E falls to 0.7 | Found within 3 months | Placed within a month |")
    for before in (3, 6, 12, 24):
        alarms, began = np.array(repeat(first_alarm, runs, before + 3, 100, 1, before)).T
        right = np.isfinite(alarms) & (alarms >= before)
        print(f"| {before} | {right.mean():.1%} | {(np.abs(began - before) <= 1)[right].mean():.0%} |")


def drifts_in_a_run(kind, seed):
    """Three years at 8 sites, with nothing changing. Follow-up ends with the data."""
    rng = np.random.default_rng(seed)
    frame = draw(rng, "censored, 12 sites" if kind == "censored" else "8 sites", 6_000, sites=8)
    frame = frame.assign(day=rng.uniform(0, 36, len(frame)), x=special.logit(frame["risk"]))
    roles = {"outcome": "y", "site": "site", "time": "day", "horizon": 1}
    if kind == "censored":
        left = 36 - frame["day"]
        frame = frame.assign(
            y=frame["y"] * (frame["follow"] <= left), follow=np.minimum(frame["follow"], left)
        )
        roles["outcome"] = "follow", "y"
    elif kind == "continuous":
        frame["y"] = frame["risk"] + rng.gamma(4, 0.1, len(frame))
    study = sf.Study(frame, **roles)
    result = (
        sf.validate(study, "x", target="future", jobs=1)
        if kind == "validate"
        else sf.score(study, "risk", every=1)
    )
    return result.tables["drift"]["drifted"].any()


def whole_runs(runs):
    for kind in ("censored", "continuous", "validate"):
        print(f"| {kind} | {np.mean(repeat(drifts_in_a_run, runs, kind)):.1%} |")


def learnt_sensitivity(rows, seed):
    """As reported, and the final model's own in new patients."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows + 50_000, 12))).add_prefix("x")
    frame["y"] = rng.binomial(1, special.expit(frame["x0"] + 0.5 * frame["x1"] - 1.7))
    result = sf.validate(sf.Study(frame[:rows], outcome="y"), ".", folds=5, sensitivity=0.9, jobs=1)
    table, new = result.tables["thresholds"].set_index("metric"), frame[rows:]
    flagged, event = result.model.predict(new)["prediction"] >= table["threshold"].iloc[0], new["y"] == 1
    truth = {"sensitivity": flagged[event], "specificity": ~flagged[~event], "ppv": event[flagged]}
    truth = pd.Series({name: each.mean() for name, each in (truth | {"flagged": flagged}).items()})
    table = table.loc[truth.index].assign(truth=truth)
    return table.assign(
        covers=truth.between(table["lower"], table["upper"]), width=table["upper"] - table["lower"]
    )


def learnt(runs):
    print("| Rows | Measure | Reported | True | Cover | Median width / needed |")
    for rows in (500, 3_000):
        for name, each in pd.concat(repeat(learnt_sensitivity, runs, rows)).groupby(level=0, sort=False):
            width = each["width"].median() / (each["estimate"] - each["truth"]).std() / 3.92
            means = each[["estimate", "truth", "covers"]].mean()
            print("| {:,} | {} | {:.3f} | {:.3f} | {:.1%} | {:.2f} |".format(rows, name, *means, width))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["coverage", "subgroups", "drift", "runs", "learnt"])
    parser.add_argument("--runs", type=int, default=500)
    given = parser.parse_args()
    for part in given.parts:
        {"coverage": coverage, "subgroups": subgroups, "drift": drift, "runs": whole_runs, "learnt": learnt}[
            part
        ](given.runs)
