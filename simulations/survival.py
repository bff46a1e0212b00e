"""Calibration of frailty risks at new sites, and coverage of the intervals for time-to-event outcomes.

    python simulations/survival.py [calibration] [coverage] [fits] [--runs N]

A world has 60 equally likely types of site, each with its own frailty (a quantile of a gamma distribution)
and length of follow-up. True values come from 600,000 rows of that world.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from sitefold.measures.inference.scopes import measure
from sitefold.measures.scored import Scored
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.frailty import fit_frailty
from sitefold.outcomes.time_to_event import TimeToEvent

HORIZON, LEVEL, TYPES, COEF = 5.0, 0.95, 60, np.array([0.7, 0.5, -0.3])


@dataclass(frozen=True)
class World:
    sites: int
    size: int
    variance: float
    rate: float = 0.06
    whole_years: bool = False

    def draw(self, rng, types=None, size=None):
        types = rng.integers(TYPES, size=self.sites) if types is None else types
        site = np.repeat(np.arange(len(types)), size or self.size)
        frailty = np.ones(TYPES)
        if self.variance:
            frailty = stats.gamma.ppf(
                (np.arange(TYPES) + 0.5) / TYPES, 1 / self.variance, scale=self.variance
            )
        longest = 7 + 13 * (np.arange(TYPES) * 37 % TYPES) / TYPES
        X = rng.normal(size=(len(site), 3))
        X[:, 1] = X[:, 1] > 0
        hazard = self.rate * np.exp(X @ COEF)
        event = rng.exponential(size=len(site)) / (hazard * frailty[types][site])
        end = rng.uniform(0, longest[types][site])
        if self.whole_years:
            event, end = np.ceil(event), np.ceil(end)
        cumulative = HORIZON * hazard
        risk = -np.expm1(
            -(np.log1p(self.variance * cumulative) / self.variance if self.variance else cumulative)
        )
        return Rows(X, (event <= end) * 1.0, np.minimum(event, end), site, types, risk)

    def population(self, rng, size=10_000):
        return self.draw(rng, np.arange(TYPES), size)


@dataclass(frozen=True)
class Rows:
    X: np.ndarray
    status: np.ndarray
    time: np.ndarray
    site: np.ndarray
    types: np.ndarray
    risk: np.ndarray

    def scored(self, risk, baseline, fitted=False):
        labels = [str(site) for site in range(len(self.types))]
        sites = {"site": self.site, "site_labels": labels} if len(labels) > 1 else {}
        baseline = np.broadcast_to(baseline, len(risk))
        scored = Scored(TimeToEvent(self.status, self.time, HORIZON), risk, baseline, fitted=fitted, **sites)
        return replace(scored, dropout=scored.outcome.dropout([scored], None))

    def sample(self):
        return Sample(self.X, self.status, self.site, follow_up=self.time)


def calibration(runs):
    """Each model is fitted to 40 sites of 100 rows, and scored on 60 new sites of 300."""
    rng, table = np.random.default_rng(1), []
    for variance in (0.25, 0.5, 1.0):
        world = World(40, 100, variance)
        for _ in range(runs // 2):
            sample, new = world.draw(rng).sample(), world.population(rng, 300)
            frailty, cox = (fit(sample, horizon=HORIZON, inference=False) for fit in (fit_frailty, fit_cox))
            risks = {
                "frailty, marginal": frailty.response.marginal(frailty.linear_predictor(new.X)),
                "frailty set to 1": frailty.response.at_zero(frailty.linear_predictor(new.X)),
                "cox": cox.response.marginal(cox.linear_predictor(new.X)),
            }
            for name, risk in risks.items():
                scored = new.scored(risk, 0.5)
                values = {
                    metric: TimeToEvent.metrics[metric].value(scored) for metric in ("oe", "citl", "slope")
                }
                table.append({"variance": variance, "risk": name, **values})
    grouped = pd.DataFrame(table).groupby(["variance", "risk"], sort=False)
    return grouped.mean().map("{:.3f}".format) + grouped.sem().map(" ({:.3f})".format)


CELLS = {
    "200 rows, no sites": World(1, 200, 0.0),
    "5 sites of 500": World(5, 500, 0.25),
    "20 sites of 100": World(20, 100, 0.5),
    "200 sites of 10": World(200, 10, 0.5),
    "20 of 100, whole years": World(20, 100, 0.25, whole_years=True),
    "20 of 200, 3% risk": World(20, 200, 0.25, rate=0.0035),
}


def _covered(lower, upper, truth):
    """The share of these intervals that hold their true value; NaN if there are none."""
    given, inside = np.broadcast_arrays(np.isfinite(lower), (lower <= truth) & (truth <= upper))
    return inside[given].mean() if given.any() else np.nan


def _given_risks(world, rng, runs):
    population = world.population(rng)
    baseline = population.risk.mean()
    everyone = population.scored(population.risk, baseline)
    truths = {name: measure(metric, everyone, LEVEL) for name, metric in TimeToEvent.metrics.items()}
    for _ in range(runs):
        if world.sites > 1:
            rows = world.draw(rng)
        else:
            rows = world.draw(rng, rng.integers(TYPES, size=world.size), 1)
            rows = replace(rows, types=rows.types[:1])
        scored = rows.scored(rows.risk, baseline)
        for name, truth in truths.items():
            found, by_type = measure(TimeToEvent.metrics[name], scored, LEVEL), truth.sites["estimate"]
            for scope in ("overall", "within_site")[: len(found.scopes)]:
                row = found.scopes[scope]
                yield scope, name, _covered(row.lower, row.upper, truth.scopes[scope].estimate)
            if world.sites > 1:
                yield "next site", name, _covered(row.pi_lower, row.pi_upper, by_type)
                yield (
                    "each site",
                    name,
                    _covered(found.sites["lower"], found.sites["upper"], by_type[rows.types]),
                )


def _cross_validated(world, rng, runs):
    """Frailty fits with each site left out; the truth is the model fitted to all of them, at new sites."""
    population = world.population(rng, 500)
    for _ in range(runs):
        rows = world.draw(rng)
        sample, risk, baseline = rows.sample(), np.empty(len(rows.site)), np.empty(len(rows.site))
        final = fit_frailty(sample, horizon=HORIZON, inference=False)
        levels = []
        for site in range(world.sites):
            train = rows.site != site
            fit = fit_frailty(sample, rows=train, start=final, inference=False, horizon=HORIZON)
            risk[~train] = fit.response.marginal(fit.linear_predictor(rows.X[~train]))
            levels.append(fit.response.marginal(fit.linear_predictor(rows.X[::5])))
            baseline[~train] = TimeToEvent(rows.status[train], rows.time[train], HORIZON).baseline()
        new = population.scored(
            final.response.marginal(final.linear_predictor(population.X)),
            TimeToEvent(rows.status, rows.time, HORIZON).baseline(),
        )
        scored = rows.scored(risk, baseline, fitted=True)
        scored = replace(
            scored, shift=TimeToEvent.family.shifts(np.array(levels), np.ones(world.sites))[rows.site]
        )
        for name, metric in TimeToEvent.metrics.items():
            row = measure(metric, scored, LEVEL).scopes["overall"]
            yield "overall", name, _covered(row.lower, row.upper, metric.value(new))


def coverage(runs):
    """Percentage of 95% intervals that hold the true value."""
    rng = np.random.default_rng(2)
    studies = {name: _given_risks(world, rng, runs) for name, world in CELLS.items()}
    studies["10 of 100, cross-validated"] = _cross_validated(World(10, 100, 0.25), rng, runs)
    rows = [(name, *row) for name, study in studies.items() for row in study]
    table = pd.DataFrame(rows, columns=["study", "interval", "metric", "covered"])
    means = table.pivot_table("covered", ["study", "interval"], "metric", sort=False)
    return (100 * means).map("{:.0f}".format)


def fits(runs):
    """Percentage of the frailty model's own 95% intervals that hold the true value."""
    rng, table = np.random.default_rng(3), {}
    for name in ("5 sites of 500", "20 sites of 100", "200 sites of 10"):
        world, hits = CELLS[name], []
        for _ in range(runs):
            fit = fit_frailty(world.draw(rng).sample(), horizon=HORIZON)
            frame = pd.concat([fit.table(["x1", "x2", "x3"]), fit.parameters()[:1]])
            truth = [np.log(HORIZON * world.rate), *COEF, world.variance]
            hits.append((frame.lower <= truth) & (truth <= frame.upper))
        table[name] = pd.Series(100 * np.mean(hits, axis=0), ["intercept", "x1", "x2", "x3", "variance"])
    return pd.DataFrame(table).T.rename_axis("study").map("{:.0f}".format)


def main():
    parts = {part.__name__: part for part in (calibration, coverage, fits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    for name in arguments.parts:
        table = parts[name](arguments.runs).reset_index().astype(str)
        print(f"\n{parts[name].__doc__}\n")
        for cells in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
