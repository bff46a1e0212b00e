"""Follow-up split at the times when effects change, and rows sorted into strata."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.sample import Course, Layout, Sample


class Episodes(NamedTuple):
    """Each part of a row's follow-up: its row, its period, its start and end, and whether it is the row's `last`."""

    source: Ints
    period: Ints
    entry: Floats
    exit: Floats
    last: Bools


def split(entry: Floats | None, follow_up: Floats, cuts: Sequence[float]) -> Episodes:
    """An event at a cut belongs to the period before it."""
    entry, edges = np.zeros(len(follow_up)) if entry is None else entry, np.array([0, *cuts, np.inf])
    final = np.searchsorted(edges[1:], follow_up)
    count = final - np.minimum(np.searchsorted(edges[1:], entry, side="right"), final) + 1
    source = np.repeat(np.arange(len(count)), count)
    period = final[source] - (np.cumsum(count)[source] - 1 - np.arange(len(source)))
    start, end = np.maximum(entry[source], edges[period]), np.minimum(follow_up[source], edges[period + 1])
    return Episodes(source, period, start, end, period == final[source])


def cuts_of(layout: Layout) -> tuple[float, ...]:
    return tuple(sorted({time for _, time in layout.later}))


_KNOWN: WeakKeyDictionary[Sample, Sample] = WeakKeyDictionary()


def in_episodes(sample: Sample) -> Sample:
    """The sample as the partial likelihood takes it: with its strata, and a row for each period of each row."""
    if not (sample.layout.strata or sample.layout.later):
        return sample
    if sample not in _KNOWN:
        _KNOWN[sample] = _split(_stratified(sample))
    return _KNOWN[sample]


def of_episodes(parts: Sample, values: Any) -> Any:
    """For each of the parts, the value of its row. None stays None."""
    return values if values is None or parts.course.source is None else values[parts.course.source]


def _stratified(sample: Sample) -> Sample:
    if not (columns := list(sample.layout.strata)):
        return sample
    stratum = (sample.X[:, columns] @ np.arange(1.0, len(columns) + 1)).astype(np.intp)
    # Imputations differ in their strata, and so must not share risk sets.
    name = hashlib.blake2b(stratum.tobytes(), digest_size=8).digest()
    return sample.with_course(sample.y, sample.course._replace(stratum=stratum), name)


def _split(sample: Sample) -> Sample:
    if not (layout := sample.layout).later:
        return sample
    assert sample.follow_up is not None
    source, period, entry, end, last = split(sample.course.entry, sample.follow_up, cuts_of(layout))
    X = sample.X[source]
    for column, time in layout.later:
        X[:, column] *= period > cuts_of(layout).index(time)
    whole: list[Any] = [
        sample.groups,
        sample.offset,
        sample.weight,
        sample.course.competing,
        sample.course.stratum,
    ]
    groups, offset, weight, competing, stratum = (each if each is None else each[source] for each in whole)
    course = Course(entry, None if competing is None else competing * last, stratum, source, period)
    parts = Sample(
        X, sample.y[source] * last, groups, offset, end, weight=weight, layout=layout, course=course
    )
    parts.origin = sample.origin + b"split"
    return parts
