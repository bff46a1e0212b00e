"""Nested and slope fits to awkward data, beside glmm and GPBoost: `python simulations/awkward_effects.py [DATA_SETS]`.

One accurate integral judges all logistic fits. Linear fits are judged by their restricted log-likelihood. Needs the
bench extra, and takes about ten minutes.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import glmm
import gpboost
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import sitefold as sf

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import several_effects

TOLERANCE = 1e-3


def glmm_fit(X, y, groups, slopes, family):
    data = {f"x{index}": values for index, values in enumerate(X.T.copy())}
    if groups.ndim == 2:
        effects, labels = "(1 | outer) + (1 | inner)", {"outer": groups[:, 0], "inner": groups[:, 1]}
    else:
        effects, labels = f"(1 + {' + '.join(f'x{j}' for j in slopes)} | g)", {"g": groups}
    formula = f"y ~ {' + '.join(data)} + {effects}"
    return glmm.fit(
        data | {"y": y} | {k: pd.Categorical(v.astype(str)) for k, v in labels.items()}, formula, family
    )


def glmm_estimates(X, y, groups, slopes):
    fit = glmm_fit(X, y, groups, slopes, "binomial")
    packed = np.concatenate([np.ravel(each) for each in fit.varcorr])
    if groups.ndim == 2:
        return fit.beta, np.diag(packed)
    covariance = np.zeros((len(slopes) + 1,) * 2)
    covariance[np.triu_indices(len(covariance))] = packed
    return fit.beta, covariance + np.triu(covariance, 1).T


def gpboost_estimates(X, y, groups, slopes):
    sloped = (
        {"group_rand_coef_data": X[:, slopes], "ind_effect_group_rand_coef": [1] * len(slopes)}
        if slopes
        else {}
    )
    model = gpboost.GPModel(
        group_data=groups,
        likelihood="bernoulli_logit",
        matrix_inversion_method="cholesky",
        num_parallel_threads=1,
        **sloped,
    )
    model.fit(y=y, X=np.column_stack([np.ones(len(y)), X]))
    return np.asarray(model.get_coef())[0], np.diag(np.asarray(model.get_cov_pars())[0])


def judged(peer, X, y, groups, slopes):
    """NaN if the peer gives no fit."""
    try:
        coef, covariance = peer(X, y, groups, slopes)
    except ValueError, RuntimeError, gpboost.basic.GPBoostError:
        return np.nan
    Z, coef = np.column_stack([np.ones(len(y)), X]), np.nan_to_num(coef)
    if not covariance.max() < 100:
        return np.nan
    if groups.ndim == 2:
        return several_effects.nested_loglik(Z @ coef, y, *groups.T, np.sqrt(covariance.diagonal()))
    return several_effects.slopes_loglik(Z @ coef, y, groups, Z[:, : len(covariance)], covariance)


def one(seed):
    warnings.simplefilter("ignore")
    X, y, groups, slopes, value = several_effects.awkward_effects(seed)
    # The peers get standardised columns, which can only help them.
    scaled = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300)
    found = {"seed": seed}
    for name, model, outcome in (
        ("logistic", sf.MixedLogistic(slopes), y),
        ("linear", sf.MixedLinear(slopes), value),
    ):
        model.fit(X, outcome, groups=groups)
        usable = np.isfinite(model.predict(X, groups=groups)).all() and np.isfinite(model.loglik_)
        found[f"{name} failed"] = not (model.optimiser_.converged and usable)
        if name == "logistic":
            logistic = model
    codes = (
        "separation",
        "sigma_capped",
        "sigma_unidentified",
        "some_sigma_unidentified",
        "slope_unidentified",
    )
    if not any(note.code in codes for note in logistic.notes_):
        ours = several_effects.loglik_of(logistic, X, y, groups)
        theirs = [judged(peer, scaled, y, groups, slopes) for peer in (glmm_estimates, gpboost_estimates)]
        found |= {"error": abs(ours - logistic.loglik_), "logistic gain": ours - np.fmax(*theirs)}
    if not (model.fit_.aliased or any(note.code in codes for note in model.notes_)):
        try:
            theirs = glmm_fit(scaled, value, groups, slopes, "gaussian").loglik
            found["linear gain"] = model.loglik_ + np.log(X.std(axis=0)).sum() - theirs
        except ValueError, RuntimeError:
            pass
    return found


def main(data_sets=1000):
    table = pd.DataFrame(Parallel(-1)(delayed(one)(seed) for seed in range(data_sets))).set_index("seed")
    print(f"{data_sets} data sets")
    for name in ("logistic", "linear"):
        gain = table[f"{name} gain"].dropna()
        tally = Counter(np.sign(gain[gain.abs() > TOLERANCE]))
        print(f"{name}: failed {table.index[table[f'{name} failed']].tolist()}; compared {len(gain)}")
        print(
            f"  above the better peer by over 1e-3: {tally[1]}; below: {gain[gain < -TOLERANCE].round(3).to_dict()}"
        )
    print(f"largest errors of our reported log-likelihood: {table['error'].nlargest(5).to_dict()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
