"""A learner turns a training set into a predictor. A contender is a learner with its name and its terms."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.features.encoder import Encoder
from sitefold.learners.cache import Specification
from sitefold.learners.frame import ModelFrame
from sitefold.learners.predictor import Predictor
from sitefold.learners.training import Rules
from sitefold.models.prediction import Predicted
from sitefold.notes.note import Note
from sitefold.study.rows import Predictors


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A predictor beside the rows that trained it, with the settings that were chosen."""

    frame: ModelFrame
    predictor: Predictor
    settings: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    selected: Mapping[str, bool] = field(default_factory=dict)
    """Whether each term was kept, where terms were selected."""

    def predict(self, test: Ints) -> Predicted:
        """Conditional for a cluster that has training rows, so the split decides the kind of prediction."""
        frame = self.frame
        known = frame.known_clusters(test) if self.predictor.uses_clusters else None
        return self.predict_others(frame.predictors(test), known)

    def at(self, horizon: float) -> Self:
        return replace(self, predictor=self.predictor.at(horizon))

    def over_time(self, test: Ints, times: Sequence[float]) -> Floats:
        """As `predict`, for the risk by each of the times (down)."""
        frame = self.frame
        rows = frame.predictors(test), frame.known_clusters(test) if self.predictor.uses_clusters else None
        return np.array([self.at(time).predict_others(*rows).values for time in times])

    def predict_others(self, predictors: Predictors, cluster: Ints | None) -> Predicted:
        """For any rows. `cluster` has the training set's codes, and -1 for a cluster that is not in it."""
        return self.predictor.predict(predictors, cluster)

    def updatable(self) -> Predictor:
        """The predictor, with all that adapting it to a new site takes."""
        return self.predictor

    def at_sites(self) -> tuple[Predictor, tuple[str, ...]]:
        """The predictor to save, and the sites that its codes stand for. A saved model knows no patients."""
        by_site = self.predictor.uses_clusters and self.frame.specification.cluster == "site"
        return self.predictor, self.frame.training.rows.site_labels if by_site else ()

    def tables(self) -> dict[str, pd.DataFrame]:
        """What a report says of it as a final model, which was trained on all of its frame's rows."""
        return {}

    def facts(self) -> dict[str, Any]:
        return {}


class Learner(ABC):
    learns = True
    """Whether its predictions depend on the training rows."""
    libraries: Collection[str] = ()
    """The modules that it fits with, for the record of their versions."""
    takes_gaps: Collection[bool] = (False,)
    """For each variant that it tries, whether that deals with gaps itself."""

    @property
    def parts(self) -> Sequence[Learner]:
        """The learners that it trains on its own terms."""
        return ()

    def check(self, rules: Rules) -> list[Note]:
        """Refuse, before any fit, a design whose inner folds cannot serve. Returns notes on how they will."""
        return []

    def check_columns(self, encoder: Encoder, specification: Specification) -> None:
        """Refuse, before any fit, terms that are undefined or too many."""
        for each in self.parts:
            each.check_columns(encoder, specification)
        if not self.parts:
            _ = encoder.matrix

    @property
    def python_fits(self) -> int:
        """Roughly how many fits of one training hold the GIL."""
        return 0

    @abstractmethod
    def train(self, frame: ModelFrame) -> Trained: ...


@dataclass(frozen=True)
class Contender:
    """`method` is a name in the outcome's `methods`, or "estimator", "best", "given", "existing" or "recalibrated".

    `oversamples` names the candidate that this one is, but for oversampling.
    """

    name: str
    specification: Specification
    learner: Learner
    method: str
    oversamples: str | None = None

    @property
    def is_fitted_here(self) -> bool:
        return self.method not in ("given", "existing", "recalibrated")

    def train(self, frame: ModelFrame) -> Trained:
        trained = self.learner.train(frame.under(self.specification))
        return replace(
            trained,
            notes=tuple(dict.fromkeys([*trained.notes, *trained.frame.notes(trained.predictor.stand_in)])),
        )
