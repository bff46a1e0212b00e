"""The excess loss at a new site after `update`, by method.

python simulations/updating.py [DATA_SETS]

The excess is over the loss of the true model at that site: log loss, or squared error for the linear model, times
1,000. "plug-in" takes sigma and the intercept as known, and is a plain intercept where sigma is estimated as 0.
"""

import sys
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, rel_entr

import sitefold as sf
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous
from sitefold.outcomes.time_to_event import TimeToEvent
from sitefold.study.rows import Predictors

SITE_SIZE, LOCAL_SIZES, HORIZON = 200, (25, 500), 1.0
SIGMAS = (0.2, 0.5, 1.0)
NEW_SITES = 4  # for each fitted model
TESTED = np.linspace(-2, 2, 41)
MODELS = {
    "logistic": ({"outcome": "y"}, "random-intercept"),
    "linear": ({"outcome": "y"}, "random-intercept"),
    "frailty": ({"outcome": ("time", "y"), "horizon": HORIZON}, "frailty"),
}


def effects(rng, family, sigma, count):
    if family == "frailty":
        return np.log(rng.gamma(1 / sigma**2, sigma**2, count))
    return rng.normal(0, sigma, count)


def truth(family, x, effect):
    eta = -1.2 + 0.8 * x + effect
    return {"logistic": expit(eta), "linear": eta, "frailty": -np.expm1(-np.exp(eta))}[family]


def draw(rng, family, effect):
    """A predictor and an outcome for each of these effects."""
    x = rng.normal(size=len(effect))
    mean = truth(family, x, effect)
    if family == "logistic":
        return x, Binary(rng.binomial(1, mean))
    if family == "linear":
        return x, Continuous(rng.normal(mean))
    event, end = rng.exponential(np.exp(1.2 - 0.8 * x - effect)), rng.uniform(0.5, 2, len(x))
    return x, TimeToEvent(event < end, np.minimum(event, end), HORIZON)


def excess(family, true, predicted):
    if family == "linear":
        return np.mean((true - predicted) ** 2)
    return np.mean(rel_entr(true, predicted) + rel_entr(1 - true, 1 - predicted))


def one_model(rng, family, sites, sigma):
    site = np.repeat(np.arange(sites), SITE_SIZE)
    x, outcome = draw(rng, family, effects(rng, family, sigma, sites)[site])
    frame = pd.DataFrame({"site": site, "x": x, "y": outcome.y, "time": getattr(outcome, "follow_up", 0)})
    roles, name = MODELS[family]
    equation = sf.fit(sf.Study(frame, site="site", **roles), "x", model=name, jobs=1).equation
    plug_in = replace(equation, site_prior=None)
    methods = {
        "intercept": (equation, "intercept"),
        "plug-in": (plug_in, plug_in.update_methods("site")[0]),
        "site-effect": (equation, "site-effect"),
    }

    def predict(x):
        return equation.predict(Predictors({"x": x}, {}, np.arange(len(x))))

    tested = predict(TESTED)
    for effect, size in product(effects(rng, family, sigma, NEW_SITES), LOCAL_SIZES):
        x, outcome = draw(rng, family, np.full(size, effect))
        true, local = truth(family, TESTED, effect), predict(x)
        yield {"model": family, "sites": sites, "sigma": sigma, "patients": size} | {
            label: 1000 * excess(family, true, each.update(method, local, outcome).apply(tested).values)
            for label, (each, method) in methods.items()
        }


def main(data_sets):
    warnings.simplefilter("ignore", UserWarning)
    rng = np.random.default_rng(0)
    cells = product(MODELS, (3, 30), SIGMAS, range(data_sets))
    found = pd.DataFrame(row for *cell, _ in cells for row in one_model(rng, *cell))
    for keys in (["model", "sites", "patients", "sigma"], ["model", "sites", "patients"]):
        print(found.groupby(keys, sort=False)[["intercept", "plug-in", "site-effect"]].mean().round(2), "\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
