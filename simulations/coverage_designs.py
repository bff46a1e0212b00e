"""The populations of the coverage study.

The linear predictor is intercept + u + b (x1 + 0.6 x2 + 0.6 x3) + a patient effect. A site has its own u, slope
b and mean of x1. The model knows x1 and x2; its rival knows x1 and x3, and so is exactly as good.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from coverage_truth import Truth
from scipy.special import expit, ndtri, roots_hermitenorm
from scipy.stats import qmc

WEAK = 0.6
CASE_MIX_SD = 0.3
PERIODS, CUTS = 12, (6, 9)


@dataclass(frozen=True)
class Cell:
    about: str
    sizes: tuple[int, ...]  # patients in each site
    intercept: float = -1.0
    intercept_sd: float = 0.0
    slope_sd: float = 0.0
    visits: int = 1  # the mean number of rows of a patient
    patient_sd: float = 0.0
    drift: float = 0.0  # of the mean of x1, from the first period to the last
    continuous: bool = False
    model: str | None = None
    folds: int | None = None
    target: str | None = None
    dropout: float | None = None  # the log hazard ratio of censoring for each SD of the model's predictor

    @property
    def has_sites(self):
        return len(self.sizes) > 1

    def site_effects(self, normal):
        """Each site's u, b and mean of x1, from standard normal values (sites, 3)."""
        scales = np.array([self.intercept_sd, self.slope_sd, CASE_MIX_SD * self.has_sites])
        return normal * scales + [0, 1, 0]

    def draw(self, rng):
        """A data set, and the effects of its sites."""
        effects = self.site_effects(rng.standard_normal((len(self.sizes), 3)))
        home = np.repeat(np.arange(len(self.sizes)), self.sizes)
        patient = np.repeat(np.arange(len(home)), 1 + rng.poisson(self.visits - 1, len(home)))
        site, rows = home[patient], len(patient)
        period = rng.integers(PERIODS, size=rows)
        u, slope, mean = effects[site].T
        x1 = rng.standard_normal(len(home))[patient] + mean + self.shift(period)
        x2, x3 = rng.standard_normal((2, rows))
        eta = self.intercept + u + slope * (x1 + WEAK * (x2 + x3))
        eta += self.patient_sd * rng.standard_normal(len(home))[patient]
        y = eta + rng.standard_normal(rows) if self.continuous else (rng.random(rows) < expit(eta)) * 1.0
        columns = {"y": y, "x1": x1, "x2": x2, "x3": x3, "site": site, "patient": patient, "period": period}
        if self.dropout is not None:
            event = rng.exponential(size=rows) / np.logaddexp(0, eta)  # by time 1, with the same risk
            lost = rng.exponential(size=rows) / (
                0.5 * np.exp(self.dropout * (x1 + WEAK * x2) / np.hypot(1, WEAK))
            )
            columns |= {"y": (event < lost) * 1.0, "follow_up": np.minimum(event, lost)}
        return pd.DataFrame(columns | {"noise": rng.standard_normal(rows)}), effects

    def shift(self, period):
        return self.drift * (period / (PERIODS - 1) - 0.5)

    def given(self, x1, other):
        """Predictions made elsewhere: a little too low and too extreme."""
        eta = self.intercept - 0.1 + 1.05 * x1 + WEAK * other
        return eta if self.continuous else expit(eta)

    @cached_property
    def new_sites(self):
        """256 sites spread evenly over the population of sites, with its exact mean and covariance."""
        if not self.has_sites:
            return self.site_effects(np.zeros((1, 3)))
        normal = ndtri(qmc.Sobol(3, seed=0).random(256))
        normal -= normal.mean(axis=0)
        return self.site_effects(normal @ np.linalg.inv(np.linalg.cholesky(np.cov(normal.T, ddof=0))).T)

    @cached_property
    def new_population(self):
        return self.population(self.new_sites)

    @cached_property
    def new_given_truth(self):
        return self.given_truth(self.new_population)

    def given_truth(self, population, baseline=None):
        x1, x2, mean, weight, noise = population
        baseline = float((mean @ weight).mean()) if baseline is None else baseline
        return Truth(self.given(x1, x2), baseline, mean, weight, noise)

    def population(self, effects):
        """A grid of x1 and x2 in each site: x1, x2, the true mean, the weights, and the outcome's SD about it."""
        shifts = self.shift(np.arange(CUTS[0], PERIODS))
        grid = np.linspace(-4, 4, 13 if self.has_sites else 101)
        # Turned, so that no two points have the same prediction.
        along, across = (values.ravel() for values in np.meshgrid(grid, grid))
        inside = along**2 + across**2 <= 4.1**2
        along, across = along[inside], across[inside]
        z1, x2 = 0.95 * along - 0.31225 * across, 0.31225 * along + 0.95 * across
        u, slope, mean = effects.T[..., None]
        density = sum(np.exp(-((z1 - shift + np.mean(shifts)) ** 2 + x2**2) / 2) for shift in shifts)
        x1 = z1 + mean + np.mean(shifts)
        eta = self.intercept + u + slope * (x1 + WEAK * x2)
        unseen = np.hypot(slope * WEAK, self.patient_sd)
        x2, weight = np.broadcast_to(x2, x1.shape), density / density.sum()
        if self.continuous:
            return x1, x2, eta, weight, np.broadcast_to(np.hypot(unseen, 1), x1.shape)
        nodes, chances = roots_hermitenorm(15)
        risk = sum(chance * expit(eta + unseen * node) for node, chance in zip(nodes, chances, strict=True))
        return x1, x2, risk / chances.sum(), weight, None


_UNEQUAL = (1500, *np.geomspace(5, 200, 29).round().astype(int).tolist())
_DIFFER = {"intercept_sd": 0.5, "slope_sd": 0.2}
CELLS = {
    "100-rows": Cell("100 independent rows, a third with the event", (100,)),
    "5-sites": Cell("5 sites of 500 rows that differ in intercept and slope", (500,) * 5, **_DIFFER),
    "200-sites": Cell(
        "200 sites of 25 rows, 11% events; random-intercept model, 10 groups of sites",
        (25,) * 200,
        intercept=-2.8,
        model="random-intercept",
        folds=10,
        **_DIFFER,
    ),
    "repeated": Cell("150 patients with 4 rows each on average", (150,), visits=4, patient_sd=1.5),
    "rare": Cell("2% events in 2,000 rows from 10 sites", (200,) * 10, intercept=-4.9, **_DIFFER),
    "temporal": Cell("1,200 rows over 12 periods, with a drifting case mix", (1200,), drift=1.0),
    "dominant": Cell("30 sites, one of which holds half of the 3,100 rows", _UNEQUAL, **_DIFFER),
    "visits": Cell(
        "12 sites of 40 patients with 4 rows each on average", (40,) * 12, visits=4, patient_sd=1.5, **_DIFFER
    ),
    "known-sites": Cell(
        "new patients at the same 10 sites of 150 rows; random-intercept model",
        (150,) * 10,
        model="random-intercept",
        target="new-patient",
        **_DIFFER,
    ),
    "sites-future": Cell(
        "later rows of new sites: 10 sites of 240 rows, with a drifting case mix",
        (240,) * 10,
        drift=1.0,
        target="new-site-future",
        **_DIFFER,
    ),
    "linear-100-rows": Cell("a continuous outcome in 100 independent rows", (100,), continuous=True),
    "linear-5-sites": Cell(
        "a continuous outcome in 5 sites of 200 rows", (200,) * 5, continuous=True, **_DIFFER
    ),
    "linear-200-sites": Cell(
        "a continuous outcome in 200 sites of 10 rows", (10,) * 200, continuous=True, folds=10, **_DIFFER
    ),
    **{
        f"{k}-{shape}": Cell(f"3,000 rows in {k} sites, {words}", sizes, **_DIFFER)
        for k in (4, 8, 15)
        for shape, words, sizes in (
            ("equal", "all of one size", (3000 // k,) * k),
            ("unequal", "one of which holds half of them", (1500, *(1500 // (k - 1),) * (k - 1))),
        )
    },
    "censored": Cell(
        "12 sites of 250 rows; the hazard of censoring doubles for each SD of the model's predictor",
        (250,) * 12,
        dropout=np.log(2),
        **_DIFFER,
    ),
}
