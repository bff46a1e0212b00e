"""Everything that is measured of one model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sitefold.measures.checks import check_level
from sitefold.measures.intervals import overall_uncertainty
from sitefold.measures.meta import Summary, two_stage
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.outcome import OutcomeKind
from sitefold.measures.scored import Scored
from sitefold.measures.sites import site_errors, site_limits, site_notes
from sitefold.measures.within import site_effects, summarise


@dataclass(frozen=True, eq=False)
class Evaluation:
    summary: pd.DataFrame
    sites: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    facts: dict[str, Any]


def evaluate(
    kind: OutcomeKind,
    scored: Scored,
    *,
    level: float = 0.95,
    seed: int = 0,
    thresholds: Sequence[float] | None = None,
) -> Evaluation:
    check_level(level)
    rows, site_frames = [], []
    once = scored.once
    events = kind.events(once.y)
    for metric in kind.metrics.values():
        noise = scored.training_noise if metric.ideal is not None else 0.0
        overall = metric.estimate(scored, scored.whole)
        scopes = {"overall": _overall(metric, scored, overall, level, noise)}
        if scored.site is not None:
            by_site = metric.estimate(scored, scored.sites)
            errors = site_errors(scored, by_site)
            lower, upper = site_limits(metric, by_site, errors, level)
            site_frames.append(
                pd.DataFrame(
                    {
                        "site": list(scored.site_labels),
                        "n": once.sites.sizes.astype(int),
                        "events": np.nan if events is None else once.sites.total(events).astype(int),
                        "metric": metric.name,
                        "estimate": by_site.value,
                        "se": errors.se,
                        "lower": lower,
                        "upper": upper,
                        "note": site_notes(scored, by_site, errors, lower),
                    }
                )
            )
            scopes["within_site"] = summarise(
                metric, site_effects(metric, scored, overall, by_site), level, noise
            )
            scopes["two_stage"] = two_stage(by_site.value, errors.se, metric.pooling_scale, level)
        rows += [{"metric": metric.name, "scope": scope, **vars(row)} for scope, row in scopes.items()]
    columns = ["site", "n", "events", "metric", "estimate", "se", "lower", "upper", "note"]
    sites = (
        pd.concat(site_frames).sort_index(kind="stable").reset_index(drop=True)
        if site_frames
        else pd.DataFrame(columns=columns)
    )
    return Evaluation(pd.DataFrame(rows), sites, {}, {"level": level, "unit": scored.unit})


def _overall(metric: Metric, scored: Scored, overall: Estimates, level: float, noise: float) -> Summary:
    value = float(overall.value[0])
    if np.isnan(value):
        return Summary(note="" if overall.note is None else overall.note[0])
    uncertainty = overall_uncertainty(scored, overall.influence, overall.leverage)
    lower, upper = metric.scale.limits(value, uncertainty.plus(noise * uncertainty.floor).reach(level))
    return replace(Summary(value), lower=float(lower), upper=float(upper))
