"""What training leaves: something that predicts any rows, can be adapted to a site, and can be saved."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Protocol, Self

from sitefold.arrays import Ints
from sitefold.features.preparation import Preparation
from sitefold.models.prediction import Predicted
from sitefold.outcomes.outcome import Outcome
from sitefold.study.rows import Predictors

UpdateMethod = Literal["site-effect", "intercept", "slope"]


class Change(Protocol):
    """What one site's outcomes do to the predictions that an unknown site would get. It prints as a phrase."""

    def apply(self, unadapted: Predicted) -> Predicted: ...

    def to_record(self) -> dict[str, object]: ...


class Surroundings(NamedTuple):
    """Of the site to be learnt, in a nested model: its rows' patients, or its outer cluster among the known ones."""

    patients: Ints | None = None
    outer: int = -1


ALONE = Surroundings()


class PredictorRecord(NamedTuple):
    """Fields of model.json, and the state of an estimator that needs a file of its own."""

    fields: dict[str, Any]
    estimator: dict[str, Any] | None = None


class Predictor(Protocol):
    preparation: Preparation
    outcome: Outcome
    """What it predicts: an outcome without rows."""

    @property
    @abstractmethod
    def uses_clusters(self) -> bool: ...

    @abstractmethod
    def predict(self, predictors: Predictors, cluster: Ints | None = None) -> Predicted:
        """`cluster` is each row's code among the clusters that it knows, or -1."""

    def at(self, horizon: float) -> Self:
        """The same predictor, for the risk by another time."""
        return replace(self, outcome=self.outcome.at(horizon))  # type: ignore[type-var]

    @property
    def knows_all_times(self) -> bool:
        """Whether it gives risks by times other than the declared horizons."""
        return True

    def averages_over(self, column: str) -> bool:
        """Whether a gap in this column gives the mean prediction over what it could hold, where others fill it in."""
        return False

    def keeps_gaps(self, column: str) -> bool:
        """Whether a gap in this column reaches the model as a gap."""
        return False

    def stand_in(self, column: str) -> str:
        """What a rare or unknown category is taken as."""
        return self.preparation.encoding.stand_in(column)

    def update_methods(self, level: str | None) -> tuple[UpdateMethod, ...]:
        """The ways to adapt it to a site, if its clusters are of this level. The first is the default."""
        return "intercept", "slope"

    def update(
        self, method: UpdateMethod, unadapted: Predicted, outcome: Outcome, around: Surroundings = ALONE
    ) -> Change:
        """Learn from the outcomes of one site, whose rows were predicted as those of an unknown one."""
        return outcome.recalibration(unadapted.values, method == "slope")

    @abstractmethod
    def to_record(self) -> PredictorRecord: ...
