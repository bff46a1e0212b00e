"""The labels by which a saved model knows its clusters, and how new rows are matched with them."""

from collections.abc import Sequence

import numpy as np

from sitefold.arrays import Ints, nested_codes
from sitefold.columns.labels import Categories

_WITHIN = " / "


def nested_label(*parts: str) -> str:
    """Such as 'UK / 12' for hospital 12 in the UK."""
    return _WITHIN.join(part.replace(_WITHIN, "/") for part in parts)


def label_parts(labels: Sequence[str], levels: int) -> list[list[str]]:
    """The labels of each level, the outer first."""
    if levels < 2:
        return [list(labels)]
    parts = [label.partition(_WITHIN) for label in labels]
    return [list(dict.fromkeys(filter(None, (each[place] for each in parts)))) for place in (0, 2)]


def combined(outer: Categories, inner: Categories | None) -> Categories:
    """A row without its inner label has the outer one alone."""
    codes, outers, inners = nested_codes(
        outer.codes + 1, outer.codes * 0 if inner is None else inner.codes + 1
    )
    within = () if inner is None else inner.levels
    labels = [
        nested_label(outer.levels[a - 1], *([within[b - 1]] if b else []))
        for a, b in zip(outers, inners, strict=True)
        if a
    ]
    return Categories(np.maximum(codes - np.count_nonzero(outers == 0), -1), tuple(labels))


def outer_label(label: str) -> str:
    return label.partition(_WITHIN)[0]


def places(column: Categories, labels: Sequence[str], nested: bool) -> Ints:
    """Each row's place among `labels`; or, if they are `nested`, its outer cluster's; or -1."""
    place = {label: code for code, label in enumerate(labels)}
    found = [place.get(level, place.get(outer_label(level), -1) if nested else -1) for level in column.levels]
    return np.array([*found, -1], dtype=np.intp)[column.codes]
