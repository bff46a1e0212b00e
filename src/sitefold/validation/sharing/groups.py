"""What `pool` needs of a scored site: its own estimates, and its rows in narrow groups by prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.measures.evaluate import site_table
from sitefold.measures.groups import Groups, divide
from sitefold.measures.scored import Scored

_MOST_GROUPS, _FEWEST_IN_GROUP = 200, 10


def for_pooling(
    scored: Scored, shown: dict[str, pd.DataFrame], fewest: int, level: float
) -> dict[str, pd.DataFrame]:
    """`shown` are the model's other shareable tables. Groups end where those divide the rows, so none is split."""
    one_site = replace(scored, site=np.zeros(len(scored), np.intp), site_labels=[""])
    observed = scored.outcome.observed(scored)
    ranked = observed.prediction[observed.order]
    cuts = [shown[name]["n"].cumsum() for name in ("distribution", "calibration_groups")]
    if "decision_curve" in shown:
        cuts.append(pd.Series(np.searchsorted(ranked, shown["decision_curve"]["threshold"])))
    ends = _ends(ranked, np.unique(np.concatenate(cuts)), fewest)
    codes = np.empty(len(ranked), np.intp)
    codes[observed.order] = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    groups = Groups(codes, len(ends))
    mean = divide(groups.total(observed.weighted(observed.y)), observed.weight_of(groups))
    table = {"n": groups.sizes.astype(int), "predicted": groups.mean(observed.prediction), "observed": mean}
    if not scored.outcome.family.gives_risks:
        table["sd"] = np.sqrt(groups.mean((observed.y - groups.each_row(mean)) ** 2))
    own = site_table(one_site, level).drop(columns="site").assign(baseline=scored.baseline.mean())
    return {"as_one_site": own, "risk_groups": pd.DataFrame(table)}


def _ends(ranked: Floats, cuts: Ints, fewest: int) -> Ints:
    count = len(ranked)
    size = max(fewest, _FEWEST_IN_GROUP, count // _MOST_GROUPS)
    ends = [0]
    for cut in [*cuts[(cuts > 0) & (cuts < count)].tolist(), count]:
        while (
            end := int(np.searchsorted(ranked, ranked[min(ends[-1] + size, count) - 1], "right"))
        ) <= cut - size:
            ends.append(end)
        if cut - ends[-1] >= fewest or len(ends) == 1:
            ends.append(cut)
        else:
            ends[-1] = cut
    return np.array(ends[1:])
