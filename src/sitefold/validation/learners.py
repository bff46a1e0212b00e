"""Learners: whole procedures that turn a training set into something that predicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import listed
from sitefold.models.fit import Fit
from sitefold.models.penalised import fit_penalised, penalty_grid
from sitefold.validation.equation import Equation, Predicted, Rule
from sitefold.validation.predictors import Predictors
from sitefold.validation.training import Fitter, Rules, Training, rows_of
from sitefold.validation.tuning import choose

if TYPE_CHECKING:
    from sitefold.validation.fitted_estimator import FittedEstimator


@dataclass(frozen=True)
class Trained:
    training: Training
    method: "Equation | FittedEstimator"
    fit: Fit | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def predict(self, test: Ints) -> Predicted:
        """Conditional for a cluster that has training rows, so the split decides the kind of prediction."""
        training, method = self.training, self.method
        cluster = training.known_clusters(test) if method.uses_clusters else None
        if not isinstance(method, Equation):
            return method.predict(training.encoding, training.encoder.predictors.take(test), cluster)
        return self._by_equation(method, training.matrix(test), cluster)

    def predict_others(self, predictors: Predictors, cluster: Ints | None) -> Predicted:
        """Predictions for rows that are not among the training's cases."""
        training, method = self.training, self.method
        predictors = training.imputer.apply(predictors) if training.imputer else predictors
        if not isinstance(method, Equation):
            return method.predict(training.encoding, predictors, cluster)
        return self._by_equation(method, training.encoding.matrix(predictors), cluster)

    def _by_equation(self, equation: Equation, matrix: Floats, cluster: Ints | None) -> Predicted:
        eta = equation.linear_predictor(matrix)
        if cluster is None or not equation.uses_clusters or (cluster < 0).all():
            return equation.predict(eta)
        wanted = np.flatnonzero(np.bincount(cluster + 1)[1:])
        place = np.where(cluster < 0, -1, self._places(wanted)[cluster])
        return equation.predict(eta, self.posterior(equation, wanted), place)

    def posterior(self, equation: Equation, clusters: Ints) -> Floats:
        """What the training rows say of these clusters' effects."""
        if self.fit is not None and self.fit.posterior is not None:
            return self.fit.posterior[clusters]
        training = self.training
        y, follow_up = training.outcomes
        place = self._places(clusters)[rows_of(training.cases.cluster, training.fitted_rows)]
        rows = training.fitted_rows[place >= 0]
        eta = equation.intercept + training.times(np.array(equation.coefficients), rows)
        return equation.response.posterior(
            eta, y[rows], place[place >= 0], len(clusters), rows_of(follow_up, rows)
        )

    def _places(self, clusters: Ints) -> Ints:
        """Each cluster's place among these, or -1."""
        places = np.full(len(self.training.cases.cluster_sizes), -1)
        places[clusters] = np.arange(len(clusters))
        return places


class Learner(Protocol):
    def check(self, rules: Rules) -> list[str]:
        """Refuse, before any fit, a design whose inner folds cannot serve. Returns notes on how they will."""

    @property
    def python_fits(self) -> int:
        """Roughly how many fits of one training hold the GIL."""

    def train(self, training: Training) -> Trained: ...


def _trained(training: Training, fit: Fit, rule: Rule = "marginal", **settings: str) -> Trained:
    notes = list(fit.notes)
    for columns, what in (
        (fit.separating, "Separating the outcomes"),
        (fit.aliased, "Constant or collinear, so left out"),
    ):
        if len(columns):
            names = training.encoding.names()
            notes.append(f"{what}: {listed(names[j] for j in columns)}.")
    equation = Equation(float(fit.intercept), tuple(fit.coef.tolist()), fit.response, rule)
    return Trained(training, equation, fit, settings, tuple(notes))


@dataclass(frozen=True)
class Regression:
    fitter: Fitter
    rule: Rule = "marginal"
    needs_clusters: bool = False
    python_fits = 0

    def check(self, rules: Rules) -> list[str]:
        return []

    def train(self, training: Training) -> Trained:
        return _trained(training, training.fit(self.fitter), self.rule)


@dataclass(frozen=True)
class Penalised:
    """Ridge or lasso, with the penalty tuned along a path."""

    lasso: bool
    binary: bool
    python_fits = 0

    def check(self, rules: Rules) -> list[str]:
        rules.design.check_inner()
        return []

    def train(self, training: Training) -> Trained:
        penalties = list(penalty_grid(*training.arranged, self.lasso, self.binary))

        def candidates(inner: Training, test: Ints) -> list[Floats]:
            matrix = inner.matrix(test)
            return [
                fit.response.marginal(fit.linear_predictor(matrix)) for fit in self._path(inner, penalties)
            ]

        best = choose(training, candidates)
        return _trained(
            training, self._path(training, penalties[: best + 1])[-1], penalty=f"{penalties[best]:.4g}"
        )

    def _path(self, training: Training, penalties: Sequence[float]) -> list[Fit]:
        sample, mask = training.arranged
        return fit_penalised(sample, rows=mask, penalties=penalties, lasso=self.lasso, binary=self.binary)


@dataclass(frozen=True)
class Oversampled:
    """Copies of the rarer outcome join each training set, inner ones too, and never a test set."""

    learner: Learner

    def check(self, rules: Rules) -> list[str]:
        return self.learner.check(rules)

    @property
    def python_fits(self) -> int:
        return self.learner.python_fits

    def train(self, training: Training) -> Trained:
        return self.learner.train(replace(training, oversample=True))


@dataclass(frozen=True)
class Best:
    """Picks one of several learners on inner folds, so that the choice itself is validated."""

    learners: Mapping[str, Learner]

    def check(self, rules: Rules) -> list[str]:
        rules.design.check_inner()
        return [note for learner in self.learners.values() for note in learner.check(rules)]

    @property
    def python_fits(self) -> int:
        return 6 * sum(learner.python_fits for learner in self.learners.values())

    def train(self, training: Training) -> Trained:
        def candidates(inner: Training, test: Ints) -> list[Floats]:
            return [learner.train(inner).predict(test).values for learner in self.learners.values()]

        name = list(self.learners)[choose(training, candidates)]
        trained = self.learners[name].train(training)
        return replace(trained, settings={"model": name, **trained.settings})
