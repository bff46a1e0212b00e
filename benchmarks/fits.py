"""Our fits beside the fastest peers: `python benchmarks/fits.py [CASE ...]`. Needs the bench extra."""

import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import SHARED_DATA, best_time, print_header, print_row

from sitefold.models.estimators.mixed import MixedLinear, MixedLogistic, RandomInterceptLogistic
from sitefold.models.estimators.regressions import GEELogistic, Logistic
from sitefold.models.glm.linear import fit_linear
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

# Rows, clusters, predictors. The last three are neighbours that nothing was tuned to.
SHAPES = {
    "small": (1_000, 20, 6),
    "medium": (32_500, 100, 6),
    "wide": (100_000, 50, 30),
    "tiny-clusters": (100_000, 25_000, 6),
    "large": (1_000_000, 500, 12),
    "modest": (5_000, 40, 10),
    "visits": (60_000, 6_000, 9),
    "few-sites": (200_000, 8, 17),
}
EFFECTS = {
    "nested-small": {"rows": 3_600, "clusters": 600, "outer": 15},
    "nested-hospitals": {"rows": 20_000, "clusters": 466, "outer": 36, "sigma": 0.5},
    "nested-patients": {"rows": 100_000, "clusters": 25_000, "outer": 50},
    "nested-families": {"rows": 9_000, "clusters": 4_000, "outer": 300, "sigma": 2},
    "slope-small": {"rows": 11_000, "clusters": 15, "slopes": 1, "sigma": 0.5},
    "slope-sites": {"rows": 100_000, "clusters": 50, "slopes": 1, "sigma": 0.5},
    "slope-clinics": {"rows": 30_000, "clusters": 300, "slopes": 1, "sigma": 0.7},
    "slope-patients": {"rows": 20_000, "clusters": 4_000, "slopes": 1},
    "slope-patients-wide": {"rows": 16_000, "clusters": 2_000, "slopes": 1, "sigma": 2.5},
    "two-slopes-sites": {"rows": 100_000, "clusters": 50, "slopes": 2, "sigma": 0.5},
    "two-slopes-patients": {"rows": 20_000, "clusters": 4_000, "slopes": 2},
    **{f"sigma-{sd}": {"rows": 100_000, "clusters": 25_000, "sigma": sd} for sd in (0, 0.3, 0.76, 1.5, 3, 4)},
}


def make(rows, clusters, predictors, icc=0.15):
    """Rows in random order, as files have them."""
    rng = np.random.default_rng(0)
    groups = rng.integers(clusters, size=rows)
    X = rng.standard_normal((rows, predictors))
    effects = rng.normal(0, np.sqrt(icc / (1 - icc) * np.pi**2 / 3), clusters)
    eta = -2 + X @ rng.normal(0, predictors**-0.5, predictors) + effects[groups]
    return X, (rng.random(rows) < expit(eta)).astype(float), groups


def make_effects(rows, clusters, outer=0, slopes=0, sigma=1.0, linear=False):
    """Six predictors. Outer effects have an SD of 0.5, and slopes of 0.4."""
    rng = np.random.default_rng(0)
    groups, X = rng.integers(clusters, size=rows), rng.standard_normal((rows, 6))
    eta = -2 + X @ rng.normal(0, 6**-0.5, 6) + rng.normal(0, sigma, clusters)[groups]
    eta += (X[:, :slopes] * rng.normal(0, 0.4, (clusters, slopes))[groups]).sum(axis=1)
    if outer:
        groups = np.column_stack([groups % outer, groups])
        eta += rng.normal(0, 0.5, outer)[groups[:, 0]]
    return (
        X,
        eta + rng.standard_normal(rows) if linear else (rng.random(rows) < expit(eta)).astype(float),
        groups,
    )


def gpboost_fit(X, y, groups, slopes=0, linear=False):
    """Its slopes are uncorrelated."""
    import gpboost

    design, options = np.column_stack([np.ones(len(y)), X]), {}
    if slopes:
        options = {"group_rand_coef_data": X[:, :slopes], "ind_effect_group_rand_coef": [1] * slopes}
    if slopes or groups.ndim == 2:
        options["matrix_inversion_method"] = "cholesky"

    def fit():
        model = gpboost.GPModel(
            group_data=groups, likelihood="gaussian" if linear else "bernoulli_logit", **options
        )
        model.fit(y=y, X=design)
        return -model.get_current_neg_log_likelihood()

    return fit


def glmm_fit(X, y, groups, slopes=0, linear=False):
    import glmm

    data = {f"x{index}": values for index, values in enumerate(X.T.copy())}
    labels = {f"g{j}": pd.Categorical(each.astype(str)) for j, each in enumerate(np.atleast_2d(groups.T))}
    effects = (f"({' + '.join(['1', *list(data)[:slopes]])} | {name})" for name in labels)
    formula = f"y ~ {' + '.join([*data, *effects])}"
    return lambda: glmm.fit(data | labels | {"y": y}, formula, "gaussian" if linear else "binomial").loglik


def show(case, ours, peer, theirs, remark=""):
    print_row([case, f"{ours * 1e3:,.2f}", peer, f"{theirs * 1e3:,.1f}", f"{theirs / ours:,.1f}", remark])


def beside_peers(case, model, X, y, groups, *structure):
    fit = partial(model.fit, X, y, groups=groups)
    fit()
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    ours, model = best_time(fit, runs=30, budget=0.6)
    peers = {"GPBoost": gpboost_fit(X, y, groups, *structure), "glmm": glmm_fit(X, y, groups, *structure)}
    times = {name: best_time(work, runs=30, budget=0.6) for name, work in peers.items()}
    peer = min(times, key=times.get)
    remark = f"log-likelihood {model.loglik_:.2f}, theirs {times[peer][1]:.2f}; peak memory {peak:.1f} x X"
    show(case, ours, peer, times[peer][0], remark)


def random_intercept(shape):
    beside_peers(f"random intercept, {shape}", RandomInterceptLogistic(), *make(*SHAPES[shape]))


def several_effects(name, linear=False):
    shape = EFFECTS[name]
    model = (MixedLinear if linear else MixedLogistic)(range(slopes := shape.get("slopes", 0)))
    beside_peers("linear, " * linear + name, model, *make_effects(**shape, linear=linear), slopes, linear)


def gee(shape):
    import statsmodels.api as sm

    X, y, groups = make(*SHAPES[shape])
    design = sm.add_constant(X)
    ours, model = best_time(partial(GEELogistic().fit, X, y, groups=groups), runs=20, budget=0.5)
    theirs, peer = best_time(
        lambda: sm.GEE(
            y, design, groups, family=sm.families.Binomial(), cov_struct=sm.cov_struct.Exchangeable()
        ).fit(),
        budget=0.5,
    )
    show(
        f"GEE, {shape}",
        ours,
        "statsmodels",
        theirs,
        f"alpha {model.alpha_:.4f}, theirs {peer.cov_struct.dep_params:.4f}",
    )


def logistic(shape):
    from sklearn.linear_model import LogisticRegression

    X, y, _ = make(*SHAPES[shape])
    ours, _ = best_time(partial(Logistic().fit, X, y), runs=20, budget=0.5)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky")
    theirs, _ = best_time(partial(peer.fit, X, y), runs=20, budget=0.8)
    show(f"logistic, {shape}", ours, "scikit-learn", theirs)


def predictions():
    from sklearn.linear_model import LogisticRegression

    X = make(1_000_000, 1, 6)[0]
    for icc in (0.15, 0.8):
        *training, groups = make(*SHAPES["medium"], icc=icc)
        ours, _ = best_time(partial(RandomInterceptLogistic().fit(*training, groups=groups).predict_proba, X))
        plain, _ = best_time(partial(Logistic().fit(*training).predict_proba, X))
        theirs, _ = best_time(partial(LogisticRegression().fit(*training).predict_proba, X))
        remark = f"{ours / plain:.1f} x the time of our plain logistic ones"
        show(f"a million marginal risks, ICC {icc}", ours, "scikit-learn, plain", theirs, remark)


def refit_all(fit, sample, sites, workers):
    start = fit(sample, inference=False)
    with ThreadPoolExecutor(workers) as pool:
        each = pool.map if workers > 1 else map
        return list(
            each(lambda site: fit(sample, rows=sample.groups != site, start=start, inference=False), sites)
        )


def stroke_refits():
    trial = pd.read_csv(SHARED_DATA / "ist_tidy.csv.gz").dropna(subset="dead14")
    names = [
        "AGE",
        "SEX",
        "RSBP",
        "RDELAY",
        "RCONSC",
        "STYPE",
        "RSLEEP",
        "RCT",
        "RVISINF",
        "RDEF1",
        "RDEF2",
        "RDEF3",
    ]
    X = pd.get_dummies(trial[names], drop_first=True).to_numpy(float)[:, :20]
    y, groups = trial["dead14"].to_numpy(float), pd.factorize(trial["HOSPNUM"])[0]
    sites = range(groups.max() + 1)
    theirs = len(sites) * np.mean(
        [best_time(gpboost_fit(X[groups != s], y[groups != s], groups[groups != s]), 2)[0] for s in sites[:4]]
    )
    for fit in (fit_random_intercept, fit_logistic, fit_linear):
        ours, _ = best_time(partial(refit_all, fit, Sample(X, y, groups), sites, 2), runs=2)
        case = f"{len(sites)} stroke-trial refits, {X.shape[1]} columns, {fit.__name__}"
        if fit is fit_random_intercept:
            show(case, ours, "GPBoost", theirs, "theirs scaled up from 4 folds")
        else:
            print_row([case, f"{ours * 1e3:,.0f}", "", "", "", ""])


def registry_refits():
    X, y, groups = make(10_000_000, 500, 12)
    arranging, sample = best_time(partial(Sample, np.asfortranarray(X), y, groups), runs=1)
    cold, start = best_time(partial(fit_random_intercept, sample, inference=False), runs=1)
    refit = partial(fit_random_intercept, sample, start=start, inference=False)
    ours = np.mean([best_time(partial(refit, rows=groups != site), runs=1)[0] for site in range(5)])
    remark = f"arranging {arranging:.2f} s and the fit to all rows {cold:.2f} s, once"
    print_row(["one refit, 10,000,000 x 500 x 12", f"{ours * 1e3:,.0f}", "", "", "", remark])


CASES = {
    **{shape: partial(random_intercept, shape) for shape in SHAPES},
    **{name: partial(several_effects, name) for name in EFFECTS},
    **{
        f"linear-{name}": partial(several_effects, name, linear=True)
        for name in EFFECTS
        if "sigma" not in name
    },
    **{f"gee-{shape}": partial(gee, shape) for shape in ("medium", "tiny-clusters")},
    **{f"logistic-{shape}": partial(logistic, shape) for shape in ("small", "medium", "large")},
    "predictions": predictions,
    "stroke-refits": stroke_refits,
    "registry-refits": registry_refits,
}


def main(cases=CASES):
    warnings.simplefilter("ignore")
    print_header("case", "ours, ms", "fastest peer", "theirs, ms", "ratio", "remark")
    for case in cases:
        CASES[case]()


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
