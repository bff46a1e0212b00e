"""The real data as tests/reference/survival.R prepares them, with R's answers, and simulated studies."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from shared_data import shared_table

ANSWERS = json.loads((Path(__file__).parents[1] / "reference" / "survival.json").read_text())
BREAST = ["age", "grade", "nodes", "pgr", "hormon"]


def _frame(data, time, status, site, predictors):
    return data[predictors].assign(time=time, status=status * 1.0, site=site).dropna().reset_index(drop=True)


def _train_and_test(name):
    if name == "rotterdam_gbsg":
        old, new = shared_table("data/rotterdam.csv"), shared_table("data/gbsg.csv")
        train = _frame(
            old, old.rtime.where(old.recur == 1, old.dtime), old.recur | old.death, old.year, BREAST
        )
        return train, _frame(new, new.rfstime, new.status, new.meno, BREAST)
    if name == "lung":
        data = shared_table("data/lung.csv")
        frame = _frame(data, data.time, data.status == 2, data.inst, ["age", "sex", "ph.ecog"])
    elif name == "cgd":
        data = shared_table("data/cgd0.csv")
        time = data.etime1.fillna(data.futime)
        frame = _frame(data, time, data.etime1.notna(), data.center, ["treat", "age", "inherit"])
    else:
        data = shared_table("data/bladder_eortc.csv")
        time = data.surtime if name == "bladder" else np.ceil(data.surtime / 30)
        frame = _frame(data, time, data.status == 1, data.center, ["CHEMO", "AGE", "PRIORREC", "NOTUM"])
    return frame, frame


def _arrays(frame):
    site, labels = pd.factorize(frame.site.astype(int), sort=True)
    return SimpleNamespace(
        X=frame.drop(columns=["time", "status", "site"]).to_numpy(float),
        time=frame.time.to_numpy(float),
        status=frame.status.to_numpy(float),
        site=site,
        labels=list(map(str, labels)),
        frame=frame,
    )


@pytest.fixture(params=["lung", "bladder", "bladder_in_months", "cgd", "rotterdam_gbsg"])
def real(request):
    train, test = map(_arrays, _train_and_test(request.param))
    return SimpleNamespace(train=train, test=test, r=ANSWERS[request.param], name=request.param)


@pytest.fixture
def simulate():
    def study(seed, sites=12, size=40, variance=0.5, ties=False):
        rng = np.random.default_rng(seed)
        site = rng.permutation(np.repeat(np.arange(sites), size))
        X = np.column_stack(
            [rng.normal(size=len(site)), rng.random(len(site)) < 0.4, rng.normal(size=len(site))]
        )
        frailty = rng.gamma(1 / variance, variance, sites) if variance else np.ones(sites)
        hazard = 0.1 * np.exp(X @ [0.7, 0.5, 0.0])
        event, end = rng.exponential(size=len(site)) / (hazard * frailty[site]), rng.uniform(1, 12, len(site))
        time = np.minimum(event, end)
        return SimpleNamespace(
            X=X,
            time=np.ceil(time) if ties else time,
            status=(event <= end) * 1.0,
            site=site,
            labels=[f"site {index}" for index in range(sites)],
            risk=-np.expm1(-5 * hazard),
        )

    return study


@pytest.fixture
def answers():
    return ANSWERS
