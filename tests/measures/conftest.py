import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, ndtri

from sitefold.measures.scored import Scored
from sitefold.outcomes.binary import Binary


def _scored(y, prediction, site=None, kind=Binary, **fields):
    y = np.asarray(y, float)
    labels = () if site is None else fields.pop("site_labels", [f"s{code}" for code in range(max(site) + 1)])
    return Scored(
        kind(y), prediction, fields.pop("baseline", np.full(len(y), y.mean())), site, labels, **fields
    )


@pytest.fixture(scope="session")
def scored():
    """Builds a Scored from lists, with made-up site labels and the observed mean as baseline."""
    return _scored


@pytest.fixture(scope="session")
def simulate():
    """Builds risks that are right apart from each site's shift."""

    def build(seed, sites, rows, shift_sd=0.0, mean=-1.0, **fields):
        rng = np.random.default_rng(seed)
        site = np.repeat(np.arange(sites), rows)
        eta = rng.normal(mean, 1, len(site))
        shift = shift_sd * ndtri((rng.permutation(sites) + 0.5) / sites)
        y = rng.random(len(site)) < expit(eta + shift[site])
        return _scored(y, expit(eta), site, **fields)

    return build


@pytest.fixture(scope="session")
def from_r():
    return json.loads((Path(__file__).parents[1] / "reference" / "measures.json").read_text())
