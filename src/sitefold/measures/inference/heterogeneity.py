"""A test of whether sites differ at all."""

import numpy as np
from scipy.special import chdtrc

from sitefold.measures.metric import Estimates
from sitefold.measures.scored import Scored


def heterogeneity_p(scored: Scored, overall: Estimates) -> float:
    """The score test of a variance between sites: whether different people of one site err alike.

    A person's own squared error is left out, so that it needs no model of that, and no single surprise counts.
    """
    influence, site = overall.influence, scored.sites
    if scored.people_in_sites is not None:
        people, site = scored.people_in_sites
        influence = people.total(influence)
    size = scored.sites.sizes if overall.leverage is None else scored.sites.total(overall.leverage)
    if (count := np.count_nonzero(size)) < 2 or not influence.any():
        return np.nan
    share, influence = size / size.sum(), influence / np.abs(influence).max()
    # Large sites count alike, and small ones less.
    weight, own = 1 / (share + 1 / count), site.total(influence**2)
    mean = weight @ (own * (1 - share))
    variance = 2 * (weight**2 * (1 - share)) @ (own**2 - site.total(influence**4))
    if not variance > 1e-9 * mean**2:
        return np.nan
    return float(chdtrc(2 * mean**2 / variance, 2 * mean / variance * (weight @ site.total(influence) ** 2)))
