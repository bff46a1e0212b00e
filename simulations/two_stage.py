"""When are sites large enough for two-stage pooling?

    python simulations/two_stage.py [--runs 400]

The predictions are perfectly calibrated, so any departure of the pooled values is bias. For each number of sites and
of events a site (rows, for a continuous outcome), this prints the lowest coverage among the metrics that the report
would show, and whether the rule in `measures.meta.two_stage_warning` shows them.
"""

import argparse

import numpy as np
from scipy.special import expit

from sitefold.measures.inference.meta import two_stage, two_stage_warning
from sitefold.measures.inference.sites import site_errors
from sitefold.measures.scored import Scored
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous

SITES = (5, 10, 20, 50, 200)
EVENTS = (2, 5, 10, 20, 50, 100, 200)


def draw(rng, kind, sites, rows):
    x = rng.standard_normal(sites * rows)
    prediction = expit(x - 1.65) if kind is Binary else x
    y = rng.random(len(x)) < prediction if kind is Binary else x + rng.standard_normal(len(x))
    return Scored(kind(y), prediction, prediction, np.repeat(np.arange(sites), rows))


def lowest_coverage(rng, kind, truth, sites, rows, runs):
    covered = dict.fromkeys(truth, 0)
    for _ in range(runs):
        scored = draw(rng, kind, sites, rows)
        for name, value in truth.items():
            metric = kind.metrics[name]
            by_site = metric.estimate(scored, scored.sites)
            pooled = two_stage(by_site.value, site_errors(scored, by_site).se, metric.pooling_scale, 0.95)
            covered[name] += pooled.lower <= value <= pooled.upper
    worst = min(covered, key=covered.get)
    return 100 * covered[worst] / runs, worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    auc = Binary.metrics["auc"].value(draw(rng, Binary, 1, 4_000_000))
    for kind, truth, rows_per_event in (
        (Binary, {"auc": auc, "citl": 0, "slope": 1, "oe": 1}, 5),
        (Continuous, {"rmse": 1, "citl": 0, "slope": 1}, 1),
    ):
        print(f"\n| Sites | {' | '.join(map(str, EVENTS))} |\n|{' --- |' * (len(EVENTS) + 1)}")
        for sites in SITES:
            cells = []
            for events in EVENTS:
                if sites * events > 10_000 or events * rows_per_event < 3:
                    cells.append("")
                    continue
                coverage, worst = lowest_coverage(rng, kind, truth, sites, events * rows_per_event, runs)
                mark = "" if two_stage_warning(np.full(sites, events), kind.family) else "**"
                cells.append(f"{mark}{coverage:.0f}{mark} ({worst})")
            print(f"| {sites} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
