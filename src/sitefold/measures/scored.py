"""Outcomes beside their predictions, and the ways in which the rows are grouped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.groups import Groups, divide

if TYPE_CHECKING:
    from sitefold.measures.measurable import Measurable

RISK_BOUND = 1e-15

_NUMBERS = ("prediction", "baseline", "weight", "shift", "dropout", "cutoff")
_CODES = ("site", "patient", "row")


def bounded_logit(risk: Floats) -> Floats:
    # Several times faster than SciPy's, which is not vectorised.
    risk = np.clip(risk, RISK_BOUND, 1 - RISK_BOUND)
    return np.log(risk / (1 - risk))


@dataclass(frozen=True, eq=False)
class Scored:
    """All that the measures need to know of one model's predictions.

    `baseline` is each row's prediction from a model without predictors. `row` says which input row each
    entry is, where repeated cross-validation scores a row several times. With `new_sites`, sites are the
    independent unit of `overall` intervals; otherwise patients are, or else rows. `fitted` marks
    cross-validated predictions, and `training_noise` comes from `intervals.training_noise`. `weight` is the outcome's
    sampling weights; once a censored outcome is `observed`, times those for censoring, which come from `dropout`,
    each row's relative hazard of it. `shift` is how far the level of a row's fold stands above that of the final
    model, on the link scale. `cutoff` is the threshold that was learnt for the row's fold.
    """

    outcome: Measurable
    prediction: Floats
    baseline: Floats
    site: Ints | None = None
    site_labels: Sequence[str] = ()
    patient: Ints | None = None
    row: Ints | None = None
    new_sites: bool = True
    fitted: bool = False
    training_noise: float = 0.0
    weight: Floats | None = None
    dropout: Floats | None = None
    shift: Floats | None = None
    cutoff: Floats | None = None

    def __post_init__(self) -> None:
        if self.weight is None:
            object.__setattr__(self, "weight", self.outcome.weight)
        # One array type for each field, so that each kernel compiles once.
        for names, dtype in ((_NUMBERS, np.float64), (_CODES, np.intp)):
            for name in names:
                if (values := getattr(self, name)) is not None:
                    object.__setattr__(self, name, np.require(values, dtype, ["C", "W", "E"]))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def y(self) -> Floats:
        return self.outcome.y

    def take(self, rows: Ints | Bools) -> Scored:
        arrays = {name: getattr(self, name) for name in _NUMBERS + _CODES}
        taken = {name: values[rows] for name, values in arrays.items() if values is not None}
        return replace(self, outcome=self.outcome.take(rows), **taken)

    def prepare(self) -> None:
        """Work out the groupings now, so that threads share one copy of each."""
        _ = self.order, self.whole, self.site_count, self.people_in_sites, self.once.site_count

    def weighted(self, values: Floats) -> Floats:
        return values if self.weight is None else values * self.weight

    def weight_of(self, groups: Groups) -> Floats:
        return groups.sizes if self.weight is None else groups.total(self.weight)

    @property
    def sampled(self) -> bool:
        """Whether there are sampling weights."""
        return self.outcome.weight is not None

    def mean(self, values: Floats) -> float:
        """In the population that was sampled."""
        return float(np.average(values, weights=self.outcome.weight))

    def at_shares(self, shares: Floats) -> Ints:
        """The rows at these quantiles of that population's predictions."""
        if (weight := self.outcome.weight) is None:
            return self.order[np.rint(shares * (len(self) - 1)).astype(np.intp)]
        below = np.cumsum(weight[self.order])
        return np.asarray(self.order[np.searchsorted(below, shares * below[-1]).clip(max=len(self) - 1)])

    def design_effects(self, groups: Groups) -> Floats:
        """About how far sampling raises each group's variance above that of the population it stands for."""
        if (weight := self.outcome.weight) is None:
            return np.ones(groups.count)
        return np.nan_to_num(divide(groups.total(weight**2), groups.total(weight)), nan=1)

    def classes(self, groups: Groups) -> Groups:
        """Each group split in two: its non-events, then its events."""
        return Groups(2 * groups.codes + self.y.astype(np.intp), 2 * groups.count)

    @cached_property
    def order(self) -> Ints:
        """The rows from the lowest prediction to the highest."""
        return np.argsort(self.prediction)

    @cached_property
    def logit(self) -> Floats:
        """The log odds of predictions that are risks, kept finite by `RISK_BOUND`."""
        return bounded_logit(self.prediction)

    @cached_property
    def _levelled(self) -> Scored | None:
        if self.shift is None:
            return None
        family = self.outcome.family
        link = family.linked(self) - self.shift
        # Rounding restores the ties between folds that the subtraction leaves a last digit apart.
        step = 2.0 ** np.ceil(np.log2(np.abs(link).max() + 1e-300) - 36)
        moved = family.inverse_link(np.rint(link / step) * step)
        return replace(self, prediction=np.where(family.has_link(self), moved, self.prediction), shift=None)

    @property
    def levelled(self) -> Scored:
        """The predictions as they would be if every fold had learnt the same level.

        Leaving out a site with high risks lowers the intercept that is used for it. Stacked folds suffer from
        that, but the final model does not.
        """
        return self if self._levelled is None else self._levelled

    @cached_property
    def whole(self) -> Groups:
        return Groups(np.zeros(len(self), np.intp), 1)

    @cached_property
    def sites(self) -> Groups:
        """The sites; all rows are one site if none is declared."""
        if self.site is None:
            return self.whole
        return Groups(self.site, len(self.site_labels) or int(self.site.max()) + 1)

    @cached_property
    def site_count(self) -> int:
        """How many sites have rows."""
        return int(np.count_nonzero(self.sites.sizes))

    @cached_property
    def people(self) -> Groups | None:
        """Patients, or the copies of a row. None if every entry is a person of its own."""
        codes = self.row if self.patient is None else self.patient
        if codes is None:
            return None
        present = np.bincount(codes) > 0
        count = int(present.sum())
        return Groups((np.cumsum(present) - 1)[codes], count) if count < len(self) else None

    @property
    def people_count(self) -> int:
        return len(self) if self.people is None else self.people.count

    @cached_property
    def people_in_sites(self) -> tuple[Groups, Groups] | None:
        """Rows grouped by person and site together, and those pairs grouped by site."""
        if (people := self.people) is None:
            return None
        sites = self.sites
        home = np.empty(people.count, np.intp)
        home[people.codes] = sites.codes
        if np.array_equal(home[people.codes], sites.codes):
            return people, Groups(home, sites.count)
        codes, pairs = pd.factorize(people.codes * sites.count + sites.codes)
        return Groups(codes, len(pairs)), Groups(pairs % sites.count, sites.count)

    @cached_property
    def _one_copy(self) -> Scored | None:
        if self.row is None or np.bincount(self.row).max() == 1:
            return None
        return self.take(~pd.Series(self.row).duplicated().to_numpy())

    @property
    def once(self) -> Scored:
        """The first copy of each row."""
        return self if self._one_copy is None else self._one_copy

    @property
    def unit(self) -> Literal["site", "patient", "row"]:
        """The independent unit of `overall` intervals."""
        if self.new_sites and self.site_count > 1:
            return "site"
        return "row" if self.patient is None else "patient"
