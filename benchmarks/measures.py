"""The measures, beside scikit-learn where it has a counterpart.

python benchmarks/measures.py [bootstrap] [auc] [stroke] [million] [patients] [5000-sites] [ten-million]
"""

import resource
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import SHARED_DATA, best_time, print_header, print_row

from sitefold.measures.evaluate import evaluate
from sitefold.measures.scored import Scored
from sitefold.outcomes.binary import Binary
from sitefold.tools.metrics import auc, bootstrap_auc

PEER_RESAMPLES = 100


def stroke_trial():
    frame = pd.read_csv(SHARED_DATA / "ist_tidy.csv.gz").dropna(subset=["dead14", "EXPD14"])
    site, labels = pd.factorize(frame["HOSPNUM"])
    y = frame["dead14"].to_numpy(float)
    return Scored(
        Binary(y), frame["EXPD14"].to_numpy(), np.full(len(y), y.mean()), site, list(map(str, labels))
    )


def made_up(rows, sites, patients=False):
    rng = np.random.default_rng(0)
    patient = rng.integers(rows // 3, size=rows) if patients else None
    site = patient % sites if patients else rng.integers(sites, size=rows)
    eta = rng.normal(-2, 1, rows)
    y = rng.random(rows) < expit(eta + rng.normal(0, 0.5, sites)[site])
    return Scored(Binary(y), expit(eta), np.full(rows, y.mean()), site, list(map(str, range(sites))), patient)


def bootstrap():
    from sklearn.metrics import roc_auc_score

    data, rng = stroke_trial(), np.random.default_rng(0)
    members = [np.flatnonzero(data.site == code) for code in range(data.sites.count)]

    def loop():
        for _ in range(PEER_RESAMPLES):
            rows = np.concatenate([members[code] for code in rng.integers(len(members), size=len(members))])
            roc_auc_score(data.y[rows], data.prediction[rows])

    ours = best_time(lambda: bootstrap_auc(data.y, data.prediction, data.site))[0]
    task = f"2,000 cluster-bootstrap AUCs, stroke trial (peer scaled up from {PEER_RESAMPLES})"
    return task, ours, best_time(loop, runs=2)[0] * 2000 / PEER_RESAMPLES


def one_auc():
    from sklearn.metrics import roc_auc_score

    data = made_up(1_000_000, 1)
    times = (best_time(lambda f=f: f(data.y, data.prediction), runs=3)[0] for f in (auc, roc_auc_score))
    return "One AUC, 1,000,000 rows", *times


def everything(data, runs=3):
    evaluate(made_up(2000, 5, patients=True))
    task = f"All measures, intervals and curves, {len(data):,} rows in {data.sites.count:,} sites"
    task += "" if data.patient is None else ", repeated patients"
    return task, best_time(lambda: evaluate(replace(data)), runs)[0], None


CASES = {
    "stroke": lambda: everything(stroke_trial()),
    "million": lambda: everything(made_up(1_000_000, 500), runs=2),
    "patients": lambda: everything(made_up(1_000_000, 500, patients=True), runs=1),
    "5000-sites": lambda: everything(made_up(1_000_000, 5000), runs=1),
    "bootstrap": bootstrap,
    "auc": one_auc,
    "ten-million": lambda: everything(made_up(10_000_000, 500), runs=1),
}


def main():
    print_header("Task", "sitefold, s", "scikit-learn, s", "Ratio", "Peak memory so far, MB")
    for name in sys.argv[1:] or CASES:
        task, ours, peer = CASES[name]()
        beside = ["", ""] if peer is None else [f"{peer:.3g}", f"{peer / ours:.1f}x"]
        print_row([task, f"{ours:.3g}", *beside, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024])


if __name__ == "__main__":
    main()
