"""Outcomes by band of prediction: the distribution of predictions, and calibration in tenths."""

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.headcount import Headcount
from sitefold.measures.groups import Groups, whole_numbers
from sitefold.measures.inference.intervals import overall_uncertainty
from sitefold.measures.metrics.losses import ratio_of
from sitefold.measures.scored import Scored

_FEWEST_IN_GROUP = 10


def round_step(span: float, most: int) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that covers `span` in at most `most` steps."""
    steps = 10.0 ** np.floor(np.log10(span / most)) * np.array([1, 2, 5, 10])
    return float(steps[np.argmax(steps * most >= span)])


def inner_span(scored: Scored, groups: Groups, min_cell: int) -> tuple[Floats, Floats]:
    """In each group, the widest limits of prediction that `min_cell` patients reach. Infinite if there are fewer."""
    least = greatest = scored.prediction
    if scored.people is not None and scored.people_in_sites is not None:
        people, groups = (
            scored.people_in_sites
            if groups.count > 1
            else (scored.people, Groups(np.zeros(scored.people.count, np.intp), 1))
        )
        least, greatest = people.span(scored.prediction)
    return -_reached(-least, groups, min_cell), _reached(greatest.copy(), groups, min_cell)


def _reached(values: Floats, groups: Groups, rank: int) -> Floats:
    """Each group's value of this rank from the top. It overwrites `values`."""
    if groups.count == 1 and rank <= len(values):
        values.partition(-rank)
        return values[[-rank]]
    found, wanting = np.full(groups.count, -np.inf), np.full(groups.count, float(rank))
    for _ in range(rank):
        top = np.full(groups.count, -np.inf)
        np.maximum.at(top, groups.codes, values)
        found = np.where(wanting > 0, top, found)
        at_top = np.flatnonzero(values == (top if groups.count == 1 else top[groups.codes]))
        wanting -= np.bincount(groups.codes[at_top], minlength=groups.count)
        values[at_top] = -np.inf
    return found


def round_inwards(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """So that neither limit is one patient's value. Both are NaN where nothing lies between them."""
    spans = np.where(high > low, high - low, np.nan).tolist()
    step = np.array([round_step(span, 200) if span > 0 else np.nan for span in spans])
    return np.ceil(low / step) * step, np.floor(high / step) * step


def _headcount(scored: Scored, min_cell: int) -> Headcount:
    return Headcount(min_cell, None if scored.people is None else scored.people.codes)


def _merged(bands: Groups, headcount: Headcount) -> Groups:
    """A band with too few patients gives its rows to the nearest that has enough."""
    sizes = bands.sizes.astype(np.intp)
    kept = np.flatnonzero(headcount.enough(bands.codes, sizes))
    kept = kept if len(kept) else np.array([sizes.argmax()])
    return Groups(
        kept[np.abs(np.arange(bands.count)[:, None] - kept).argmin(axis=1)][bands.codes], bands.count
    )


def _snapped(ends: Ints, cuts: Ints, headcount: Headcount, rows: int) -> Ints:
    """Each ranked row's band. `cuts` are the ranks at which another table divides the rows. A band that would end
    a few rows from one of them ends there, as the difference would show those rows' outcomes."""
    nearest = cuts[np.abs(ends[:, None] - cuts).argmin(axis=1)]
    ends = np.sort(np.where(np.abs(ends - nearest) < headcount.fewest_rows, nearest, ends))
    return np.repeat(np.arange(len(ends) + 1), np.diff(ends, prepend=0, append=rows))


def distribution(scored: Scored, min_cell: int, cuts: Ints) -> pd.DataFrame:
    """A histogram of the predictions with round edges, and the events seen in each bar. The end bars are open."""
    family, ends = scored.outcome.family, np.sort(np.concatenate(inner_span(scored, scored.whole, min_cell)))
    prediction = scored.prediction.clip(*ends) if np.isfinite(ends).all() else np.zeros(len(scored))
    least, greatest = family.axis_start(prediction), float(prediction.max())
    step = round_step(max(greatest - least, 1e-6 * abs(greatest)) or 1.0, 50)
    first = np.floor(least / step)
    count = max(int(np.ceil(greatest / step) - first), 1)
    bars = Groups(np.minimum((prediction / step - first).astype(np.intp), count - 1), count)
    headcount = _headcount(scored, min_cell)
    if len(cuts):
        codes = np.empty(len(scored), np.intp)
        codes[scored.order] = _snapped(
            np.cumsum(bars.sizes[:-1]).astype(np.intp), cuts, headcount, len(scored)
        )
        bars = Groups(codes, count)
    bars = _merged(bars, headcount)
    edges = (first + np.arange(count + 1)) * step
    counts = {"n": whole_numbers(bars.sizes), "events": whole_numbers(family.events(scored, bars))}
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], **counts})


def calibration_groups(scored: Scored, level: float, min_cell: int, cuts: Ints) -> pd.DataFrame:
    """The mean outcome in up to ten groups of about equal size. Equal predictions stay together."""
    ranked, headcount = scored.prediction[scored.order], _headcount(scored, min_cell)
    count = min(10, len(scored.once) // _FEWEST_IN_GROUP)
    ends = np.searchsorted(ranked, ranked[np.arange(1, count) * len(ranked) // max(count, 1) - 1], "right")
    codes = _snapped(ends, cuts, headcount, len(ranked))
    sizes = _merged(Groups(codes, len(ends) + 1), headcount.take(scored.order)).sizes.astype(np.intp)
    parts = (scored.take(rows) for rows in np.split(scored.order, np.cumsum(sizes)) if len(rows))
    rows = [(len(part.once), part.mean(part.prediction), *_observed(part, level)) for part in parts]
    return pd.DataFrame(rows, columns=["n", "predicted", "observed", "lower", "upper"])


def _observed(scored: Scored, level: float) -> tuple[float, float, float]:
    weight: Floats = scored.weighted(np.ones(len(scored)))
    (mean,), influence, _ = ratio_of(weight * scored.y, weight, scored.whole)
    half_width = overall_uncertainty(scored, influence, None).half_width(level)
    return mean, *scored.outcome.family.mean_limits(mean, half_width, scored.people_count, level)
