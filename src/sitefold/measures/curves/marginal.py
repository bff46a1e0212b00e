"""What correct marginal risks look like within sites.

Risks that are right on average over sites are too high at the median site and too flat within every site.
These values let a reader tell that from a fault of the model.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, roots_hermitenorm

from sitefold.arrays import Floats
from sitefold.measures.groups import Groups
from sitefold.measures.scored import Scored
from sitefold.models.glm.by_group import GroupFits, LogisticByGroup
from sitefold.models.response import LogisticResponse

_RISKS, _NODES, _LARGEST_SD = 100, 11, 5.0


@dataclass(frozen=True, eq=False)
class CorrectMarginal:
    sigma: float
    icc: float
    table: pd.DataFrame


def correct_marginal(scored: Scored, citl_tau2: float, level: float) -> CorrectMarginal:
    """The `within_site` citl, slope and O:E, had the predictions been the true marginal risks.

    The true model is taken to have a normal random intercept, whose SD gives site citl the variance that was
    seen, and all sites are given the pooled case mix. The limits hold the central share `level` of sites.
    """
    eta = np.clip(scored.logit[scored.at_shares((np.arange(_RISKS) + 0.5) / _RISKS)], -12, 12)
    nodes, weights = roots_hermitenorm(_NODES)
    weights = np.append(weights / weights.sum(), [0, 0])
    nodes = np.append(nodes, ndtri([(1 - level) / 2, (1 + level) / 2]))
    sites = Groups(np.repeat(np.arange(len(nodes)), _RISKS), len(nodes))
    x = np.tile(eta, sites.count)

    sigma = target = min(float(np.sqrt(citl_tau2)), _LARGEST_SD)
    for _ in range(20):
        risk = expit(sigma * nodes[:, None] + _conditional_logit(eta, sigma)).ravel()
        citl = _fit_to_risks(np.empty((0, len(x))), risk, sites, np.zeros(1), x).coef[:, 0]
        citl = np.where(np.isnan(citl), sigma * nodes, citl)
        spread = float(np.sqrt(weights @ (citl - weights @ citl) ** 2))
        if abs(spread - target) < 1e-3 * target + 1e-6 or sigma == _LARGEST_SD:
            break
        sigma = min(sigma * target / spread, _LARGEST_SD)

    lines = _fit_to_risks(x[None], risk, sites, np.array([0.0, 1.0]), np.zeros(len(x)))
    slope = lines.coef[:, 1]
    oe = sites.mean(risk) / expit(eta).mean()
    mean_slope = (
        np.nansum(weights * slope) / (weights @ np.isfinite(slope) or np.nan)
        if np.ptp(eta) > 1e-6
        else np.nan
    )
    rows = [
        (name, float(centre), *np.sort(np.append(values[-2:], centre))[[0, -1]])
        for name, centre, values in (
            ("citl", weights @ citl, citl),
            ("slope", mean_slope, slope),
            ("oe", weights @ oe, oe),
        )
    ]
    table = pd.DataFrame(rows, columns=["metric", "estimate", "pi_lower", "pi_upper"])
    return CorrectMarginal(sigma, LogisticResponse(sigma).icc, table)


def _fit_to_risks(columns: Floats, risk: Floats, sites: Groups, start: Floats, offset: Floats) -> GroupFits:
    """The fit that endless rows with these true risks would give: each row is an event and a non-event."""
    y, weight = np.repeat([1.0, 0.0], len(risk)), np.append(risk, 1 - risk)
    twice = LogisticByGroup(
        np.tile(columns, 2), y, np.tile(sites.codes, 2), sites.count, np.tile(offset, 2), weight
    )
    return twice.fit(start, np.ones(sites.count, bool))


def _conditional_logit(eta: Floats, sigma: float) -> Floats:
    """The linear predictors whose marginal risks have the log odds `eta`."""
    grid = np.linspace(-1, 1, 401) * (13 + sigma**2)
    return np.interp(eta, logit(LogisticResponse(sigma).marginal(grid)), grid)
