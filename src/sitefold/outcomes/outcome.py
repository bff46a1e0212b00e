"""An outcome: its values, and all that depends on what kind of thing they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.durations import Duration
from sitefold.errors import InputError, option
from sitefold.measures.families import Family
from sitefold.measures.groups import Groups
from sitefold.measures.metric import Metric
from sitefold.measures.scored import Scored
from sitefold.models.fit import Fit
from sitefold.models.glm.losses import Loss
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.prediction import Effects, response_input
from sitefold.models.robust import Clustering, glm_working, robust
from sitefold.models.row_likelihood import RowLikelihood
from sitefold.models.sample import PLAIN, Layout, Sample
from sitefold.notes.design import Lack
from sitefold.outcomes.methods import Fitter, Method
from sitefold.outcomes.recalibration import Recalibration
from sitefold.outcomes.words import KeyMetrics, Words

Kind = Literal["binary", "continuous", "time-to-event"]


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """The outcomes of some rows. One without rows (`blank`) says what a saved model predicts."""

    y: Floats
    weight: Floats | None = field(default=None, kw_only=True)
    """For sampling: how many patients each row stands for. The least is about 1."""

    kind: ClassVar[Kind]
    family: ClassVar[Family]
    metrics: ClassVar[Mapping[str, Metric]]
    key: ClassVar[KeyMetrics]
    words: ClassVar[Words]
    methods: ClassVar[Mapping[str, Method]]
    """The models that can be named. The first is the default."""
    estimator_methods: ClassVar[tuple[str, ...]]
    """A scikit-learn estimator must have one of these ..."""
    foreign_methods: ClassVar[tuple[str, ...]] = ()
    """... and none of these, which show it to be for another kind of outcome."""
    can_oversample: ClassVar[bool] = False
    strata_leak: ClassVar[bool] = False
    """Whether a row's stratum depends on the other rows' outcomes."""
    censored_at_cuts: ClassVar[bool] = False
    """Whether a row trains at once with what is known of it, where other rows wait for their label."""

    def __post_init__(self) -> None:
        # One array type, so that each kernel compiles once.
        for name, values in self.arrays().items():
            object.__setattr__(self, name, np.require(values, np.float64, ["C", "W", "E"]))

    # The values

    @classmethod
    def blank(
        cls, horizon: float | None = None, horizons: Sequence[float] = (), causes: Sequence[str] = ()
    ) -> Self:
        return cls(np.empty(0))

    def without_rows(self) -> Self:
        return self.blank(self.risk_horizon, self.risk_horizons, self.competing_events)

    def __len__(self) -> int:
        return len(self.y)

    def arrays(self) -> dict[str, Floats]:
        """All that is held for each row, by field."""
        return {"y": self.y}

    def take(self, rows: Ints | Bools) -> Self:
        taken: dict[str, Any] = {name: values[rows] for name, values in self.arrays().items()}
        return replace(self, **taken, weight=None if self.weight is None else self.weight[rows])

    @property
    def missing(self) -> Bools:
        return np.isnan(self.y)

    @property
    def is_constant(self) -> bool:
        """Whether there is nothing to learn."""
        return bool(self.y.min() == self.y.max())

    @property
    def risk_horizon(self) -> float | None:
        """The follow-up by which a risk is predicted, if the rows differ in their follow-up."""
        return None

    @property
    def risk_horizons(self) -> tuple[float, ...]:
        """All that were declared, the primary one first."""
        return ()

    @property
    def competing_events(self) -> tuple[str, ...]:
        return ()

    def at(self, horizon: float) -> Self:
        """The same rows, for the risk by another time."""
        return self

    # The study

    def with_horizons(self, horizons: Sequence[Duration], column: str) -> Self:
        """The outcome by the first of the declared horizons. Any that the rows cannot show is refused."""
        if len(horizons) > 1:
            raise InputError(
                f"Several of {option('horizon')} are for a time to an event, Surv(time, status), and this outcome is "
                f"{self.kind}. Give one."
            )
        return self

    def origin_fault(self, patient: Ints, time: Floats | None, column: str) -> str:
        """How a patient's later rows would give earlier outcomes away; or ""."""
        return ""

    def rows_overlap(self, patient: Ints, time: Floats | None) -> bool:
        """Whether two rows of a patient may count the same event."""
        return False

    # The folds

    @abstractmethod
    def strata(self) -> Ints:
        """The codes that folds are balanced on."""

    @abstractmethod
    def events(self) -> Bools | None:
        """Which rows are events, by the horizon if there is one; None if the outcome has none."""

    def evidence(self) -> dict[Lack, Floats]:
        """The kinds of row that a training set needs: the follow-up after which each row is one, or NaN."""
        return {}

    def known_from(self, time: Floats, label_time: Floats | None, horizon: Duration | None) -> Floats | None:
        """When each row's whole outcome is known; None if nothing says."""
        if horizon is None:
            return label_time
        return horizon.after(time) if label_time is None else np.fmax(horizon.after(time), label_time)

    def known_at(self, cut: float, time: Floats) -> Self:
        """The outcomes as they were known at the cut, for the rows that may train by then."""
        return self

    @abstractmethod
    def size_inputs(self) -> dict[str, float | None]:
        """What `sample_size` must know of this outcome."""

    # The fits

    def sample(
        self, X: Floats, cluster: Ints | None, offset: Floats | None = None, layout: Layout = PLAIN
    ) -> Sample:
        return Sample(X, self.y, cluster, offset, weight=self.weight, layout=layout)

    def check_terms(self, special: Sequence[str]) -> None:
        """Refuse these terms, of strata() and after(), unless they have a meaning."""
        if special:
            raise InputError(
                f"{special[0]} is for a time to an event, and this outcome is {self.kind}. Make it a plain term."
            )

    def fit(self, fitter: Fitter, sample: Sample, **options: Any) -> Fit:
        """Call a fitter with whatever else those of this outcome take."""
        return fitter(sample, **options)

    def loss(self, loss: type[Loss], sample: Sample, rows: Bools | None) -> Loss:
        return loss(sample, rows)

    def path(
        self, along: Callable[[Loss], Iterable[Fit]], loss: type[Loss], sample: Sample, rows: Bools | None
    ) -> Iterable[Fit]:
        """The fits `along` some penalties."""
        return along(loss(sample, rows))

    def posterior(
        self, response: Any, eta: Floats, cluster: Ints, count: int, nesting: Nesting | None = None
    ) -> Floats:
        """What these rows say of their clusters' effects."""
        nested = {} if nesting is None else {"nesting": nesting}
        return np.asarray(response.posterior(eta, self.y, cluster, count, self.weight, **nested))

    def robust(self, fit: Fit, X: Floats, layout: Layout, known: Clustering, levels: Sequence[Ints]) -> Fit:
        """A fit to these rows, with intervals that respect each of the `levels`."""
        eta = response_input(fit.response, fit.linear_predictor(X), X)
        mean = Effects(fit.response).predict(eta, known.posterior, known.cluster).values
        working = glm_working(fit, self.y, mean, self.family.variance(mean), known.top, self.weight)
        return robust(fit, X, working, known.top, levels)

    def rivals(self, teach: Bools) -> list[Self]:
        """Each competing event as an outcome of its own, if enough of the rows that `teach` have it."""
        return []

    @abstractmethod
    def row_likelihood(self, teach: Bools) -> RowLikelihood:
        """For imputing predictors. Only the rows that `teach` inform what all rows share."""

    def assumptions(self, sample: Sample, fit: Fit) -> pd.DataFrame | None:
        """Tests of what a model with cluster effects assumes, if there are any."""
        return None

    def checks(
        self, samples: Sequence[Sample], fits: Sequence[Fit], spans: Mapping[str, range], least: int
    ) -> dict[str, pd.DataFrame]:
        """Tables on what any regression of this outcome assumes, from the fits to some imputations."""
        return {}

    def marginal_fit(self, sample: Sample, fit: Fit) -> Fit | None:
        """The coefficients of such a model as averages over clusters, where those differ."""
        return None

    @abstractmethod
    def estimator_target(self) -> Any:
        """The `y` of a scikit-learn estimator."""

    @abstractmethod
    def ask(self, estimator: Any, inputs: Any, **groups: Ints) -> Any:
        """A fitted estimator's predictions."""

    @abstractmethod
    def recalibration(self, prediction: Floats, slope: bool, response: Any = None) -> Recalibration:
        """How to shift, and with `slope` stretch, these rows' predictions. A regression passes its `response`."""

    # The measures: see `Measurable`

    @property
    def by_horizon(self) -> Floats:
        return self.y

    def known_by_horizon(self, y: Floats) -> Self:
        """Rows whose `by_horizon` is this, with none censored before it."""
        return replace(self, y=y)

    def baseline(self) -> float:
        return float(np.average(self.y, weights=self.weight))

    def observed(self, scored: Scored, groups: Groups | None = None) -> Scored:
        return scored

    def dropout(self, models: Sequence[Scored], method: str | None) -> Floats | None:
        """Each row's relative hazard of censoring, from all the models' predictions for the same rows."""
        return None

    def facts(self, scored: Scored) -> dict[str, float]:
        return {}

    def caveat(self, scored: Scored) -> str:
        return ""

    # The report

    @abstractmethod
    def by_hand(self, effects: Effects, cluster: str, columns: Sequence[str]) -> tuple[str, list[str]]:
        """How a regression's linear predictor, LP, becomes a prediction: in words, and as arithmetic on `columns`."""
