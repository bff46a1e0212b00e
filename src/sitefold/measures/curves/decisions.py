"""Decision curves: the net benefit of acting on risks at or above a threshold.

Net benefit is (true positives - odds of the threshold x false positives) / rows. Everything here is a linear
function of four counts: the events and non-events that are flagged, and all events and non-events.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.curves.histogram import round_step
from sitefold.measures.curves.usefulness import useful_share
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.intervals import Student, by_unit
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.metrics.losses import ratio_of
from sitefold.measures.scored import Scored


@dataclass(frozen=True, eq=False)
class Counts:
    """`by_site` is (thresholds, sites, 4), and `products` (thresholds, 4, 4) sums each person's outer product.

    The four counts are flagged non-events, flagged events, non-events and events.
    """

    thresholds: Floats
    by_site: Floats
    products: Floats


def net_benefit(threshold: float) -> Metric:
    """At one threshold, as a metric that models can be compared on."""

    def estimate(scored: Scored, groups: Groups) -> Estimates:
        observed = scored.outcome.observed(scored, groups)
        weight = observed.weighted(np.ones(len(observed)))
        worth = (scored.prediction >= threshold) * (observed.y - threshold) / (1 - threshold)
        value, influence, size = ratio_of(weight * worth, weight, groups)
        return Estimates(value, influence, size, scored.weight)

    return Metric("net_benefit", "Net benefit", "higher", (-np.inf, 1), estimate)


def round_thresholds(thresholds: Floats, most: int) -> Floats:
    """A few of the default ones."""
    steps = thresholds / round_step(float(thresholds.max()), most)
    return thresholds[np.abs(steps - steps.round()) < 1e-6]


def default_thresholds(scored: Scored) -> Floats:
    """Round thresholds up to odds about seven times the outcome's own, the same for every model."""
    prevalence = scored.weighted(scored.y).sum() / scored.weight_of(scored.whole)[0]
    top = min(float(expit(logit(prevalence) + 2)), 0.95)
    step = round_step(top, 50)
    return np.round(np.arange(1, int(top / step) + 1) * step, 12)


@kernel
def _add_products(
    order: Ints, passed: Ints, y: Floats, weight: Floats, person: Ints, held: Floats, changes: Floats
) -> None:
    """Flag the rows from the highest risk down, and note what each adds to its person's outer product."""
    for position in range(len(order) - 1, -1, -1):
        row = order[position]
        count, who, amount = int(y[row]), person[row], weight[row]
        for other in range(4):
            changes[passed[row], count, other] += amount * held[who, other]
            changes[passed[row], other, count] += amount * held[who, other]
        changes[passed[row], count, count] += amount * amount
        held[who, count] += amount


def count_flagged(scored: Scored, thresholds: Floats) -> Counts:
    steps, sites = len(thresholds) + 1, scored.sites
    passed = np.empty(len(scored), np.intp)
    starts = np.searchsorted(scored.prediction[scored.order], thresholds)
    passed[scored.order] = np.repeat(np.arange(steps), np.diff(starts, prepend=0, append=len(scored)))
    cells = scored.classes(Groups(passed * sites.count + sites.codes, steps * sites.count))
    flagged = from_the_top(scored.weight_of(cells).reshape(steps, sites.count, 2))
    by_site = np.concatenate(np.broadcast_arrays(flagged[1:], flagged[0]), axis=2)

    weight = scored.weighted(np.ones(len(scored)))
    if (people := scored.people) is None:
        squares = from_the_top(scored.classes(Groups(passed, steps)).total(weight**2).reshape(steps, 2))
        products = np.zeros((steps, 4, 4))
        for count in (0, 1):
            products[:, count::2, count::2] = squares[:, count, None, None]
            products[:, count + 2, count + 2] = squares[0, count]
    else:
        held, changes = np.zeros((people.count, 4)), np.zeros((steps, 4, 4))
        held[:, 2:] = scored.classes(people).total(weight).reshape(-1, 2)
        changes[-1] = held.T @ held
        _add_products(scored.order, passed, scored.y, weight, people.codes, held, changes)
        products = from_the_top(changes)
    return Counts(thresholds, by_site, products[1:])


def from_the_top(values: Floats) -> Floats:
    return np.cumsum(values[::-1], axis=0)[::-1]


def _payoffs(thresholds: Floats) -> tuple[Floats, Floats]:
    """What each of the four counts is worth to the model, and to treating all."""
    worth = np.column_stack([-thresholds / (1 - thresholds), np.ones(len(thresholds))])
    return np.hstack([worth, 0 * worth]), np.hstack([0 * worth, worth])


def decision_curve(scored: Scored, counts: Counts, level: float) -> pd.DataFrame:
    """The model, treating all, and the model's gain over the better default, each with a pointwise band."""
    size = counts.by_site[0, :, 2:].sum(axis=1)
    rows, totals = size.sum(), counts.by_site.sum(axis=1)
    people = scored.people_count
    model, treat_all = _payoffs(counts.thresholds)

    def band(payoff: Floats) -> Floats:
        value = (payoff * totals).sum(axis=1) / rows
        influence = (payoff - np.outer(value, [0, 0, 1, 1])) / rows
        variance = np.einsum("ti,tij,tj->t", influence, counts.products, influence).clip(0)
        # As if two more events and non-events could change sides, so that the band stays open where few do.
        variance += 2 * (model**2).sum(axis=1) / people**2
        site_totals = np.einsum("tgi,ti->tg", counts.by_site, influence)
        half_width = by_unit(scored, Student(variance, people - 1), site_totals, size).half_width(level)
        return np.array([value, value - half_width, value + half_width])

    # No strategy is worth more than treating exactly those with the event.
    ceiling = np.minimum(band(treat_all * [0, 0, 0, 1])[2], 1)
    benefit, everyone = np.minimum(band(model), ceiling), np.minimum(band(treat_all), ceiling)
    gain = band(model - treat_all * (everyone[0] > 0)[:, None])
    columns = {
        ("net_benefit", "lower", "upper"): benefit,
        ("treat_all", "treat_all_lower", "treat_all_upper"): everyone,
        ("gain", "gain_lower", "gain_upper"): np.minimum(gain, ceiling),
        ("useful_share", "useful_lower", "useful_upper"): useful_share(
            counts.thresholds, counts.by_site[:, size > 0], counts.products, level
        ),
    }
    return pd.DataFrame(
        {"threshold": counts.thresholds, "flagged": totals[:, :2].sum(axis=1) / rows}
        | {name: line for names, lines in columns.items() for name, line in zip(names, lines, strict=True)}
    )


def site_decision_curves(scored: Scored, counts: Counts, wanted: Bools, level: float) -> pd.DataFrame:
    """Each wanted site's own curve. Its band is multinomial, times the design effect of repeated people."""
    by_site = counts.by_site[:, wanted]
    rows = by_site[0, :, 2:].sum(axis=1)
    model, treat_all = _payoffs(counts.thresholds)

    def mean(payoff: Floats) -> Floats:
        return divide(np.einsum("tgi,ti->tg", by_site, payoff), rows)

    by_person = np.einsum("ti,tij,tj->t", model, counts.products, model)
    by_row = np.einsum("tgi,ti->t", counts.by_site, model**2)
    design_effect = np.fmax(divide(by_person, by_row), 1)[:, None]
    design_effect = (
        design_effect * scored.design_effects(scored.sites)[wanted] / scored.design_effects(scored.whole)
    )
    benefit = mean(model)
    variance = (mean(model**2) - benefit**2 + 2 * (model**2).sum(axis=1, keepdims=True) / rows) / rows
    half_width = ndtri((1 + level) / 2) * np.sqrt(variance * design_effect)
    return pd.DataFrame(
        {
            "site": np.repeat(np.array(scored.site_labels, object)[wanted], len(counts.thresholds)),
            "threshold": np.tile(counts.thresholds, len(rows)),
            "net_benefit": benefit.T.ravel(),
            "lower": (benefit - half_width).T.ravel(),
            "upper": (benefit + half_width).T.ravel(),
            "treat_all": mean(treat_all).T.ravel(),
        }
    )
