from functools import cache

import numpy as np
import pytest
from made_up import clinics
from scipy.special import expit

import sitefold as sf

HOSTILE = [
    "東京大学病院",
    "$x^2$ and $\\frac",
    "_hidden",
    "<script>alert(1)</script>",
    "[bold]St Mary[/]",
    '" onload="x & y',
    "esc\x1b[31m\u202e",
]


def with_times(frame):
    rng = np.random.default_rng(1)
    event, censored = rng.exponential(300 * np.exp(-frame["value"] / 2)), rng.uniform(100, 900, len(frame))
    return frame.assign(time=np.minimum(event, censored).round(1) + 1, status=(event < censored).astype(int))


def _validate(frame, formula="age + marker + stage", roles=None, **options):
    roles = {"outcome": "y", "site": "site", "patient": "patient"} | (roles or {})
    return sf.validate(sf.Study(frame, **roles), formula, jobs=1, **options)


def _hostile():
    frame = clinics(len(HOSTILE), 80).rename(columns={"age": "年齢", "marker": "<b>$m$"})
    frame["site"] = frame["site"].map({f"S{code}": name for code, name in enumerate(HOSTILE)})
    frame["stage"] = frame["stage"].replace({"III": "</pre><i>"})
    models = {"_$first$ <u>": "logistic", "_second": "firth", "[red]third": "random-intercept"}
    return _validate(frame, "年齢 + `<b>$m$` + stage", model=models)


def _estimator():
    from sklearn.linear_model import LogisticRegression

    return _validate(clinics(4, 60), model=LogisticRegression(), tune={"C": [0.1, 1]}, oversample=True)


def _scored(frame, **roles):
    frame = frame.assign(risk=expit((frame["age"] - 60) / 12 - 0.6), flat=0.3)
    return sf.Study(frame, outcome="y", **roles)


def _sparse():
    """Sites of one row, without events, and with only events."""
    frame = clinics(5, 30)
    frame.loc[frame["site"] == "S0", "y"] = 0
    frame.loc[frame["site"] == "S1", "y"] = 1
    frame.loc[0, "site"] = "alone"
    return _validate(frame)


TIMED = {"time": "day", "horizon": "10"}
SURVIVAL = {"outcome": ("time", "status"), "horizon": 200}
RESULTS = {
    "binary": lambda: _validate(
        clinics(6, 120, visits=2),
        model=["random-intercept", "logistic"],
        compare_random=True,
        compare_target=["new-patient"],
        local_patients=[10, 20],
        bootstrap=20,
        imputations=2,
    ),
    "continuous": lambda: _validate(
        clinics(), roles={"outcome": "value"}, model="random-intercept", add_means=True, local_patients=[5]
    ),
    "survival": lambda: _validate(with_times(clinics()), roles=SURVIVAL, model=["frailty", "cox"]),
    "future": lambda: _validate(clinics(), roles=TIMED, target="future", threshold=[0.2]),
    "next-visit": lambda: _validate(
        clinics(visits=4), roles=TIMED, target="next-visit", model="random-intercept"
    ),
    "new-site-future": lambda: _validate(clinics(3, 100), roles=TIMED, target="new-site-future"),
    "random": lambda: _validate(clinics(visits=2), target="random"),
    "no-site": lambda: _validate(
        clinics(), roles={"site": None}, model=["lasso", "logistic"], choose_best=True
    ),
    "two-sites": lambda: _validate(clinics(2), primary="slope", model=["logistic", "firth"]),
    "no-predictors": lambda: _validate(clinics(), "1"),
    "many-sites": lambda: _validate(clinics(700, 6), folds=15),
    "sparse": _sparse,
    "estimator": _estimator,
    "score": lambda: sf.score(_scored(clinics(), site="site"), ["risk", "flat"], level=0.9),
    "score-flat": lambda: sf.score(_scored(clinics(), site="site"), "flat"),
    "score-tiny": lambda: sf.score(_scored(clinics(1, 6, seed=3)), "risk"),
    "hostile": _hostile,
}


@pytest.fixture(scope="session")
def results():
    """A result of each kind by name, made once."""
    return cache(lambda name: RESULTS[name]())


@pytest.fixture(params=RESULTS)
def result(request, results):
    return results(request.param)


@pytest.fixture(scope="session")
def pages(results):
    from sitefold.report.page import report_html

    return cache(lambda name: report_html(results(name)._results))


@pytest.fixture(params=RESULTS)
def page(request, pages):
    return pages(request.param)


@pytest.fixture
def hostile_names():
    return HOSTILE


@pytest.fixture
def survival_frame():
    return with_times(clinics())
