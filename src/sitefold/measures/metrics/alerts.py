"""Acting on risks at or above a threshold: who is flagged, who is missed, and how to find a wanted threshold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats
from sitefold.measures.groups import Groups
from sitefold.measures.metric import Estimates, Metric, by_name, reasons
from sitefold.measures.metrics.losses import ratio_of
from sitefold.measures.scales import LOGIT
from sitefold.measures.scored import Scored

Rows = Callable[[Bools, Bools], Bools]
# Label; the rows that count and the rows that they are a share of, from events and flags; why there may be none.
_SHARES: dict[str, tuple[str, Rows, Rows, str]] = {
    "sensitivity": ("Sensitivity", lambda _, flag: flag, lambda event, _: event, "no events"),
    "specificity": ("Specificity", lambda _, flag: ~flag, lambda event, _: ~event, "only events"),
    "ppv": ("PPV", lambda event, _: event, lambda _, flag: flag, "nobody is flagged"),
    "npv": ("NPV", lambda event, _: ~event, lambda _, flag: ~flag, "everybody is flagged"),
    "flagged": ("Flagged", lambda _, flag: flag, lambda event, _: event | True, "no rows"),
}
ALERT_LABELS = {name: label for name, (label, *_) in _SHARES.items()} | {"nne": "Number to evaluate"}


class Alert(NamedTuple):
    """With `for_sensitivity`, each fold has learnt its own threshold, and `threshold` is the final model's."""

    threshold: float
    for_sensitivity: float = np.nan

    def flags(self, scored: Scored) -> Bools:
        learnt = scored.cutoff if self.for_sensitivity > 0 else None
        return np.asarray(scored.prediction >= (self.threshold if learnt is None else learnt))

    def metrics(self) -> dict[str, Metric]:
        return by_name(*(self._share(name) for name in _SHARES))

    def _share(self, name: str) -> Metric:
        label, counted, among, lack = _SHARES[name]

        def estimate(scored: Scored, groups: Groups) -> Estimates:
            # Who is flagged is known of every row, censored or not.
            observed = scored if name == "flagged" else scored.outcome.observed(scored, groups)
            marks = observed.y == 1, self.flags(scored)
            weight = observed.weighted(among(*marks).astype(np.float64))
            value, influence, size = ratio_of(weight * counted(*marks), weight, groups)
            return Estimates(value, influence, size, weight, note=reasons((size == 0, lack)))

        return Metric(name, label, "higher", (0, 1), estimate, LOGIT, LOGIT, is_share=True)


def with_number_to_evaluate(table: pd.DataFrame) -> pd.DataFrame:
    """The patients flagged for each event found, which is 1 / PPV, after each row of the PPV."""
    ppv = table[table["metric"] == "ppv"]
    sources = {
        "estimate": "estimate",
        "lower": "upper",
        "upper": "lower",
        "pi_lower": "pi_upper",
        "pi_upper": "pi_lower",
    }
    inverse = {name: 1 / ppv[source] for name, source in sources.items() if name in ppv}
    rows = ppv.drop(columns=ppv.filter(like="difference").columns).assign(metric="nne", **inverse)
    joined = pd.concat([table, rows]) if len(rows) else table
    return joined.sort_index(kind="stable").reset_index(drop=True)


def threshold_for(scored: Scored, sensitivity: float) -> float:
    """The threshold at which new events are flagged with this chance, to three digits; NaN without events.

    A new event falls below the k-th of n events with the chance k / (n + 1), so that is the quantile's rule.
    """
    observed = scored.outcome.observed(scored)
    weight: Floats = observed.weighted(observed.y)[observed.order]
    risks, weight = observed.prediction[observed.order][weight > 0], weight[weight > 0]
    if not len(risks):
        return np.nan
    below = np.cumsum(weight) / (weight.sum() + weight.mean())
    found = float(np.interp(1 - sensitivity, below, risks))
    step = 10.0 ** (np.floor(np.log10(max(found, 1e-12))) - 2)
    return float(f"{np.floor(found / step) * step:.3g}")
