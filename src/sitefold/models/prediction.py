"""The one place that chooses between marginal and conditional predictions, and names their kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sitefold.arrays import Floats, Ints, row_products

KINDS_OF_PREDICTION = (
    "marginal",
    "conditional",
    "zero",
    "zeger",
    "recalibrated",
    "given",
    "partly-conditional",
)
Kinds = NDArray[np.int8]  # places in KINDS_OF_PREDICTION
EffectRule = Literal["marginal", "zero", "zeger"]
_FARTHEST_ETA, _HALVINGS = 750, 60
_CONDITIONAL = KINDS_OF_PREDICTION.index("conditional")
PARTLY_CONDITIONAL = KINDS_OF_PREDICTION.index("partly-conditional")  # on the outer cluster alone


class Response(Protocol):
    """What turns a model's linear predictor into predictions."""

    @property
    def clustered(self) -> bool: ...

    @property
    def shortcuts(self) -> Mapping[str, Callable[[Floats], Floats]]:
        """Ways to do without the integral over a cluster's effect, by name."""

    def marginal(self, eta: Floats) -> Floats: ...

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats: ...

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]: ...

    def merged(self, posteriors: Sequence[Floats]) -> Floats: ...


def response_input(response: object, eta: Floats, X: Floats) -> Floats:
    """The linear predictor; and beside it the columns of X that have random slopes, or the response's `forms` of X."""
    beside = [X[:, j] for j in getattr(response, "slopes", ())]
    beside += [form[0] + row_products(X, np.array(form[1:])) for form in getattr(response, "forms", ())]
    return np.column_stack([eta, *beside]) if beside else eta


def fixed_part(eta: Floats) -> Floats:
    """The linear predictor, as a view of what `response_input` gave."""
    return eta if eta.ndim == 1 else eta[:, 0]


class Predicted(NamedTuple):
    """Each row's prediction and its kind; from a regression, also its linear predictor, or NaN if it has many."""

    values: Floats
    kinds: Kinds
    eta: Floats | None = None

    @classmethod
    def of(cls, values: Floats, kind: str) -> Predicted:
        return cls(values, kinds_of(kind, len(values)))

    def take(self, rows: Ints) -> Predicted:
        return Predicted(self.values[rows], self.kinds[rows], None if self.eta is None else self.eta[rows])

    def has(self, kind: str) -> bool:
        return bool((self.kinds == KINDS_OF_PREDICTION.index(kind)).any())

    def kind_names(self) -> pd.Categorical[str]:
        return pd.Categorical.from_codes(self.kinds, pd.Index(KINDS_OF_PREDICTION)).remove_unused_categories()


def kinds_of(kind: str, rows: int, cluster: Ints | None = None) -> Kinds:
    """`kind`, but conditional where `cluster` is not -1."""
    kinds = np.full(rows, KINDS_OF_PREDICTION.index(kind), np.int8)
    if cluster is not None:
        kinds[cluster >= 0] = _CONDITIONAL
    return kinds


@dataclass(frozen=True)
class Effects:
    """How a model deals with a cluster's effect.

    By default it integrates over what is known: the cluster's posterior if it has one, else the distribution of
    all clusters. The shortcuts "zero" and "zeger" are for comparison, and treat every cluster alike.
    """

    response: Response
    rule: EffectRule = "marginal"

    @property
    def uses_clusters(self) -> bool:
        return self.rule == "marginal" and self.response.clustered

    def kinds(self, rows: int, cluster: Ints | None) -> Kinds:
        return kinds_of(self.rule, rows, cluster if self.uses_clusters else None)

    def predict(self, eta: Floats, posterior: Floats | None = None, cluster: Ints | None = None) -> Predicted:
        """`cluster` is each row's place in `posterior`, or -1 where its cluster is not known."""
        response, kinds = self.response, self.kinds(len(eta), None if posterior is None else cluster)
        values = np.array(
            (response.marginal if self.rule == "marginal" else response.shortcuts[self.rule])(eta)
        )
        if (
            posterior is not None
            and cluster is not None
            and len(known := np.flatnonzero(kinds == _CONDITIONAL))
        ):
            values[known] = response.conditional(eta[known], posterior, cluster[known])
            if partly := getattr(response, "partly", None):
                kinds[known[partly(posterior)[cluster[known]]]] = PARTLY_CONDITIONAL
        return Predicted(values, kinds, eta)

    def linear_predictor(self, predicted: Predicted) -> Floats:
        """Of predictions for an unknown cluster. A mean over gaps gets the one value that would give it."""
        assert predicted.eta is not None
        eta = predicted.eta.copy()
        if len(rows := np.flatnonzero(np.isnan(fixed_part(eta)))):
            wanted = predicted.values[rows]
            found, reach = eta[rows], np.abs(wanted) + _FARTHEST_ETA
            fixed_part(found)[:] = 0
            for _ in range(_HALVINGS):
                reach /= 2
                fixed_part(found)[:] += np.where(self.predict(found).values < wanted, reach, -reach)
            eta[rows] = found
        return eta
