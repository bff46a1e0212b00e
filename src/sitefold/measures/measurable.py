"""What the measures ask of an outcome. The classes in `outcomes` supply it."""

from collections.abc import Mapping
from typing import Protocol, Self

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.families import Family
from sitefold.measures.groups import Groups
from sitefold.measures.metric import Metric
from sitefold.measures.scored import Scored
from sitefold.models.sample import Course


class Leading(Protocol):
    """The names of the metrics that the verdicts rest on."""

    @property
    def ranking(self) -> str: ...

    @property
    def shift(self) -> str: ...

    @property
    def unit(self) -> str | None:
        """None if `shift` is a ratio."""


class Measurable(Protocol):
    @property
    def key(self) -> Leading: ...

    @property
    def family(self) -> Family: ...

    @property
    def metrics(self) -> Mapping[str, Metric]: ...

    @property
    def y(self) -> Floats: ...

    @property
    def weight(self) -> Floats | None:
        """For sampling. The least is about 1."""

    @property
    def by_horizon(self) -> Floats:
        """What the predictions are of, as far as it was seen."""

    def take(self, rows: Ints | Bools) -> Self: ...

    def baseline(self) -> float:
        """The prediction of a model without predictors that is fitted to these rows."""

    def observed(self, scored: Scored, groups: Groups | None = None) -> Scored:
        """The same rows with what the predictions are of as `y`, and any weights that this takes in each group."""

    def facts(self, scored: Scored) -> dict[str, float]:
        """What to add to a model's facts."""

    def caveat(self, scored: Scored) -> str:
        """A note for every `overall` and `within_site` value, or ""."""


class Followed(Measurable, Protocol):
    """A status `y` after `follow_up`, whose predictions are risks by the `horizon`."""

    @property
    def follow_up(self) -> Floats: ...

    @property
    def horizon(self) -> float: ...

    @property
    def course(self) -> Course: ...

    def known_status(self, y: Floats) -> Measurable:
        """The status at the horizon, as an outcome without censoring."""
