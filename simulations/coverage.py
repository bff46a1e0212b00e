"""The bias of the default estimates, and the coverage, width and power of their intervals.

    python simulations/coverage.py [CELL ...] [--runs 500] [--jobs 2] [--mode score|validate]

Through `sf.score` and `sf.validate`. Prints the tables behind docs/evidence.md.
Exits with 1 if a result misses its target by more than Monte Carlo error.
"""

import argparse
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from coverage_designs import CELLS, CUTS
from coverage_truth import Truth
from joblib import Parallel, delayed
from scipy import stats

import sitefold as sf
from sitefold.measures.inference.compare import compare
from sitefold.measures.inference.meta import two_stage
from sitefold.measures.inference.sites import site_errors
from sitefold.measures.scales import IDENTITY
from sitefold.measures.scored import Scored
from sitefold.outcomes.kinds import METRICS

MODES = ("score", "validate")
TARGETS = {"confidence": 0.92, "prediction": 0.90, "comparison": 0.93}
RECORD = ["interval", "metric", "scope", "covered", "width", "error", "bias"]
WORSE_BY = 0.28  # the SD of the noise in a worse model's linear predictor


def make_study(cell, frame):
    roles = {"site": "site"} if cell.has_sites else {}
    roles |= {"patient": "patient"} if cell.visits > 1 else {}
    roles |= {"time": "period", "horizon": 0} if cell.drift else {}
    if cell.dropout is not None:
        return sf.Study(frame, outcome=("follow_up", "y"), horizon=1, **roles)
    return sf.Study(frame, outcome="y", **roles)


def run_score(cell, frame, effects):
    frame = frame[frame["period"] >= CUTS[0]] if cell.drift else frame
    frame = frame.assign(
        model=cell.given(frame["x1"], frame["x2"]), rival=cell.given(frame["x1"], frame["x3"])
    )
    known = cell.target == "new-patient"
    result = sf.score(study := make_study(cell, frame), "model", target="new-patient" if known else None)
    own = cell.given_truth(cell.population(effects), study.outcome.baseline()) if cell.has_sites else None
    yield from check(result, own if known else cell.new_given_truth)
    yield from check_comparison(cell, frame, frame["model"], frame["rival"], fitted=False)
    if own is not None:
        yield from check_sites(result, own)


def check_sites(result, truth):
    for row in result.summary.query("scope == 'overall'").to_dict("records"):
        if (key := (row["metric"], "overall")) in truth.values and result.sites["n"].nunique() == 1:
            names = ("estimate", "in_hand_lower", "in_hand_upper")
            yield record("confidence", row["metric"], "sites in hand", row, truth.values[key], names)
    for metric, values in truth.sites.items():
        rows = result.sites[result.sites["metric"] == metric]
        yield record("confidence", metric, "each site", rows, values[rows["site"].astype(int)])
    if (curves := result.tables.get("site_calibration_curves")) is not None:
        # The far ends of a site's range hold few of its rows.
        rows = curves[curves.groupby("site").cumcount().isin([2, 7, 12])]
        values = truth.site_curves(rows["predicted"].to_numpy())[
            rows["site"].astype(int), np.arange(len(rows))
        ]
        yield record(
            "confidence", "calibration curve", "each site", rows, values, ("observed", "lower", "upper")
        )
    if (curves := result.tables.get("site_decision_curves")) is not None:
        thresholds = curves["threshold"].unique()[2::8]
        rows = curves[curves["threshold"].isin(thresholds)]
        values = np.array([truth.net_benefit(threshold)[0] for threshold in thresholds])
        values = values[np.searchsorted(thresholds, rows["threshold"]), rows["site"].astype(int)]
        yield record(
            "confidence", "net benefit", "each site", rows, values, ("net_benefit", "lower", "upper")
        )


def run_validate(cell, frame, effects):
    options = {
        "model": cell.model,
        "folds": cell.folds,
        "cut": CUTS if cell.drift else None,
        "jobs": 1,
        "target": cell.target,
    }
    options = {name: value for name, value in options.items() if value is not None}
    study = make_study(cell, frame)
    result = sf.validate(study, "x1 + x2", **options)
    known = cell.target == "new-patient"
    x1, x2, mean, weight, noise = cell.population(effects) if known else cell.new_population
    new = pd.DataFrame({"x1": x1.ravel(), "x2": x2.ravel()})
    if known:
        new["site"] = np.repeat(np.arange(len(x1)), x1.shape[1])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*outside the training range")
        predicted = result.model.predict(new)["prediction"]
    if cell.dropout is not None:
        predicted = predicted.clip(
            upper=0.999
        )  # A Cox model's log odds run off too fast for the truth's cubic.
    baseline = study.outcome.baseline()
    yield from check(result, Truth(predicted.to_numpy().reshape(x1.shape), baseline, mean, weight, noise))
    ours, rival = (
        r.predictions.sort_values("row") for r in (result, sf.validate(study, "x1 + x3", **options))
    )
    yield from check_comparison(
        cell, frame.iloc[ours["row"] - 1], ours["prediction"], rival["prediction"], True
    )


def record(interval, metric, scope, rows, truth, names=("estimate", "lower", "upper")):
    """The share of the intervals in `rows` that hold `truth`. Those that were not given do not count."""
    estimate, lower, upper, truth = np.broadcast_arrays(
        *(np.array(rows[n], float, ndmin=1) for n in names), truth
    )
    if not (given := np.isfinite(lower)).any():
        return interval, metric, scope, np.nan, np.nan, np.nan, np.nan
    covered = ((lower <= truth) & (truth <= upper))[given].mean()
    error = (estimate - truth)[given]
    return (
        interval,
        metric,
        scope,
        covered,
        (upper - lower)[given].mean(),
        np.sqrt(np.mean(error**2)),
        error.mean(),
    )


def check(result, truth):
    next_site = ("estimate", "pi_lower", "pi_upper")
    for row in result.summary.to_dict("records"):
        metric, scope = row["metric"], row["scope"]
        if (metric, scope) not in truth.values:
            continue
        yield record("confidence", metric, scope, row, truth.values[metric, scope])
        if scope != "overall":
            yield record("prediction", metric, scope, row, truth.sites[metric], next_site)

    tables, has_sites = result.tables, len(result.sites) > 0
    if "concordance" in tables:
        yield record("confidence", "auc", "pairs within sites", tables["concordance"].iloc[0], truth.within)
        yield record("confidence", "auc", "pairs between sites", tables["concordance"].iloc[1], truth.between)
    if (curve := tables.get("calibration_curve")) is not None:
        quantiles = result.predictions["prediction"].quantile([0.1, 0.3, 0.5, 0.7, 0.9])
        rows = curve.iloc[np.searchsorted(curve["predicted"], quantiles).clip(max=len(curve) - 1)]
        at = rows["predicted"].to_numpy()
        yield record(
            "confidence",
            "calibration curve",
            "overall",
            rows,
            truth.curve(at),
            ("observed", "lower", "upper"),
        )
        if has_sites:
            names = ("observed", "pi_lower", "pi_upper")
            yield record("prediction", "calibration curve", "within_site", rows, truth.site_curves(at), names)
    if (curve := tables.get("decision_curve")) is not None:
        rows = curve.iloc[(len(curve) * np.array([0.1, 0.3, 0.5, 0.7, 0.9])).astype(int)]
        model, everyone = np.transpose([truth.net_benefit(t) for t in rows["threshold"]], (1, 2, 0))
        yield record(
            "confidence",
            "net benefit",
            "overall",
            rows,
            model.mean(axis=0),
            ("net_benefit", "lower", "upper"),
        )
        if has_sites:
            share = (model > np.maximum(everyone, 0)).mean(axis=0)
            # A share is known here only to one site in 256.
            rows = rows.assign(lower=rows["useful_lower"] - 0.004, upper=rows["useful_upper"] + 0.004)
            yield record(
                "confidence", "useful share", "within_site", rows, share, ("useful_share", "lower", "upper")
            )


def check_comparison(cell, frame, model, rival, fitted):
    """An equally good rival gives the level, and the model with noise added gives the power."""
    outcome = make_study(cell, frame).outcome
    worse = outcome.family.inverse_link(
        outcome.family.link(model.to_numpy()) + WORSE_BY * frame["noise"].to_numpy()
    )
    shared = {
        "baseline": np.full(len(frame), outcome.baseline()),
        "site": frame["site"].to_numpy() if cell.has_sites else None,
        "patient": frame["patient"].to_numpy(),
        "new_sites": cell.target != "new-patient",
        "fitted": fitted,
    }
    predictions = {"model": model.to_numpy(), "comparison": rival.to_numpy(), "power": worse}
    models = {name: Scored(outcome, values, **shared) for name, values in predictions.items()}
    dropout = outcome.dropout(list(models.values()), None)
    models = {name: replace(scored, dropout=dropout) for name, scored in models.items()}
    names = dict.fromkeys([outcome.key.primary, outcome.key.explained])
    for row in compare(models, outcome.key.primary).to_dict("records"):
        if row["metric"] in names:
            yield record(
                row["model"], row["metric"], row["scope"], row, 0.0, ("difference", "lower", "upper")
            )
    first = models.pop("model")
    for name in names if cell.has_sites else ():
        own = outcome.metrics[name].estimate(first, first.sites)
        for interval, scored in models.items():
            other = outcome.metrics[name].estimate(scored, scored.sites)
            paired = replace(
                own, value=other.value - own.value, influence=other.influence - own.influence, se=None
            )
            pooled = two_stage(paired.value, site_errors(scored, paired).se, IDENTITY, 0.95)
            yield record(interval, name, "two_stage", vars(pooled), 0.0)


def one_data_set(name, mode, run):
    cell = CELLS[name]
    frame, effects = cell.draw(np.random.default_rng([list(CELLS).index(name), run]))
    return list((run_score if mode == "score" else run_validate)(cell, frame, effects))


def study_cell(name, mode, runs, jobs):
    found = Parallel(jobs)(delayed(one_data_set)(name, mode, run) for run in range(runs))
    records = pd.DataFrame([row for rows in found for row in rows], columns=RECORD)
    table = records.groupby(RECORD[:3], sort=False).agg(
        coverage=("covered", "mean"),
        width=("width", "mean"),
        error=("error", lambda errors: np.sqrt(np.mean(errors**2))),
        bias=("bias", "mean"),
        given=("covered", "count"),
    )
    # Against the t interval that knows the estimator's SD, on the units that the interval has.
    cell, scope = CELLS[name], table.index.get_level_values("scope")
    of_sites = scope.isin(["within_site", "two_stage"]) | (cell.target != "new-patient")
    of_sites &= cell.has_sites & ~scope.isin(["each site", "sites in hand"])
    quantile = stats.t.ppf(0.975, np.where(of_sites, len(cell.sizes) - 1, np.inf))
    return table.assign(
        ratio=table["width"] / (2 * quantile * np.sqrt(table["error"] ** 2 - table["bias"] ** 2))
    )


def misses(table):
    """The rows that fall short of their target by more than two Monte Carlo standard errors."""
    target = table.index.get_level_values("interval").map(TARGETS).to_numpy(float)
    short = table["coverage"] < target - 2 * np.sqrt(target * (1 - target) / table["given"])
    return table[short & (table.index.get_level_values("scope") != "two_stage")]


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def print_cell(name, tables):
    def cells(table, key):
        if key not in table.index:
            return [""] * 3
        row = table.loc[key]
        if key[0] in ("comparison", "power"):
            return ["", f"{100 * (1 - row['coverage']):.1f}", ""]
        of_a_mean = key[0] == "confidence"
        return [
            f"{row['bias']:.3f}" * of_a_mean,
            f"{100 * row['coverage']:.1f}",
            f"{row['ratio']:.2f}" * of_a_mean,
        ]

    keys = dict.fromkeys(key for table in tables.values() for key in table.index)
    keys = sorted(keys, key=lambda key: ([*TARGETS, "power"].index(key[0]), key[2] != "overall", key[2]))
    header = [
        f"{mode}: {column}" for mode in tables for column in ("bias", "covers or rejects, %", "width ratio")
    ]
    print(f"### {name}\n\n{CELLS[name].about[0].upper()}{CELLS[name].about[1:]}.\n")
    rows = [[*key, *(cell for table in tables.values() for cell in cells(table, key))] for key in keys]
    print_table(["Interval", "Metric", "Scope", *header], rows)


OVERVIEW = [
    "Cell",
    "Through",
    "Bias of overall AUC",
    "Bias of overall slope",
    "Metrics cover, %",
    "Their width ratio",
    "Curves and sites cover, %",
    "Prediction intervals cover, %",
    "Equal models rejected, % at most",
    "Power, %: overall, within_site, two-stage (its level)",
]


def overview(name, mode, table):
    def span(values, factor=100, places=1):
        return (
            f"{factor * values.min():.{places}f} to {factor * values.max():.{places}f}" if len(values) else ""
        )

    def bias(metric):
        key = "confidence", metric, "overall"
        return f"{table['bias'][key]:.3f}" if key in table.index else ""

    rows = table.reset_index()
    ours = rows[rows["scope"] != "two_stage"]
    confidence, prediction, comparison = (ours[ours["interval"] == interval] for interval in TARGETS)
    main = confidence["metric"].isin(METRICS) & confidence["scope"].isin(["overall", "within_site"])
    rejects, metric = 100 * (1 - table["coverage"]), "r2_baseline" if CELLS[name].continuous else "auc"
    power = ", ".join(f"{each:.0f}" for each in rejects["power", metric])
    if CELLS[name].has_sites:
        power += f" ({rejects['comparison', metric, 'two_stage']:.1f})"
    return [
        *(name, mode, bias("auc"), bias("slope")),
        *(span(confidence["coverage"][main]), span(confidence["ratio"][main], 1, 2)),
        *(span(confidence["coverage"][~main]), span(prediction["coverage"])),
        *(f"{100 * (1 - comparison['coverage'].min()):.1f}", power),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", help=", ".join(CELLS))
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--mode", choices=MODES)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
    lines, missed = [], []
    for name in options.cells or CELLS:
        tables = {
            m: study_cell(name, m, options.runs, options.jobs) for m in MODES if options.mode in (None, m)
        }
        print_cell(name, tables)
        lines += [overview(name, mode, table) for mode, table in tables.items()]
        missed += [f"{name}, {mode}: {key}" for mode, table in tables.items() for key in misses(table).index]
    print_table(OVERVIEW, lines)
    sys.exit("Short of target:\n" + "\n".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
